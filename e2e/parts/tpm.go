package parts

import "path/filepath"

var tpmRoot = debian("root-tpm-1", "minbase",
	"systemd systemd-sysv udev kmod mount fdisk lvm2 mdadm e2fsprogs xfsprogs btrfs-progs "+
		"cryptsetup-bin systemd-cryptsetup tpm2-tools clevis-luks clevis-tpm2 "+
		"xz-utils busybox-static tiny-initramfs linux-image-cloud-amd64",
	"--aptopt=APT::Install-Recommends false")

// The image is not compressed, as an emulated machine has no time to spare.
const buildTPMSystem = `
root=$1 ignition=$2
kernel=$(ls "$root/usr/lib/modules")
mkdir -p initramfs/bin initramfs/modules
cp "$root/boot/vmlinuz-$kernel" kernel
cp "$root/usr/bin/busybox" initramfs/bin/
for module in virtio_blk overlay; do
  find "$root/usr/lib/modules" -name "$module.ko.xz" -exec xz -dc {} + >"initramfs/modules/$module.ko"
done
mkfs.ext4 -q -O ^has_journal -d "$root" system.img 600M
debugfs -w -R "write $ignition ignition" system.img
`

// TPMSystem has the tools for encrypted disks, as a kernel, a system.img with Ignition at its top, and the
// start of an initramfs.
var TPMSystem = Part{name: "tpm-system-1", needs: []Part{tpmRoot, Ignition}, build: func(dir string) error {
	script := `mkdir "$0"; cd "$0"` + buildTPMSystem
	_, err := run(filepath.Dir(dir), nil, "sh", "-ec", script, dir, tpmRoot.Path(), Ignition.Path("bin", "ignition"))
	return err
}}
