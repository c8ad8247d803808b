# shellcheck shell=sh
# Stops a node that is being removed, for good, and erases its secrets.
# It keeps what may be the only copy of someone's data: persistent volumes, logs, and etcd's own. The Secrets in etcd
# are encrypted, and their key goes.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

# The quorum may need this member until etcd has removed it. It then exits, and cannot start again.
if [ -e "$MANIFESTS/etcd.yaml" ]; then
  until find /var/log/pods -path '*/kube-system_etcd-*/etcd/*.log' -exec grep -qE 'permanently removed from the cluster|"removed self|will be shutdown' {} \; -print | grep -q .; do
    [ $((waited = ${waited:-0} + 1)) -lt 600 ] || exit 1
    sleep 1
  done
fi

# No failure may keep a later secret on the disk, and most machines lack some of these units and files.
set +ef

# A file that is only deleted can still be read from the device.
erase() {
  find -H "$@" -xdev -type f -links 1 -exec shred -n 1 {} +
  rm -rf --one-file-system "$@"
}

unmount_under() {
  findmnt -rno TARGET | grep "^$(readlink -f "$1" || echo "$1")/" | sort -r | xargs -rd '\n' umount -lc
}

for unit in bootsmith-renew bootsmith-watch bootsmith bootsmith-status.socket bootsmith-routes.timer kubelet; do
  systemctl -q disable --now "$unit"
done
systemctl -q disable bootsmith-disks
systemctl -q disable bootsmith-encryption
# At the next boot, cloud-init would fetch the config again.
[ ! -d /etc/cloud ] || touch /etc/cloud/cloud-init.disabled

# Containers outlive both the kubelet and containerd.
set -- '*kubepods.slice' 'cri-containerd-*.scope'
timeout 10 systemctl stop "$@" || systemctl kill -s KILL "$@"
store=$(containerd config dump | sed -n "s/^root = ['\"]\(.*\)['\"]\$/\1/p")
store=${store:-/var/lib/containerd}
systemctl -q disable --now containerd
systemctl kill -s KILL containerd

# cluster.yaml cannot give a secret to a file that everyone may read. The others may be what the machine needs to boot.
grep ^/ "$ETC/inventory" | while IFS= read -r file; do
  case $(stat -Lc %a "$file") in *[0-3]) erase "$file" ;; esac
done
erase /etc/kubernetes /var/lib/kubelet/pki /etc/containerd/config.toml /etc/cni/net.d "$ETC" "$VAR" /run/bootsmith \
  /run/ignition.json /oem/config.ign /usr/share/oem/config.ign /var/lib/waagent/CustomData /var/lib/waagent/ovf-env.xml \
  /run/cloud-init/*.json /var/lib/cloud/seed/*
# Should cloud-init be turned on again, sem tells it that its work is done, and an empty config stops a pointer's hook.
for file in /var/lib/cloud/instances/*/*; do [ "${file##*/}" = sem ] || erase "$file"; done
for file in /etc/cloud/cloud.cfg.d/zz-bootsmith.cfg*; do [ ! -e "$file" ] || { erase "$file" && touch "$file"; }; done
sync

# Persistent volumes are mounted beside these, so no pod's folder is deleted whole.
unmount_under /var/lib/kubelet/pods
for kind in secret projected empty-dir; do rm -rf --one-file-system /var/lib/kubelet/pods/*/volumes/kubernetes.io~"$kind"; done
# containerd has each container's environment, and the files that it wrote.
unmount_under /run/containerd
erase "$store"/io.containerd.metadata.*
rm -rf --one-file-system /run/containerd "$store"/io.containerd.*
sync
fstrim -a
exit 0
