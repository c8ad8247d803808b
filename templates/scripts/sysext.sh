#!/bin/sh
# Merges the image in $1 into /usr, now and at every boot.
set -eu

mkdir -p /var/lib/extensions /opt/cni/bin
# Linked, not moved, so that a second try need not download it again.
ln -f "$1" /var/lib/extensions/bootsmith.raw
systemctl -q is-enabled systemd-sysext || systemctl enable systemd-sysext
systemd-sysext refresh
# Pod networks add their own plugins there, so it cannot be part of the image.
cp -f /usr/libexec/bootsmith-cni/* /opt/cni/bin/
