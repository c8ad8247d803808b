#!/bin/sh
# cloud-init cannot check what it includes, so this boot hook fetches the config
# from URL, and hands it over only if it has the DIGEST. It runs at every boot,
# before any module. CAS, and any proxy, are set above it too.
set -eu
umask 077
config=/etc/cloud/cloud.cfg.d/zz-bootsmith.cfg
[ ! -e "$config" ] || exit 0

refuse() {
  rm -f "$config.part"
  echo "bootsmith: error: $*" >&2
  echo "bootsmith: error: $*" >/dev/console || true
  exit 1
}

set --
if [ -n "$CAS" ]; then
  { echo "$CAS" && cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt 2>/dev/null; } >/run/bootsmith-cas.pem || true
  set -- --cacert /run/bootsmith-cas.pem
fi
# The URL is all that it takes to ask for the config, so no message shows it.
curl -gfsSL --connect-timeout 20 -m 300 --retry 30 --retry-delay 10 --retry-all-errors "$@" -o "$config.part" "$URL" ||
  refuse "cannot download this machine's config"
[ "$(sha256sum <"$config.part")" = "$DIGEST  -" ] || refuse "refused this machine's config: its SHA-256 is not the one in the user data"
sync "$config.part"
mv "$config.part" "$config"
