#!/bin/sh
# Flannel's small CNI plugin has no package. This does its job: it hands
# flanneld's subnets to the bridge plugin.
set -e
cat >/dev/null
[ "$CNI_COMMAND" != DEL ] || [ -e /run/flannel/subnet.env ] || exit 0
# shellcheck source=/dev/null
[ "$CNI_COMMAND" = VERSION ] || . /run/flannel/subnet.env
# flanneld gives each subnet by its first host.
ranges=
if [ -n "$FLANNEL_SUBNET" ]; then
  first=${FLANNEL_SUBNET%/*}
  ranges=",[{\"subnet\": \"${first%.*}.$((${first##*.} - 1))/${FLANNEL_SUBNET#*/}\"}]"
fi
[ -z "$FLANNEL_IPV6_SUBNET" ] || ranges="$ranges,[{\"subnet\": \"${FLANNEL_IPV6_SUBNET%1/*}/${FLANNEL_IPV6_SUBNET#*/}\"}]"
echo "{\"cniVersion\": \"0.3.1\", \"name\": \"cbr0\", \"type\": \"bridge\", \"isDefaultGateway\": true, \"hairpinMode\": true,
  \"mtu\": ${FLANNEL_MTU:-0}, \"ipam\": {\"type\": \"host-local\", \"ranges\": [${ranges#,}]}}" | exec /opt/cni/bin/bridge
