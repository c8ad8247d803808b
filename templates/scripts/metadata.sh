#!/bin/sh
# Keeps pods from the given addresses, where the cloud serves this node's config.
# Only their packets are forwarded. DNS, which GCE and Azure serve there too, stays open.
set -eu
for address; do
  case $address in *:*) tool=ip6tables ;; *) tool=iptables ;; esac
  set -- FORWARD -d "$address" -p tcp ! --dport 53 -j DROP
  "$tool" -w -t mangle -C "$@" 2>/dev/null || "$tool" -w -t mangle -I "$@"
done
