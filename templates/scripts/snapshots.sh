# shellcheck shell=sh disable=SC2034
# What backup.sh and upload.sh share. A snapshot's name has its time, so names sort by age.

SNAPSHOTS=$VAR/snapshots
ETCD_CLIENT=apiserver-etcd-client
! has_role etcd || ETCD_CLIENT=etcd/peer ETCD_MEMBERS="$ADDRESS $ETCD_MEMBERS"
PAUSE=$((BACKUP_EVERY < 1200 ? BACKUP_EVERY / 4 : 300))
export LC_ALL=C
# A failed backup is nothing for the status port.
unset RUNTIME_DIRECTORY
umask 077

name_at() {
  date -ud "@$1" "+$CLUSTER_NAME-%Y%m%d-%H%M%S.db"
}

# Sorts the snapshots among its input, newest first. One that a wrong clock has dated in the future neither counts nor is deleted.
by_age() {
  { grep -x "$CLUSTER_NAME-[0-9]*-[0-9]*\.db\(\.age\)\?" || true; name_at "$(date +%s)" | sed 's/$/~/'; } | sort -r | sed '0,/~/d'
}

saved() {
  find "$SNAPSHOTS" -type f -printf '%f\n' | by_age
}

# is_after NAME TIME
is_after() {
  expr "$1" '>' "$(name_at "$2")~" >/dev/null
}

# make_room BYTES keeps 15% of the disk free, as the kubelet evicts pods below that. It never deletes the newest snapshot.
make_room() {
  until [ "$(($(stat -fc '(%a - %b * 15 / 100) * %S' "$SNAPSHOTS")))" -gt "$1" ]; do
    oldest=$(saved | sed 1d | tail -n 1)
    [ -n "$oldest" ] || fail "a snapshot would leave less than 15% of its disk free"
    rm "$SNAPSHOTS/$oldest"
  done
}

as_bytes() {
  printf %s "$1" | base64 -w0
}

# put_key KEY VALUE leaves the old value in the reply.
put_key() {
  quorum kv/put "{\"key\":\"$(as_bytes "/bootsmith/$1")\",\"value\":\"$(as_bytes "$2")\",\"prev_kv\":true}"
}

get_key() {
  quorum kv/range "{\"key\":\"$(as_bytes "/registry/$1")\"}" || fail "etcd has no quorum"
}

# field NAME prints the first text of that name in its JSON input.
field() {
  grep -o "\"$1\": *\"[^\"]*" | head -n 1 | sed 's/.*"//'
}
