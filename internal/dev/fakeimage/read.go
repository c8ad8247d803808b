package fakeimage

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/stretchr/testify/require"
)

// ReadISO returns a file of an ISO 9660 image, as bsdtar reads it. Without bsdtar, it falls back on the product's library.
func ReadISO(t testing.TB, path, name string) []byte {
	t.Helper()
	if _, err := exec.LookPath("bsdtar"); err == nil {
		return output(t, "bsdtar", "-xOf", path, name)
	}
	image, err := file.OpenFromPath(path, true)
	require.NoError(t, err)
	defer func() { _ = image.Close() }()
	disk, err := iso9660.Read(image, 0, 0, 2048)
	require.NoError(t, err)
	content, err := disk.ReadFile(name)
	require.NoError(t, err)
	return content
}

// Partition returns the offset and the size of an image's first MBR partition, which must be an EFI system partition.
func Partition(t testing.TB, path string) (offset, size int64) {
	t.Helper()
	image, err := file.OpenFromPath(path, true)
	require.NoError(t, err)
	defer func() { _ = image.Close() }()
	table := make([]byte, 66)
	_, err = image.ReadAt(table, 446)
	require.NoError(t, err)
	require.Equal(t, []byte{0xef, 0x55, 0xaa}, []byte{table[4], table[64], table[65]})
	return 512 * int64(binary.LittleEndian.Uint32(table[8:])), 512 * int64(binary.LittleEndian.Uint32(table[12:]))
}

// ReadFAT returns a file of an image's EFI system partition, as mtools reads it. Without mtools, it falls back on the
// product's library.
func ReadFAT(t testing.TB, path, name string) []byte {
	t.Helper()
	offset, size := Partition(t, path)
	if _, err := exec.LookPath("mcopy"); err == nil {
		return output(t, "mcopy", "-i", path+"@@"+strconv.FormatInt(offset, 10), "::"+name, "-")
	}
	image, err := file.OpenFromPath(path, true)
	require.NoError(t, err)
	defer func() { _ = image.Close() }()
	disk, err := fat16.Read(image, size, offset, 512)
	require.NoError(t, err)
	content, err := disk.ReadFile(name)
	require.NoError(t, err)
	return content
}

func output(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	var complaint strings.Builder
	command := exec.Command(program, args...)
	command.Stderr = &complaint
	content, err := command.Output()
	require.NoError(t, err, complaint.String())
	return content
}

// A Member is a file or a directory of an initramfs.
type Member struct {
	Name    string
	Mode    int
	Content string
}

// Initramfs unpacks a gzipped cpio archive as the kernel does, which skips the zeros around it.
func Initramfs(t testing.TB, packed []byte) (members []Member) {
	t.Helper()
	rest := bytes.NewReader(bytes.TrimLeft(packed, "\x00"))
	unzipped, err := gzip.NewReader(rest)
	require.NoError(t, err)
	unzipped.Multistream(false)
	archive, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	require.Empty(t, bytes.Trim(packed[len(packed)-rest.Len():], "\x00"), "only zeros may follow the archive")
	const headerSize, modeField, sizeField, nameSizeField = 110, 1, 6, 11
	align := func(offset int) int { return (offset + 3) &^ 3 }
	for {
		require.Equal(t, "070701", string(archive[:6]))
		field := func(i int) int {
			value, err := strconv.ParseInt(string(archive[6+8*i:][:8]), 16, 0)
			require.NoError(t, err)
			return int(value)
		}
		name := string(archive[headerSize:][:field(nameSizeField)-1])
		if name == "TRAILER!!!" {
			return members
		}
		start := align(headerSize + field(nameSizeField))
		members = append(members, Member{name, field(modeField), string(archive[start:][:field(sizeField)])})
		archive = archive[align(start+field(sizeField)):]
	}
}
