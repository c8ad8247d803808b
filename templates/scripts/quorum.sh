# shellcheck shell=sh
# How control planes and etcd members talk to etcd, and control planes to the API.

api() {
  kubectl --kubeconfig /etc/kubernetes/super-admin.conf --request-timeout 60s "$@"
}

# etcd_ask HOST PORT PATH [BODY], with the certificate that ETCD_CLIENT names. The peer port speaks only HTTP/1.1.
etcd_ask() {
  curl -gsS --noproxy '*' --http1.1 --fail-with-body --connect-timeout 2 -m 10 --cacert "$PKI/etcd/ca.crt" --cert "$PKI/$ETCD_CLIENT.crt" \
    --key "$PKI/$ETCD_CLIENT.key" ${4:+-d "$4"} "https://$(url_host "$1"):$2/$3" 2>&1
}

# quorum PATH BODY: for what etcd answers only with a quorum, through any member. Sets reply.
quorum() {
  for member in $ETCD_MEMBERS; do
    reply=$(etcd_ask "$member" 2379 "v3/$1" "$2") && return
  done
}

# Looks in etcd itself for the ConfigMap that `replace` and `remove` leave.
not_revoked() {
  quorum kv/range "{\"key\":\"$REVOCATION_KEY\"}" || return
  case $reply in *'"kvs"'*) fail "this config was revoked; boot the machine from its newest" ;; esac
}
