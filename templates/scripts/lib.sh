# shellcheck shell=sh disable=SC2034
# What every script starts with. Lists in node.env are split at spaces, never globbed.
set -euf

ETC=/etc/bootsmith
VAR=/var/lib/bootsmith
PKI=/etc/kubernetes/pki
MANIFESTS=/etc/kubernetes/manifests
KUBELET_CERT=/var/lib/kubelet/pki/kubelet-client-current.pem

# show FIELD TEXT, on the status port. Anyone who can reach that reads the step, and only the operator the other fields.
show() {
  [ -z "${RUNTIME_DIRECTORY:-}" ] || printf '%s\n' "$2" >"$RUNTIME_DIRECTORY/$1"
}

# Prints each message once, so that a loop can call it on every round.
say() {
  [ "$*" = "${said:-}" ] || printf 'bootsmith: %s\n' "$*" >&2
  said=$*
  show message "$*"
}

# Exit status 3 tells bootstrap.sh that the cause has been shown.
fail() {
  say "error: $*"
  show error "$*"
  exit 3
}

# Takes out of another program's error what could be a secret: a URL's login
# and query, a quoted document or value, and what looks like a key or a token.
redact() {
  sed -E 's|://[^/ ]*@|://|g; s|(://[^ ?]*)\?[^ ]*|\1|g; s/(is missing in|got &|[iI]nvalid value: "[^"]{64}).*/\1.../
    s#[[:alnum:]+/]{20,}==?([^[:alnum:]]|$)|[[:alnum:]]{40,}|[0-9a-f]{32}#...#g' | cut -c -600
}

# Passes kubeadm's standard error on, and fails with its first error.
kubeadm() {
  status=0
  command kubeadm "$@" 2>"$VAR/stderr" || status=$?
  cat "$VAR/stderr" >&2
  [ "$status" = 0 ] || fail "kubeadm $1: $(grep -E '\[ERROR|error.* .* ' "$VAR/stderr" | grep -v '^[IW][0-9]' | head -n 2 | tr -d '\n' | redact)"
}

has_role() {
  case " $ROLES " in *" $1 "*) ;; *) return 1 ;; esac
}

have() {
  (unset -f "$1" && command -v "$1" >/dev/null)
}

# The kernel keeps 15 characters of a process's name.
is_running() {
  (set +f && grep -qsx "$(printf %.15s "$1")" /proc/*/comm)
}

# put FILE: replaces FILE with standard input in one step. The kubelet skips dot files.
put() {
  cat >"${1%/*}/.${1##*/}"
  sync "${1%/*}/.${1##*/}"
  mv "${1%/*}/.${1##*/}" "$1"
}

# once NAME COMMAND...: runs the command until it has succeeded once.
once() {
  if [ ! -e "$VAR/$1.done" ]; then
    show step "$1"
    say "step $1"
    step=$1
    shift
    "$@"
    show error ""
    sync
    put "$VAR/$step.done" </dev/null
  fi
}

# within SECONDS WHAT COMMAND...: polls, and in the end fails with the command's last line.
# It goes by the uptime, as the clock may be corrected meanwhile.
within() {
  give_up=$(($(cut -d. -f1 /proc/uptime) + $1)) what=$2
  shift 2
  until output=$("$@" 2>&1); do
    say "waiting for $what"
    [ "$(cut -d. -f1 /proc/uptime)" -lt "$give_up" ] || fail "still waiting for $what: $(printf '%s' "$output" | tail -n 1 | redact)"
    sleep 1
  done
}

# fetch FILE SHA256 URL [NAME]: nothing with another digest ever gets the name FILE.
# Messages show NAME in place of a URL that may be a secret.
fetch() {
  [ ! -e "$1" ] || [ "$(sha256sum <"$1")" != "$2  -" ] || return 0
  # bundle.sh has unpacked an archive whose digest the installer has checked.
  [ ! -e "/var/lib/bootsmith/bundle/$2" ] || { put "$1" <"/var/lib/bootsmith/bundle/$2" && return; }
  url=${4:-$(echo "$3" | sed 's|//[^/]*@|//|; s/?.*//')}
  say "downloading $url"
  output=$(curl -gfsSL --retry 3 --connect-timeout 20 --speed-limit 1000 --speed-time 60 -o "$VAR/part" "$3" 2>&1) ||
    fail "cannot download $url: ${output##*curl: }"
  digest=$(sha256sum <"$VAR/part")
  if [ "$digest" != "$2  -" ]; then
    rm "$VAR/part"
    # Spare the server: the next try fetches the whole file again.
    trap 'sleep 15' EXIT
    fail "refused $url: its SHA-256 is ${digest%% *}, not $2"
  fi
  mv "$VAR/part" "$1"
}

# Puts an IPv6 address in brackets.
url_host() {
  case $1 in *:*) echo "[$1]" ;; *) echo "$1" ;; esac
}

# Prints a host's addresses in the cluster's family, if it has any that others can use.
resolve() {
  case $1 in
    *:*) echo "$1" ;;
    *[!0-9.]*)
      getent "ahostsv$IP_FAMILY" "$1" | sed -n 's/ *STREAM.*//p' |
        grep -Ev '^(127\.|169\.254\.|::|fe80:)' | sort -u
      ;;
    *) echo "$1" ;;
  esac
}

# Prints this machine's address on its default route, if it has one.
usual_address() {
  far=192.0.2.1
  [ "$IP_FAMILY" = 4 ] || far=2001:db8::1
  ip route get "$far" 2>/dev/null | sed -n 's/.* src \([^ ]*\).*/\1/p'
}

# Prints the address of this machine that a host stands for, if there is one. Its own
# hostname often stands for them all, bridges too, so that of the default route comes first.
local_address() {
  addresses=$(resolve "$1")
  for found in $(echo "$addresses" | grep -Fx "$(usual_address)") $addresses; do
    if [ -n "$(ip -o addr show to "$found")" ]; then
      echo "$found"
      return
    fi
  done
}

# Without an API, the kubelet still runs static pods. Only a standalone one also stops them.
standalone_kubelet() {
  printf 'KUBELET_KUBECONFIG_ARGS=\nKUBELET_CONFIG_ARGS=--config=%s\n' "$ETC/kubelet-standalone.yaml" |
    put "$VAR/standalone.env"
  systemctl restart kubelet
}

# Prints the Kubernetes version that kubeadm's stored config names, through the script's api.
cluster_version() {
  api -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}' | sed -n 's/^kubernetesVersion: v//p' | grep .
}

# kubeadm would copy these into the API server, which must reach nodes and pods directly.
forget_proxy() {
  unset HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy
}
