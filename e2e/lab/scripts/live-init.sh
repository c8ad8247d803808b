#!/bin/busybox sh
# shellcheck shell=sh
# The live stand-ins' initramfs. As Fedora CoreOS's and Flatcar's do, it finds the root, has
# Ignition apply the config that the kernel's command line names, and starts systemd.
set -eu
/bin/busybox --install -s /bin
if [ $# -gt 0 ] && [ -n "${interface:-}" ]; then # udhcpc calls back
  [ "$1" != bound ] || ip address add "${ip:?}/${mask:?}" dev "$interface"
  exit
fi
mkdir -p /proc /sys /dev /image /ram
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
ip link set eth0 up
udhcpc -q -i eth0 -s /init
[ -e /root.squashfs ] || wget -q -O /root.squashfs "$(tr ' ' '\n' </proc/cmdline | sed -n 's/^coreos.live.rootfs_url=//p')"

mount -o loop,ro /root.squashfs /image
mount -t tmpfs -o size=90% tmpfs /ram
mount -t tmpfs tmpfs /image/run
root=/image/run/sysroot
mkdir /ram/upper /ram/work "$root"
cp -a /layer /image/var /ram/
mkdir -p /ram/var/opt /ram/var/usrlocal
mount -t overlay -o lowerdir=/ram/layer:/image,upperdir=/ram/upper,workdir=/ram/work overlay "$root"
# containerd's own overlays cannot lie on one.
mount -o bind /ram/var "$root/var"
mount -o bind "$root/usr" "$root/usr"
mount -o bind,remount,ro "$root/usr"
mount -o bind /proc /image/proc
mount -o bind /dev /image/dev
for stage in fetch files; do
  # After a failure, Ignition prints the whole config.
  PATH=/usr/sbin:/usr/bin /bin/chroot /image /ignition -platform metal -stage "$stage" -root /run/sysroot -log-to-stdout >/log 2>&1 ||
    { sed '/Full config/,$d' /log && echo "Ignition failed" && exit 1; }
done

ip address flush dev eth0
ip link set eth0 down
exec switch_root "$root" /sbin/init
