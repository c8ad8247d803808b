#!/bin/sh
# A passthrough load balancer on GCE delivers packets with its own address still
# on them, and the kernel drops those unless that address is local.
set -euf

listed=$(curl -fsS -m 10 --noproxy '*' -H Metadata-Flavor:Google \
  'http://169.254.169.254/computeMetadata/v1/instance/network-interfaces/0/forwarded-ips/?recursive=true')
wanted=$(echo "$listed" | grep -Eo '[0-9]+(\.[0-9]+){3}(/[0-9]+)?' | sed 's|/32$||')

# 66 marks such routes, as it does for Google's own agent.
for address in $wanted; do
  ip route replace local "$address" dev lo proto 66
done
for address in $(ip -4 route show table local dev lo proto 66 | cut -d ' ' -f 2); do
  echo "$wanted" | grep -Fqx "$address" || ip route delete local "$address" dev lo proto 66
done
