#!/bin/sh
# Installs the host's side of the lab. The tests install and cache the rest.
set -eu

if [ "$(id -u)" != 0 ]; then
  echo "The lab needs root, to make namespaces and mounts." >&2
  exit 1
fi
if ! command -v micromamba >/dev/null; then
  echo "The lab takes Kubernetes from conda-forge: install micromamba first." >&2
  exit 1
fi

set --
for package in mmdebstrap debian-archive-keyring iproute2 util-linux e2fsprogs mount passwd gcc libc6-dev libblkid-dev libarchive-tools \
  qemu-system-x86 ovmf ipxe dnsmasq-base squashfs-tools fdisk swtpm \
  genisoimage isolinux syslinux syslinux-common syslinux-utils mtools dosfstools bzip2; do
  dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || set -- "$@" "$package"
done
if [ $# -gt 0 ]; then
  apt-get update -q
  DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
fi
