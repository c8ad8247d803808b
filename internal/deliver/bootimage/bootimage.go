// Package bootimage writes images that boot an OS vendor's live system with an Ignition config, from a CD or a USB
// stick. It knows nothing of clusters.
package bootimage

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path"

	"github.com/cavaliergopher/cpio"
)

// Sector is the size of a CD's sectors.
const Sector = 2048

// FreeSector is the offset of a sector that every image leaves empty, for the caller.
// It lies in ISO 9660's system area, after the partition tables.
const FreeSector = 12 * Sector

// Live is what a live system boots with.
type Live struct {
	Ignition   []byte
	KernelArgs []string
}

// initrd returns a compressed initramfs with one file, which only root can read.
func initrd(name string, content []byte) ([]byte, error) {
	headers := []*cpio.Header{{Name: name, Mode: cpio.TypeReg | 0o600, Size: int64(len(content))}}
	// The kernel creates no missing directory.
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		headers = append([]*cpio.Header{{Name: dir, Mode: cpio.TypeDir | 0o755}}, headers...)
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := cpio.NewWriter(compressor)
	for _, header := range headers {
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	_, err := archive.Write(content)
	err = errors.Join(err, archive.Close(), compressor.Close())
	return packed.Bytes(), err
}

// CopyFile copies a whole file, unless the context ends first. Between two files, the OS does the copying.
func CopyFile(ctx context.Context, to io.Writer, path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	for ctx.Err() == nil {
		if _, err := io.CopyN(to, from, 64<<20); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// RoundUp returns the next multiple of unit.
func RoundUp(size, unit int64) int64 { return (size + unit - 1) / unit * unit }
