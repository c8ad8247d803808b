#!/bin/sh
# Takes a machine from its first boot into the cluster. It may be killed, or lose
# power, at any point: systemd runs it again until the last line has run. So each
# step must set up all that it needs, and may find files that are empty.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

# cloud-init does not sync the files that it writes, and never writes them again.
sync
mkdir -p "$VAR" "$MANIFESTS"
show node "$NODE_NAME"
trap 'case $? in 0 | 3) ;; *) show error "a command failed; see the console" ;; esac' EXIT

once prepare sh "$ETC/prepare.sh"

show step checks
now=$(date +%s)
[ "$now" -ge "$VALID_FROM" ] || fail "the clock says $(date -u +%F), before this config was made; check NTP"
[ "$now" -lt "$VALID_UNTIL" ] || fail "this config expired on $(date -ud "@$VALID_UNTIL" +%F); render it again"

[ ! -e "$ETC/bundle.sh" ] || once bundle sh "$ETC/bundle.sh" unpack
once install sh "$ETC/install.sh"
systemctl start containerd
[ ! -e "$ETC/bundle.sh" ] || once import sh "$ETC/bundle.sh" import

show step checks
if [ -z "$ADDRESS" ]; then
  once name sh "$ETC/name.sh"
  NODE_NAME=$(cat "$VAR/name")
fi
sh "$ETC/refresh.sh"
NODE_IP=$(cat "$VAR/address")
export NODE_IP

if has_role control-plane; then once preflight sh "$ETC/control-plane.sh" preflight; fi
if has_role etcd; then once etcd sh "$ETC/etcd.sh"; fi
# Only now, as etcd.sh must ask the real endpoint whether a cluster exists.
sh "$ETC/hosts.sh"
if has_role control-plane; then
  once control-plane sh "$ETC/control-plane.sh" start
  once register sh "$ETC/control-plane.sh" register
  once addons sh "$ETC/control-plane.sh" addons
  once follow sh "$ETC/control-plane.sh" follow
elif has_role worker; then
  once join sh "$ETC/join.sh"
fi

show step "done"
systemctl stop bootsmith-status.socket
put "$VAR/done" </dev/null
if has_role control-plane; then systemctl start --no-block bootsmith-renew; fi
say "done: $NODE_NAME is in the cluster"
