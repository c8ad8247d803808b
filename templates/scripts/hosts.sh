#!/bin/sh
# Points API_NAME in /etc/hosts at each of API_TARGETS. Among them, @live stands
# for the API servers that the cluster itself lists, and the last few before those.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
[ -n "$API_TARGETS" ] || exit 0

live_addresses() {
  {
    curl -sf -m 20 --noproxy '*' --cacert "$PKI/ca.crt" --cert /var/lib/kubelet/pki/kubelet-client-current.pem \
      "https://$API_NAME:6443/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes" |
      tr -d ' \n' | grep -o '"addresses":\["[0-9a-f.:]*' | sed 's/.*"//'
    sed -n 's/ .* # bootsmith @live $//p' /etc/hosts
  } | cat -n | sort -suk 2 | sort -n | cut -f 2 | head -n 7
}

if [ -L /etc/hosts ] || [ ! -e /etc/hosts ]; then
  { cat /etc/hosts 2>/dev/null || echo '127.0.0.1 localhost'; } | put /etc/hosts
fi
{
  grep -v ' # bootsmith ' /etc/hosts || true
  for target in $API_TARGETS; do
    if [ "$target" = @live ]; then addresses=$(live_addresses); else addresses=$(resolve "$target"); fi
    for found in $addresses; do echo "$found $API_NAME # bootsmith $target "; done
    # A name that does not resolve just now keeps what it had.
    [ -n "$addresses" ] || [ "$target" = @live ] || grep -F " # bootsmith $target " /etc/hosts || say "warning: cannot resolve $target"
  done
} >"$VAR/hosts"

# In place and never empty, as others read it meanwhile and containers mount it.
if [ "$(cat "$VAR/hosts")" != "$(cat /etc/hosts)" ]; then
  cat "$VAR/hosts" 1<>/etc/hosts
  truncate -r "$VAR/hosts" /etc/hosts
fi
