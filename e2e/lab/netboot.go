package lab

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"example.com/bootsmith/e2e/parts"
)

// No real release has this number, so no built-in digest applies to the stand-ins.
const standInVersion = "1.0.0"

// These begin the URLs of the stand-ins' files.
const (
	fcosURL    = "builds.coreos.fedoraproject.org/prod/streams/stable/builds/" + standInVersion + "/x86_64/fedora-coreos-" + standInVersion + "-live-"
	flatcarURL = "stable.release.flatcar-linux.net/amd64-usr/" + standInVersion + "/flatcar_production_"
)

//go:embed scripts/live-init.sh
var liveInit string

// What each live stand-in has beyond its container's image: the network is its own to set up.
var liveFiles = map[string]map[string]string{
	"fcos": {"usr/bin/coreos-installer": standInInstaller},
	"flatcar": {
		"etc/systemd/system/NetworkManager.service":                           "-> /dev/null",
		"etc/systemd/system/NetworkManager-wait-online.service":               "-> /dev/null",
		"etc/systemd/system/multi-user.target.wants/systemd-networkd.service": "-> /usr/lib/systemd/system/systemd-networkd.service",
	},
}

// publishSystems puts the stand-ins where Fedora CoreOS and Flatcar publish their own.
func (c *Cluster) publishSystems() {
	for url, file := range map[string]string{
		fcosURL + "kernel.x86_64": parts.LiveSystem.Path("kernel"), fcosURL + "initramfs.x86_64.img": c.initramfs(parts.LiveSystem, "fcos", nil), fcosURL + "rootfs.x86_64.img": parts.LiveSystem.Path("root.squashfs"),
		flatcarURL + "pxe.vmlinuz": parts.LiveSystem.Path("kernel"), flatcarURL + "image.bin.bz2": parts.LiveSystem.Path("kernel"),
		flatcarURL + "pxe_image.cpio.gz": c.initramfs(parts.LiveSystem, "flatcar", nil, "-C", parts.LiveSystem.Path(), "root.squashfs"),
	} {
		c.Mirror.Serve(url, file)
	}
}

// ServerURL is where `bootsmith serve` listens.
func (s *Site) ServerURL() string { return "http://" + s.IPv4(1) + ":8080" }

// Serve runs `bootsmith serve` until the test ends, or it is stopped.
func (c *Cluster) Serve(flags ...string) *Process {
	server := start(c.t, exec.Command(Bootsmith(), append([]string{"serve", "-f", filepath.Join(c.Dir, "cluster.yaml")}, flags...)...))
	Eventually(c.t, time.Minute, "the boot server", func() error {
		response, err := http.Get(c.ServerURL() + "/healthz")
		if err != nil {
			return errors.New(server.Output())
		}
		return response.Body.Close()
	})
	return server
}

// LeaseAddresses runs, on a host of its own, a DHCP server that knows nothing of booting but for the given options.
func (s *Site) LeaseAddresses(t testing.TB, options ...string) {
	command := exec.Command("sh", append([]string{"-ec", `read -r _; exec dnsmasq "$@"`, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro",
		"--no-ping", "--dhcp-authoritative", "--dhcp-range=" + s.IPv4(100) + "," + s.IPv4(199), "--dhcp-option=option:router," + s.IPv4(1),
		// iPXE would otherwise wait for router advertisements.
		"--enable-ra", "--dhcp-range=::,constructor:eth0,ra-only"}, options...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	plugged, err := command.StdinPipe()
	require.NoError(t, err)
	start(t, command)
	s.plug(t, fmt.Sprint("dhcp", s.number), 2, command.Process.Pid)
	_, err = io.WriteString(plugged, "\n")
	require.NoError(t, err)
}

// A VM is a machine that QEMU emulates, with two network cards and a disk.
type VM struct {
	UEFI bool
	// SecureBoot gives a UEFI machine Microsoft's keys. It needs a Disk.
	SecureBoot bool
	Host       int
	Disk       string
	// A machine with an image in one of these does not boot from the network.
	Stick, CD string
	// OtherDisk is /dev/vdb, and /dev/disk/by-id/virtio-other.
	OtherDisk string
	// Direct has QEMU's arguments for booting a kernel with no firmware.
	Direct []string
	// FromBootMenu boots the medium this once, and so ends at the restart. SeaBIOS tries no second disk, and a stick is one.
	FromBootMenu bool
}

// MAC is the address of a host's first card, 0, or its second.
func (s *Site) MAC(host, card int) string {
	return fmt.Sprintf("52:54:00:%02x:%02x:%02x", card, s.number, host)
}

// Boot powers a virtual machine on. Its output is its serial console.
func (s *Site) Boot(t testing.TB, vm VM) *Process {
	argv := []string{"-accel", "tcg", "-machine", "q35", "-cpu", "max", "-m", "4096", "-smp", "1", "-nographic", "-monitor", "none", "-nodefaults", "-serial", "stdio", "-device", "virtio-rng-pci"}
	first := ",bootindex=0"
	media := vm.media()
	if vm.Direct != nil || media != nil {
		first = "" // the kernel or the medium has that place
	}
	// With no ROM on the card, which would be iPXE, the firmware's own PXE runs.
	if vm.UEFI || media != nil {
		first += ",romfile="
	}
	if vm.UEFI && (vm.SecureBoot || media != nil) {
		argv = append(argv, vm.flash(t)...)
	} else if vm.UEFI {
		argv = append(argv, "-bios", "/usr/share/ovmf/OVMF.fd")
	}
	for card, options := range []string{first, ",romfile="} {
		tap := fmt.Sprintf("vm%d-%d-%d", s.number, vm.Host, card)
		_ = exec.Command("ip", "link", "delete", tap).Run() // of an earlier boot
		Run(t, "ip", "tuntap", "add", tap, "mode", "tap")
		Run(t, "ip", "link", "set", tap, "up", "master", s.bridge())
		argv = append(argv, "-netdev", "tap,script=no,downscript=no,id="+tap+",ifname="+tap, "-device", "virtio-net-pci,netdev="+tap+",mac="+s.MAC(vm.Host, card)+options)
	}
	if vm.Disk != "" {
		argv = append(argv, "-drive", "if=none,id=disk,format=raw,file="+driveFile(vm.Disk), "-device", "virtio-blk-pci,drive=disk,bootindex=1")
	}
	if vm.OtherDisk != "" {
		argv = append(argv, "-drive", "if=none,id=other,format=raw,file="+driveFile(vm.OtherDisk), "-device", "virtio-blk-pci,drive=other,serial=other")
	}
	if vm.FromBootMenu {
		argv = append(argv, "-no-reboot")
	}
	argv = append(append(argv, media...), vm.Direct...)
	// It is slow enough with a whole core.
	return start(t, exec.Command("nice", append([]string{"-n", "-6", "qemu-system-x86_64"}, argv...)...))
}

// BootDebian boots Debian 13 with its own kernel and a swap file. seed is a NoCloud ISO. The test needs parts.VirtualRoot.
func (s *Site) BootDebian(t testing.TB, host int, seed string) *Process {
	disk, root := filepath.Join(t.TempDir(), "disk"), parts.VirtualRoot.Path()
	Run(t, "sh", "-ec", `mkfs.ext4 -q -L root -d "$1" "$0" 8G; mkdir "$0.d"; mount -o loop "$0" "$0.d"; trap 'umount "$0.d"' EXIT
fallocate -l 256M "$0.d/swap"; chmod 600 "$0.d/swap"; mkswap -q "$0.d/swap"
printf 'LABEL=root / ext4 defaults 0 1\n/swap none swap sw 0 0\n' >"$0.d/etc/fstab"
printf '127.0.0.1 localhost\n' >"$0.d/etc/hosts"; ln -s ../run/systemd/resolve/stub-resolv.conf "$0.d/etc/resolv.conf"`, disk, root)
	return s.Boot(t, VM{Host: host, Disk: disk, OtherDisk: seed, Direct: []string{"-kernel", root + "/vmlinuz", "-initrd", root + "/initrd.img", "-append", "root=LABEL=root console=ttyS0 quiet"}})
}

// BlankDisk makes a disk image.
func BlankDisk(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "disk")
	require.NoError(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 64<<20)))
	return path
}

// ServeFolder stands for any web server, and returns its URL.
func (s *Site) ServeFolder(t testing.TB, dir string) string {
	serve(t, s.IPv4(1)+":8000", nil, http.FileServer(http.Dir(dir)))
	return "http://" + s.IPv4(1) + ":8000"
}
