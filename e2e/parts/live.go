package parts

import "path/filepath"

// The initramfs has no udev or kmod, so it gets its few modules unpacked and in order.
const buildLiveSystem = `
root=$1 ignition=$2 modules=$3
shift 3
kernel=$(ls "$root/usr/lib/modules")
mkdir -p initramfs/bin initramfs/modules
cp "$root/boot/vmlinuz-$kernel" kernel
cp "$root/usr/bin/busybox" initramfs/bin/
chroot "$root" modprobe --set-version "$kernel" --all --show-depends virtio_pci virtio_net squashfs overlay loop $modules |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | nl -n rz -w 2 | while read -r number module; do
    chroot "$root" xz -dc "$module" >"initramfs/modules/$number.ko"
  done
mksquashfs "$root"/* "$ignition" root.squashfs -comp lz4 -quiet -no-progress -wildcards \
  -e 'boot/vmlinuz*' 'boot/initrd*' 'dev/*' usr/share/doc usr/share/locale usr/share/man var/lib/apt var/cache usr/bin/containerd-stress "$@"
`

var (
	// LiveSystem is MetalRoot as a kernel, a root.squashfs with Ignition at its top, and the start of an initramfs.
	LiveSystem = liveSystem("live-system-3", MetalRoot, "", "usr/bin/ctr")
	// MediaSystem is a LiveSystem that can boot from a USB stick, a CD or a disk. Debian's kernel for clouds has no USB.
	MediaSystem = liveSystem("media-system-1", mediaRoot, "virtio_blk xhci_pci usb_storage sd_mod ahci sr_mod isofs ext4",
		"usr/lib/modules/*/kernel/sound", "usr/lib/modules/*/kernel/drivers/gpu", "usr/lib/modules/*/kernel/drivers/media",
		"usr/lib/modules/*/kernel/drivers/net/wireless", "usr/lib/modules/*/kernel/drivers/net/ethernet")
	// BootLoaders has Debian's shim, which Microsoft has signed, and the GRUB that it trusts.
	BootLoaders = debian("boot-loaders-1", "extract", "shim-signed grub-efi-amd64-signed", "--dpkgopt=path-exclude=/usr/share/*")

	mediaRoot = debian("root-media-1", "minbase",
		nodePackages+" containerd runc udev fdisk e2fsprogs efibootmgr xz-utils bzip2 busybox-static network-manager tiny-initramfs linux-image-amd64",
		"--aptopt=APT::Install-Recommends false")
)

func liveSystem(name string, root Part, modules string, leftOut ...string) Part {
	return Part{name: name, needs: []Part{root, Ignition}, build: func(dir string) error {
		argv := []string{"sh", "-ec", `mkdir "$0"; cd "$0"` + buildLiveSystem, dir, root.Path(), Ignition.Path("bin", "ignition"), modules}
		_, err := run(filepath.Dir(dir), nil, append(argv, leftOut...)...)
		return err
	}}
}
