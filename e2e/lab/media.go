package lab

import (
	_ "embed"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/parts"
)

var (
	//go:embed scripts/media-disk.sh
	buildDisk string
	//go:embed scripts/media-iso.sh
	buildISO string
	//go:embed scripts/media-installer.sh
	mediaInstaller string
)

// PublishLiveISO publishes a stand-in for Fedora CoreOS's live ISO, whose installer writes a disk that boots.
// The test must list parts.MediaSystem and parts.BootLoaders among its needs.
func (c *Cluster) PublishLiveISO() {
	disk := c.diskImage("fcos", "2", "/EFI/fedora/shimx64.efi")
	content, err := os.ReadFile(disk)
	require.NoError(c.t, err)
	initramfs := c.initramfs(parts.MediaSystem, "fcos", map[string]string{"usr/bin/coreos-installer": mediaInstaller, "usr/share/disk.bz2": string(content)})
	dir := c.buildIn(buildISO, parts.MediaSystem.Path("kernel"), initramfs, parts.MediaSystem.Path("root.squashfs"), parts.BootLoaders.Path())
	c.Mirror.Serve(fcosURL+"iso.x86_64.iso", filepath.Join(dir, "live.iso"))
}

// PublishFlatcar does the same for Flatcar's PXE files and disk image.
func (c *Cluster) PublishFlatcar() {
	c.Mirror.Serve(flatcarURL+"pxe.vmlinuz", parts.MediaSystem.Path("kernel"))
	c.Mirror.Serve(flatcarURL+"image.bin.bz2", c.diskImage("flatcar", "1", "/EFI/BOOT/BOOTX64.EFI"))
	c.Mirror.Serve(flatcarURL+"pxe_image.cpio.gz", c.initramfs(parts.MediaSystem, "flatcar",
		map[string]string{"usr/bin/flatcar-install": mediaInstaller}, "-C", parts.MediaSystem.Path(), "root.squashfs"))
}

func (c *Cluster) diskImage(system, efiPartition, shim string) string {
	initramfs := c.initramfs(parts.MediaSystem, system, nil)
	dir := c.buildIn(buildDisk, parts.MediaSystem.Path("kernel"), initramfs, parts.BootLoaders.Path(), efiPartition, shim)
	return filepath.Join(dir, "disk.bz2")
}

// buildIn runs a script in a new folder, and returns that.
func (c *Cluster) buildIn(script string, args ...string) string {
	dir := c.t.TempDir()
	Run(c.t, append([]string{"env", "--chdir", dir, "sh", "-c", script, "sh"}, args...)...)
	return dir
}

// initramfs returns the archive that starts a stand-in. more has bsdtar's arguments for further members.
func (c *Cluster) initramfs(live parts.Part, system string, files map[string]string, more ...string) string {
	dir := c.t.TempDir()
	standIn := standIns[system]
	standIn.files = maps.Clone(standIn.files)
	for _, added := range []map[string]string{liveFiles[system], files, c.LiveFiles} {
		maps.Copy(standIn.files, added)
	}
	standIn.layer(c.t, filepath.Join(dir, "layer"), c.Address(1))
	if system == "flatcar" {
		Run(c.t, "sh", "-ec", `rm "$0"/layer/etc/systemd/system/systemd-networkd.*`, dir)
	}
	writeTree(c.t, dir, map[string]string{"init": liveInit})
	Run(c.t, append([]string{"bsdtar", "--format", "newc", "-cf", dir + ".cpio", "-C", dir, "init", "layer", "-C", live.Path("initramfs"), "bin", "modules"}, more...)...)
	return dir + ".cpio"
}

// SystemDisk makes a blank disk that has room for an installed stand-in and a bundle.
func SystemDisk(t testing.TB) string {
	path := BlankDisk(t)
	require.NoError(t, os.Truncate(path, 6<<30))
	return path
}

// flash returns QEMU's arguments for UEFI firmware that keeps its variables beside the machine's disk.
func (vm VM) flash(t testing.TB) []string {
	variant := "_4M"
	var argv []string
	if vm.SecureBoot {
		variant, argv = "_4M.ms", []string{"-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"}
	}
	variables := vm.Disk + ".variables"
	if _, err := os.Stat(variables); errors.Is(err, os.ErrNotExist) {
		Run(t, "cp", "/usr/share/OVMF/OVMF_VARS"+variant+".fd", variables)
	}
	return append(argv,
		"-drive", "if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE"+variant+".fd",
		"-drive", "if=pflash,format=raw,file="+driveFile(variables))
}

// media returns QEMU's arguments for the machine's stick or CD.
func (vm VM) media() []string {
	// A BIOS gives a system no say in what boots next, so its disk comes first.
	order := ",bootindex=2"
	if vm.UEFI || vm.FromBootMenu {
		order = ",bootindex=0"
	}
	switch {
	case vm.Stick != "":
		return []string{"-drive", "if=none,id=medium,format=raw,file=" + driveFile(vm.Stick), "-device", "qemu-xhci", "-device", "usb-storage,drive=medium" + order}
	case vm.CD != "":
		return []string{"-drive", "if=none,id=medium,format=raw,media=cdrom,file=" + driveFile(vm.CD), "-device", "ide-cd,drive=medium" + order}
	}
	return nil
}

func driveFile(path string) string { return strings.ReplaceAll(path, ",", ",,") }
