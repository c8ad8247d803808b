package cli_test

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

// bundledInstallerSite has run `bundle`. push puts new content under a tag of its mirror of registry.k8s.io.
func bundledInstallerSite(t *testing.T) (s *installerSite, push func(image string) string) {
	s = &installerSite{dir: t.TempDir(), vendor: vendorFiles(t)}
	pages := maps.Clone(s.vendor)
	pages[kubeadmPath] = "#!/bin/sh\necho registry.k8s.io/etcd:1 registry.k8s.io/kube-apiserver:v1.37.3 registry.k8s.io/kube-proxy:v1.37.3\n"
	file, _, push := bundledWith(t, pages)
	push("kube-apiserver:v1.37.3")
	push("kube-proxy:v1.37.3")
	s.site = siteWithoutMachines(t, file)
	s.replaceText(strings.TrimPrefix(Pair, Header), installedNodes)
	s.replaceText("versions: {", strings.TrimSuffix(vendorVersion, "}\n")+", ")
	s.ok("lock")
	s.ok("render")
	s.fails(s.export("--bundle"), "no images of Kubernetes 1.37.3", "bootsmith bundle --installer")
	// The mirror lacks the files that w1 would network-boot.
	s.ok("bundle --installer")
	s.ok("render")
	return s, push
}

// unpackBundle returns the downloads and the container images in a node's installer, after checking their digests.
func (s *installerSite) unpackBundle(node string) (downloads, images []string) {
	_, _, bundle := s.appended(node)
	dir := s.TempDir()
	for archive := tar.NewReader(strings.NewReader(bundle)); ; {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(s, err)
		content, err := io.ReadAll(archive)
		require.NoError(s, err)
		putFile(s.T, dir, member.Name, string(content))
		if path.Dir(member.Name) == "." {
			assert.Equal(s, sum(string(content)), member.Name)
			downloads = append(downloads, string(content))
		}
	}
	index, err := layout.ImageIndexFromPath(filepath.Join(dir, "images"))
	require.NoError(s, err)
	require.NoError(s, validate.Index(index))
	listed, err := index.IndexManifest()
	require.NoError(s, err)
	for _, image := range listed.Manifests {
		images = append(images, strings.TrimPrefix(image.Annotations["io.containerd.image.name"], "registry.k8s.io/"))
	}
	return downloads, images
}

func TestInstallerBundleHoldsWhatItsNodeNeeds(t *testing.T) {
	s, _ := bundledInstallerSite(t)
	s.ok(s.export("--bundle"))
	onWorkers := []string{"etcd:1", "kube-proxy:v1.37.3", "pause:1"}
	for node, want := range map[string][]string{"cp1": append(onWorkers, "kube-apiserver:v1.37.3"), "w1": onWorkers, "flat": onWorkers} {
		downloads, images := s.unpackBundle(node)
		assert.ElementsMatch(t, want, images, node)
		assert.Len(t, downloads, 4)
		assert.Subset(t, downloads, []string{kubeletPath, "plugins"})

		// The config gains three files, and is otherwise the rendered one.
		var installed, rendered map[string]any
		require.NoError(t, json.Unmarshal([]byte(s.installedConfig(node)), &installed))
		require.NoError(t, json.Unmarshal([]byte(s.renderedConfig(node)), &rendered))
		storage := installed["storage"].(map[string]any)
		files := storage["files"].([]any)
		kept := slices.DeleteFunc(slices.Clone(files), func(file any) bool {
			return strings.Contains(fmt.Sprint(file.(map[string]any)["path"]), "bundle.")
		})
		assert.Len(t, kept, len(files)-1)
		storage["files"] = kept
		assert.Equal(t, rendered, installed)
	}
	_, diskImage, _ := s.appended("flat")
	assert.Equal(t, s.vendor[flatcarDisk], diskImage)
}

func TestInstallerBundleIsWholeOrRefused(t *testing.T) {
	s, _ := bundledInstallerSite(t)
	parts, err := filepath.Glob(beside(s.file, "bundle/images/blobs/sha256/*"))
	require.NoError(t, err)
	require.Len(t, parts, 4*3, "each image has a manifest, a config and a layer")
	for _, part := range append(parts, s.inBundle(kubeletPath), beside(s.file, "bundle/images/index.json")) {
		content := Read(t, part)
		require.NoError(t, os.Remove(part))
		s.fails(s.export("cp1 --bundle"), "lacks", "`bootsmith bundle")
		rewrite(t, part, content[:len(content)-2])
		s.fails(s.export("cp1 --bundle"), beside(s.file, "bundle"), "`bootsmith bundle")
		require.Empty(t, s.images(), part)
		rewrite(t, part, content)
	}

	rewrite(t, parts[0], "damaged")
	rewrite(t, s.inBundle(kubeletPath), "damaged")
	s.ok("bundle --installer")
	s.ok(s.export("cp1 --bundle"))
}

func TestInstallerBundleFollowsClusterYAMLAndTheLock(t *testing.T) {
	s, push := bundledInstallerSite(t)
	push("app:1")
	original := Read(t, s.file)
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: app, namespace: default}, spec: {containers: [{name: app, image: 'registry.k8s.io/app:1'}]}}"
	s.edit(original + "manifests: [{content: \"" + pod + "\"}]\n")
	s.ok("render")
	s.fails(s.export("w1 --bundle"), "lacks", "registry.k8s.io/app:1")
	s.ok("bundle --installer")
	s.ok("render")
	s.ok(s.export("w1 --bundle"))
	_, images := s.unpackBundle("w1")
	assert.Contains(t, images, "app:1")

	// The pin outlives the manifest, and a new bundle does not gather its image unless it is told to.
	s.edit(original)
	require.NoError(t, os.RemoveAll(beside(s.file, "bundle/images")))
	s.ok("bundle --installer")
	s.ok("render")
	s.fails(s.export("w1 --bundle"), "bundle --installer --image registry.k8s.io/app:1", "delete its line from cluster.lock")
	s.ok("bundle --installer --image registry.k8s.io/app:1")
	s.ok(s.export("w1 --bundle"))

	lock := beside(s.file, "cluster.lock")
	lines := slices.DeleteFunc(strings.Split(Read(t, lock), "\n"), func(line string) bool { return strings.Contains(line, "app:1") })
	rewrite(t, lock, strings.Join(lines, "\n"))
	s.ok("render")
	s.ok(s.export("w1 --bundle"))
	_, images = s.unpackBundle("w1")
	assert.NotContains(t, images, "app:1", "a node would keep it for ever")
}
