package bootimage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
)

// An area is a part of an image that its vendor has left to be overwritten.
type area struct{ offset, size int64 }

// A CoreOS is Fedora CoreOS's live ISO, which describes its own areas in /coreos.
type CoreOS struct {
	path string
	// ignition is a second initrd.
	ignition    area
	kernelArgs  []kernelArgsArea
	defaultArgs string
}

// A kernelArgsArea is in a boot loader's config.
type kernelArgsArea struct {
	area
	end, padding string
}

// OpenCoreOS reads the ISO's layout.
func OpenCoreOS(path string) (*CoreOS, error) {
	image, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = image.Close() }()
	c := &CoreOS{path: path}
	if err := c.read(image); err != nil {
		return nil, fmt.Errorf("%s is not a live ISO of Fedora CoreOS that bootsmith can use: %w", path, err)
	}
	return c, nil
}

func (c *CoreOS) read(image *os.File) (err error) {
	defer func() {
		if recover() != nil { // the library panics on some damaged images
			err = errDirectories
		}
	}()
	iso, err := openVolume(image)
	if err != nil {
		return err
	}
	if c.ignition, err = iso.ignitionArea(); err != nil {
		return err
	}
	if iso.endOfGPT() > FreeSector {
		return errors.New("its partition table leaves no room for a label")
	}
	for _, empty := range []area{c.ignition, {FreeSector, Sector}} {
		if content, err := iso.read(empty); err != nil || len(bytes.Trim(content, "\x00")) > 0 {
			return errors.New("it has been customized already")
		}
	}
	c.defaultArgs, c.kernelArgs, err = iso.kernelArgsAreas()
	return err
}

// checkVolume returns the size of an ISO 9660 image that is whole.
func checkVolume(image *os.File) (int64, error) {
	descriptor := make([]byte, Sector)
	if _, err := image.ReadAt(descriptor, primaryDescriptor); err != nil || string(descriptor[:6]) != "\x01CD001" {
		return 0, errors.New("it is no ISO 9660 image")
	}
	size, err := image.Seek(0, io.SeekEnd)
	if stated := Sector * int64(binary.LittleEndian.Uint32(descriptor[volumeSizeField:])); err == nil && size < stated {
		err = fmt.Errorf("it ends after %d of its %d bytes", size, stated)
	}
	return size, err
}

type volume struct {
	files *iso9660.FileSystem
	image io.ReaderAt
	size  int64
}

var errDirectories = errors.New("its directories are damaged")

func openVolume(image *os.File) (volume, error) {
	size, err := checkVolume(image)
	if err != nil {
		return volume{}, err
	}
	files, err := iso9660.Read(file.New(&directoryReader{image, maxArea}, true), size, 0, Sector)
	if err != nil {
		return volume{}, errDirectories
	}
	return volume{files, image, size}, nil
}

// A directoryReader limits how much the library reads, as it trusts every size, and follows links that go in circles.
type directoryReader struct {
	*os.File
	left int
}

func (r *directoryReader) ReadAt(into []byte, offset int64) (int, error) {
	if r.left -= max(len(into), Sector); r.left < 0 {
		return 0, errDirectories
	}
	return r.File.ReadAt(into, offset)
}

// endOfGPT returns where the entries of the image's GPT end, or 0 if it has none. Its checksum also covers the empty ones.
func (v volume) endOfGPT() uint64 {
	const startField, countField, sizeField = 72, 80, 84
	header, err := v.read(area{diskSector, diskSector})
	if err != nil || !bytes.HasPrefix(header, []byte("EFI PART")) {
		return 0
	}
	field := func(offset int) uint64 { return uint64(binary.LittleEndian.Uint32(header[offset:])) }
	return field(startField)*diskSector + field(countField)*field(sizeField)
}

// find returns where a file lies in the image.
func (v volume) find(name string) (area, error) {
	opened, err := v.files.Open(name)
	found, isFile := opened.(*iso9660.File)
	if err != nil || !isFile || found.IsDir() {
		return area{}, fmt.Errorf("it has no %q", name)
	}
	whole := area{int64(found.Location()) * Sector, found.Size()}
	if whole.offset < primaryDescriptor || whole.offset+whole.size > v.size {
		return area{}, fmt.Errorf("%q lies outside its volume", name)
	}
	return whole, nil
}

// findPart returns a part of a file. A size of 0 means all the rest.
func (v volume) findPart(name string, offset, size uint32) (area, error) {
	whole, err := v.find(name)
	if err == nil && int64(offset)+max(int64(size), 1) > whole.size {
		err = fmt.Errorf("%q is shorter than it is said to be", name)
	}
	return area{whole.offset + int64(offset), cmp.Or(int64(size), whole.size-int64(offset))}, err
}

// maxArea is many times any real area's size.
const maxArea = 16 << 20

func (v volume) read(a area) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(v.image, a.offset, min(a.size, maxArea)))
}

func (v volume) decode(name string, value any) error {
	whole, err := v.find(name)
	if err != nil {
		return err
	}
	if text, err := v.read(whole); err != nil || json.Unmarshal(text, value) != nil {
		return fmt.Errorf("%q is damaged", name)
	}
	return nil
}

func (v volume) ignitionArea() (area, error) {
	var info struct {
		File   string `json:"file"`
		Offset uint32 `json:"offset"`
		Length uint32 `json:"length"`
	}
	if err := v.decode("coreos/igninfo.json", &info); err != nil {
		return area{}, err
	}
	return v.findPart(info.File, info.Offset, info.Length)
}

func (v volume) kernelArgsAreas() (defaults string, areas []kernelArgsArea, err error) {
	var info struct {
		Default string `json:"default"`
		Size    uint32 `json:"size"`
		Files   []struct {
			Path   string `json:"path"`
			Offset uint32 `json:"offset"`
			End    string `json:"end"`
			Pad    string `json:"pad"`
		} `json:"files"`
	}
	if err := v.decode("coreos/kargs.json", &info); err != nil {
		return "", nil, err
	}
	for _, config := range info.Files {
		part, err := v.findPart(config.Path, config.Offset, info.Size)
		if err != nil {
			return "", nil, err
		}
		a := kernelArgsArea{part, cmp.Or(config.End, "\n")[:1], cmp.Or(config.Pad, "#")[:1]}
		// Arguments that someone has added would be lost without a word.
		now, err := v.read(part)
		line, _, _ := strings.Cut(string(now), a.end)
		if err != nil || part.size > Sector || strings.TrimRight(line, " ") != strings.TrimRight(info.Default, " ") {
			return "", nil, fmt.Errorf("the kernel arguments in %q are not the vendor's", config.Path)
		}
		areas = append(areas, a)
	}
	if len(areas) == 0 {
		return "", nil, errors.New("it has no place for kernel arguments")
	}
	return info.Default, areas, nil
}

// changes returns the new content of each area, by its offset.
func (c *CoreOS) changes(live Live) (map[int64][]byte, error) {
	packed, err := initrd("config.ign", live.Ignition)
	if err != nil {
		return nil, err
	}
	if int64(len(packed)) > c.ignition.size {
		return nil, fmt.Errorf("the config takes %d bytes when compressed, and Fedora CoreOS's ISO has room for %d\n"+
			"  Give large manifests by url, or install this node with `bootsmith serve`", len(packed), c.ignition.size)
	}
	changes := map[int64][]byte{c.ignition.offset: packed}
	line := strings.Join(slices.Concat([]string{c.defaultArgs}, live.KernelArgs), " ")
	for _, a := range c.kernelArgs {
		spare := int(a.size) - len(line) - len(a.end)
		if spare < 0 {
			return nil, fmt.Errorf("the kernel arguments are %d bytes too long for Fedora CoreOS's ISO\n  Shorten netboot.kernelArgs", -spare)
		}
		changes[a.offset] = []byte(line + a.end + strings.Repeat(a.padding, spare))
	}
	return changes, nil
}

// Check returns the error that Write would give for what does not fit.
func (c *CoreOS) Check(live Live) error {
	_, err := c.changes(live)
	return err
}

// Write copies the ISO, and changes only its areas. So every signed file stays as it is.
func (c *CoreOS) Write(ctx context.Context, out *os.File, live Live) error {
	changes, err := c.changes(live)
	if err != nil {
		return err
	}
	if err := CopyFile(ctx, out, c.path); err != nil {
		return err
	}
	return writeAll(out, changes)
}

func writeAll(out io.WriterAt, byOffset map[int64][]byte) error {
	for offset, content := range byOffset {
		if _, err := out.WriteAt(content, offset); err != nil {
			return err
		}
	}
	return nil
}
