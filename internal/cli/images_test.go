package cli_test

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

// bundled returns a cluster.yaml that `bundle` can gather, and whose kubeadm names registry.k8s.io/etcd:1.
// push puts new content under a tag in its registry mirror, and returns the digest.
func bundled(t *testing.T) (file, mirror string, push func(image string) string) {
	if runtime.GOOS != "linux" {
		t.Skip("bundle runs only on Linux")
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	mirror = server.Listener.Addr().String()
	push = func(image string) string {
		content, err := random.Image(100, 1)
		require.NoError(t, err)
		reference, err := name.ParseReference(mirror + "/" + image)
		require.NoError(t, err)
		require.NoError(t, remote.Write(reference, content))
		digest, err := content.Digest()
		require.NoError(t, err)
		return digest.String()
	}
	push("pause:1")
	push("etcd:1")
	file = mirrored(t, map[string]string{
		"/dl.k8s.io/release/v1.37.3/bin/linux/" + runtime.GOARCH + "/kubeadm":                                 "#!/bin/sh\necho registry.k8s.io/etcd:1\n",
		"/github.com/containernetworking/plugins/releases/download/v1.0.0/cni-plugins-linux-amd64-v1.0.0.tgz": "plugins",
		liveFile("x86_64", "kernel.x86_64"):                                                                   "kernel", liveFile("x86_64", "initramfs.x86_64.img"): "initramfs",
		liveFile("x86_64", "rootfs.x86_64.img"): "rootfs", liveFile("x86_64", "iso.x86_64.iso"): "ISO",
	})
	text := strings.Replace(Read(t, file), "mirrors: {", fmt.Sprintf("mirrors: {registries: {registry.k8s.io: %q}, ", server.URL), 1)
	rewrite(t, file, text+`versions: {cniPlugins: 1.0.0}
network: {cni: none}
patches: [{containerd: {plugins: {io.containerd.grpc.v1.cri: {sandbox_image: "registry.k8s.io/pause:1"}}}}]
`)
	return file, mirror, push
}

func TestBundlePinsImagesAndNodesAskForThePinFirst(t *testing.T) {
	file, mirror, push := bundled(t)
	pinned := push("etcd:1")
	mustRun(t, file, "lock")
	mustRun(t, file, "render")
	assert.NotContains(t, fileOnNode(t, file, "w1", "/etc/bootsmith/inventory"), "images", "no pins, no bytes")
	assert.NotContains(t, fileOnNode(t, file, "w1", "/etc/containerd/certs.d/registry.k8s.io/hosts.toml"), "10266")

	mustRun(t, file, "bundle")
	assert.Regexp(t, `/etc/bootsmith/images: `, run(file, "diff").stdout, "apply finds the nodes that need new pins by this subject")
	mustRun(t, file, "render")
	mustRun(t, file, "verify")
	lock := Read(t, beside(file, "cluster.lock"))
	assert.Contains(t, lock, "\nversion: 3\n")
	assert.Contains(t, lock, `{image: "registry.k8s.io/etcd:1", digest: "`+pinned+`", size: `)
	for _, image := range []string{"registry.k8s.io/etcd:1", mirror + "/etcd:1"} {
		assert.Contains(t, fileOnNode(t, file, "w1", "/etc/bootsmith/images"), image+" "+pinned+" ")
	}
	for _, dir := range []string{"registry.k8s.io", mirror, "_default"} {
		hosts := fileOnNode(t, file, "w1", "/etc/containerd/certs.d/"+dir+"/hosts.toml")
		assert.Regexp(t, `^(server = .*\n)?\[host."http://127.0.0.1:10266"\]`, hosts)
	}

	// The lock outranks both the registry and a bundle that someone else has made.
	moved := push("etcd:1")
	index := beside(file, "bundle/images/index.json")
	require.NoError(t, os.RemoveAll(beside(file, "bundle")))
	unpinned, _, _ := strings.Cut(lock, "images:")
	rewrite(t, beside(file, "cluster.lock"), unpinned)
	mustRun(t, file, "bundle")
	require.Contains(t, Read(t, index), moved)
	rewrite(t, beside(file, "cluster.lock"), lock)
	mustRun(t, file, "bundle")
	assert.Equal(t, lock, Read(t, beside(file, "cluster.lock")))
	assert.Contains(t, Read(t, index), pinned)
	assert.NotContains(t, Read(t, index), moved)
}

func TestBundleWarnsOfAHostsFileThatBypassesThePins(t *testing.T) {
	file, mirror, push := bundled(t)
	push("app:1")
	text := strings.Replace(Read(t, file), "http://"+mirror, "http://"+strings.Replace(mirror, "127.0.0.1", "localhost", 1), 1)
	rewrite(t, file, text+"files: [{path: '/etc/containerd/certs.d/"+mirror+"/hosts.toml', content: ''}]\n")
	result := run(file, "bundle", "--image", mirror+"/app:1")
	require.Zero(t, result.status, result.stderr)
	assert.Contains(t, result.stderr, "nodes take any content for that registry's pinned images")
}

func TestDamagedImagePinsAreRefused(t *testing.T) {
	good := `  - {image: "a.example/app:1", digest: "sha256:` + sum("app") + `", size: 1, mediaType: "application/json"}` + "\n"
	for want, pins := range map[string]string{
		`3:\d+: this is not an image's full name`: strings.Replace(good, "app:1", "app:1 x", 1),
		`3:\d+: this is not the media type`:       strings.Replace(good, "/json", `/json\r\n`, 1),
		`3:\d+: images\[0\].digest is not sha256`: strings.Replace(good, "sha256:", "", 1),
		`3:\d+: .*size`:                          strings.Replace(good, "size: 1", "size: 0", 1),
		`4:\d+: a.example/app:1 is pinned twice`: good + good,
	} {
		file := Write(t, Pair)
		rewrite(t, beside(file, "cluster.lock"), "version: 3\nimages:\n"+pins)
		before, result := tree(t, file), run(file, "render")
		assert.Equal(t, 1, result.status, want)
		assert.Regexp(t, "cluster.lock:"+want, result.stderr)
		assert.Equal(t, before, tree(t, file))
	}
}
