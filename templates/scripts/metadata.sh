#!/bin/sh
# Keeps pods from the addresses at which the cloud serves this node's config.
# usage: metadata.sh ADDRESS..., before the kubelet starts, with those that the pod network can reach.
# With no argument, it keeps the rules up to date for as long as it runs, or removes them if pods are let through.
set -eu
# shellcheck disable=SC1091
. /etc/bootsmith/node.env
CHAIN=BOOTSMITH-PODS

# rule OPERATION CHAIN TARGET. DNS, which GCE and Azure serve there too, stays open.
# So do replies, as Azure's load balancer probes come from one of these addresses.
rule() {
  case $address in *:*) tool=ip6tables ;; *) tool=iptables ;; esac
  "$tool" -w -t mangle "$1" "$2" -d "$address" -p tcp ! --dport 53 --tcp-flags SYN,ACK SYN -j "$3"
}

add() {
  rule -C "$@" 2>/dev/null || rule -I "$@"
}

# Only its cgroup tells a pod on the host's network from the host. Those of kube-system pass, as a cloud's controller
# manager, CSI driver and CNI run there. The kubelet names a pod's folder of logs NAMESPACE_NAME_UID.
fill_chain() {
  rules=$(
    printf '*mangle\n:%s -\n' $CHAIN
    for logs in /var/log/pods/kube-system_*; do
      [ ! -d "$logs" ] || find "$POD_CGROUP" -maxdepth 2 -name "*-pod$(echo "${logs##*_}" | tr - _).slice" \
        -printf "-A $CHAIN -m cgroup --path %p -j RETURN\n"
    done
    printf '%s\n' "-A $CHAIN -m cgroup --path $POD_CGROUP -j DROP" COMMIT
  )
  case $METADATA_ADDRESSES in *:*) echo "$rules" | ip6tables-restore -w --noflush ;; esac
  echo "$rules" | iptables-restore -w --noflush
}

# The packets of other pods are forwarded. Without these rules, the kubelet must not start.
for address; do add FORWARD DROP; done

set +e
cd /sys/fs/cgroup/unified 2>/dev/null || cd /sys/fs/cgroup || exit 0
if [ $# != 0 ]; then
  # A rule can only name a cgroup that exists.
  systemctl start "${POD_CGROUP##*/}"
  fill_chain || echo "bootsmith: warning: this kernel cannot keep pods on the host's network from the metadata service"
  for address in $METADATA_ADDRESSES; do add OUTPUT $CHAIN; done
  exit 0
fi

exec 2>/dev/null
if [ -z "$POD_CGROUP" ]; then
  for address in $METADATA_ADDRESSES; do
    rule -D FORWARD DROP
    rule -D OUTPUT $CHAIN
  done
  exit 0
fi
# A new pod's connection waits for this, as TCP tries again. Twice a minute, it also mends what others have removed.
round=0 seen=
while sleep 1; do
  set -- $(((round += 1) / 30)) /var/log/pods/kube-system_* "$POD_CGROUP"/*.slice "$POD_CGROUP"/*/*.slice
  [ "$*" = "$seen" ] || fill_chain
  seen=$*
done
