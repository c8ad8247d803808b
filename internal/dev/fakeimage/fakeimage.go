// Package fakeimage makes small files that have the layout of the OS vendors' images, and boot nothing.
// It also reads installer images back, with none of the code that writes them.
package fakeimage

import (
	"debug/pe"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/stretchr/testify/require"
)

// The areas of Fedora CoreOS's live ISO.
const (
	IgnitionFile, IgnitionSize = "images/ignition.img", 256 << 10
	GRUBFile, ISOLinuxFile     = "EFI/fedora/grub.cfg", "isolinux/isolinux.cfg"
	DefaultArgs, ArgsSize      = "coreos.liveiso=fedora-coreos-44 ignition.firstboot ignition.platform.id=metal", 1100
)

// Noise returns bytes that do not compress. They differ from one size to another.
func Noise(size int) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], uint64(size))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(data) // it never fails
	return data
}

// Kernel returns a UEFI program for amd64 or arm64 that has only a header.
func Kernel(arch string, size int) []byte {
	const headerOffset = 0x40
	machine := uint16(pe.IMAGE_FILE_MACHINE_AMD64)
	if arch == "arm64" {
		machine = pe.IMAGE_FILE_MACHINE_ARM64
	}
	kernel := append(make([]byte, 256), Noise(size-256)...)
	copy(kernel, "MZ")
	kernel[0x3c] = headerOffset
	copy(kernel[headerOffset:], binary.LittleEndian.AppendUint16([]byte("PE\x00\x00"), machine))
	return kernel
}

// CoreOSFiles returns the files of a live ISO of Fedora CoreOS, by their paths.
func CoreOSFiles() map[string]string {
	const beforeGRUB, beforeISOLinux = "menuentry 'Live' {\n\tlinux /images/pxeboot/vmlinuz ", "label linux\n  append "
	area := DefaultArgs + "\n" + strings.Repeat("#", ArgsSize-len(DefaultArgs)-1)
	kargs, _ := json.Marshal(map[string]any{"default": DefaultArgs, "size": ArgsSize, "files": []map[string]any{
		{"path": GRUBFile, "offset": len(beforeGRUB), "end": "\n", "pad": "#"},
		{"path": ISOLinuxFile, "offset": len(beforeISOLinux)},
	}})
	return map[string]string{
		"coreos/igninfo.json":    `{"file": "` + IgnitionFile + `"}`,
		"coreos/kargs.json":      string(kargs),
		GRUBFile:                 beforeGRUB + area + "\n}\n",
		ISOLinuxFile:             beforeISOLinux + area + "\nmenu end\n",
		IgnitionFile:             string(make([]byte, IgnitionSize)),
		"images/pxeboot/vmlinuz": string(Kernel("amd64", 5000)),
	}
}

// ISO returns an ISO 9660 image of the files.
func ISO(t testing.TB, files map[string]string) []byte {
	tree := t.TempDir()
	for name, content := range files {
		path := filepath.Join(tree, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	}
	out, err := os.Create(filepath.Join(t.TempDir(), "image"))
	require.NoError(t, err)
	disk, err := iso9660.Create(file.New(out, false), 0, 0, 2048, tree)
	require.NoError(t, err)
	require.NoError(t, disk.Finalize(iso9660.FinalizeOptions{RockRidge: true, VolumeIdentifier: "fedora-coreos-44"}))
	require.NoError(t, out.Close())
	image, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	return image
}
