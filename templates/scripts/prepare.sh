#!/bin/sh
# Puts the config's system settings to work. cloud-init writes them after the
# services that read them have started; later boots need none of this.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

# A package server that cannot be reached must not stop a node that can do without.
# A lock that another program holds will be released, so that always gets another try.
install_package() {
  say "installing $1"
  output=$(LC_ALL=C sh -c "${INSTALL_COMMAND:-false} $1" 2>&1) && return
  case $output in *"Could not get lock"*) REQUIRED_PACKAGES=$1 ;; esac
  output="cannot install $1: $(printf '%s' "$output" | tail -n 1 | redact)"
  case $REQUIRED_PACKAGES in *"$1"*)
    # Spare the package server.
    trap 'sleep 15' EXIT
    fail "$output"
    ;;
  esac
  say "warning: $output"
}

[ -z "$TRUST_COMMAND" ] || "$TRUST_COMMAND"
for unit in $TIME_UNITS; do
  if systemctl -q is-active "$unit"; then systemctl restart "$unit"; fi
done
for unit in ${RELOAD_UNITS:-}; do
  if systemctl -q is-active "$unit"; then systemctl reload "$unit"; fi
done

# Before iptables, whose package may bring in the modules of another kernel.
if [ ! -d /proc/sys/net/bridge ] && ! modprobe br_netfilter; then
  [ -n "${MODULE_PACKAGE:-}" ] || fail "the kernel has no br_netfilter module"
  sh "$ETC/modules.sh"
fi
have tar || install_package tar
have iptables || install_package iptables
have openssl || install_package openssl
systemctl restart systemd-modules-load systemd-sysctl || say "warning: some modules or sysctls did not load"
