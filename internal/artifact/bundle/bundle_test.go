package bundle_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/bundle"
	"example.com/bootsmith/internal/artifact/download"
)

func newBundle(t *testing.T) *bundle.Dir {
	return &bundle.Dir{Path: filepath.Join(t.TempDir(), "bundle"), Client: &http.Client{Transport: http.DefaultTransport}, Logins: authn.NewMultiKeychain()}
}

func served(t *testing.T, artifact string, content []byte) download.File {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }))
	t.Cleanup(server.Close)
	return download.File{Pin: cluster.Pin{Artifact: artifact, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(content))}, URL: server.URL, Path: "example.com/" + artifact}
}

func TestFetchDiscardsFileWithWrongDigest(t *testing.T) {
	dir, file := newBundle(t), served(t, "kubelet", []byte("impostor"))
	file.Digest = "sha256:" + strings.Repeat("0", 64)
	_, err := dir.Fetch(t.Context(), file)
	assert.ErrorContains(t, err, "not the pinned")
	left, err := os.ReadDir(filepath.Dir(dir.File(file)))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestSysextBuildIsReproducible(t *testing.T) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for file, mode := range map[string]int64{"./bridge": 0o755, "../../escape": 0o755, "LICENSE": 0o644} {
		require.NoError(t, files.WriteHeader(&tar.Header{Name: file, Mode: mode, Size: 2}))
		_, _ = files.Write([]byte("#!"))
	}
	require.NoError(t, files.Close())
	require.NoError(t, zipped.Close())
	binaries := []download.File{served(t, "kubelet", bytes.Repeat([]byte{1}, 300_000)), served(t, "cni-plugins", archive.Bytes())}
	image := download.File{Pin: cluster.Pin{Arch: "amd64"}, Path: "bootsmith.internal/a.raw"}
	build := func() (string, error) {
		dir := newBundle(t)
		for _, binary := range binaries {
			_, err := dir.Fetch(t.Context(), binary)
			require.NoError(t, err)
		}
		return dir.BuildSysext(image, binaries)
	}
	// Locks pin this digest, so it must outlast any change of clock, machine, Go or library.
	digest, err := build()
	require.NoError(t, err)
	if info, err := os.Stat(t.TempDir()); err == nil && info.Sys().(*syscall.Stat_t).Nlink != 2 {
		t.Skip("this file system does not count a directory's links, and the image shows that")
	}
	assert.Equal(t, "sha256:97db6eb6ec63dd350364ad85a0db21d4da5e7b997cff9df925570baeda539cc9", digest)
	image.Digest = "sha256:" + strings.Repeat("0", 64)
	_, err = build()
	assert.ErrorContains(t, err, "not the pinned")
}

func TestFetchImageKeepsDigestAndCopiesOnlyRequestedArchitectures(t *testing.T) {
	upstream := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer upstream.Close()
	var index oci.ImageIndex = empty.Index
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := random.Image(1000, 2)
		require.NoError(t, err)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: oci.Descriptor{Platform: &oci.Platform{OS: "linux", Architecture: arch}}})
	}
	reference := func(server *httptest.Server, image string) name.Reference {
		parsed, err := name.ParseReference(strings.TrimPrefix(server.URL, "http://") + "/" + image)
		require.NoError(t, err)
		return parsed
	}
	source := reference(upstream, "apps/web:1")
	require.NoError(t, remote.WriteIndex(source, index))
	dir := newBundle(t)
	_, err := dir.FetchImage(t.Context(), source.String(), []string{"arm64"})
	require.NoError(t, err)
	_, err = dir.FetchImage(t.Context(), source.String(), []string{"s390x"})
	assert.ErrorContains(t, err, "no image for linux/s390x")
	upstream.Close()
	pin, err := dir.FetchImage(t.Context(), source.String(), []string{"arm64"})
	require.NoError(t, err, "nothing is fetched twice")

	mirror := httptest.NewServer(dir.Registry())
	defer mirror.Close()
	got, err := remote.Get(reference(mirror, "apps/web:1"), remote.WithPlatform(oci.Platform{OS: "linux", Architecture: "arm64"}))
	require.NoError(t, err)
	want, _ := index.Digest()
	assert.Equal(t, want, got.Digest)
	assert.Equal(t, &cluster.ImagePin{Image: source.String(), Digest: want.String(), Size: got.Size, MediaType: string(got.MediaType)}, pin,
		"the pin is the index, so it holds for every architecture")
	image, err := got.Image()
	require.NoError(t, err)
	assert.NoError(t, validate.Image(image))
	_, err = remote.Image(reference(mirror, "apps/web:1"))
	assert.Error(t, err, "amd64 was not gathered")
}

func TestImagesInListsContainerAndInitContainerImages(t *testing.T) {
	images, err := bundle.ImagesIn(`{kind: CronJob, spec: {template: {initContainers: [{image: a}], containers: [{image: b}, {name: c}]}}}
---
{kind: CustomResourceDefinition, properties: {containers: {type: array}, image: {type: string}}}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, images)
}
