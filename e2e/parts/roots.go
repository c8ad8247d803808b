package parts

import (
	"os"
	"path/filepath"
	"strings"
)

const nodePackages = "systemd systemd-sysv systemd-resolved dbus curl ca-certificates " +
	"iptables nftables iproute2 kmod procps mount"

var (
	// CoreOSRoot stands in for Fedora CoreOS and Flatcar: it has containerd, the one's bsdtar and the other's unzip,
	// and neither Python nor sshd.
	CoreOSRoot = debian("root-coreos-2", "minbase", nodePackages+" containerd runc unzip libarchive-tools", "--aptopt=APT::Install-Recommends false")
	// CloudRoot is Debian 13 with cloud-init and no container runtime.
	CloudRoot = debian("root-cloud-1", "minbase", nodePackages+" cloud-init")
	// MetalRoot is CoreOSRoot for a virtual machine: with a kernel, udev, NetworkManager and tools for disks and firmware.
	MetalRoot = debian("root-metal-2", "minbase", nodePackages+" containerd runc udev fdisk lvm2 mdadm efibootmgr xz-utils busybox-static network-manager tiny-initramfs linux-image-cloud-amd64",
		"--aptopt=APT::Install-Recommends false")
	// Chrony is a layer that adds chronyd and chronyc to another root.
	Chrony = debian("layer-chrony-1", "extract", "chrony", "--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr", "--dpkgopt=path-exclude=/usr/share/*")
	// Filesystems is a layer that adds mkfs.ext4 and mkfs.xfs.
	Filesystems = debian("layer-filesystems-1", "extract", "e2fsprogs xfsprogs", "--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr", "--dpkgopt=path-exclude=/usr/share/*")
	// VirtualRoot is Debian 13 as its cloud images have it, for a virtual machine.
	VirtualRoot = debian("root-virtual-1", "minbase", nodePackages+" cloud-init netplan.io udev e2fsprogs apparmor chrony initramfs-tools linux-image-cloud-amd64",
		"--aptopt=APT::Install-Recommends false")
	// ImageRoot is the base layer of the lab's container images.
	ImageRoot = debian("root-image-1", "extract", "busybox iptables nftables conntrack",
		"--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr", "--dpkgopt=path-exclude=/usr/share/*")
)

func debian(name, variant, packages string, options ...string) Part {
	return Part{name: name, build: func(dir string) error {
		argv := append([]string{"mmdebstrap", "--variant=" + variant, "--include=" + packages}, options...)
		argv = append(argv, "trixie", dir)
		if mirror := systemMirror(); mirror != "" {
			argv = append(argv, mirror)
		}
		if _, err := run("", nil, argv...); err != nil {
			return err
		}
		// mmdebstrap copies these two from the host.
		for _, file := range []string{"etc/hostname", "etc/resolv.conf"} {
			if err := os.RemoveAll(filepath.Join(dir, file)); err != nil {
				return err
			}
		}
		return nil
	}}
}

// systemMirror is the Debian mirror that apt uses here, if it uses one.
func systemMirror() string {
	out, err := run("", nil, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
	if err != nil {
		return ""
	}
	mirror, _, _ := strings.Cut(out, "\n")
	return mirror
}
