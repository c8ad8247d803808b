#!/bin/sh
# Renews this control plane's certificates in the last third of their life, and
# then restarts what has read the old ones. etcd needs no restart: it reads its
# own at each handshake.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh
export ETCD_CLIENT=apiserver-etcd-client

# Without its etcd section, kubeadm also renews what it takes for an external etcd's.
CONFIG=$VAR/preflight.yaml
BACKUP=$VAR/before-renewal
LOCK=Ym9vdHNtaXRoL3JlbmV3YWw= # bootsmith/renewal

# Sets left, in seconds.
measure() {
  dates=$(kubeadm certs check-expiration --config "$CONFIG" -o json)
  first=$(echo "$dates" | sed -n '/"certificateAuthorities"/q; s/.*"expirationDate": "\([^"]*\)".*/\1/p' | sort | head -n 1)
  left=$(($(date -d "${first:?}" +%s) - $(date +%s)))
}

# A kubelet whose own certificate ran out while the machine was off starts again from this one.
spare_credential() {
  spare=$(kubeadm kubeconfig user --config "$CONFIG" --org system:nodes --client-name "system:node:$NODE_NAME")
  echo "$spare" | put /etc/kubernetes/bootstrap-kubelet.conf
}

renew() {
  rm -rf "$BACKUP.new"
  cp -a /etc/kubernetes "$BACKUP.new"
  rm -r "$BACKUP.new/manifests"
  sync
  mv "$BACKUP.new" "$BACKUP"
  # With half of the time gone, a quorum will do: a member that stays dead must not cause an outage.
  echo $(($(date +%s) + left / 2)) | put "$VAR/restart"
  kubeadm certs renew all --config "$CONFIG" >/dev/null
  spare_credential
  measure
  echo "$left" | put "$VAR/lifetime"
  sync
  mv "$BACKUP" "$BACKUP.new"
  say "renewed the certificates until $first"
}

etcd_healthy() {
  quorum cluster/member/list '{"linearizable":true}' || return
  [ "$(date +%s)" -lt "$(cat "$VAR/restart")" ] || return 0
  for host in $(echo "$reply" | grep -o 'https://[^"]*:2380' | sed 's|https://||; s|:2380||; s|[][]||g'); do
    etcd_ask "$host" 2379 health >/dev/null || return
  done
}

# The lock lapses by itself if this machine dies, or its restart fails.
take_turn() {
  quorum lease/grant '{"TTL":600}' || return
  lease=$(echo "$reply" | sed 's/.*"ID": *"\([0-9]*\)".*/\1/')
  quorum kv/txn '{"compare":[{"key":"'$LOCK'","target":"CREATE","createRevision":0}],
    "success":[{"requestPut":{"key":"'$LOCK'","lease":'"$lease"'}}]}' || return
  case $reply in *'"succeeded"'*) ;; *) return 1 ;; esac
}

# The kubelet makes each pod a folder. The API's own view of them lags by a minute.
pods() {
  find /var/log/pods -maxdepth 1 | grep -E "/kube-system_kube-(apiserver|controller-manager|scheduler)-${NODE_NAME}_"
}

restarted() {
  [ "$(pods | grep -cvFx "$before")" = 3 ] &&
    api --server "https://$(url_host "$ADDRESS"):6443" --tls-server-name kubernetes get --raw /readyz
}

umask 077
# A renewal that was cut short may have left a key without its certificate.
[ ! -e "$BACKUP" ] || { cp -a "$BACKUP/." /etc/kubernetes && sync && mv "$BACKUP" "$BACKUP.new"; }
measure
# What kubeadm really grants comes first, as a patch may have changed it.
lifetime=$(cat "$VAR/lifetime" 2>/dev/null || echo "$CERTIFICATE_LIFETIME")
[ "$left" -gt $((lifetime / 3)) ] || renew
rm -rf "$BACKUP.new"
[ -s /etc/kubernetes/bootstrap-kubelet.conf ] || spare_credential

if [ -e "$VAR/restart" ]; then
  until etcd_healthy && take_turn; do
    say "waiting for a healthy etcd, and for its turn to restart"
    sleep 5
  done
  say "restarting its components"
  stamp=$(date +%s) before=$(pods)
  for name in apiserver controller-manager scheduler; do
    sed "/^    bootsmith\/renewed:/d; s|^  labels:\$|&\n    bootsmith/renewed: \"$stamp\"|" "$MANIFESTS/kube-$name.yaml" | put "$MANIFESTS/kube-$name.yaml"
  done
  rm "$VAR/restart"
  within 400 "its components" restarted
  say "restarted its components"
  quorum lease/revoke "{\"ID\":$lease}"
fi

sh "$ETC/control-plane.sh" follow
sleep $((lifetime < 108000 ? lifetime / 30 : 3600))
