#!/bin/busybox sh
# shellcheck shell=sh
# The stand-ins' initramfs. As Fedora CoreOS's and Flatcar's do, it finds the root and the config on the network,
# on a medium or on the disk, has Ignition apply the config, and starts systemd.
set -eu
/bin/busybox --install -s /bin
if [ $# -gt 0 ] && [ -n "${interface:-}" ]; then # udhcpc calls back
  [ "$1" != bound ] || ip address add "${ip:?}/${mask:?}" dev "$interface"
  exit
fi
mkdir -p /proc /sys /dev /image /store /medium
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module" || true; done # some are for other processors
dmesg | grep -i 'secure boot' || true

argument() {
  tr ' ' '\n' </proc/cmdline | sed -n "s/^$1=//p"
}

in_image() {
  PATH=/usr/sbin:/usr/bin /bin/chroot /image "$@"
}

mount_image() {
  mount -o loop,ro "$1" /image
  mount -t tmpfs tmpfs /image/run
  for folder in proc sys dev; do mount -o bind "/$folder" "/image/$folder"; done
}

from_network() {
  ip link set eth0 up
  udhcpc -q -i eth0 -s /init
  [ -e /root.squashfs ] || wget -q -O /root.squashfs "$(argument coreos.live.rootfs_url)"
  mount_image /root.squashfs
}

from_iso() {
  until mount -t iso9660 -o ro /dev/sr0 /medium || mount -t iso9660 -o ro /dev/sda /medium; do sleep 1; done 2>/dev/null
  mount_image /medium/images/pxeboot/rootfs.img
}

# media-disk.sh has the partitions. At the first boot, the root grows as far as it can.
from_disk() {
  mount_image /dev/vda3
  if ! mount -t ext4 /dev/vda5 /store 2>/dev/null; then
    tr -d '\0' </dev/vda4 >/config.ign
    echo ', +' | in_image sfdisk -q --no-reread --no-tell-kernel -N 5 /dev/vda
    in_image partx --update --nr 5 /dev/vda
    in_image mkfs.ext4 -q -E nodiscard /dev/vda5
    mount -t ext4 /dev/vda5 /store
  fi
  echo "Booted from the disk"
}

if [ "$(argument root)" = disk ]; then
  from_disk
else
  if [ -n "$(argument coreos.liveiso)" ]; then
    from_iso
  elif [ -e /usr/share/oem/config.ign ]; then
    mv /usr/share/oem/config.ign /
    mount_image /root.squashfs
  else
    from_network
  fi
  mount -t tmpfs -o size=90% tmpfs /store
fi

root=/image/run/sysroot stages=
if [ ! -e /store/upper ]; then
  stages="fetch files"
  mkdir /store/upper /store/work
  cp -a /layer /image/var /store/
  mkdir -p /store/var/opt /store/var/usrlocal
fi
mkdir "$root" /image/run/config
mount -t overlay -o lowerdir=/store/layer:/image,upperdir=/store/upper,workdir=/store/work overlay "$root"
# containerd's own overlays cannot lie on one.
mount -o bind /store/var "$root/var"
mount -o bind "$root/usr" "$root/usr"
mount -o bind,remount,ro "$root/usr"
[ ! -e /config.ign ] || mv /config.ign /image/run/config/user.ign
for stage in $stages; do
  # After a failure, Ignition prints the whole config.
  IGNITION_SYSTEM_CONFIG_DIR=/run/config in_image /ignition -platform metal -stage "$stage" -root /run/sysroot -log-to-stdout >/log 2>&1 ||
    { sed '/Full config/,$d' /log && echo "Ignition failed" && exit 1; }
done

ip address flush dev eth0
ip link set eth0 down
exec switch_root "$root" /sbin/init
