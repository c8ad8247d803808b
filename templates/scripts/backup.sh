#!/bin/sh
# Keeps checked snapshots of etcd on this machine, and tells `bootsmith status` of them through etcd.
# With the argument save, it only saves one, if one is due.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh
# shellcheck source=snapshots.sh disable=SC1091
. /etc/bootsmith/snapshots.sh

PART=$SNAPSHOTS/.part

# A snapshot ends in the SHA-256 of all before it.
is_whole() {
  [ "$(head -c -32 "$PART" | sha256sum)" = "$(tail -c 32 "$PART" | od -An -v -tx1 | tr -d ' \n')  -" ]
}

save_if_due() {
  now=$(date +%s)
  ! is_after "$(saved | head -n 1)" $((now - BACKUP_EVERY + PAUSE / 2)) || return 0
  # Without this ConfigMap, which the first API server makes, nothing shows whose snapshot it is.
  get_key configmaps/kube-system/extension-apiserver-authentication
  case $reply in *'"kvs"'*) ;; *) return 0 ;; esac
  size=$(etcd_ask "$member" 2379 v3/maintenance/status -d '{}' | field dbSize)
  [ -n "$size" ] || fail "$member does not tell the size of its database"
  trap 'rm -f "$PART"' EXIT
  make_room "$size"
  etcd_ask "$member" 2379 v3/maintenance/snapshot -d '{}' -m 3600 --speed-time 60 |
    grep -o '"blob": *"[^"]*' | cut -d'"' -f4 | base64 -d >"$PART" || true
  is_whole || fail "the snapshot from $member was cut short"
  sync "$PART"
  mv "$PART" "$SNAPSHOTS/$(name_at "$now")"
  sync "$SNAPSHOTS"
  for old in $(saved | sed "1,${BACKUP_KEEP}d"); do rm "$SNAPSHOTS/$old"; done
}

# run SCRIPT [ARGUMENT]: only the first error of a round is reported, so this one is for a script that has named none.
run() {
  nice sh "$@" 2>&1 || echo "bootsmith: error: a command in ${1##*/} has failed"
}

if [ "${1:-}" = save ]; then
  mkdir -p "$SNAPSHOTS"
  save_if_due
  exit
fi

set +e
until [ -e "$VAR/done" ]; do sleep 5; done
# A restart may have interrupted the last round, or brought another bucket.
rm -f "$PART" "$PART.age" "$SNAPSHOTS/.uploaded" "$SNAPSHOTS/.settled"
told=
while :; do
  said=$(run "$ETC/backup.sh" save; [ ! -e "$ETC/upload.env" ] || run "$ETC/upload.sh")
  error=$(echo "$said" | sed -n 's/^bootsmith: error: //p' | head -n 1)
  report="$(saved | head -n 1)|$(cat "$SNAPSHOTS/.uploaded" 2>/dev/null)|$error"
  if [ "$report" != "$told" ]; then
    [ -z "$error" ] || echo "bootsmith: the backup has failed: $error"
    put_key "backups/$NODE_NAME" "$report" && told=$report
  fi
  sleep "$PAUSE"
done
