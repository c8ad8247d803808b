#!/bin/sh
# Encrypts the newest snapshot and uploads it, unless another control plane has uploaded one in this period.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091,SC2086
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh
# shellcheck source=snapshots.sh disable=SC1091
. /etc/bootsmith/snapshots.sh
set -a
. "$ETC/upload.env"
[ ! -e "$ETC/proxy.env" ] || . "$ETC/proxy.env"
set +a

TOOLS=$VAR/backup-tools
PART=$SNAPSHOTS/.part.age

unpack_tools() {
  mkdir -p "$TOOLS"
  # Other downloads may be under way in VAR.
  (VAR=$TOOLS && fetch "$TOOLS/age.tgz" $AGE && fetch "$TOOLS/rclone.zip" $RCLONE)
  cd "$TOOLS"
  { tar -xzf age.tgz --no-same-owner && sh -c "$UNPACK_ZIP" sh rclone.zip && mv "$(find . -mindepth 2 -name rclone)" . && chmod +x rclone; } ||
    fail "cannot unpack age and rclone"
}

# store ARGUMENT...
store() {
  "$TOOLS/rclone" --config '' --retries 1 --low-level-retries 2 --contimeout 20s --timeout 2m --quiet "$@" 2>"$TOOLS/error" ||
    fail "$BACKUP_TO: $(tail -n 1 "$TOOLS/error" | sed 's/.*\(api error\|request send failed,\) //' | redact)"
}

list_uploads() {
  # Without the slash, a wrong login fails in a HEAD request, whose answer names no cause.
  uploads=$(store lsf "$folder/")
  uploads=$(echo "$uploads" | by_age)
  echo "$uploads" | head -n 1 | put "$SNAPSHOTS/.uploaded"
}

newest=$(saved | head -n 1)
[ "$newest" != "$(cat "$SNAPSHOTS/.settled" 2>/dev/null)" ] || exit 0
trap 'rm -f "$PART"' EXIT
unpack_tools

# A cluster that has started again empty, a restored one and a copy each get a folder of their own, and delete only there.
get_key namespaces/kube-system
uid=$(echo "$reply" | field value | base64 -d | grep -aoE '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}' | head -n 1)
[ -n "$uid" ] || fail "cannot read the cluster's UID; Namespaces must not be encrypted in etcd"
folder=":s3:${BACKUP_TO#s3://}/${uid}_$(echo "$reply" | field cluster_id)"

list_uploads
if ! is_after "$(echo "$uploads" | head -n 1)" $(($(stat -c %Y "$SNAPSHOTS/$newest") - BACKUP_EVERY + PAUSE * 3 / 2)); then
  # Of control planes that come here together, only the first sees another value. A full etcd refuses all, and so stops none.
  turn=$(($(date +%s) / PAUSE))
  ! put_key upload-turn "$turn" || [ "$(echo "$reply" | field value)" != "$(as_bytes "$turn")" ] || exit 0
  make_room "$(stat -c %s "$SNAPSHOTS/$newest")"
  echo "$RECIPIENTS" | tr , '\n' | "$TOOLS/age/age" -R - -o "$PART" "$SNAPSHOTS/$newest" || fail "cannot encrypt the snapshot"
  store copyto "$PART" "$folder/$newest.age"
  list_uploads
  for old in $(echo "$uploads" | sed "1,${UPLOAD_KEEP}d"); do store deletefile "$folder/$old"; done
fi
echo "$newest" | put "$SNAPSHOTS/.settled"
