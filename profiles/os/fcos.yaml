# Fedora CoreOS
butane: {variant: fcos, version: 1.5.0}
loginUser: core
# SELinux will not run programs from /opt/bin.
binDir: /usr/local/bin
unzip: bsdtar -xf "$1"
writable: [/etc, /var, /opt, /usr/local, /home, /root, /srv, /mnt]
hasContainerd: true
resolvConf: /run/systemd/resolve/resolv.conf
trust: {file: /etc/pki/ca-trust/source/anchors/bootsmith-*.crt, update: update-ca-trust}
ntp:
  - {format: chrony, file: /etc/chrony.conf, unit: chronyd.service}
# Zincati reboots for updates with no regard for the cluster.
# systemd-oomd kills whole services, whatever their OOM score, where the kubelet would evict a pod.
mask: [zincati.service, docker.service, docker.socket, systemd-oomd.service, systemd-oomd.socket]
updateFacts: ls /run/ostree/staged-deployment
filesWithoutSwap:
  /etc/systemd/zram-generator.conf: |
    # No devices, so no swap in RAM.
files:
  /etc/NetworkManager/conf.d/bootsmith.conf: |
    [keyfile]
    unmanaged-devices=interface-name:cali*;interface-name:vxlan*.calico;interface-name:flannel*;interface-name:cni0
# No guest agent, which elsewhere takes the addresses that a cloud forwards.
lacksCloudAgent: true
enforcesSELinux: true
network: NetworkManager
netboot:
  kernel: fcos-live-kernel
  initramfs: fcos-live-initramfs
  rootfs: fcos-live-rootfs
  iso: fcos-live-iso
  arguments: [ignition.firstboot, ignition.platform.id=metal]
  installer: coreos-installer
  efiPartition: 2
  # Not the shim in \EFI\BOOT, which puts Fedora before the network in the boot order.
  efiLoader: {amd64: '\EFI\fedora\shimx64.efi', arm64: '\EFI\fedora\shimaa64.efi'}
  uniqueLabels: [boot]
filesWithCilium:
  /etc/NetworkManager/conf.d/bootsmith.conf: |
    [keyfile]
    unmanaged-devices=interface-name:cilium*;interface-name:lxc*
# What Butane's boot_device.luks makes. The initramfs moves the OS into it, grows it, and has later boots open it.
encryption:
  device: /dev/disk/by-partlabel/root
  volume: root
  filesystem: xfs
  label: root
  binding: clevis
  installedConfig: /boot/config.ign
  files:
    # That unit deletes /boot/ignition. A second name keeps the config's blocks until they are overwritten.
    /etc/systemd/system/coreos-ignition-firstboot-complete.service.d/bootsmith.conf: |
      [Service]
      ExecStartPre=/bin/sh -c 'cd /boot; [ ! -e ignition/config.ign ] || { mount -o remount,rw /boot && ln -f ignition/config.ign config.ign; }'
