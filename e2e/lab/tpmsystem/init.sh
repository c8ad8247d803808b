#!/bin/busybox sh
# shellcheck shell=sh
# Starts systemd on the system's image, as an initramfs: Ignition's disks stage needs systemd and udev.
set -eu
/bin/busybox --install -s /bin
mkdir -p /sys /dev /image /ram /root
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
mount -t ext4 -o ro "/dev/$(grep -lx system /sys/block/*/serial | cut -d/ -f4)" /image
mount -t tmpfs tmpfs /ram
cp -a /layer /ram/
mkdir /ram/work
mount -t overlay -o lowerdir=/image,upperdir=/ram/layer,workdir=/ram/work overlay /root
touch /root/etc/initrd-release
exec switch_root /root /sbin/init
