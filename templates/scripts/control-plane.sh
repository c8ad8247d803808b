#!/bin/sh
# Every control plane runs the same steps, at the same time or years apart.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh

CONFIG=$VAR/kubeadm.yaml
export ETCD_CLIENT=apiserver-etcd-client

phase() {
  kubeadm init phase "$@" --config "$CONFIG"
}

# Sets object. An error ends the script, so it is never taken for "absent".
exists() {
  object=$(api -n kube-system get "$1" --ignore-not-found -o name) || exit
  [ -n "$object" ]
}

# once_per_cluster NAME FUNCTION: the work may race, but once any node has
# finished it, it never runs again: that would undo what admins have changed.
once_per_cluster() {
  # The first to begin gets a head start, so that the work is seldom done thrice.
  if [ ! -e "$VAR/$1.begun" ] && ! exists "configmap/bootsmith-$1"; then
    touch "$VAR/$1.begun"
    api -n kube-system create configmap "bootsmith-$1-begun" 2>/dev/null ||
      api -n kube-system wait --for create "configmap/bootsmith-$1" --timeout 30s || true
  fi
  if ! exists "configmap/bootsmith-$1"; then
    "$2"
    api -n kube-system create configmap "bootsmith-$1" || api -n kube-system get configmap "bootsmith-$1"
  fi
}

# `bootsmith wait` may have been first, and knows better.
create_missing() {
  api create -f "$ETC/$1" || api get -f "$ETC/$1"
}

seed() {
  api apply --server-side -f "$ETC/policies.yaml"
  create_missing reserved.yaml
  # API servers read policies once a second. No machine can enrol before they have.
  sleep 2 &
  # As a phase, kubeadm installs an add-on even if it is disabled.
  for addon in dns:coredns proxy:kube-proxy; do
    grep -A1 "^${addon%:*}:" "$CONFIG" | grep -q 'disabled: true' || phase addon "${addon#*:}"
  done
  # kube-proxy would keep a copy of /etc/hosts, and never learn of a control plane that has moved.
  ! exists daemonset/kube-proxy || api -n kube-system patch "$object" -p '{"spec":{"template":{"spec":{
    "volumes":[{"name":"hosts","hostPath":{"path":"/etc/hosts"}}],
    "containers":[{"name":"kube-proxy","volumeMounts":[{"name":"hosts","mountPath":"/etc/hosts","readOnly":true}]}]}}}}'
  wait
  phase upload-config all
  # For the RBAC that lets kubelets renew. Its token lasts a second.
  phase bootstrap-token --skip-token-print
  api apply --server-side -f "$ETC/rbac.yaml"
}

# Once every control plane has this Kubernetes version, brings what they share up to it.
follow() {
  stored=$(cluster_version)
  [ "$(printf '%s\n' "$stored" "$KUBERNETES_VERSION" | tr - '~' | sort -V | head -n 1)" != "$(echo "$KUBERNETES_VERSION" | tr - '~')" ] || return 0
  running=$(api get nodes -l node-role.kubernetes.io/control-plane -o 'jsonpath={..kubeletVersion}')
  for version in $running; do [ "${version%%+*}" = "v$KUBERNETES_VERSION" ] || return 0; done
  # One whose Node was deleted may still be serving.
  serving=$(api -n default get endpointslice kubernetes -o 'jsonpath={.endpoints[*].addresses[0]}')
  [ "$(echo "$serving" | wc -w)" -le "$(echo "$running" | wc -w)" ] || return 0
  say "upgrading kube-proxy, CoreDNS and kubeadm's config from $stored to $KUBERNETES_VERSION"
  ! exists daemonset/kube-proxy ||
    api -n kube-system set image "$object" "kube-proxy=$(kubeadm config images list --config "$CONFIG" | grep /kube-proxy:)"
  ! exists deployment/coredns || phase addon coredns
  phase bootstrap-token --skip-token-print
  api apply --server-side --force-conflicts -f "$ETC/rbac.yaml"
  phase upload-config kubelet
  # Last, as it says that all this is done.
  phase upload-config kubeadm
}

# ADDONS lists NAME SHA256 URL, or NAME - FILE for a manifest that came in the config.
# Each try applies all, as one manifest may need a Namespace or a CRD from a later one, or from a chart.
install_addons() {
  failure=
  cut -d' ' -f-4 "$ETC/charts/list" >"$VAR/inventory" 2>/dev/null || true
  [ -z "${HELM:-}" ] || sh "$ETC/charts.sh" cni
  # shellcheck disable=SC2086
  set -- $ADDONS
  while [ $# -gt 0 ]; do
    dir=$ETC/addons/$1 file=${3%%\?*}
    mkdir -p "$dir"
    [ "$2" = - ] || fetch "$dir/manifest.yaml" "$2" "$3" "$1 (${file##*/})"
    say "applying $1"
    option=-f
    [ ! -e "$dir/kustomization.yaml" ] || option=-k
    errors=$(api apply --server-side "$option" "$dir" 2>&1 >/dev/null) ||
      failure="${failure:+$failure; }cannot apply $1 (${file##*/}): $(echo "$errors" | grep -v ^Warning | head -n 2 | tr '\n' ' ' | redact)"
    api get "$option" "$dir" --no-headers -o custom-columns=A:.apiVersion,K:.kind,S:.metadata.namespace,N:.metadata.name 2>/dev/null |
      sed "s/^/$1 /" >>"$VAR/inventory"
    shift 3
  done
  [ -z "${HELM:-}" ] || sh "$ETC/charts.sh" charts
  [ -z "$failure" ] || fail "$failure"
  # For `bootsmith apply`. It is in etcd, so a backup has the list that goes with its objects.
  api -n kube-system create configmap bootsmith-inventory --from-file "$VAR/inventory" || exists configmap/bootsmith-inventory
}

[ "$1" = follow ] || sed "s/^  advertiseAddress: .*/  advertiseAddress: \"$NODE_IP\"/" "$ETC/kubeadm.yaml" | put "$CONFIG"
[ "$1" = addons ] || forget_proxy

case $1 in
  preflight)
    # With an external etcd in it, kubeadm would wait for this very machine, and issue none of etcd's certificates.
    sed "/^etcd:/,/^[a-z]/{/^ /d;s/^etcd:/& {local: {imageTag: '${ETCD_TAG:-}'}}/;}" "$CONFIG" | put "$VAR/preflight.yaml"
    CONFIG=$VAR/preflight.yaml
    # A config that had to be small brings only the CAs. A power cut may have left a certificate half written.
    if [ "$LEAVES" ]; then
      for name in $LEAVES; do rm -f "$PKI/$name.crt" "$PKI/$name.key"; done
      phase certs all
    fi
    phase preflight
    ;;
  start)
    # An API server that starts too soon crashes, and the kubelet then backs off for minutes.
    until not_revoked; do
      say "waiting for etcd's quorum at $ETCD_MEMBERS"
      # An earlier try may have left the kubelet, and so this machine's etcd, with no config.
      ! has_role etcd || [ -e "$VAR/standalone.env" ] || standalone_kubelet
      sleep 1
    done
    # kubeadm stops at a file that a power cut left half written. If a pod starts just as its file is gone, containerd makes a folder there.
    for name in admin super-admin kubelet controller-manager scheduler; do rm -rf "/etc/kubernetes/$name.conf"; done
    # Local clients dial the IP address, which was not known when the certificate was made.
    [ "$NODE_IP" = "$ADDRESS" ] || rm -f "$PKI/apiserver.crt" "$PKI/apiserver.key"
    rm -f "$VAR/standalone.env"
    kubeadm init --config "$CONFIG" --skip-phases \
      preflight,etcd,upload-config,upload-certs,mark-control-plane,bootstrap-token,kubelet-finalize,addon,show-join-command
    ;;
  register)
    # A snapshot knows nothing of the configs that were revoked after it.
    [ ! -e "$ETC/revocations.yaml" ] || create_missing revocations.yaml
    once_per_cluster seeded seed
    # An earlier machine of this name may have been removed.
    api -n bootsmith-removed delete rolebinding "$NODE_NAME" --ignore-not-found
    phase mark-control-plane
    api annotate --overwrite node "$NODE_NAME" kubeadm.alpha.kubernetes.io/cri-socket=unix:///run/containerd/containerd.sock
    # shellcheck disable=SC2086
    [ -z "$ADMIN_LABELS" ] || api label --overwrite node "$NODE_NAME" $ADMIN_LABELS
    # At its next start the kubelet must not find a certificate that it cannot renew. kubeadm would also restart it now.
    within 60 "the kubelet's certificate" test -s "$KUBELET_CERT"
    sync
    (umask 077 && sed "s|\(client-[a-z]*\)-data: .*|\1: $KUBELET_CERT|" /etc/kubernetes/kubelet.conf | put /etc/kubernetes/kubelet.conf)
    # Only now does its credential work. Nothing above needed the virtual IP.
    [ ! -e "$ETC/kube-vip.yaml" ] || put "$MANIFESTS/kube-vip.yaml" <"$ETC/kube-vip.yaml"
    ;;
  addons) once_per_cluster addons install_addons ;;
  follow) follow ;;
  readdress)
    umask 077
    rm -f "$PKI/apiserver.crt" "$PKI/apiserver.key"
    phase certs apiserver
    phase control-plane apiserver
    for name in kubelet controller-manager scheduler; do
      sed "s|//[][0-9a-f.:]*:6443\$|//$(url_host "$NODE_IP"):6443|" "/etc/kubernetes/$name.conf" | put "/etc/kubernetes/$name.conf"
    done
    restart_components
    ;;
esac
