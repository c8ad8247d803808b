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
# What `dnf needs-restarting -r` goes by, without starting Python: core packages that were installed since the boot.
updateFacts: >-
  find /boot/vmlinuz-* /usr/lib64/libc.so.6 /usr/lib/systemd/systemd -newerct "@$(sed -n 's/^btime //p' /proc/stat)";
  systemctl is-active dnf-automatic-install.timer;
  grep -qiE '^apply_updates *= *(yes|true|on|1)' /etc/dnf/automatic.conf && systemctl is-active dnf-automatic.timer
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
