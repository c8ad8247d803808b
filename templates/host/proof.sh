# shellcheck shell=sh disable=SC2153,SC2154,SC2329
# The evidence on which switch.sh keeps a generation. A function that fails has set error.
# What was broken before the switch is not held against it, so that a change can repair a node.

seconds() {
  cut -d. -f1 /proc/uptime
}

# await SECONDS WHAT CRASHED COMMAND...: polls until COMMAND succeeds, the time is up, or CRASHED succeeds.
await() {
  give_up=$(($(seconds) + $1)) what=$2 crashed=$3
  shift 3
  echo "$what" >waiting
  until said=$("$@" 2>&1); do
    said=$(printf '%s' "$said" | tail -n 1)
    echo "$what${said:+: $said}" >waiting
    if $crashed || [ "$(seconds)" -ge "$give_up" ]; then
      error=$(crash)
      error=${error:-gave up waiting for $what${said:+: $said}}
      return 1
    fi
    sleep 0.3
  done
}

# Prints the error of a component that has begun to crash. Between two crashes, there is nothing to read.
crash() {
  for _ in $(seq 12); do
    sh crashes.sh 2>/dev/null | grep -vFf crashing | grep -m 1 . && return
    sleep 0.5
  done
}

as_kubelet() {
  kubectl --kubeconfig /etc/kubernetes/kubelet.conf --request-timeout 5s "$@"
}

# Through this control plane's own API server. The operator's requests may go to another.
as_admin() {
  kubectl --kubeconfig /etc/kubernetes/super-admin.conf --server "https://$NODE_HOST:6443" --tls-server-name kubernetes --request-timeout 5s "$@"
}

ask() {
  curl -gsSk --noproxy '*' -m 3 -o /dev/null "$@"
}

# passes CHECK, for each word of CHECKS and of COMPONENTS.
passes() {
  case $1 in
    etcd) ask -f http://127.0.0.1:2381/readyz ;;
    kube-apiserver)
      ask -f "https://$NODE_HOST:6443/readyz" \
        --cert /etc/kubernetes/pki/apiserver-kubelet-client.crt --key /etc/kubernetes/pki/apiserver-kubelet-client.key
      ;;
    kube-controller-manager) ask -f https://127.0.0.1:10257/healthz ;;
    kube-scheduler) ask -f https://127.0.0.1:10259/healthz ;;
    kube-vip) [ ! -e "$MANIFESTS/kube-vip.yaml" ] || [ -n "$(pid_of kube-vip)" ] ;;
    https://*) ask "$1" ;;
    helper-pod-admission) as_admin create --dry-run=server --validate=false -f helper.json ;;
    kubelet-access) as_admin get --raw "/api/v1/nodes/$NODE/proxy/healthz" ;;
    net.*) [ "$(cat "/proc/sys/$(echo "$1" | tr . /)")" = 1 ] || { echo "it is turned off, and pods need it" && false; } ;;
  esac
}

show_unit() {
  systemctl show -P "$1" -- "$2" 2>/dev/null
}

has_failed() {
  case $(show_unit Result "$1") in success | '') false ;; esac
}

take_baseline() {
  for check in $CHECKS; do passes "$check" >/dev/null 2>&1 || echo "$check"; done >broken
  for unit in $UNITS_TO_WATCH; do ! has_failed "$unit" || echo "$unit"; done >>broken
  # A component that is restarted has a new error, if any.
  sh crashes.sh 2>/dev/null | cut -d: -f1 | grep -vE "^($(echo "$COMPONENTS" | tr ' ' '|')) " >crashing
}

was_broken() {
  grep -qxF -- "$1" broken
}

# systemd adds up to six lines of its own about each failure.
blame_unit() {
  error="$1 has failed. Its log says: $(journalctl -q --no-pager -n 10 -o cat --unit="$1" | tr '\n' ' ')"
  case $1 in kubelet.service | containerd.service) error=$(crash | grep . || echo "$error") ;; esac
  false
}

# From here on, a restart is a crash, and a renewal of the Lease is fresh.
start_watching() {
  since=$(date -u +%FT%T.%6NZ)
  for unit in $UNITS_TO_WATCH; do show_unit NRestarts "$unit" >"restarts.$unit"; done
}

has_crashed() {
  ! was_broken "$1" || return
  has_failed "$1" && return
  # It may be meant to end well and start again.
  [ "$(show_unit SubState "$1")" != auto-restart ] || : >"restarts.$1"
  [ -n "$(cat "restarts.$1")" ] && [ "$(show_unit NRestarts "$1")" -gt "$(cat "restarts.$1")" ]
}

units_are_healthy() {
  for unit in $UNITS_TO_WATCH; do ! has_crashed "$unit" || blame_unit "$unit" || return; done
}

watch_units() {
  watch_until=$(($(seconds) + WATCH))
  while [ "$(seconds)" -lt "$watch_until" ]; do
    echo "$WATCH seconds with no crash" >waiting
    units_are_healthy || return
    sleep 0.5
  done
}

kubelet_crashed() {
  has_crashed kubelet.service || has_crashed containerd.service
}

# A Node still says Ready after its kubelet has died. Only a Lease that was renewed after the switch is evidence.
kubelet_reports() {
  renewed=$(as_kubelet -n kube-node-lease get "lease/$NODE" -o 'jsonpath={.spec.renewTime}') || return
  [ "$(printf '%s\n' "$renewed" "$since" | sort | head -n 1)" = "$since" ] || return
  [ -n "$MUST_BE_READY" ] || return 0
  ready=$(as_kubelet get "node/$NODE" -o 'jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.message}{end}') || return
  [ "${ready%% *}" = True ] || { echo "${ready#* }" && false; }
}

await_kubelet() {
  await "$PROOF_DEADLINE" "the kubelet to report to the API server" "$1" kubelet_reports
}

# No waiting mends these.
is_final() {
  case $check:$said in net.* | helper-pod-admission:*PodSecurity*) ;; *) false ;; esac
}

await_checks() {
  for check in $CHECKS; do
    was_broken "$check" || await "$PROOF_DEADLINE" "$check to work as before" is_final passes "$check" || return
  done
}

is_rejected() {
  [ "$(as_kubelet get "node/$NODE" -o 'jsonpath={.metadata.annotations.bootsmith/switch}' 2>/dev/null)" = rejected ] && rejected=true
}

withdraw_request() {
  as_kubelet annotate "node/$NODE" bootsmith/switch- >/dev/null 2>&1
}

# await_confirmation GENERATION. A confirmation comes through a new helper pod. The request and a rejection go
# through the Node, as they must also arrive when no helper pod works.
await_confirmation() {
  rejected=''
  rm -f confirmed
  await "$PROOF_DEADLINE" "the API server" false as_kubelet annotate --overwrite "node/$NODE" "bootsmith/switch=confirm $1 $POD_NETWORK" || return
  echo confirmation >waiting
  give_up=$(($(seconds) + PROOF_DEADLINE)) round=0
  until [ -e confirmed ] || [ "$(seconds)" -ge "$give_up" ]; do
    [ $((round += 1)) -lt 30 ] || { round=0 && is_rejected && break; }
    sleep 0.1
  done
  echo "the end of the switch" >waiting
  withdraw_request
  error="no new helper pod confirmed the change"
  [ -e confirmed ]
}

prove_new() {
  watch_units && await_kubelet kubelet_crashed && await_checks && await_confirmation new && units_are_healthy
}

# An operator who has gone is no reason for a reboot.
prove_old() {
  await_kubelet kubelet_crashed && await_checks || return
  [ -z "$MAY_REBOOT" ] || await_confirmation old || [ -z "$rejected" ]
}
