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
		"registry.k8s.io/etcd":    {programs: map[string]string{"usr/local/bin/etcd": parts.Etcd.Path("bin", "etcd")}},
		"registry.k8s.io/coredns/coredns": {
			programs: map[string]string{"usr/bin/coredns": parts.NodeTools.Path("bin", "coredns")},
			scripts:  map[string]string{"coredns": coreDNSEntry}, start: "/coredns",
		},
		"ghcr.io/flannel-io/flannel-cni-plugin": {scripts: map[string]string{"flannel": flannelPlugin}},
		"ghcr.io/flannel-io/flannel": {programs: map[string]string{
			"opt/bin/flanneld": parts.Flannel.Path("bin", "flanneld"), "opt/bin/install-conf": parts.Flannel.Path("bin", "install-conf"),
		}},
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		all["registry.k8s.io/"+name] = recipe{programs: map[string]string{"usr/local/bin/" + name: Program(name)}}
	}
	return all
}

// manifests is filled before any registry serves.
var manifests = map[string]oci.Descriptor{}

func buildImages(t *testing.T) {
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
	base := layer(t, "--exclude=./var", "--exclude=./dev", "--exclude=./usr/share", "--exclude=gconv", "-C", parts.ImageRoot.Path(), ".", "-C", workPath("links"), ".")

	for name, r := range recipes() {
		dir := workPath("images", name)
		writeTree(t, dir, r.scripts)
		for path, source := range r.programs {
			writeTree(t, dir, map[string]string{path: "-> " + source})
		}
		own := layer(t, "--dereference", "-C", dir, ".")
		config := oci.Image{
			Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH},
			Config:   oci.ImageConfig{Env: []string{nodePath}, Entrypoint: strings.Fields(r.start)},
			RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{base.Digest, own.Digest}},
		}
		manifests[name] = document(t, oci.MediaTypeImageManifest, oci.Manifest{
			Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
			Config: document(t, oci.MediaTypeImageConfig, config), Layers: []oci.Descriptor{base, own},
		})
	}
}

// layer is not compressed, which spares the machines' few cores.
func layer(t *testing.T, tarArguments ...string) oci.Descriptor {
	Run(t, append([]string{"tar", "-cf", workPath("layer")}, tarArguments...)...)
	data, err := os.ReadFile(workPath("layer"))
	require.NoError(t, err)
	return blob(t, oci.MediaTypeImageLayer, data)
}

func document(t *testing.T, mediaType string, value any) oci.Descriptor {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return blob(t, mediaType, data)
}

func blob(t *testing.T, mediaType string, data []byte) oci.Descriptor {
	descriptor := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	require.NoError(t, os.WriteFile(workPath("blobs", descriptor.Digest.String()), data, 0o644))
	return descriptor
}

var pull = regexp.MustCompile(`^(.+)/(manifests|blobs)/([^/]+)$`)

// serveImage answers REGISTRY/REPOSITORY/..., with the same image for any tag.
func serveImage(w http.ResponseWriter, r *http.Request, path string) {
	switch match := pull.FindStringSubmatch(path); {
	case match == nil || manifests[match[1]].Size == 0:
		http.NotFound(w, r)
	case match[2] == "blobs":
		http.ServeFile(w, r, workPath("blobs", filepath.Base(match[3])))
	default:
		manifest := manifests[match[1]]
		w.Header().Set("Content-Type", manifest.MediaType)
		w.Header().Set("Docker-Content-Digest", manifest.Digest.String())
		http.ServeFile(w, r, workPath("blobs", manifest.Digest.String()))
	}
}
