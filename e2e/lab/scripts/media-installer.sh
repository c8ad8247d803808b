#!/bin/sh
# Stands in for coreos-installer and flatcar-install where the installed system must boot. It takes their arguments,
# and writes the image of media-disk.sh, the running system's root and the config.
set -eu
case "${0##*/} $*" in
  "coreos-installer install "*" --offline --ignition-file "*) disk=$2 config=$5 image=/usr/share/disk.bz2 ;;
  "flatcar-install -d "*" -f "*" -i "*) disk=$2 config=$6 image=$4 ;;
  *) exit 2 ;;
esac
blockdev --rereadpt "$disk"
bzip2 -dc "$image" | dd of="$disk" bs=1M status=none
dd if=/dev/loop0 of="$disk" bs=1M seek=48 status=none
dd if="$config" of="$disk" bs=1M seek=448 conv=sync,fsync status=none
