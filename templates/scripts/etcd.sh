#!/bin/sh
# Starts this machine's etcd member without ever making a second cluster.
#
# A member with no data runs a beacon, a throwaway etcd whose name tells its
# peers "I am empty". It founds a cluster only if every founder says so, or has
# just founded it. Silence proves nothing. Otherwise it joins through a quorum,
# or waits.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
forget_proxy

MY_URL=https://$(url_host "$ADDRESS"):2380
BEACON=bootsmith-waiting-$FOUNDING_ID
PEERS=
for member in $ETCD_MEMBERS; do [ "$member" = "$ADDRESS" ] || PEERS="$PEERS $member"; done

# ask HOST PORT PATH [BODY]. The peer port speaks only HTTP/1.1.
ask() {
  curl -gsS --http1.1 --fail-with-body --connect-timeout 2 -m 10 --cacert "$PKI/etcd/ca.crt" \
    --cert "$PKI/etcd/peer.crt" --key "$PKI/etcd/peer.key" ${4:+-d "$4"} "https://$(url_host "$1"):$2/$3" 2>&1
}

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

# members ACTION BODY: goes through a quorum, by any member. Sets reply.
members() {
  for member in $PEERS $ADDRESS; do
    reply=$(ask "$member" 2379 "v3/cluster/member/$1" "$2") && return
  done
}

has_data() {
  [ -d /var/lib/etcd/member/wal ]
}

# run NAME DATA_DIR CLIENT_PORT STATE CLUSTER
run() {
  script=
  for pair in "IMAGE=$IMAGE" "IP=$(url_host "$NODE_IP")" "NAME=$1" "DATA=$2" "PORT=$3" "STATE=$4" "CLUSTER=$5"; do
    script="${script}s|^\( *[a-z]*: \)AT_BOOT_${pair%%=*}\$|\1\"${pair#*=}\"|;"
  done
  sed "$script" "$ETC/etcd.yaml" | put "$MANIFESTS/etcd.yaml"
}

# start STATE CLUSTER: etcd heeds these only while it has no data.
start() {
  say "starting etcd as $1: $2"
  run "$NODE_NAME" /var/lib/etcd 2379 "$1" "$2"
}

beacon_answers() {
  ask "$ADDRESS" 2380 members | grep -F "\"$BEACON\""
}

# Sets why when it may not.
may_found() {
  why="this config can only join"
  [ -n "$FOUNDERS" ] || return
  why="the time to found a cluster ended on $(date -ud "@$FOUND_UNTIL" +%F)"
  [ "$(date +%s)" -lt "$FOUND_UNTIL" ] || return
  for peer in $PEERS; do
    why="$peer does not answer"
    view=$(ask "$peer" 2380 members) || return
    why="$peer has data or another config"
    case $view in *"\"$BEACON\""*) continue ;; esac
    # A founder that is ahead lists me by name, and has never seen me run.
    case $(my_rows "$view") in *clientURLs*) return 1 ;; *"\"name\":\"$NODE_NAME\""*) ;; *) return 1 ;; esac
  done
  for endpoint in $API_ENDPOINTS; do
    why="the cluster exists, as $endpoint answers"
    ! curl -gs -m 2 -o /dev/null --cacert "$PKI/ca.crt" --connect-to "::$endpoint" https://kubernetes/livez || return
  done
}

# Takes the place of any earlier self, as a learner, which cannot cost the quorum.
join() {
  members list '{"linearizable":true}' || return
  why="the cluster does not take a new member yet"
  old=$(my_rows "$reply")
  if [ -n "$old" ]; then
    members remove "{\"ID\":\"$(id_of "$old")\"}" || return
  fi
  members add "{\"peerURLs\":[\"$MY_URL\"],\"isLearner\":true}" || return
  others=$(echo "$reply" | rows | grep -vF "\"$MY_URL\"" |
    sed 's/^{"ID":"\([0-9]*\)".*"peerURLs":\["\([^"]*\)".*/m\1=\2,/' | tr -d '\n')
  start existing "$others$NODE_NAME=$MY_URL"
}

IMAGE=$(kubeadm config images list --kubernetes-version "$KUBERNETES_VERSION" | grep /etcd:)
mkdir -p /var/lib/etcd
chmod 700 /var/lib/etcd
standalone_kubelet

until has_data; do
  # While the beacon holds the peer port, no earlier try can still be starting.
  if [ -n "$PEERS" ]; then
    run "$BEACON" /beacon 12379 new "$BEACON=$MY_URL"
    within 300 "etcd's image and first start" beacon_answers
  fi
  until has_data; do
    if may_found; then
      start new "$FOUNDERS"
    elif ! join; then
      say "etcd waits for a quorum to join, and founds none: $why"
      sleep 1
      continue
    fi
    # The members may change before etcd starts; then it never writes, and this begins again.
    (within 60 "etcd to start" has_data) || true
    break
  done
done
grep -qsF '"2379"' "$MANIFESTS/etcd.yaml" || start existing "$NODE_NAME=$MY_URL"

while :; do
  if members list '{"linearizable":true}'; then
    me=$(my_rows "$reply")
    case $me in
      '') say "this member has data, but was removed from the cluster" ;;
      *'"isLearner":true'*) members promote "{\"ID\":\"$(id_of "$me")\"}" && continue ;;
      *) break ;;
    esac
  else
    say "waiting for etcd's quorum"
  fi
  sleep 1
done
