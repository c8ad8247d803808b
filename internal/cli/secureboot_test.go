package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/pin/tftp/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
)

// efiProgram returns a UEFI program's header, and then several clusters of text.
func efiProgram(text string) string {
	header := make([]byte, 512)
	copy(header, "MZ")
	header[0x3c] = 0x40
	copy(header[0x40:], "PE\x00\x00\x64\x86")
	return string(header) + strings.Repeat(text, 9001)
}

// isoWithLoaders returns an ISO whose images/efiboot.img, of that kind of FAT, has these files in EFI/BOOT.
func isoWithLoaders(t *testing.T, fatBits int, programs map[string]string) string {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "images"), 0o755))
	create := func(path string, size int64) *os.File {
		created, err := os.Create(path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = created.Close() })
		require.NoError(t, created.Truncate(size))
		return created
	}
	size := map[int]int64{12: 1 << 20, 16: 16 << 20, 32: 16 << 20}[fatBits]
	storage := file.New(create(filepath.Join(root, "images", "efiboot.img"), size), false)
	var partition filesystem.FileSystem
	var err error
	switch fatBits {
	case 12:
		partition, err = fat12.Create(storage, size, 0, 512, "EFI-SYSTEM", true)
	case 16:
		partition, err = fat16.Create(storage, size, 0, 512, "EFI-SYSTEM", true)
	default:
		partition, err = fat32.Create(storage, size, 0, 512, "EFI-SYSTEM", true)
	}
	require.NoError(t, err)
	require.NoError(t, partition.Mkdir("/EFI/BOOT"))
	for name, content := range programs {
		program, err := partition.OpenFile("/EFI/BOOT/"+name, os.O_CREATE|os.O_RDWR)
		require.NoError(t, err)
		_, err = program.Write([]byte(content))
		require.NoError(t, err)
	}
	image := create(filepath.Join(t.TempDir(), "live.iso"), 0)
	iso, err := iso9660.Create(file.New(image, false), 0, 0, 2048, root)
	require.NoError(t, err)
	require.NoError(t, iso.Finalize(iso9660.FinalizeOptions{RockRidge: true}))
	return Read(t, image.Name())
}

func liveFile(machine, kind string) string {
	return "/builds.coreos.fedoraproject.org/prod/streams/stable/builds/1.0.0/" + machine + "/fedora-coreos-1.0.0-live-" + kind
}

// secureRack returns a rendered cluster whose w1 runs from RAM, and the pages of its mirror. The ISO is not pinned.
func secureRack(t *testing.T, arch, iso string) (config string, pages map[string]string) {
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	pages = map[string]string{
		liveFile(machine, "kernel."+machine):           "kernel",
		liveFile(machine, "initramfs."+machine+".img"): "initramfs",
		liveFile(machine, "rootfs."+machine+".img"):    "rootfs",
		liveFile(machine, "iso."+machine+".iso"):       iso,
	}
	config = mirrored(t, pages)
	text := strings.Replace(Read(t, config), "name: w1,", "name: w1, mac: '52:54:00:00:00:21', arch: "+arch+",", 1)
	rewrite(t, config, text+"versions: {fcos: 1.0.0}\n")
	mustRun(t, config, "lock", "--netboot")
	mustRun(t, config, "render")
	return config, pages
}

// serveSecurely runs a server that has no iPXE.
func serveSecurely(ctx context.Context, config string, tftpPort int) result {
	return runIn(ctx, cli.Environment{}, config,
		"serve", "--secure-boot", "--address", "127.0.0.1", "--http-port", "0", "--https-port", "0",
		"--tftp-port", fmt.Sprint(tftpPort), "--ipxe-dir", beside(config, "nowhere"))
}

func TestSecureBootServesTheLoadersOfTheISOUnchanged(t *testing.T) {
	for _, test := range []struct {
		arch, efiArch string
		fatBits       int
	}{{"amd64", "x64", 12}, {"amd64", "x64", 16}, {"arm64", "aa64", 32}} {
		shim, grub := efiProgram("shim"), efiProgram("grub")
		config, pages := secureRack(t, test.arch, isoWithLoaders(t, test.fatBits, map[string]string{
			"BOOT" + strings.ToUpper(test.efiArch) + ".EFI": shim, "grub" + test.efiArch + ".efi": grub,
		}))
		mustRun(t, config, "lock", "--installer")
		clear(pages)

		free, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		require.NoError(t, free.Close())
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan result, 1)
		go func() { ended <- serveSecurely(ctx, config, free.LocalAddr().(*net.UDPAddr).Port) }()
		client, err := tftp.NewClient(free.LocalAddr().String())
		require.NoError(t, err)
		client.SetTimeout(200 * time.Millisecond)
		client.SetRetries(50)
		for name, want := range map[string]string{"shim" + test.efiArch + ".efi": shim, "/grub" + test.efiArch + ".efi": grub} {
			var got bytes.Buffer
			transfer, err := client.Receive(name, "octet")
			if err == nil {
				_, err = transfer.WriteTo(&got)
			}
			assert.NoError(t, err)
			assert.True(t, got.String() == want, "%s from FAT%d", name, test.fatBits)
		}
		stop()
		stderr := (<-ended).stderr
		assert.Contains(t, stderr, "secureBoot=true")
		assert.Equal(t, test.arch == "amd64", strings.Contains(stderr, "there is no iPXE for BIOS"), stderr)
		assert.NotContains(t, stderr, "iPXE for x64 UEFI")
	}
}

func checkServeFails(t *testing.T, config string, texts ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	stderr := serveSecurely(ctx, config, 0).stderr
	assert.NotContains(t, stderr, "msg=serving")
	for _, text := range texts {
		assert.Contains(t, strings.Join(strings.Fields(stderr), " "), text)
	}
}

func TestSecureBootSaysWhatIsWrongWithTheISO(t *testing.T) {
	whole := isoWithLoaders(t, 12, map[string]string{"BOOTX64.EFI": efiProgram("shim"), "grubx64.efi": efiProgram("grub")})
	config, pages := secureRack(t, "amd64", whole)
	checkServeFails(t, config, "no digest is pinned for fcos-live-iso 1.0.0", "lock --installer")

	mustRun(t, config, "lock", "--installer")
	kept := beside(config, "bundle/files"+liveFile("x86_64", "iso.x86_64.iso"))
	require.NoError(t, os.WriteFile(kept, []byte(strings.Replace(whole, "shimshim", "evilshim", 1)), 0o644))
	checkServeFails(t, config, "does not have the pinned digest", "Delete it")

	require.NoError(t, os.Remove(kept))
	clear(pages)
	checkServeFails(t, config, "cannot download fcos-live-iso", "bundle --secure-boot")

	for cause, iso := range map[string]string{
		"it is no ISO 9660 image":                        "some other file",
		"it ends after 65536 of":                         whole[:65536],
		"has no EFI/BOOT/grubx64.efi":                    isoWithLoaders(t, 12, map[string]string{"BOOTX64.EFI": efiProgram("shim")}),
		`BOOTX64.EFI in "images/efiboot.img" is damaged`: isoWithLoaders(t, 12, map[string]string{"BOOTX64.EFI": "text"}),
	} {
		config, _ := secureRack(t, "amd64", iso)
		mustRun(t, config, "lock", "--installer")
		checkServeFails(t, config, "cannot take shim and GRUB from", cause, "versions.fcos")
	}
}

func TestSecureBootSaysThatFlatcarHasNone(t *testing.T) {
	const unsigned = "Flatcar's shim is not signed by Microsoft, so flat cannot boot with Secure Boot"
	const flatcar = "  - {name: flat, os: flatcar, mac: '52:54:00:00:00:31', address: 10.0.0.31}\n"
	for nodes, texts := range map[string][]string{
		"":      {"no rendered node network-boots", "leave out --secure-boot"},
		flatcar: {unsigned, "or set os to fcos"},
		// This one only warns, and then stops at Flatcar's images, which are not pinned.
		flatcar + "  - {name: w2, mac: '52:54:00:00:00:22', address: 10.0.0.22}\n": {unsigned, "still get iPXE", "lock --netboot"},
	} {
		config := Write(t, Pair+nodes)
		mustRun(t, config, "render")
		checkServeFails(t, config, texts...)
	}
}

func TestBundleHoldsTheISOOnlyForSecureBoot(t *testing.T) {
	config, _, _ := bundledWith(t, map[string]string{
		kubeadmPath:                                "#!/bin/sh\n",
		liveFile("x86_64", "kernel.x86_64"):        "kernel",
		liveFile("x86_64", "initramfs.x86_64.img"): "initramfs",
		liveFile("x86_64", "rootfs.x86_64.img"):    "rootfs",
		liveFile("x86_64", "iso.x86_64.iso"):       "ISO",
	})
	text := strings.Replace(Read(t, config), "name: w1,", "name: w1, mac: '52:54:00:00:00:21',", 1)
	rewrite(t, config, strings.Replace(text, "versions: {", "versions: {fcos: 1.0.0, ", 1))
	mustRun(t, config, "bundle")
	assert.NotContains(t, Read(t, beside(config, "cluster.lock")), "fcos-live-iso")
	mustRun(t, config, "bundle", "--secure-boot")
	assert.Contains(t, Read(t, beside(config, "cluster.lock")), "fcos-live-iso")
	assert.FileExists(t, beside(config, "bundle/files"+liveFile("x86_64", "iso.x86_64.iso")))
}
