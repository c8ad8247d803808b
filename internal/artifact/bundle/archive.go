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
	"slices"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/bootsmith/internal/artifact/download"
)

// An Archive is one node's part of a bundle. It has each download under its SHA-256, and an OCI layout in images.
type Archive struct {
	// sources has the path of each member, by its name.
	sources map[string]source
	index   oci.IndexManifest
}

type source struct{ path, digest string }

// Archive returns the files, and the wanted images for one architecture. It fails if the bundle lacks a part.
func (d *Dir) Archive(files []download.File, arch string, wants func(image string) bool) (*Archive, error) {
	a := &Archive{sources: map[string]source{}, index: oci.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}}
	for _, file := range files {
		if _, err := os.Stat(d.File(file)); err != nil || file.Digest == "" {
			return nil, fmt.Errorf("%s lacks %s", d.Path, cmp.Or(file.Path, file.Artifact))
		}
		a.sources[strings.TrimPrefix(file.Digest, "sha256:")] = source{d.File(file), file.Digest}
	}
	index, err := d.index()
	if err != nil {
		return nil, err
	}
	for _, pin := range d.Pins {
		isPinned := func(m oci.Descriptor) bool {
			return m.Annotations[referenceKey] == pin.Image && m.Digest.String() == pin.Digest
		}
		if wants(pin.Image) && !slices.ContainsFunc(index.Manifests, isPinned) {
			return nil, fmt.Errorf("%s lacks the image %s, as cluster.lock pins it", d.Path, pin.Image)
		}
	}
	for _, top := range index.Manifests {
		image := top.Annotations[referenceKey]
		if !wants(image) {
			continue
		}
		if !a.addImage(d, top.Digest, arch) {
			return nil, fmt.Errorf("%s lacks a part of the image %s for %s", d.Path, image, arch)
		}
		top.Annotations = map[string]string{"io.containerd.image.name": image}
		a.index.Manifests = append(a.index.Manifests, top)
	}
	return a, nil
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
	for _, child := range m.childrenFor(arch) {
		ok = ok && a.addImage(d, child.Digest, arch)
	}
	return ok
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
		if err := cmp.Or(ctx.Err(), a.sources[name].addTo(archive, name)); err != nil {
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
