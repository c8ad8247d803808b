# shellcheck shell=sh disable=SC2034
# What every script that a command sends to a node starts with.
set -euf
umask 077
export PATH=/opt/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/var/lib/bootsmith RESOLV_MULTI=on

ETC=/etc/bootsmith
VAR=/var/lib/bootsmith
MANIFESTS=/etc/kubernetes/manifests
# WORK/new has the next generation's files, and WORK/old those that they replace.
WORK=$VAR/apply

load() {
  set -a
  # shellcheck disable=SC1090
  [ ! -e "$1" ] || . "$1"
  set +a
}

# Unpacks standard input in a new folder, which goes when the script ends. /tmp may be mounted noexec, or be full.
enter_scratch() {
  mkdir -p "$VAR/scratch"
  # Those of scripts that were killed.
  find "$VAR/scratch" -mindepth 1 -maxdepth 1 -mmin +60 -exec rm -rf {} +
  scratch=$(mktemp -d "$VAR/scratch/XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" || exit
  tar -xf -
}

# Prints the PID of a static pod's process. Any other pod's is in a network namespace of its own.
pid_of() {
  (set +f && grep -lsx "$(printf %.15s "$1")" /proc/[0-9]*/comm) | while IFS=/ read -r _ _ pid _; do
    [ "$(readlink "/proc/$pid/ns/net")" != "$(readlink /proc/1/ns/net)" ] || echo "$pid"
  done | head -n 1
}
