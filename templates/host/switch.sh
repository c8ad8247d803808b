# shellcheck shell=sh disable=SC2034,SC2153,SC2329
# Switches this node to the generation in WORK/new. It goes back to WORK/old by itself, unless proof.sh finds the evidence
# that the new one works. plan.env says what to restart and what to check, and each line of WORK/operations is one of:
#   put PATH    write the file
#   take PATH   the same, for a path that may hold a file of the OS image, which is kept
#   drop PATH   remove the file, or put the image's back
#   keep PATH   only keep a copy, as rekey changes the file
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh
cd "$WORK" || exit
load ./plan.env
# shellcheck source=proof.sh
. ./proof.sh
# Every step checks its own result, as a failure must lead to the way back.
set +e

note() {
  printf '%s\n' "$2" >".$1" && sync ".$1" && mv ".$1" "$1" && sync .
}

# copy SOURCE TARGET replaces TARGET in one step, or removes it if there is no SOURCE. The kubelet skips dot files.
copy() {
  [ -e "$1" ] || [ -L "$1" ] || { rm -f "$2"; return; }
  (umask 022 && mkdir -p "${2%/*}") && cp -Pp --reflink=auto "$1" "${2%/*}/.bootsmith-next" && mv -T "${2%/*}/.bootsmith-next" "$2" || return
  ! command -v restorecon >/dev/null || restorecon "$2" || true
}

keep_old_files() {
  while read -r operation path; do
    copy "$path" "old$path" || return
    case $operation in
      take) [ -e "$VAR/originals$path" ] || copy "$path" "$VAR/originals$path" || return ;;
      drop) for original in "/usr/share/flatcar$path" "/usr$path" "$VAR/originals$path"; do [ ! -f "$original" ] || copy "$original" "new$path"; done ;;
    esac
  done <operations
  sync -f .
}

run() {
  output=$("$@" 2>&1) || { error="$*: $(printf '%s' "$output" | tail -n 1)" && return 1; }
}

# each "SYSTEMCTL ARGUMENTS" "UNITS"
each() {
  # shellcheck disable=SC2086
  [ -z "$2" ] || run timeout "$DEADLINE" systemctl $1 -- $2
}

# place_files TREE: all but the static pods of COMPONENTS, which are switched one at a time.
place_files() {
  while read -r operation path; do
    [ "$operation $1" != "keep new" ] || continue
    name=${path#"$MANIFESTS/"}
    case " $COMPONENTS " in *" ${name%.yaml} "*) continue ;; esac
    run copy "$1$path" "$path" || return
  done <operations
  sync
  [ -z "$RELOAD" ] || run systemctl daemon-reload || return
  [ -z "$PREPARE" ] || (load "$ETC/node.env" && load "$ETC/proxy.env" && sh "$ETC/prepare.sh") || { error="prepare.sh failed" && return 1; }
}

has_exited() {
  # An API server stops listening at once, but then waits half a minute for watches that never end.
  [ "$1" != kube-apiserver ] || [ -z "$2" ] || [ $(($(seconds) - changed)) -lt 4 ] || kill -KILL "$2"
  [ ! -e "/proc/${2:-0}" ]
}

logs_of_component() {
  find /var/log/pods -path "*/kube-system_*/$component/*.log"
}

# A log's number counts its container's restarts. A pod that has run before goes on counting, as a scheduler that has
# lost its API server does. So only its third start from now on is a crash, as a new pod's is.
expect_starts() {
  logs_of_component | while read -r log; do
    number=${log##*/}
    number=${number%.log}
    printf '%s\n' "$log" "${log%/*}/$((number + 1)).log" "${log%/*}/$((number + 2)).log"
  done >"starts.$component"
}

pod_crashed() {
  logs_of_component | grep -v '/[01].log$' | grep -qvxFf "starts.$component"
}

# set_pod COMPONENT MANIFEST stops the component, unless it runs from that very manifest. MANIFEST may not exist.
set_pod() {
  cmp -s "$2" "$MANIFESTS/$1.yaml" && return
  pid=$(pid_of "$1") changed=$(seconds)
  run copy "$2" "$MANIFESTS/$1.yaml" && await "$DEADLINE" "the old $1 to stop" false has_exited "$1" "$pid"
}

# await_pod GENERATION
await_pod() {
  [ "$1" = new ] || ! was_broken "$component" || return 0
  await "$DEADLINE" "$component to be ready" pod_crashed passes "$component"
}

switch_pods() {
  # While its etcd is down, an API server holds up both its clients and the kubelet.
  case $COMPONENTS in etcd*kube-apiserver*) cmp -s "$1$MANIFESTS/etcd.yaml" "$MANIFESTS/etcd.yaml" || set_pod kube-apiserver none || return ;; esac
  for component in $COMPONENTS; do
    expect_starts
    set_pod "$component" "$1$MANIFESTS/$component.yaml" || return
    # The controller manager and the scheduler start together.
    case $component in etcd | kube-apiserver) await_pod "$1" || return ;; esac
    [ "$component" != etcd ] || keep_new_etcd
  done
  for component in $COMPONENTS; do await_pod "$1" || return; done
}

# An older etcd cannot read the data of a newer minor version.
keep_new_etcd() {
  [ -z "$ETCD_ONE_WAY" ] || copy "$MANIFESTS/etcd.yaml" "old$MANIFESTS/etcd.yaml"
}

restart_kubelet() {
  [ -n "$RESTART_KUBELET" ] || return 0
  [ -z "$RESTART_CONTAINERD" ] || systemctl restart containerd
  [ -z "$RESET_CHECKPOINTS" ] || { systemctl stop kubelet && rm -f /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state; }
  systemctl reset-failed kubelet
  systemctl restart kubelet
  true # the proof tells whether it runs
}

# A drop-in may be for a unit that this image lacks, or does not run. One that has failed gets another try.
running_units() {
  for unit in $UNITS_TO_RESTART; do
    case $(show_unit ActiveState "$unit") in active | activating | failed) echo "$unit" ;; esac
  done | tee restarted
}

# start_units VERB UNITS
start_units() {
  for unit in $2; do
    echo "$unit to start" >waiting
    ! has_failed "$unit" || systemctl reset-failed -- "$unit"
    each "$1" "$unit" || was_broken "$unit" || { ! has_failed "$unit" || blame_unit "$unit"; return 1; }
  done
}

# Makes the certificates and kubeconfigs that the node has made itself agree with its new CAs.
rekey() {
  [ -n "$REKEY" ] || return 0
  for name in $RENEW; do run kubeadm certs renew "$name" --config "$VAR/preflight.yaml" || return; done
  [ -z "$KUBELET_CERTIFICATE" ] || run ln -sfn "$KUBELET_CERTIFICATE" /var/lib/kubelet/pki/kubelet-client-current.pem || return
  run sh overlap.sh && sync
}

# The kubelet comes after the static pods, so that it is never newer than its API server.
go_forward() {
  run sh new-disks.sh check && run sh sysctls.sh forward || return
  each "disable --now" "$UNITS_TO_DISABLE" && each unmask "$UNITS_TO_UNMASK" && place_files new &&
    run sh new-disks.sh mount && run sh ssh-keys.sh forward &&
    { [ -z "$REISSUE_CERTIFICATE" ] || run kubeadm init phase certs apiserver --config "$VAR/kubeadm.yaml"; } && rekey &&
    each "mask --now" "$UNITS_TO_MASK" && each enable "$UNITS_TO_ENABLE" && switch_pods new && restart_kubelet &&
    start_units restart "$(running_units)" && start_units start "$UNITS_TO_START"
}

# The kubelet comes first, as it may be what is broken. No failure stops a later step.
go_back() {
  each "disable --now" "$UNITS_TO_ENABLE"
  each reset-failed "$UNITS_TO_ENABLE"
  each reset-failed "$(cat restarted 2>/dev/null)"
  each unmask "$UNITS_TO_MASK"
  place_files old
  for script in new-disks sysctls ssh-keys; do sh "$script.sh" back; done
  each "mask --now" "$UNITS_TO_UNMASK"
  each "enable --now --no-block" "$UNITS_TO_DISABLE"
  restart_kubelet
  # A unit may have stopped them.
  each "start --no-block" "containerd.service kubelet.service"
  each restart "$(cat restarted 2>/dev/null)"
  [ -z "$CHANGES_UNITS" ] || sh firewall.sh restore
  switch_pods old && return
  # Whatever still runs, the next boot has the old generation.
  for component in $COMPONENTS; do copy "old$MANIFESTS/$component.yaml" "$MANIFESTS/$component.yaml"; done
  false
}

# reboot_into STATE
reboot_into() {
  echo "the reboot" >waiting
  note rebooted "$(cat /proc/sys/kernel/random/boot_id)"
  note state "$1"
  sync
  systemctl reboot
  exit 0
}

# Units may fail a few times while a machine boots, so they are watched only once its kubelet reports.
await_boot() {
  [ "$(cat rebooted)" != "$(cat /proc/sys/kernel/random/boot_id)" ] || reboot_into "$(cat state)"
  start_watching
  await_kubelet false && start_watching
}

# A unit's log stays off the console, which more people can read.
finish() {
  echo "bootsmith: change ${1%% Its log says*}" >&2
  printf '%s\n' "$1" >"$VAR/apply-result"
  sync
  (load "$ETC/node.env" && sh "$ETC/report.sh") 2>/dev/null
  # A power cut may have left a request for a confirmation.
  [ "$1" = applied ] || withdraw_request
  # The state goes before the unit. After a power cut, nothing else would remove it, and it holds up every later change.
  rm state
  sync .
  systemctl -q disable --no-reload bootsmith-apply.service
  rm /etc/systemd/system/bootsmith-apply.service
  rm -rf "$WORK"
  exit 0
}

keep_change() {
  rm -f "$VAR/files"
  note state applied
  finish applied
}

case $(cat state) in
  # start.sh does not sync the state, so a power cut can leave it empty.
  staged | '')
    echo "its new files to be in place" >waiting
    take_baseline
    [ -z "$CHANGES_UNITS" ] || sh firewall.sh save
    run keep_old_files || finish "reverted $error"
    note state switching
    if go_forward; then
      [ -z "$REBOOT" ] || reboot_into booting-new
      start_watching
      prove_new && keep_change
    fi
    note reason "$error"
    ;;
  booting-new)
    await_boot && prove_new && keep_change
    note reason "after its reboot, $error"
    ;;
  switching)
    keep_new_etcd
    note reason "the switch was cut short, as by a power cut"
    ;;
  booting-old)
    await_boot && await_checks && finish "reverted $(cat reason)"
    finish "stuck $(cat reason); and with the previous files, $error"
    ;;
  applied) finish applied ;;
esac
note state reverting
echo "the previous files to work again" >waiting
if go_back && [ ! -e rebooted ]; then
  start_watching
  prove_old && finish "reverted $(cat reason)"
fi
# What the new generation has left in the kernel ends with a reboot.
[ -z "$MAY_REBOOT" ] && [ ! -e rebooted ] || reboot_into booting-old
finish "stuck $(cat reason); and with the previous files, $error"
