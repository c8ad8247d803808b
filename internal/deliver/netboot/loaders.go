package netboot

import (
	"os"
	"path/filepath"
	"slices"
)

// A Loader is the iPXE binary for one kind of firmware.
type Loader struct {
	// Name is what machines ask TFTP for.
	Name, Firmware, Arch string
	// EFIArch is the architecture in the names of UEFI programs. It is "" for BIOS.
	EFIArch string
	// Codes are the firmware's values for DHCP option 93.
	Codes []uint16
	// files lists the binary's names in Debian, Fedora, Arch and iPXE's source tree, in order of preference.
	files []string
}

// Loaders prefer the builds that use the firmware's own network driver.
var Loaders = []Loader{
	{"undionly.kpxe", "BIOS", "amd64", "", []uint16{0}, []string{"undionly.kpxe"}},
	{"ipxe-x64.efi", "x64 UEFI", "amd64", "x64", []uint16{7, 9}, []string{
		"ipxe-x64.efi", "snponly.efi", "ipxe-snponly-x86_64.efi", "ipxe-amd64.efi", "ipxe-x86_64.efi", "x86_64/ipxe.efi", "ipxe.efi",
	}},
	{"ipxe-arm64.efi", "arm64 UEFI", "arm64", "aa64", []uint16{11}, []string{
		"arm64-efi/snponly.efi", "ipxe-arm64.efi", "arm64-efi/ipxe.efi", "arm64/ipxe.efi",
	}},
}

// SystemLoaderDirs are where distributions put iPXE.
var SystemLoaderDirs = []string{"/usr/lib/ipxe", "/usr/share/ipxe", "/boot"}

func loaderFor(code uint16) Loader {
	if i := slices.IndexFunc(Loaders, func(l Loader) bool { return slices.Contains(l.Codes, code) }); i >= 0 {
		return Loaders[i]
	}
	return Loader{}
}

// UEFILoader returns the Loader for an architecture's UEFI firmware.
func UEFILoader(arch string) Loader {
	if i := slices.IndexFunc(Loaders, func(l Loader) bool { return l.Arch == arch && l.IsUEFI() }); i >= 0 {
		return Loaders[i]
	}
	return Loader{}
}

func (l Loader) IsUEFI() bool { return l.EFIArch != "" }

// Shim is the TFTP name of what the firmware loads in place of iPXE, for Secure Boot.
func (l Loader) Shim() string { return "shim" + l.EFIArch + ".efi" }

// GRUB is the name that shim asks for next, in its own directory.
func (l Loader) GRUB() string { return "grub" + l.EFIArch + ".efi" }

// Find returns the binary from the first directory that has it, or nil.
func (l Loader) Find(dirs []string) []byte {
	for _, dir := range dirs {
		for _, file := range l.files {
			if binary, err := os.ReadFile(filepath.Join(dir, file)); err == nil && len(binary) > 0 {
				return binary
			}
		}
	}
	return nil
}
