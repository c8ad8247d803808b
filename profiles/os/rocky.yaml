# Rocky Linux, AlmaLinux and RHEL, 9 and later
binDir: /usr/local/bin
# Python comes with cloud-init.
unzip: python3 -m zipfile -e "$1" .
packageManager: dnf
installCommand: dnf -qy install
# Cloud images of version 10 lack it.
modulePackage: kernel-modules-extra
resolvConf: /etc/resolv.conf
trust: {file: /etc/pki/ca-trust/source/anchors/bootsmith-*.crt, update: update-ca-trust}
ntp:
  - {format: chrony, file: /etc/chrony.conf, unit: chronyd.service}
# firewalld's default zone drops the API server, etcd and pod traffic.
mask: [firewalld.service]
files:
  /etc/NetworkManager/conf.d/bootsmith.conf: |
    [keyfile]
    unmanaged-devices=interface-name:cali*;interface-name:vxlan*.calico;interface-name:flannel*;interface-name:cni0
reload: [NetworkManager.service]
enforcesSELinux: true
filesWithCilium:
  /etc/NetworkManager/conf.d/bootsmith.conf: |
    [keyfile]
    unmanaged-devices=interface-name:cilium*;interface-name:lxc*
