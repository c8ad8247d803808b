package export

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/deliver/bootimage"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// An Installer says what an installer image installs. It holds no secret.
type Installer struct {
	CA           string   `json:"ca"`
	Node         string   `json:"node"`
	Generation   int      `json:"generation"`
	ConfigSHA256 string   `json:"configSHA256"`
	Disk         string   `json:"disk"`
	MACs         []string `json:"macs"`
}

// A LiveSystem is a vendor's system, in the form that one kind of image takes.
type LiveSystem interface {
	Check(bootimage.Live) error
	Write(context.Context, *os.File, bootimage.Live) error
}

// An InstallerImage is a live system that installs a node, followed by what the installer would otherwise download.
//
// Its label, in bootimage.FreeSector, has two lines. The first is for medium.sh:
//
//	bootsmith-installer MEDIUM_ID IMAGE_OFFSET IMAGE_SIZE BUNDLE_OFFSET BUNDLE_SIZE BUNDLE_SHA256
//
// The second is an Installer, as JSON.
type InstallerImage struct {
	Machine pxe.Machine
	Config  []byte
	System  LiveSystem
	// DiskImage is the path of the system to install, or "" if the live system installs itself.
	DiskImage string
	// Bundle, unless it is nil, writes the archive that bundle.sh unpacks.
	Bundle func(context.Context, io.Writer) error
}

const installerMagic = "bootsmith-installer "

// live returns the medium's ID, by which the installer finds the device that it has booted from, and the installer.
func (i InstallerImage) live() (id string, live bootimage.Live, err error) {
	config := i.Config
	if i.Bundle != nil {
		if config, err = pxe.WithBundle(config); err != nil {
			return "", live, err
		}
	}
	id = fmt.Sprintf("%x", sha256.Sum256(config))
	live.KernelArgs = i.Machine.KernelArgs
	live.Ignition, err = i.Machine.Installer(pxe.Install{Config: config, MediumID: id})
	return id, live, err
}

// Check returns an error if the node does not fit in its image.
func (i InstallerImage) Check() error {
	_, live, err := i.live()
	if err != nil {
		return err
	}
	if _, err := i.description(); err != nil {
		return err
	}
	return i.System.Check(live)
}

// Stage writes the image, which becomes dir/NAME.iso once it is committed. Call CheckISO first.
func (i InstallerImage) Stage(ctx context.Context, dir string) (safefile.Staged, error) {
	return safefile.StageFile(ISOPath(dir, i.Machine.Name), safefile.Secret, true, func(out *os.File) error {
		id, live, err := i.live()
		if err != nil {
			return err
		}
		if err := i.System.Write(ctx, out, live); err != nil {
			return err
		}
		var image, bundle extent
		if i.DiskImage != "" {
			if image, err = appendTo(out, func() error { return bootimage.CopyFile(ctx, out, i.DiskImage) }); err != nil {
				return err
			}
		}
		digest := sha256.New()
		if i.Bundle != nil {
			if bundle, err = appendTo(out, func() error { return i.Bundle(ctx, io.MultiWriter(out, digest)) }); err != nil {
				return err
			}
		}
		return i.writeLabel(out, fmt.Sprintf("%s %d %d %d %d %x", id, image.offset, image.size, bundle.offset, bundle.size, digest.Sum(nil)))
	})
}

type extent struct{ offset, size int64 }

// appendTo has write add to the image, and pads it. Some drives cannot read the last sectors of a CD.
func appendTo(out *os.File, write func() error) (extent, error) {
	const padding = 1 << 20
	start, err := out.Seek(0, io.SeekEnd)
	if err != nil {
		return extent{}, err
	}
	if err := write(); err != nil {
		return extent{}, err
	}
	end, err := out.Seek(0, io.SeekEnd)
	if err != nil {
		return extent{}, err
	}
	return extent{start, end - start}, out.Truncate(bootimage.RoundUp(end, padding) + padding)
}

// description returns the label's second line.
func (i InstallerImage) description() ([]byte, error) {
	const maxFirstLine = 256
	m := i.Machine
	described, err := json.Marshal(Installer{m.Cluster, m.Name, m.Generation, m.ConfigSHA256, m.Disk, m.MACs})
	if len(described) > bootimage.Sector-maxFirstLine {
		return nil, errors.New("its name, disk and MAC addresses do not fit in an image's label")
	}
	return described, err
}

func (i InstallerImage) writeLabel(out io.WriterAt, forScript string) error {
	described, err := i.description()
	if err != nil {
		return err
	}
	_, err = out.WriteAt(fmt.Appendf(nil, "%s%s\n%s\n", installerMagic, forScript, described), bootimage.FreeSector)
	return err
}

// ReadInstaller returns what an installer image installs.
func ReadInstaller(path string) (Installer, error) {
	image, err := os.Open(path)
	if err != nil {
		return Installer{}, err
	}
	defer func() { _ = image.Close() }()
	installer, ok := readLabel(image)
	if !ok {
		return Installer{}, fmt.Errorf("%s is not an image that `bootsmith export installer` has written", path)
	}
	return installer, nil
}

func readLabel(image io.ReaderAt) (installer Installer, ok bool) {
	label := make([]byte, bootimage.Sector)
	if _, err := image.ReadAt(label, bootimage.FreeSector); err != nil || !bytes.HasPrefix(label, []byte(installerMagic)) {
		return Installer{}, false
	}
	_, described, _ := bytes.Cut(bytes.TrimRight(label, "\x00"), []byte("\n"))
	if json.Unmarshal(described, &installer) != nil || installer.CA == "" || installer.Node == "" || installer.Generation < 1 {
		return Installer{}, false
	}
	return installer, true
}
