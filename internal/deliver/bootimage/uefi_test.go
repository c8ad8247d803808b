package bootimage

import (
	"bytes"
	"context"
	"debug/elf"
	"debug/pe"
	"encoding/binary"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakeimage"
)

func openUEFI(t *testing.T, arch string, kernel, initramfs []byte) *UEFI {
	system, err := OpenUEFI(arch, save(t, kernel), save(t, initramfs), "usr/share/oem/config.ign")
	require.NoError(t, err)
	return system
}

func TestUEFIHoldsTheKernelAndItsArguments(t *testing.T) {
	for arch, want := range map[string]struct {
		name    string
		machine uint16
	}{"amd64": {"BOOTX64.EFI", 0x8664}, "arm64": {"BOOTAA64.EFI", 0xaa64}} {
		kernel := fakeimage.Kernel(arch, 70_001)
		path, _ := written(t, openUEFI(t, arch, kernel, []byte("initramfs")).Write, someLive)
		program, err := pe.NewFile(bytes.NewReader(fakeimage.ReadFAT(t, path, "EFI/BOOT/"+want.name)))
		require.NoError(t, err)
		assert.Equal(t, want.machine, program.Machine)
		header := program.OptionalHeader.(*pe.OptionalHeader64)
		assert.EqualValues(t, pe.IMAGE_SUBSYSTEM_EFI_APPLICATION, header.Subsystem)
		assert.Equal(t, program.Sections[0].VirtualAddress, header.AddressOfEntryPoint)

		// These offsets are the ones in the assembly code.
		section, err := program.Sections[0].Data()
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(hex.EncodeToString(section), loaders[arch].code))
		assert.Equal(t, kernel, section[0x1000:][:binary.LittleEndian.Uint32(section[0x210:])])
		text := make([]uint16, binary.LittleEndian.Uint32(section[0x214:])/2)
		_, err = binary.Decode(section[0x218:], binary.LittleEndian, text)
		require.NoError(t, err)
		assert.Equal(t, "initrd=\\initrd console=ttyS0 nomodeset\x00", string(utf16.Decode(text)))
	}
}

func TestUEFIAppendsTheConfigToTheInitramfs(t *testing.T) {
	// The last size needs larger clusters.
	for _, size := range []int{1, 4096, 4097, 4099, 17 << 20} {
		vendor := fakeimage.Noise(size)
		path, _ := written(t, openUEFI(t, "amd64", fakeimage.Kernel("amd64", 512), vendor).Write, someLive)
		initramfs := fakeimage.ReadFAT(t, path, "INITRD")
		require.True(t, bytes.HasPrefix(initramfs, vendor), size)
		assert.Zero(t, (len(initramfs)-len(bytes.TrimLeft(initramfs[size:], "\x00")))%4, "the archive is not aligned")
		assert.Equal(t, []fakeimage.Member{
			{Name: "usr", Mode: 0o40755}, {Name: "usr/share", Mode: 0o40755}, {Name: "usr/share/oem", Mode: 0o40755},
			{Name: "usr/share/oem/config.ign", Mode: 0o100600, Content: string(someLive.Ignition)},
		}, fakeimage.Initramfs(t, initramfs[size:]))
	}
}

func TestUEFIHasOnePartitionForACDAndAStick(t *testing.T) {
	path, image := written(t, openUEFI(t, "amd64", fakeimage.Kernel("amd64", 512), []byte("initramfs")).Write, someLive)
	offset, size := fakeimage.Partition(t, path)
	assert.EqualValues(t, len(image), offset+size)
	assert.EqualValues(t, len(image), 2048*binary.LittleEndian.Uint32(image[16*2048+80:]), "the volume's size")
	assert.Equal(t, make([]byte, Sector), image[FreeSector:][:Sector])

	record := image[17*2048:]
	require.Equal(t, "\x00CD001\x01EL TORITO SPECIFICATION", string(record[:30]))
	catalog := image[2048*binary.LittleEndian.Uint32(record[71:]):]
	assert.Equal(t, []byte{1, 0xef}, catalog[:2], "the catalog is for UEFI")
	assert.Equal(t, []byte{0x88, 0}, catalog[32:34], "its entry boots with no emulation")
	assert.EqualValues(t, offset, 2048*binary.LittleEndian.Uint32(catalog[40:]))
}

func TestUEFIRefusesWhatFirmwareCannotStart(t *testing.T) {
	for _, kernel := range [][]byte{nil, fakeimage.Noise(5000), fakeimage.Kernel("arm64", 5000), fakeimage.Kernel("amd64", 5000)[:70]} {
		_, err := OpenUEFI("amd64", save(t, kernel), save(t, nil), "config.ign")
		assert.ErrorContains(t, err, "is not a kernel that UEFI firmware for amd64 can start")
	}
	system := openUEFI(t, "amd64", fakeimage.Kernel("amd64", 512), nil)
	assert.NoError(t, system.Check(Live{KernelArgs: []string{strings.Repeat("a", 1000)}}))
	assert.ErrorContains(t, system.Check(Live{KernelArgs: []string{strings.Repeat("a", 2000)}}), "too long")
}

func TestWritingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	coreOS := openCoreOS(t, fakeimage.ISO(t, fakeimage.CoreOSFiles()))
	uefi := openUEFI(t, "amd64", fakeimage.Kernel("amd64", 512), nil)
	for _, write := range []func(context.Context, *os.File, Live) error{coreOS.Write, uefi.Write} {
		out, err := os.Create(filepath.Join(t.TempDir(), "node.iso"))
		require.NoError(t, err)
		assert.ErrorIs(t, write(ctx, out, someLive), context.Canceled)
		require.NoError(t, out.Close())
	}
}

func TestLoadersAreWhatGNUAsMakesOfTheirSources(t *testing.T) {
	assemblers := map[string]string{"amd64": "x86_64-linux-gnu-as", "arm64": "aarch64-linux-gnu-as"}
	for arch, loader := range loaders {
		t.Run(arch, func(t *testing.T) {
			require.Contains(t, assemblers, arch)
			if _, err := exec.LookPath(assemblers[arch]); err != nil {
				t.Skipf("%s is not installed", assemblers[arch])
			}
			path := filepath.Join(t.TempDir(), "loader.o")
			said, err := exec.Command(assemblers[arch], "-o", path, "loader_"+arch+".asm").CombinedOutput()
			require.NoError(t, err, string(said))
			object, err := elf.Open(path)
			require.NoError(t, err)
			defer func() { _ = object.Close() }()
			assert.Nil(t, object.Section(".rela.text"), "nothing relocates the code")
			code, err := object.Section(".text").Data()
			require.NoError(t, err)
			assert.Equal(t, hex.EncodeToString(code), loader.code)
		})
	}
}
