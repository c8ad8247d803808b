#!/bin/sh
# Turns the snapshot into this member's data, in /var/lib/etcd/restore/ready, with the etcd image in $1.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

DIR=/var/lib/etcd/restore
# Each try has a name of its own, so that what an earlier one left cannot be taken for its result.
POD=etcd-restore-$(date +%s)

logs() {
  find /var/log/pods -path "*_$POD-*/$1/*.log"
}

# The pod's second container starts only once its first has succeeded.
finished() {
  logs restored | grep -q . || { logs restore | xargs -r tail -qn 1 && false; }
}

rm -f "$MANIFESTS/etcd-restore.yaml"
mkdir -p "$DIR"
fetch "$DIR/download" "$SNAPSHOT_SHA256" "$SNAPSHOT_URL" "the snapshot"
if [ -z "$SNAPSHOT_KEY" ]; then
  # An older release began this restore, and did not encrypt the snapshot.
  ln -f "$DIR/download" "$DIR/snapshot"
else
  have openssl || sh -c "${INSTALL_COMMAND:-false} openssl" >/dev/null || fail "cannot decrypt the snapshot: this image has no openssl"
  (umask 077 && openssl enc -d -aes-256-ctr -iter 1 -pass env:SNAPSHOT_KEY -in "$DIR/download" -out "$DIR/snapshot") ||
    fail "cannot decrypt the snapshot; is the disk full?"
fi
sed "s|: AT_BOOT_IMAGE\$|: $1|; s|: AT_BOOT_POD\$|: $POD|" "$ETC/etcd-restore.yaml" | put "$MANIFESTS/etcd-restore.yaml"
trap 'rm -rf "$MANIFESTS/etcd-restore.yaml" "${DIR:?}/$POD"' EXIT
within 600 "the snapshot to be restored" finished
sync
mv -T "$DIR/$POD" "$DIR/ready"
