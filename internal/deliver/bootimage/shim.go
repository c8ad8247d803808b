package bootimage

import (
	"bytes"
	"debug/pe"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
)

const efiBootImage = "images/efiboot.img"

// ReadShimAndGRUB returns the signed boot loaders of Fedora CoreOS's live ISO, unchanged.
// efiArch is the architecture as UEFI's file names have it: x64 or aa64.
func ReadShimAndGRUB(path, efiArch string) (shim, grub []byte, err error) {
	image, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = image.Close() }()
	programs, err := readEFIPrograms(image, "BOOT"+strings.ToUpper(efiArch)+".EFI", "grub"+efiArch+".efi")
	if err != nil {
		return nil, nil, fmt.Errorf("cannot take shim and GRUB from %s: %w", path, err)
	}
	return programs[0], programs[1], nil
}

func readEFIPrograms(image *os.File, names ...string) (programs [][]byte, err error) {
	defer func() {
		if recover() != nil { // the library panics on some damaged images
			err = errDirectories
		}
	}()
	iso, err := openVolume(image)
	if err != nil {
		return nil, err
	}
	where, err := iso.find(efiBootImage)
	if err != nil {
		return nil, err
	}
	partition, err := openFAT(image, where)
	if err != nil {
		return nil, fmt.Errorf("%q is no FAT file system", efiBootImage)
	}
	for _, name := range names {
		program, err := readEFIProgram(partition, "EFI/BOOT/"+name)
		if err != nil {
			return nil, err
		}
		programs = append(programs, program)
	}
	return programs, nil
}

// openFAT tries each kind of FAT, because the vendor lets mkfs choose one by the size.
func openFAT(image *os.File, a area) (filesystem.FileSystem, error) {
	storage := file.New(image, true)
	if partition, err := fat12.Read(storage, a.size, a.offset, diskSector); err == nil {
		return partition, nil
	}
	if partition, err := fat16.Read(storage, a.size, a.offset, diskSector); err == nil {
		return partition, nil
	}
	return fat32.Read(storage, a.size, a.offset, diskSector)
}

func readEFIProgram(partition filesystem.FileSystem, name string) ([]byte, error) {
	opened, err := partition.OpenFile("/"+name, os.O_RDONLY)
	if err != nil {
		return nil, fmt.Errorf("%q has no %s", efiBootImage, name)
	}
	defer func() { _ = opened.Close() }()
	damaged := fmt.Errorf("%s in %q is damaged", name, efiBootImage)
	info, err := opened.Stat()
	if err != nil || info.Size() > maxArea {
		return nil, damaged
	}
	// One read of the exact size: in several, the library may read past the file's end.
	program := make([]byte, info.Size())
	if _, err := io.ReadFull(opened, program); err != nil {
		return nil, damaged
	}
	if _, err := pe.NewFile(bytes.NewReader(program)); err != nil {
		return nil, damaged
	}
	return program, nil
}
