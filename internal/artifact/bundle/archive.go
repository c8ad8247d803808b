package bundle

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/words"
)

// An Archive is one node's part of a bundle. It has each download under its SHA-256, and an OCI layout in images.
type Archive struct {
	// sources has the path of each member, by its name.
	sources map[string]source
	index   oci.IndexManifest
}

type source struct{ path, digest string }

// MissingImages is an error that lists the images which a bundle lacks, in whole or in part.
type MissingImages []string

func (m MissingImages) Error() string { return "lacks all or a part of " + words.Some(m) }

// Archive returns the files, and the wanted images for one architecture. It fails if the bundle lacks a part.
// Those images are the pinned ones, the named ones, and any that the bundle holds by its digest.
func (d *Dir) Archive(files []download.File, named []string, arch string, wants func(image string) bool) (*Archive, error) {
	a := &Archive{sources: map[string]source{}, index: oci.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}}
	for _, file := range files {
		if _, err := os.Stat(d.File(file)); err != nil || file.Digest == "" {
			return nil, fmt.Errorf("%s lacks %s", d.Path, cmp.Or(file.Path, file.Artifact))
		}
		a.sources[strings.TrimPrefix(file.Digest, "sha256:")] = source{d.File(file), file.Digest}
	}
	index, err := d.index()
	if err != nil {
		return nil, fmt.Errorf("cannot read %s, so delete it: %w", filepath.Join(d.Path, "images", "index.json"), err)
	}
	held := map[string]oci.Descriptor{}
	for _, top := range index.Manifests {
		held[top.Annotations[referenceKey]] = top
	}
	var missing MissingImages
	digests := d.digestsToArchive(named, held)
	for _, image := range slices.Sorted(maps.Keys(digests)) {
		if !wants(image) {
			continue
		}
		top := held[image]
		if top.Digest.String() != digests[image] || !a.addImage(d, top.Digest, arch) {
			missing = append(missing, image)
		}
		top.Annotations = map[string]string{"io.containerd.image.name": image}
		a.index.Manifests = append(a.index.Manifests, top)
	}
	if missing != nil {
		return nil, missing
	}
	return a, nil
}

// digestsToArchive maps full names to digests. That of a tag with no pin is "".
func (d *Dir) digestsToArchive(named []string, held map[string]oci.Descriptor) map[string]string {
	digests := map[string]string{}
	for _, image := range named {
		if reference, err := name.ParseReference(image); err == nil {
			digests[fullName(reference.Context())+identifierOf(reference)] = ""
		}
	}
	for image := range held {
		if _, digest, hasDigest := strings.Cut(image, "@"); hasDigest {
			digests[image] = digest
		}
	}
	for _, pin := range d.Pins {
		digests[pin.Image] = pin.Digest
	}
	return digests
}

// addImage adds a manifest and what it refers to, and reports whether the bundle has it all.
func (a *Archive) addImage(d *Dir, digest oci.Hash, arch string) bool {
	m, ok := d.readManifest(digest)
	blobs := []oci.Descriptor{{Digest: digest}}
	if m.Config != nil {
		blobs = slices.Concat(blobs, m.Layers, []oci.Descriptor{*m.Config})
	}
	for _, blob := range blobs {
		_, err := os.Stat(d.blobPath(blob.Digest))
		ok = ok && err == nil
		a.sources["images/blobs/"+blob.Digest.Algorithm+"/"+blob.Digest.Hex] = source{d.blobPath(blob.Digest), blob.Digest.String()}
	}
	children := m.childrenFor(arch)
	for _, child := range children {
		ok = ok && a.addImage(d, child.Digest, arch)
	}
	return ok && (m.Config != nil || len(children) > 0)
}

// Write writes a tar archive, and checks each member's digest as it does so.
func (a *Archive) Write(ctx context.Context, to io.Writer) error {
	index, err := json.Marshal(a.index)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(to)
	for _, member := range [][2]string{{"images/oci-layout", ociLayout}, {"images/index.json", string(index)}} {
		if err := addMember(archive, member[0], int64(len(member[1])), strings.NewReader(member[1])); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.sources)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := a.sources[name].addTo(archive, name); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (s source) addTo(archive *tar.Writer, name string) error {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := addMember(archive, name, info.Size(), io.TeeReader(file, hash)); err != nil {
		return err
	}
	if fmt.Sprintf("sha256:%x", hash.Sum(nil)) != s.digest {
		return fmt.Errorf("%s does not have the pinned digest %s\n  Run `bootsmith bundle`, which downloads it again", s.path, s.digest)
	}
	return nil
}

func addMember(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}
