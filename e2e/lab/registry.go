package lab

import (
	_ "crypto/sha256" // for digest
	_ "embed"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/parts"
)

// ToolboxImage has BusyBox, for test pods.
const ToolboxImage = "registry.k8s.io/toolbox:1"

var (
	//go:embed scripts/coredns.sh
	coreDNSEntry string
	//go:embed scripts/flannel-plugin.sh
	flannelPlugin string
)

// A recipe is an image: the shared base, and one layer of its own.
type recipe struct {
	programs map[string]string // from a path in the image to a file on the host
	scripts  map[string]string
	start    string
}

func recipes() map[string]recipe {
	all := map[string]recipe{
		"registry.k8s.io/toolbox": {scripts: map[string]string{"www/index.html": "hello\n"}},
		"registry.k8s.io/pause":   {scripts: map[string]string{"pause": "#!/bin/sh\ntrap exit TERM INT\nsleep 2147483647 &\nwait\n"}, start: "/pause"},
		// As the real images, 3.5's has no etcdutl.
		"registry.k8s.io/etcd": {programs: map[string]string{
			"usr/local/bin/etcd": parts.Etcd.Path("bin", "etcd"), "usr/local/bin/etcdutl": parts.Etcdutl.Path("bin", "etcdutl"),
		}},
		"registry.k8s.io/etcd:3.5": {programs: map[string]string{
			"usr/local/bin/etcd": parts.OldEtcd.Path("bin", "etcd"), "usr/local/bin/etcdctl": parts.OldEtcdctl.Path("bin", "etcdctl"),
		}},
		"registry.k8s.io/coredns/coredns": {
			programs: map[string]string{"usr/bin/coredns": parts.NodeTools.Path("bin", "coredns")},
			scripts:  map[string]string{"coredns": coreDNSEntry}, start: "/coredns",
		},
		"ghcr.io/flannel-io/flannel-cni-plugin": {scripts: map[string]string{"flannel": flannelPlugin}},
		"ghcr.io/flannel-io/flannel": {programs: map[string]string{
			"opt/bin/flanneld": parts.Flannel.Path("bin", "flanneld"), "opt/bin/install-conf": parts.Flannel.Path("bin", "install-conf"),
		}},
	}
	return all
}

var (
	manifests sync.Map // by NAME, or NAME:MAJOR.MINOR for a release that has an image of its own
	baseLayer oci.Descriptor
	building  sync.Mutex
)

// buildKubernetes makes the images of a release, unless they are there.
func buildKubernetes(t testing.TB, version string) {
	building.Lock()
	defer building.Unlock()
	for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		name := "registry.k8s.io/" + program + ":" + series.FindString(version)
		if _, built := manifests.Load(name); !built {
			buildImage(t, name, recipe{programs: map[string]string{"usr/local/bin/" + program: parts.Kubernetes(version).Path("bin", program)}})
		}
	}
}

func buildImages(t testing.TB) {
	require.NoError(t, os.MkdirAll(workPath("blobs"), 0o755))
	// Debian makes these links in scripts that an extracted root has not run.
	links := map[string]string{}
	for name := range strings.FieldsSeq("sh cp cat sed sleep wget httpd nslookup ip") {
		links["usr/bin/"+name] = "-> busybox"
	}
	for name := range strings.FieldsSeq("iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore") {
		links["usr/sbin/"+name] = "-> xtables-nft-multi"
	}
	writeTree(t, workPath("links"), links)
	baseLayer = layer(t, "--exclude=./var", "--exclude=./dev", "--exclude=./usr/share", "--exclude=gconv", "-C", parts.ImageRoot.Path(), ".", "-C", workPath("links"), ".")
	for name, r := range recipes() {
		buildImage(t, name, r)
	}
	buildKubernetes(t, KubernetesVersion())
}

func buildImage(t testing.TB, name string, r recipe) {
	dir := workPath("images", name)
	writeTree(t, dir, r.scripts)
	for path, source := range r.programs {
		writeTree(t, dir, map[string]string{path: "-> " + source})
	}
	own := layer(t, "--dereference", "-C", dir, ".")
	config := oci.Image{
		Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH},
		Config:   oci.ImageConfig{Env: []string{nodePath}, Entrypoint: strings.Fields(r.start)},
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{baseLayer.Digest, own.Digest}},
	}
	manifests.Store(name, document(t, oci.MediaTypeImageManifest, oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: document(t, oci.MediaTypeImageConfig, config), Layers: []oci.Descriptor{baseLayer, own},
	}))
}

// layer is not compressed, which spares the machines' few cores.
func layer(t testing.TB, tarArguments ...string) oci.Descriptor {
	Run(t, append([]string{"tar", "-cf", workPath("layer")}, tarArguments...)...)
	data, err := os.ReadFile(workPath("layer"))
	require.NoError(t, err)
	return blob(t, oci.MediaTypeImageLayer, data)
}

func document(t testing.TB, mediaType string, value any) oci.Descriptor {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return blob(t, mediaType, data)
}

func blob(t testing.TB, mediaType string, data []byte) oci.Descriptor {
	descriptor := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	require.NoError(t, os.WriteFile(workPath("blobs", descriptor.Digest.String()), data, 0o644))
	return descriptor
}

var (
	pull   = regexp.MustCompile(`^(.+)/(manifests|blobs)/([^/]+)$`)
	series = regexp.MustCompile(`\d+\.\d+`)
)

// serveImage answers REGISTRY/REPOSITORY/..., with the same image for any tag of a minor release.
func serveImage(w http.ResponseWriter, r *http.Request, path string) {
	match := pull.FindStringSubmatch(path)
	if match == nil {
		http.NotFound(w, r)
		return
	}
	name, wanted := match[1], match[3]
	for _, image := range []string{name + ":" + series.FindString(wanted), name} {
		if manifest, ok := manifests.Load(image); ok && !strings.HasPrefix(wanted, "sha256:") {
			wanted = manifest.(oci.Descriptor).Digest.String()
		}
	}
	if match[2] == "manifests" {
		w.Header().Set("Content-Type", oci.MediaTypeImageManifest)
		w.Header().Set("Docker-Content-Digest", wanted)
	}
	http.ServeFile(w, r, workPath("blobs", filepath.Base(wanted)))
}
