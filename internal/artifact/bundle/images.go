package bundle

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/bootsmith/cluster"
)

const (
	referenceKey = "org.opencontainers.image.ref.name"
	ociLayout    = `{"imageLayoutVersion": "1.0.0"}`
)

// fullName returns a repository's name as containerd sends it to a mirror.
func fullName(repository name.Repository) string {
	return strings.Replace(repository.RegistryStr(), name.DefaultRegistry, "docker.io", 1) + "/" + repository.RepositoryStr()
}

// identifierOf returns ":TAG" or "@DIGEST".
func identifierOf(reference name.Reference) string {
	if _, isDigest := reference.(name.Digest); isDigest {
		return "@" + reference.Identifier()
	}
	return ":" + reference.Identifier()
}

func (d *Dir) blobPath(digest oci.Hash) string {
	return filepath.Join(d.Path, "images", "blobs", digest.Algorithm, digest.Hex)
}

func (d *Dir) index() (*oci.IndexManifest, error) {
	data, err := os.ReadFile(filepath.Join(d.Path, "images", "index.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return &oci.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}, nil
	} else if err != nil {
		return nil, err
	}
	return oci.ParseIndexManifest(bytes.NewReader(data))
}

// FetchImage copies an image for the given architectures, unless the bundle has it. Manifests are copied
// unchanged, so the image keeps its digest. It returns the pin for a tag, and nil for an image that names its digest.
func (d *Dir) FetchImage(ctx context.Context, image string, arches []string) (*cluster.ImagePin, error) {
	reference, err := name.ParseReference(image)
	if err != nil {
		return nil, err
	}
	_, isDigest := reference.(name.Digest)
	identifier := identifierOf(reference)
	index, err := d.index()
	if err != nil {
		return nil, err
	}
	key := fullName(reference.Context()) + identifier
	held := slices.IndexFunc(index.Manifests, func(m oci.Descriptor) bool { return m.Annotations[referenceKey] == key })
	pinned := slices.IndexFunc(d.Pins, func(pin cluster.ImagePin) bool { return pin.Image == key })
	// A tag that is pinned, or already in the bundle, keeps its digest, even if it has moved upstream.
	if pinned >= 0 {
		identifier = "@" + d.Pins[pinned].Digest
	} else if held >= 0 {
		identifier = "@" + index.Manifests[held].Digest.String()
	}
	top, err := d.copyImage(ctx, reference.Context(), identifier, arches)
	if err != nil && pinned >= 0 {
		return nil, fmt.Errorf("cluster.lock pins it to %s: %w", d.Pins[pinned].Digest, err)
	} else if err != nil {
		return nil, err
	}
	top.Annotations = map[string]string{referenceKey: key}
	switch {
	case held < 0:
		index.Manifests = append(index.Manifests, top)
		err = d.writeIndex(index)
	case index.Manifests[held].Digest != top.Digest:
		index.Manifests[held] = top
		err = d.writeIndex(index)
	}
	if err != nil || isDigest {
		return nil, err
	}
	return &cluster.ImagePin{Image: key, Digest: top.Digest.String(), Size: top.Size, MediaType: string(top.MediaType)}, nil
}

func (d *Dir) copyImage(ctx context.Context, repository name.Repository, identifier string, arches []string) (oci.Descriptor, error) {
	var failures []error
	for _, source := range pullSources(repository, d.Mirrors) {
		top, err := (&copier{d, ctx, source, arches}).copyManifest(identifier)
		if err == nil {
			return top, nil
		}
		failures = append(failures, err)
	}
	return oci.Descriptor{}, errors.Join(failures...)
}

func (d *Dir) writeIndex(index *oci.IndexManifest) error {
	data, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		d.write(filepath.Join(d.Path, "images", "oci-layout"), strings.NewReader(ociLayout)),
		d.write(filepath.Join(d.Path, "images", "index.json"), bytes.NewReader(data)))
}

// pullSources returns the repositories to try in order: the mirror, if there is one, and then upstream.
func pullSources(repository name.Repository, mirrors map[string]string) []name.Repository {
	registry, path, _ := strings.Cut(fullName(repository), "/")
	for _, key := range []string{registry, "*"} {
		scheme, mirror, _ := strings.Cut(mirrors[key], "://")
		var options []name.Option
		if scheme == "http" {
			options = append(options, name.Insecure)
		}
		// Parsed as part of an image's name, a host with no dot or port would be a user of Docker Hub.
		host, prefix, _ := strings.Cut(mirror, "/")
		if server, err := name.NewRegistry(host, options...); host != "" && err == nil {
			return []name.Repository{server.Repo(prefix, path), repository}
		}
	}
	return []name.Repository{repository}
}

func (d *Dir) write(path string, content io.Reader) error {
	return d.writeAtomically(path, func(to *os.File) error {
		_, err := io.Copy(to, content)
		return err
	})
}

// A copier takes one image from one repository. The library checks each digest as it reads.
type copier struct {
	*Dir
	ctx    context.Context
	from   name.Repository
	arches []string
}

func (d *Dir) remoteOptions(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithTransport(d.Client.Transport), remote.WithAuthFromKeychain(d.Logins)}
}

func (c *copier) has(digest oci.Hash) bool {
	found, err := digestOf(c.blobPath(digest))
	return err == nil && found == digest.String()
}

// copyManifest copies a manifest and everything it refers to. identifier is ":TAG" or "@DIGEST".
func (c *copier) copyManifest(identifier string) (oci.Descriptor, error) {
	var reference name.Reference = c.from.Tag(identifier[1:])
	var found oci.Descriptor
	var data []byte
	if digest, err := oci.NewHash(identifier[1:]); err == nil {
		reference, found.Digest = c.from.Digest(digest.String()), digest
		if c.has(digest) {
			data, _ = os.ReadFile(c.blobPath(digest)) // if this fails, it is fetched again
		}
	}
	if data == nil {
		got, err := remote.Get(reference, c.remoteOptions(c.ctx)...)
		if err != nil {
			return found, err
		}
		found.Digest, data = got.Digest, got.Manifest
	}
	parts, err := parseManifest(data)
	if err != nil {
		return found, err
	}
	found.MediaType, found.Size = parts.MediaType, int64(len(data))
	if err := c.copyReferenced(parts); err != nil {
		return found, err
	}
	return found, c.write(c.blobPath(found.Digest), bytes.NewReader(data))
}

// A manifest is an image manifest or an image index.
type manifest struct {
	MediaType         types.MediaType
	Config            *oci.Descriptor
	Layers, Manifests []oci.Descriptor
}

// childrenFor returns the manifests in an index that are for Linux on this architecture.
func (m manifest) childrenFor(arch string) []oci.Descriptor {
	return slices.DeleteFunc(slices.Clone(m.Manifests), func(child oci.Descriptor) bool {
		return child.Platform == nil || child.Platform.OS != "linux" || child.Platform.Architecture != arch
	})
}

func parseManifest(data []byte) (m manifest, err error) {
	if err := json.Unmarshal(data, &m); err != nil {
		return m, err
	}
	switch {
	case m.Config == nil && m.Manifests == nil:
		return m, errors.New("this is not an image's manifest")
	case m.MediaType == "" && m.Config == nil:
		m.MediaType = types.OCIImageIndex
	case m.MediaType == "":
		m.MediaType = types.OCIManifestSchema1
	case !m.MediaType.IsImage() && !m.MediaType.IsIndex():
		return m, errors.New("this manifest's media type is not that of an image")
	}
	return m, nil
}

func (c *copier) copyReferenced(m manifest) error {
	if m.Config != nil {
		return c.copyBlobs(append(m.Layers, *m.Config))
	}
	for _, arch := range c.arches {
		children := m.childrenFor(arch)
		if len(children) == 0 {
			return fmt.Errorf("it has no image for linux/%s", arch)
		}
		for _, child := range children {
			if _, err := c.copyManifest("@" + child.Digest.String()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *copier) copyBlobs(blobs []oci.Descriptor) error {
	for _, blob := range blobs {
		if c.has(blob.Digest) {
			continue
		}
		layer, err := remote.Layer(c.from.Digest(blob.Digest.String()), c.remoteOptions(c.ctx)...)
		if err != nil {
			return err
		}
		content, err := layer.Compressed()
		if err != nil {
			return err
		}
		if err := errors.Join(c.write(c.blobPath(blob.Digest), content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}
