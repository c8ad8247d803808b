# Flatcar Container Linux
butane: {variant: flatcar, version: 1.1.0}
loginUser: core
# /usr/local is read-only too.
binDir: /opt/bin
unzip: unzip -qo "$1"
writable: [/etc, /var, /opt, /home, /root, /srv, /mnt, /oem]
hasContainerd: true
resolvConf: /run/systemd/resolve/resolv.conf
trust: {file: /etc/ssl/certs/bootsmith-*.pem, update: update-ca-certificates}
ntp:
  - {format: timesyncd, file: /etc/systemd/timesyncd.conf.d/bootsmith.conf, unit: systemd-timesyncd.service}
  # The images for AWS and GCE run ntpd, and the one for Azure runs chronyd.
  - {format: ntpd, file: /etc/ntp.conf, unit: ntpd.service, replaceable: true}
  - {format: chrony-drop-in, file: /etc/chrony/conf.d/bootsmith.conf, unit: chronyd.service}
# Unless the version is pinned, updates are still staged, and take effect at a reboot of the operator's choosing.
mask: [locksmithd.service]
updateFacts: ls /run/reboot-required; grep ^SERVER=disabled /etc/flatcar/update.conf || systemctl is-active update-engine
files:
  /etc/flatcar/update.conf: |
    REBOOT_STRATEGY=off
  /etc/systemd/system/containerd.service.d/10-bootsmith-config.conf: |
    [Service]
    Environment=CONTAINERD_CONFIG=/etc/containerd/config.toml
filesWhenPinned:
  /etc/flatcar/update.conf: |
    REBOOT_STRATEGY=off
    SERVER=disabled
filesOnPlatform:
  gce:
    # That unit replaces /etc/hosts at every boot.
    /etc/systemd/system/setup-oem.service.d/bootsmith.conf: |
      [Unit]
      Before=bootsmith.service bootsmith-watch.service
  metal:
    # flatcar-install leaves the config, with its keys, on a partition that even flatcar-reset can keep.
    /etc/systemd/system/bootsmith.service.d/10-delete-config.conf: |
      [Service]
      ExecStartPre=-/bin/sh -c 'sync && rm -f /oem/config.ign'
network: networkd
netboot:
  kernel: flatcar-pxe-kernel
  initramfs: flatcar-pxe-initramfs
  image: flatcar-image
  # Its own ISO boots only under BIOS, and has no place for a config.
  configInInitramfs: usr/share/oem/config.ign
  arguments: [flatcar.first_boot=1]
  installer: flatcar-install
  efiPartition: 1
  efiLoader: {amd64: '\EFI\BOOT\BOOTX64.EFI', arm64: '\EFI\BOOT\BOOTAA64.EFI'}
  uniqueLabels: [ROOT, OEM]
filesWithCilium:
  /etc/systemd/networkd.conf.d/bootsmith.conf: |
    [Network]
    ManageForeignRoutes=no
    ManageForeignRoutingPolicyRules=no
# The initramfs opens the partition ROOT, under this volume's name, with a TPM that systemd-cryptenroll has enrolled.
encryption:
  since: 3913.0.1
  device: /dev/disk/by-partlabel/ROOT
  volume: rootencrypted
  filesystem: ext4
  label: ROOT
  binding: systemd
  installedConfig: /oem/config.ign
  # extend-filesystems passes over a partition that holds LUKS.
  needsGrowing: true
