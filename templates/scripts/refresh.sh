#!/bin/sh
# Derives all that depends on this machine's address and surroundings. It runs at
# every boot before the kubelet, and twice a minute after, and changes only what is outdated.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

# Pods cannot reach systemd-resolved on the host's loopback, so they need its upstream servers.
resolv_conf=/etc/resolv.conf
if grep -qs '^nameserver 127\.0\.0\.53' "$resolv_conf"; then resolv_conf=/run/systemd/resolve/resolv.conf; fi
[ "$(readlink "$VAR/resolv.conf")" = "$resolv_conf" ] || ln -sf "$resolv_conf" "$VAR/resolv.conf"

# The kubelet does not sync a new certificate, and cannot start if a power cut has left that file empty.
mkdir -p "${KUBELET_CERT%/*}"
find "${KUBELET_CERT%/*}" -empty -type f -delete
[ -e "$KUBELET_CERT" ] || find "${KUBELET_CERT%/*}" -name 'kubelet-client-2*' | sort | tail -n 1 | xargs -I{} ln -sf {} "$KUBELET_CERT"

# kubeadm and put let everyone read these.
find /var/lib/kubelet/config.yaml "$MANIFESTS/etcd.yaml" "$MANIFESTS/kube-vip.yaml" -perm /077 -exec chmod 600 {} + 2>/dev/null || true

before=$(cat "$VAR/address" 2>/dev/null) || true
NODE_IP=$(local_address "$ADDRESS")
# DNS may be down.
[ -n "$NODE_IP" ] || NODE_IP=$(local_address "$before")
if [ -z "$NODE_IP" ]; then
  [ "$ROLES" = worker ] || fail "$ADDRESS is not, and does not resolve to, an IPv$IP_FAMILY address of this machine"
  # With an external cloud provider, the kubelet would pick none.
  NODE_IP=$(usual_address)
fi

if [ ! -e "$VAR/address" ] || [ "${NODE_IP:-$before}" != "$before" ]; then
  say "this node's address is ${NODE_IP:-left to the kubelet}"
  # Until the last line, any next run starts over.
  rm -f "$VAR/address"
  [ -n "$ADDRESS" ] || NODE_NAME=$(cat "$VAR/name")
  kubelet_ip=${NODE_IP:+$NODE_IP${SECOND_ADDRESS:+,$SECOND_ADDRESS}}
  [ "$IP_FAMILY" = 4 ] || kubelet_ip=${kubelet_ip:-::}
  flags=$(cat "$VAR/kubelet-flags" 2>/dev/null) || true
  # The config's serving certificate is only for ADDRESS.
  [ "$NODE_IP" = "$ADDRESS" ] || flags="$flags ${OTHER_ADDRESS_FLAGS:-}"
  echo "KUBELET_NODE_ARGS=--hostname-override=$NODE_NAME --node-ip=$kubelet_ip $flags" | put "$VAR/kubelet.env"
  [ ! -e "$MANIFESTS/etcd.yaml" ] ||
    sed "/name: \"*IP\"*\$/{n;s/: .*/: \"$(url_host "$NODE_IP")\"/;}" "$MANIFESTS/etcd.yaml" | put "$MANIFESTS/etcd.yaml"
  [ ! -e "$VAR/control-plane.done" ] || NODE_IP=$NODE_IP sh "$ETC/control-plane.sh" readdress
  systemctl try-restart --no-block kubelet
  sync
  echo "$NODE_IP" | put "$VAR/address"
fi

[ ! -e "$ETC/overlap.sh" ] || sh "$ETC/overlap.sh"
[ -e "$VAR/done" ] || exit 0
# A worker's kubelet whose certificate has expired enrols again with this. kubeadm deletes its own copy after the join.
[ ! -e "$ETC/enrol.conf" ] || ln -sf "$ETC/enrol.conf" /etc/kubernetes/bootstrap-kubelet.conf
sh "$ETC/hosts.sh"
