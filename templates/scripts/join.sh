#!/bin/sh
# Joins a worker, with a certificate that is good for nothing else.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
forget_proxy

api() {
  kubectl --kubeconfig "$ETC/enrol.conf" --request-timeout 10s "$@"
}

# kubectl is costly to start, so curl knocks first. Its status 7 says that nothing listens.
admits_workers() {
  # An API server may have become ready, or stopped being so.
  sh "$ETC/hosts.sh"
  curl -gsS -m 2 -o /dev/null --cacert "$PKI/ca.crt" "$server" || [ $? != 7 ] || return
  # The first control plane to come up grants this last.
  api -n kube-system get configmap kubelet-config
}

# The API may need this machine's etcd before it can answer.
if has_role etcd; then standalone_kubelet; fi
server=$(api config view -o 'jsonpath={..server}')
within 60 "the API at $API_NAME to admit workers" admits_workers

# The API would refuse it anyway, but only the kubelet's log would say so.
# Before the first revocation, asking is forbidden.
! api -n bootsmith get configmap "$REVOCATION" >/dev/null 2>&1 || fail "this config was revoked; reprovision this node with its latest config"

# A kubelet must never be of a newer minor version than the API server.
stored=$(cluster_version)
[ "$(echo "$stored" | cut -d. -f2)" -ge "$(echo "$KUBERNETES_VERSION" | cut -d. -f2)" ] ||
  fail "version skew: this node is $KUBERNETES_VERSION and the control plane is $stored; upgrade the control planes first"

# An earlier machine of this name may have been removed. Before the first removal, asking may be forbidden.
! api -n bootsmith-removed get rolebinding "$NODE_NAME" >/dev/null 2>&1 || api -n bootsmith-removed delete rolebinding "$NODE_NAME" --wait=false

rm -f "$VAR/standalone.env"
if [ -s /var/lib/kubelet/config.yaml ] && [ -s /etc/kubernetes/kubelet.conf ] && [ -s "$KUBELET_CERT" ]; then
  # An earlier try got its certificate, and kubeadm would now refuse the name.
  systemctl restart kubelet
else
  rm -f /etc/kubernetes/kubelet.conf
  kubeadm join --config "$ETC/kubeadm.yaml" --node-name "$NODE_NAME"
fi
within 60 "the kubelet's certificate" test -s "$KUBELET_CERT"
