# shellcheck shell=sh
# Stops a node that is being removed, for good, and deletes its keys.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

# The quorum may need this member until etcd has removed it. It then exits, and cannot start again.
if [ -e "$MANIFESTS/etcd.yaml" ]; then
  until find /var/log/pods -path '*/kube-system_etcd-*/etcd/*.log' -exec grep -qE 'permanently removed from the cluster|"removed self|will be shutdown' {} \; -print | grep -q .; do
    [ $((waited = ${waited:-0} + 1)) -lt 600 ] || exit 1
    sleep 1
  done
fi
for unit in bootsmith-renew bootsmith-watch bootsmith kubelet; do systemctl -q disable --now "$unit" 2>/dev/null || true; done
for name in kube-apiserver kube-controller-manager kube-scheduler kube-vip etcd; do kill "$(pid_of "$name")" 2>/dev/null || true; done
rm -rf /etc/kubernetes /var/lib/kubelet/pki "$ETC" "$VAR/scratch" "$VAR/before-renewal" "$VAR/before-renewal.new" /var/lib/cloud/instance/user-data.txt /var/lib/cloud/instance/user-data.txt.i \
  /var/lib/cloud/instance/cloud-config.txt /var/lib/cloud/instance/obj.pkl
sync
