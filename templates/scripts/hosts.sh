#!/bin/sh
# Points API_NAME in /etc/hosts at each of API_TARGETS.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
[ -n "$API_TARGETS" ] || exit 0

if [ -L /etc/hosts ] || [ ! -e /etc/hosts ]; then
  { cat /etc/hosts 2>/dev/null || echo '127.0.0.1 localhost'; } | put /etc/hosts
fi
{
  grep -v ' # bootsmith ' /etc/hosts || true
  for target in $API_TARGETS; do
    addresses=$(resolve "$target")
    for address in $addresses; do echo "$address $API_NAME # bootsmith $target "; done
    # A name that does not resolve just now keeps what it had.
    [ -n "$addresses" ] || grep -F " # bootsmith $target " /etc/hosts || say "warning: cannot resolve $target"
  done
} >"$VAR/hosts"

# In place and never empty, as others read it meanwhile and containers mount it.
if [ "$(cat "$VAR/hosts")" != "$(cat /etc/hosts)" ]; then
  cat "$VAR/hosts" 1<>/etc/hosts
  truncate -r "$VAR/hosts" /etc/hosts
fi
