#!/bin/sh
# usage: media-disk.sh KERNEL INITRAMFS LOADERS EFI_PARTITION SHIM_PATH
# Writes disk.bz2: the start of a disk that boots under BIOS, and under UEFI with Secure Boot.
set -eu
kernel=$1 initramfs=$2 loaders=$3 efi=$4 shim=$5
arguments="root=disk console=ttyS0 quiet"

mkdir -p "esp${shim%/*}" esp/grub
cp "$kernel" esp/kernel
cp "$initramfs" esp/initrd
cp "$loaders/usr/lib/shim/shimx64.efi.signed" "esp$shim"
cp "$loaders/usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed" "esp${shim%/*}/grubx64.efi"
printf 'linux /kernel %s\ninitrd /initrd\nboot\n' "$arguments" >esp/grub/grub.cfg
printf 'default linux\nlabel linux\nkernel /kernel\nappend initrd=/initrd %s\n' "$arguments" >esp/syslinux.cfg
mkfs.fat -C -h 4096 esp.img $((46 * 1024)) >/dev/null
mcopy -s -i esp.img esp/* ::
syslinux --install esp.img

truncate -s 460M disk
sfdisk -q disk <<END
label: gpt
label-id: 00000000-0000-4000-a000-000000000001
disk$((3 - efi)): start=1MiB, size=1MiB, name=unused
disk$efi: start=2MiB, size=46MiB, type=uefi, attrs=LegacyBIOSBootable
disk3: start=48MiB, size=400MiB, name=system
disk4: start=448MiB, size=1MiB, name=config
disk5: start=449MiB, size=8MiB, name=root
END
dd if=/usr/lib/syslinux/mbr/gptmbr.bin of=disk conv=notrunc status=none
dd if=esp.img of=disk bs=1M seek=2 conv=notrunc status=none
head -c 48M disk | bzip2 -1 >disk.bz2
