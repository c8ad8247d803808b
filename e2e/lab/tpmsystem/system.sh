#!/bin/sh
# usage: system.sh fcos|flatcar install CONFIG | provision | unlock | type_key | ask_tpm | start
# Does to /dev/vda what that system's installer and initramfs do, as far as an encrypted root is concerned.
set -eu
os=$1
case $os in
  fcos) root=root volume=root other=boot folder=/boot config=ignition/config.ign ;;
  flatcar) root=ROOT volume=rootencrypted other=OEM folder=/oem config=config.ign ;;
esac
partition=/dev/disk/by-partlabel/$root

# The last partition is an installer image's bundle, at which a growing root must stop.
install() {
  size=384MiB
  [ "$os" = fcos ] || size=128MiB
  sfdisk -q --lock --wipe always --wipe-partitions always /dev/vda <<EOF
label: gpt
size=64MiB, name=$other
size=$size, name=$root
start=500MiB, size=8MiB, name=bootsmith-bundle
EOF
  udevadm settle
  if [ "$os" = fcos ]; then
    mkfs.ext4 -q -L boot /dev/vda1
    mount /dev/vda1 /mnt
    mkdir /mnt/ignition
  else
    mkfs.btrfs -q --mixed -m single -d single -L OEM /dev/vda1
    mount /dev/vda1 /mnt
    btrfs property set /mnt compression zlib
  fi
  # The config lies between two files, which must survive its erasure.
  cp /usr/bin/sed /mnt/before
  sync
  cp "$1" "/mnt/$config"
  sync
  cp /usr/bin/sed /mnt/after
  umount /mnt
}

run_ignition() {
  # After a failure, Ignition prints the whole config.
  /ignition -platform metal -stage "$1" -root /sysroot -log-to-stdout >/run/ignition.log 2>&1 ||
    { sed '/Full config/,$d' /run/ignition.log && exit 1; }
}

provision() {
  export IGNITION_SYSTEM_CONFIG_DIR=/run/installed
  mkdir -p /run/installed /sysroot
  mount -o ro /dev/vda1 /mnt
  cp "/mnt/$config" /run/installed/user.ign
  umount /mnt
  run_ignition fetch-offline
  run_ignition disks
  mount "$(find_root)" /sysroot
  cp -a /etc /bin /sbin /lib /lib64 /sysroot/
  rm /sysroot/etc/initrd-release
  (cd /sysroot && mkdir -p usr var/lib dev proc sys run tmp mnt ".$folder")
  echo uninitialized >/sysroot/etc/machine-id
  [ "$os" = flatcar ] || options=,ro
  echo "/dev/vda1 $folder auto nodev${options:-}" >/sysroot/etc/fstab
  run_ignition files
  umount /sysroot
}

# Both systems go by the label.
find_root() {
  blkid -c /dev/null -l -o device -t "LABEL=$root"
}

unlock() {
  case $os in
    fcos) clevis luks unlock -d "$partition" -n "$volume" ;;
    flatcar) systemd-cryptsetup attach "$volume" "$partition" none luks,tpm2-device=auto,headless ;;
  esac
}

# Reads the passphrase for which the console would ask.
type_key() {
  cryptsetup open --disable-external-tokens "$partition" "$volume"
}

# Tells whether the TPM would open a root that is open already.
ask_tpm() {
  case $os in
    fcos) clevis luks unlock -d "$partition" -t "$(clevis luks list -d "$partition" | cut -d: -f1)" ;;
    flatcar) cryptsetup open --test-passphrase --token-only "$partition" ;;
  esac
}

start() {
  mkdir -p /sysroot
  mount "$(find_root)" /sysroot
  mount -o bind,ro /usr /sysroot/usr
  systemctl --no-block switch-root /sysroot
}

shift
"$@"
