# shellcheck shell=sh
# usage: new-disks.sh check | mount | back, in the folder of a switch, with plan.env loaded.
# Mounts the data disks that NEW_DISKS lists as PATH LABEL. It runs disks.sh itself, and once: that script's unit would
# try for ever, and hold up containerd and the kubelet.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh
[ -n "${NEW_DISKS:-}" ] || exit 0

check() {
  while [ $# -gt 0 ]; do
    if mountpoint -q "$1" || [ -n "$(find -H "$1" ! -type d -print -quit 2>/dev/null)" ]; then
      echo "$1 has gained files or a mount, which a new disk would hide" >&2
      exit 1
    fi
    # These are from an earlier disk at this path. The first, left alone, would let disks.sh format a kept filesystem.
    rm -f "$VAR/disks/$2.formatting"
    sync
    rm -f "$VAR/disks/$2"
    echo "$1" >>new-mounts
    shift 2
  done
  sync
}

case $1 in
  check)
    # shellcheck disable=SC2086
    check $NEW_DISKS
    ;;
  mount)
    load "$ETC/node.env"
    load "$ETC/proxy.env"
    # The data of a running etcd member is never moved aside.
    unset ETCD_DATA_OWNER
    status=0
    timeout "$DEADLINE" sh "$ETC/disks.sh" || status=$?
    [ "$status" != 124 ] || echo "the disks were not ready within $DEADLINE seconds" >&2
    exit "$status"
    ;;
  back)
    [ -e new-mounts ] || exit 0
    sort -r new-mounts | while read -r path; do
      ! mountpoint -q "$path" || umount "$path" || umount -l "$path" || true
    done
    ;;
esac
