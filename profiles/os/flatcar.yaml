# Flatcar Container Linux
butane: {variant: flatcar, version: 1.1.0}
loginUser: core
# /usr/local is read-only too.
binDir: /opt/bin
writable: [/etc, /var, /opt, /home, /root, /srv, /mnt, /oem]
hasContainerd: true
resolvConf: /run/systemd/resolve/resolv.conf
trust: {file: /etc/ssl/certs/bootsmith-*.pem, update: update-ca-certificates}
ntp:
  - {format: timesyncd, file: /etc/systemd/timesyncd.conf.d/bootsmith.conf, unit: systemd-timesyncd.service}
# Updates are still staged, and take effect at a reboot of the operator's choosing.
mask: [locksmithd.service]
files:
  /etc/flatcar/update.conf: |
    REBOOT_STRATEGY=off
  /etc/systemd/system/containerd.service.d/10-bootsmith-config.conf: |
    [Service]
    Environment=CONTAINERD_CONFIG=/etc/containerd/config.toml
network: networkd
netboot:
  kernel: flatcar-pxe-kernel
  initramfs: flatcar-pxe-initramfs
  image: flatcar-image
  arguments: [flatcar.first_boot=1]
  installer: flatcar-install
  efiPartition: 1
