#!/bin/sh
# Starts this machine's etcd member without ever making a second cluster.
#
# A member with no data runs a beacon, a throwaway etcd whose name tells its peers
# "I am empty". It bootstraps a new cluster only if every founding member says so, or
# has just bootstrapped it. Silence proves nothing. Otherwise it joins through a
# quorum, or waits. After `bootsmith restore`, founding members start from a snapshot.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh

MY_URL=https://$(url_host "$ADDRESS"):2380
BEACON=bootsmith-waiting-$FOUNDING_ID
RESTORED=/var/lib/etcd/restore/ready
export ETCD_CLIENT=etcd/peer
PEERS=
for member in $ETCD_MEMBERS; do [ "$member" = "$ADDRESS" ] || PEERS="$PEERS $member"; done
ETCD_MEMBERS="$PEERS $ADDRESS"

# Turns a JSON member list into a line for each member.
rows() {
  tr -d ' \n' | sed 's/.*"members"://; s/{"[iI][dD]"/\n&/g' | grep '^{"[iI][dD]"'
}

my_rows() {
  echo "$1" | rows | grep -F -e "\"$MY_URL\"" -e "\"name\":\"$NODE_NAME\"" || true
}

id_of() {
  echo "$1" | sed -n '1s/^{"ID":"\([0-9]*\)".*/\1/p'
}

has_data() {
  [ -d /var/lib/etcd/member/wal ]
}

has_stopped() {
  ! is_running etcd
}

# Data that this member cannot use may be the only copy of something, so it is never deleted.
set_data_aside() {
  rm -f "$MANIFESTS/etcd.yaml"
  within 60 "etcd to stop" has_stopped
  aside=/var/lib/etcd/member.old.$(date +%s)
  say "moving etcd's old data to $aside"
  mv /var/lib/etcd/member "$aside"
}

# run POD NAME DATA_DIR CLIENT_PORT STATE CLUSTER. Each form has a pod of its
# own name, as the kubelet pauses for ten seconds between two of the same.
run() {
  rm -f "$MANIFESTS/etcd.yaml"
  within 60 "etcd to stop" has_stopped
  script=
  for pair in "IMAGE=$IMAGE" "IP=$(url_host "$NODE_IP")" "POD=$1" "NAME=$2" "DATA=$3" "PORT=$4" "STATE=$5" "CLUSTER=$6"; do
    script="${script}s|^\( *[a-z]*: \)AT_BOOT_${pair%%=*}\$|\1\"${pair#*=}\"|;"
  done
  sed "$script" "$ETC/etcd.yaml" | put "$MANIFESTS/etcd.yaml"
}

# start STATE CLUSTER: etcd heeds these only while it has no data.
start() {
  say "starting etcd as $1: $2"
  pod=etcd
  [ "$1" = existing ] || pod=etcd-founder
  run "$pod" "$NODE_NAME" /var/lib/etcd 2379 "$1" "$2"
}

beacon_answers() {
  etcd_ask "$ADDRESS" 2380 members | grep -F "\"$BEACON\""
}

# Sets why if this member may not bootstrap a new cluster.
may_bootstrap() {
  why="this config can only join"
  [ -n "$FOUNDERS" ] || return
  why="the founding window ended on $(date -ud "@$FOUND_UNTIL" +%F)"
  [ "$(date +%s)" -lt "$FOUND_UNTIL" ] || return
  first=true
  for peer in $PEERS; do
    why="$peer does not answer"
    view=$(etcd_ask "$peer" 2380 members) || return
    why="$peer has data or another config"
    case $view in *"\"$BEACON\""*) continue ;; esac
    # A founding member that is ahead lists me by name, and has never seen me run.
    case $(my_rows "$view") in *clientURLs*) return 1 ;; *"\"name\":\"$NODE_NAME\""*) first=false ;; *) return 1 ;; esac
  done
  # Members that were added later keep calling this address, even after this node was removed, and the beacon logs that.
  why="etcd peers that are not in this config are connecting; reprovision this node with its latest config"
  ! $first || { sleep 4 && ! (set +f && grep -rqs -e 'failed to find remote peer' -e 'request cluster ID mismatch' /var/log/pods/*_etcd-beacon-*); } || return
  for endpoint in $API_ENDPOINTS; do
    why="the cluster exists, as $endpoint answers"
    ! curl -gs --noproxy '*' -m 2 -o /dev/null --cacert "$PKI/ca.crt" --connect-to "::$endpoint" https://kubernetes/livez || return
  done
}

# Takes the place of any earlier member of this name or address, as a learner, which cannot cost the quorum.
join() {
  why="$why, and no quorum answers"
  not_revoked && list_members || return
  old=$(my_rows "$reply")
  old_host=$(echo "$old" | sed -n '1s|.*"peerURLs":\["https://\[\?\([^]"]*\)\]\?:2380".*|\1|p')
  why="another $NODE_NAME still runs at $old_host"
  [ "${old_host:-$ADDRESS}" = "$ADDRESS" ] || ! etcd_ask "$old_host" 2380 members | grep -qF "\"$NODE_NAME\"" || return
  # The members are about to change.
  [ -z "${BACKUP_EVERY:-}" ] || sh "$ETC/backup.sh" save 2>/dev/null || true
  if ! { [ -z "$old" ] || quorum cluster/member/remove "{\"ID\":\"$(id_of "$old")\"}"; } ||
    ! quorum cluster/member/add "{\"peerURLs\":[\"$MY_URL\"],\"isLearner\":true}"; then
    why="etcd refuses a new member: $refusal"
    # Before 3.5.30 and 3.6.11, it refuses even a learner while any voting member is down.
    list_members && down=$(unhealthy_members) && why="$why${down:+; start the member at$down, or remove it with bootsmith remove}"
    return 1
  fi
  others=$(echo "$reply" | rows | grep -vF "\"$MY_URL\"" |
    sed 's/^{"ID":"\([0-9]*\)".*"peerURLs":\["\([^"]*\)".*/m\1=\2,/' | tr -d '\n')
  start existing "$others$NODE_NAME=$MY_URL"
}

IMAGE=$(kubeadm config images list --kubernetes-version "$KUBERNETES_VERSION" | grep /etcd:)
IMAGE=${IMAGE%:*}:${ETCD_TAG:-${IMAGE##*:}}
mkdir -p /var/lib/etcd
chmod 700 /var/lib/etcd
# A power cut in etcd's first moments can leave a log that names no member, with which etcd waits for ever.
! has_data || grep -rqs peerURLs /var/lib/etcd/member || set_data_aside
standalone_kubelet

# On a disk of its own, the data that a restore is to replace outlives the machine.
if [ -n "${SNAPSHOT_URL:-}" ] && [ "$(date +%s)" -lt "$FOUND_UNTIL" ] && [ ! -e "/var/lib/etcd/.$FOUNDING_ID" ]; then
  ! has_data || set_data_aside
  rm -rf "${RESTORED%/*}"
  put "/var/lib/etcd/.$FOUNDING_ID" </dev/null
fi

until has_data; do
  # While the beacon holds the peer port, no earlier try can still be starting.
  run etcd-beacon "$BEACON" /beacon 12379 new "$BEACON=$MY_URL"
  within 300 "etcd's image and first start" beacon_answers
  until has_data; do
    if may_bootstrap; then
      if [ -n "${SNAPSHOT_URL:-}" ]; then
        # That takes a while, so it then asks again.
        [ -d "$RESTORED/member" ] || { sh "$ETC/restore.sh" "$IMAGE" && continue; } || exit
        rm -rf /var/lib/etcd/member
        mv "$RESTORED/member" /var/lib/etcd/
        break
      fi
      start new "$FOUNDERS"
    elif ! join; then
      say "etcd can neither bootstrap nor join a cluster: $why"
      sleep 1
      continue
    fi
    # The members may change before etcd starts; then it never writes, and this begins again.
    (within 60 "etcd to start" has_data) || true
    break
  done
done
rm -rf "${RESTORED%/*}"
grep -qsF '"2379"' "$MANIFESTS/etcd.yaml" || start existing "$NODE_NAME=$MY_URL"

while :; do
  if list_members; then
    me=$(my_rows "$reply")
    case $me in
      '') not_revoked && set_data_aside && fail "this member was removed from etcd; joining again" ;;
      *'"isLearner":true'*) quorum cluster/member/promote "{\"ID\":\"$(id_of "$me")\"}" && continue ;;
      *) break ;;
    esac
  else
    say "waiting for etcd's quorum"
  fi
  sleep 1
done

# As "new", it would bootstrap another cluster if its data were ever deleted.
! grep -qF 'value: "new"' "$MANIFESTS/etcd.yaml" || start existing "$NODE_NAME=$MY_URL"
within 120 "this member to be healthy" etcd_ask "$ADDRESS" 2379 health
