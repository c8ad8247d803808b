# shellcheck shell=sh
# usage: derive.sh KUBEADM PHASE...
# Reads a tar archive with kubeadm.yaml, and prints one with the files that kubeadm makes from it. The node is not changed.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

KUBEADM=$(command -v "$1")
shift
enter_scratch
hidden="$MANIFESTS /var/lib/kubelet"
# kubeadm takes a CA without its key for an external one, and then demands a control plane's certificates.
[ -e /etc/kubernetes/pki/ca.key ] || hidden="$hidden /etc/kubernetes/pki"
for dir in $hidden; do mkdir -p "root$dir"; done
mkdir bin
# kubeadm would restart the kubelet.
# shellcheck disable=SC2016
printf '#!/bin/sh\n[ "$1" != is-active ] || exec %s "$@"\n' "$(command -v systemctl)" >bin/systemctl
chmod 700 bin/systemctl
bin/systemctl --version 2>/dev/null || { echo "programs cannot run from $VAR; is it mounted noexec?" >&2 && exit 1; }
umask 022
for phase; do
  # shellcheck disable=SC2016
  PATH=$scratch/bin:$PATH unshare -m sh -ec 'for dir in $2; do mount --bind "root$dir" "$dir"; done
    exec "$0" init phase $1 --config kubeadm.yaml' "$KUBEADM" "$phase" "$hidden" >log 2>&1 || { grep -v '^[IW][0-9]' log | tail -n 3 >&2 && exit 1; }
done
"$KUBEADM" config images list --kubernetes-version "$("$KUBEADM" version -o short)" 2>/dev/null | grep /etcd: >root/etcd-image
tar -cf - -C root .
