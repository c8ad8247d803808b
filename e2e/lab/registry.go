package lab

import (
	"crypto/rand"
	_ "crypto/sha256" // for digest
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/parts"
)

var (
	manifests sync.Map // by NAME:TAG
	baseLayer oci.Descriptor
	building  sync.Mutex
)

// publishImages makes the images of a Kubernetes version, unless they are there.
func publishImages(t testing.TB, version string) {
	recipes, err := recipesFor(version)
	require.NoError(t, err)
	for name, r := range recipes {
		publishOnce(t, name, r)
	}
}

func publishOnce(t testing.TB, name string, r recipe) {
	building.Lock()
	defer building.Unlock()
	if _, built := manifests.Load(name); !built {
		buildImage(t, name, r)
	}
}

// PublishPage moves a tag, until the test ends, to an index with a toolbox that has this text in /www/index.html.
// What the tag had can still be pulled by its digest. Call it after NewSite.
func PublishPage(t testing.TB, name, text string) {
	building.Lock()
	defer building.Unlock()
	if before, had := manifests.Load(name); had {
		t.Cleanup(func() { manifests.Store(name, before) })
	}
	require.NoError(t, os.RemoveAll(workPath("images", name)))
	buildImage(t, name, recipe{scripts: map[string]string{"www/index.html": text}})
	built, _ := manifests.Load(name)
	own := built.(oci.Descriptor)
	own.Platform = &oci.Platform{OS: "linux", Architecture: runtime.GOARCH}
	// As in a bundle, another architecture's image is missing.
	other := oci.Descriptor{MediaType: own.MediaType, Digest: digest.FromString(name), Size: 1}
	other.Platform = &oci.Platform{OS: "linux", Architecture: "s390x"}
	manifests.Store(name, document(t, oci.MediaTypeImageIndex, oci.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{other, own},
	}))
}

func buildBaseLayer(t testing.TB) {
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
}

func buildImage(t testing.TB, name string, r recipe) {
	dir := workPath("images", name)
	writeTree(t, dir, r.scripts)
	for path, part := range r.binaries {
		writeTree(t, dir, map[string]string{path: "-> " + part.Path("bin", filepath.Base(path))})
	}
	layers := []oci.Descriptor{baseLayer, layer(t, "--dereference", "-C", dir, ".")}
	if r.bare {
		layers = layers[1:]
	}
	publish(t, name, oci.ImageConfig{Entrypoint: strings.Fields(r.start), User: r.user}, layers)
}

func publish(t testing.TB, name string, settings oci.ImageConfig, stacks ...[]oci.Descriptor) {
	layers := slices.Concat(stacks...)
	settings.Env = []string{nodePath}
	config := oci.Image{Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH}, Config: settings, RootFS: oci.RootFS{Type: "layers"}}
	for _, l := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, l.Digest)
	}
	manifests.Store(name, document(t, oci.MediaTypeImageManifest, oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: document(t, oci.MediaTypeImageConfig, config), Layers: layers,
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

var pull = regexp.MustCompile(`^(.+)/(manifests|blobs)/([^/]+)$`)

// serveImage answers REGISTRY/REPOSITORY/..., and knows no tag but those that were published.
func serveImage(w http.ResponseWriter, r *http.Request, path string) {
	match := pull.FindStringSubmatch(path)
	if match == nil {
		http.NotFound(w, r)
		return
	}
	name, wanted := match[1], match[3]
	if manifest, ok := manifests.Load(name + ":" + wanted); ok {
		wanted = manifest.(oci.Descriptor).Digest.String()
	}
	file := workPath("blobs", filepath.Base(wanted))
	if match[2] == "manifests" {
		var manifest struct{ MediaType string }
		data, _ := os.ReadFile(file) // ServeFile reports a missing one
		_ = json.Unmarshal(data, &manifest)
		w.Header().Set("Content-Type", manifest.MediaType)
		w.Header().Set("Docker-Content-Digest", wanted)
	}
	http.ServeFile(w, r, file)
}

// PublishChart makes a chart's archive available as REGISTRY/REPOSITORY:TAG, as `helm push` would.
func PublishChart(t testing.TB, reference, archive string) {
	data, err := os.ReadFile(archive)
	require.NoError(t, err)
	repository, version, _ := strings.Cut(reference, ":")
	manifests.Store(reference, document(t, oci.MediaTypeImageManifest, oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: document(t, "application/vnd.cncf.helm.config.v1+json", map[string]string{"apiVersion": "v2", "name": filepath.Base(repository), "version": version}),
		Layers: []oci.Descriptor{blob(t, "application/vnd.cncf.helm.chart.content.v1.tar+gzip", data)},
	}))
}

// PrivateRegistry serves what registry.k8s.io has in the lab, to clients that trade this login for a token. It returns its host and port.
func (m *Mirror) PrivateRegistry(t testing.TB, username, password string) string {
	token := rand.Text()
	return m.ServeOnPort(t, "5000", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, given, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && user == username && given == password:
			_ = json.NewEncoder(w).Encode(map[string]string{"token": token}) // the client notices a failure
		case r.URL.Path == "/token" || r.Header.Get("Authorization") != "Bearer "+token:
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="private"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path != "/v2/":
			serveImage(w, r, "registry.k8s.io/"+strings.TrimPrefix(r.URL.Path, "/v2/"))
		}
	}))
}
