package export

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"example.com/bootsmith/internal/base/strictyaml"
)

// A seed disk is one config and little else, so a larger image is never opened.
const maxSeedBytes = 2 * strictyaml.MaxTextBytes

// seedContent is what a seed disk holds. An installer image has only an origin and a kind, and any other file nothing.
type seedContent struct {
	origin
	kind       Kind
	userData   []byte
	instanceID string
}

// readISO returns the content of a seed disk, or the origin of an installer image.
// It fails only if the file cannot be opened, and does not follow links.
func readISO(path string) (seedContent, error) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return seedContent{}, err
	}
	image, err := os.Open(path)
	if err != nil {
		return seedContent{}, err
	}
	defer func() { _ = image.Close() }()
	if installer, ok := readLabel(image); ok {
		return seedContent{origin: origin{installer.CA, installer.Node, installer.Generation}, kind: InstallerISO}, nil
	}
	if info.Size() > maxSeedBytes || !hasSeedLabel(image) {
		return seedContent{}, nil
	}
	return readImage(image, info.Size()), nil
}

// hasSeedLabel reports whether the image has a seed disk's volume label. Other images never reach the ISO
// library, which trusts the sizes that an image declares.
func hasSeedLabel(image io.ReaderAt) bool {
	const labelOffset = 16*sector + 40 // in the primary volume descriptor
	var field [32]byte
	_, err := image.ReadAt(field[:], labelOffset)
	label := strings.TrimRight(string(field[:]), " \x00")
	return err == nil && (label == noCloudLabel || label == configDriveLabel)
}

func readImage(image *os.File, size int64) seedContent {
	defer func() { _ = recover() }() // the library panics on some damaged images, which then count as not ours
	disk, err := iso9660.Read(file.New(image, true), size, 0, sector)
	if err != nil {
		return seedContent{}
	}
	return readSeed(disk)
}

// In both layouts, the instance ID comes first.
var uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

func readSeed(disk fs.FS) (content seedContent) {
	userData, metadata := noCloudUserData, noCloudMetadata
	if readSmall(disk, userData) == nil {
		userData, metadata = configDriveUserData, configDriveMetadata
	}
	content.kind, content.userData = SeedDisk, readSmall(disk, userData)
	content.instanceID = string(uuid.Find(readSmall(disk, metadata)))
	if json.Unmarshal(readSmall(disk, originFile), &content.origin) != nil {
		content.origin = originOf(content.userData)
	}
	return content
}

// readSmall returns a file's content, or nil if it cannot be read.
func readSmall(disk fs.FS, name string) []byte {
	opened, err := disk.Open(name)
	if err != nil {
		return nil
	}
	defer func() { _ = opened.Close() }()
	data, err := io.ReadAll(io.LimitReader(opened, maxSeedBytes))
	if err != nil {
		return nil
	}
	return data
}
