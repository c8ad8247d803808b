#!/bin/sh
# usage: release.sh DEVICE. Stops the old LVM, RAID and Ceph volumes on a device, which a system activates as it boots,
# and erases their signatures. It fails while any of them is in use.
set -eu

# From the top of each stack down. A volume that is listed twice is gone the second time.
lsblk -anrpo KNAME,TYPE "$1" | sed 1d | tac | while read -r device type; do
  case $device:$type in
    /dev/dm-*) dmsetup remove "$device" ;;
    *:part) ;;
    /dev/md*) mdadm --stop "$device" ;;
  esac || true
done
# Or udev would activate them again as soon as the partition table is read.
lsblk -nrpo KNAME,TYPE "$1" | sed -n '1d; s/ part$//p' | xargs -r wipefs -qa
wipefs -qa "$1"
