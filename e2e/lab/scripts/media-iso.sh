#!/bin/sh
# usage: media-iso.sh KERNEL INITRAMFS ROOTFS LOADERS
# Writes live.iso, with the layout of Fedora CoreOS's live ISO.
set -eu
loaders=$4
label=fedora-coreos-lab
defaults="coreos.liveiso=$label ignition.firstboot ignition.platform.id=metal"
padding=$(printf %01000d 0 | tr 0 '#')

mkdir -p iso/images/pxeboot iso/coreos iso/EFI/fedora iso/isolinux iso/grub efi/EFI/BOOT efi/grub
cp "$1" iso/images/pxeboot/vmlinuz
cp "$2" iso/images/pxeboot/initrd.img
cp "$3" iso/images/pxeboot/rootfs.img
truncate -s 256K iso/images/ignition.img
echo '{"file": "images/ignition.img"}' >iso/coreos/igninfo.json

cat >iso/EFI/fedora/grub.cfg <<END
linux /images/pxeboot/vmlinuz $defaults
$padding
initrd /images/pxeboot/initrd.img /images/ignition.img
boot
END
cat >iso/isolinux/isolinux.cfg <<END
default linux
label linux
kernel /images/pxeboot/vmlinuz
append initrd=/images/pxeboot/initrd.img,/images/ignition.img $defaults
$padding
END
area() {
  printf '{"path": "%s", "offset": %s, "end": "\\n", "pad": "#"}' "$1" "$(grep -bo "$defaults" "iso/$1" | cut -d: -f1)"
}
cat >iso/coreos/kargs.json <<END
{"default": "$defaults", "size": $((${#defaults} + 1 + ${#padding})), "files": [$(area EFI/fedora/grub.cfg), $(area isolinux/isolinux.cfg)]}
END

# Like Fedora's GRUB, Debian's GRUB for networks also reads a CD. It looks for its config in /grub.
cp "$loaders/usr/lib/shim/shimx64.efi.signed" efi/EFI/BOOT/BOOTX64.EFI
cp "$loaders/usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed" efi/EFI/BOOT/grubx64.efi
printf 'search --label %s --set root\nconfigfile /EFI/fedora/grub.cfg\n' "$label" | tee efi/grub/grub.cfg >iso/grub/grub.cfg
mkfs.fat -C iso/images/efiboot.img 7168 >/dev/null
mcopy -s -i iso/images/efiboot.img efi/* ::

cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso/isolinux/
genisoimage -quiet -V "$label" -rational-rock -J -joliet-long -o live.iso \
  -eltorito-boot isolinux/isolinux.bin -eltorito-catalog isolinux/boot.cat -no-emul-boot -boot-load-size 4 -boot-info-table \
  -eltorito-alt-boot -efi-boot images/efiboot.img -no-emul-boot iso
isohybrid --uefi live.iso
rm -r iso efi
