package bootimage

import (
	"context"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/diskfs/go-diskfs/partition/mbr"
)

const (
	diskSector = 512
	mebibyte   = 1 << 20
	// The EFI system partition follows an ISO 9660 volume that holds only the boot catalog.
	partitionOffset = mebibyte
	// The smallest size at which the library makes enough clusters for FAT16, with room to spare.
	minPartitionSize = 16 * mebibyte

	primaryDescriptor, volumeSizeField = 16 * Sector, 80
	bootRecord, catalogField           = 17 * Sector, 71
)

// A UEFI is a PXE kernel and initramfs, of which it makes an ISO that UEFI firmware boots.
type UEFI struct {
	kernel, initramfs         string
	kernelSize, initramfsSize int64
	loader                    loader
	configPath                string
}

// OpenUEFI checks the kernel. configPath is where the initramfs looks for its Ignition config.
func OpenUEFI(arch, kernel, initramfs, configPath string) (*UEFI, error) {
	kernelInfo, kernelErr := os.Stat(kernel)
	initramfsInfo, initramfsErr := os.Stat(initramfs)
	if err := errors.Join(kernelErr, initramfsErr); err != nil {
		return nil, err
	}
	u := &UEFI{kernel, initramfs, kernelInfo.Size(), initramfsInfo.Size(), loaders[arch], configPath}
	program, err := pe.Open(kernel)
	if err != nil || program.Machine != u.loader.machine {
		err = fmt.Errorf("%s is not a kernel that UEFI firmware for %s can start", kernel, arch)
	}
	if program != nil {
		_ = program.Close()
	}
	return u, err
}

func arguments(live Live) string {
	return strings.Join(slices.Concat([]string{`initrd=\initrd`}, live.KernelArgs), " ")
}

// Check returns the error that Write would give for what does not fit.
func (u *UEFI) Check(live Live) error {
	_, _, err := u.loader.prefix(u.kernelSize, arguments(live))
	return err
}

// Write writes an image whose EFI system partition is both a CD's boot image and a USB stick's partition.
func (u *UEFI) Write(ctx context.Context, out *os.File, live Live) error {
	config, err := initrd(u.configPath, live.Ignition)
	if err != nil {
		return err
	}
	// The kernel reads archives one after the other, each from a multiple of four bytes.
	config = append(make([]byte, RoundUp(u.initramfsSize, 4)-u.initramfsSize), config...)
	prefix, programSize, err := u.loader.prefix(u.kernelSize, arguments(live))
	if err != nil {
		return err
	}
	initrdSize := u.initramfsSize + int64(len(config))
	size := RoundUp(programSize+initrdSize, mebibyte) + minPartitionSize
	if err := writeDescriptors(out, size); err != nil {
		return err
	}
	partition, err := fat16.Create(file.New(out, false), size, partitionOffset, diskSector, "BOOTSMITH", true)
	if err != nil {
		return err
	}
	if err := partition.Mkdir("/EFI/BOOT"); err != nil {
		return err
	}
	if err := seekToNewFile(out, partition, "/EFI/BOOT/"+u.loader.name, programSize); err != nil {
		return err
	}
	if _, err := out.Write(prefix); err != nil {
		return err
	}
	if err := CopyFile(ctx, out, u.kernel); err != nil {
		return err
	}
	if err := seekToNewFile(out, partition, "/INITRD", initrdSize); err != nil {
		return err
	}
	if err := CopyFile(ctx, out, u.initramfs); err != nil {
		return err
	}
	_, err = out.Write(config)
	return err
}

// seekToNewFile makes a file of zeros in the partition, and moves the image's offset to its start.
// The library would write the content a cluster at a time, which is several times slower than a copy.
func seekToNewFile(out *os.File, partition filesystem.FileSystem, name string, size int64) error {
	created, err := partition.OpenFile(name, os.O_CREATE|os.O_RDWR)
	if err != nil {
		return err
	}
	defer func() { _ = created.Close() }() // it buffers nothing
	if _, err := created.Seek(size-1, io.SeekStart); err != nil {
		return err
	}
	if _, err := created.Write([]byte{0}); err != nil {
		return err
	}
	pieces, err := created.(*fat12.File).GetDiskRanges()
	if err != nil {
		return err
	}
	if len(pieces) != 1 {
		return fmt.Errorf("%s lies in %d pieces of a new partition", name, len(pieces))
	}
	_, err = out.Seek(partitionOffset+int64(pieces[0].Offset), io.SeekStart)
	return err
}

// writeDescriptors writes the ISO 9660 volume and the partition table, which both point at the EFI system partition.
func writeDescriptors(out *os.File, partitionSize int64) error {
	if err := writeVolume(out); err != nil {
		return err
	}
	var catalog [4]byte
	if _, err := out.ReadAt(catalog[:], bootRecord+catalogField); err != nil {
		return err
	}
	// With a size of one sector, firmware takes the boot image to reach the volume's end.
	const sizeOfFirstEntry = 32 + 6
	entry := binary.LittleEndian.AppendUint32([]byte{1, 0}, partitionOffset/Sector)
	sectors := uint32((partitionOffset + partitionSize) / Sector)
	table := mbr.Table{LogicalSectorSize: diskSector, Partitions: []*mbr.Partition{
		{Bootable: true, Type: mbr.EFISystem, Start: partitionOffset / diskSector, Size: uint32(partitionSize / diskSector)},
	}}
	return errors.Join(
		writeAll(out, map[int64][]byte{
			int64(binary.LittleEndian.Uint32(catalog[:]))*Sector + sizeOfFirstEntry: entry,
			primaryDescriptor + volumeSizeField:                                     binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, sectors), sectors),
		}),
		table.Write(out, partitionOffset+partitionSize),
		out.Truncate(partitionOffset+partitionSize))
}

// writeVolume has the library make a boot catalog. It would copy a real boot image twice, so it gets a stand-in.
func writeVolume(out *os.File) error {
	tree, err := os.MkdirTemp("", "bootsmith-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(tree) }()
	const name, text = "README.TXT", "Write this image to a USB stick as it is, with dd. Copying its files gives nothing that boots.\r\n"
	if err := os.WriteFile(filepath.Join(tree, name), []byte(text), 0o644); err != nil {
		return err
	}
	disk, err := iso9660.Create(file.New(out, false), 0, 0, Sector, tree)
	if err != nil {
		return err
	}
	return disk.Finalize(iso9660.FinalizeOptions{VolumeIdentifier: "BOOTSMITH", ElTorito: &iso9660.ElTorito{
		HideBootCatalog: true,
		Entries:         []*iso9660.ElToritoEntry{{Platform: iso9660.EFI, Emulation: iso9660.NoEmulation, BootFile: "/" + name}},
	}})
}
