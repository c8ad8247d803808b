package importer_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/importer"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

func importText(text string) (importer.Result, error) {
	return importer.Import("-", importer.Options{Stdin: strings.NewReader(text)})
}

func mustImport(t *testing.T, text string) (*cluster.Cluster, string) {
	t.Helper()
	result, err := importText(text)
	require.NoError(t, err)
	return testkit.Load(t, result.Text), fmt.Sprint(result.Notes)
}

func mustRender(t *testing.T, c *cluster.Cluster) {
	download.PinStandIns(c)
	var state pki.State
	_, err := state.Update(c, now)
	require.NoError(t, err)
	renderer, err := render.New(c, &state)
	require.NoError(t, err)
	for _, node := range c.Nodes {
		_, err := renderer.Node(node)
		require.NoError(t, err)
	}
}

// The test imports each archive's first file, or the directory that holds it.
// want.yaml and want.notes are the expected result.
func TestImportMatchesGoldenFilesInEveryEncoding(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			require.NoError(t, err)
			inputs := slices.DeleteFunc(slices.Clone(archive.Files), func(f txtar.File) bool { return strings.HasPrefix(f.Name, "want.") })
			got := importEncoded(t, inputs, func(text string) string { return text })
			if *update {
				archive.Files = slices.Concat(inputs, got)
				require.NoError(t, os.WriteFile(path, txtar.Format(archive), 0o644))
			}
			for i, want := range archive.Files[len(inputs):] {
				assert.Equal(t, string(want.Data), string(got[i].Data))
				assert.NotContains(t, string(want.Data), "hunter2")
			}
			assert.NotContains(t, string(got[0].Data), "{{")
			mustRender(t, testkit.Load(t, string(got[0].Data)))
			for name, encode := range encodings {
				assert.Equal(t, got, importEncoded(t, inputs, encode), name)
			}
		})
	}
}

var encodings = map[string]func(string) string{
	"CRLF": crlf,
	"CR":   func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"BOM":  func(text string) string { return "\ufeff" + text },
	"UTF-16LE": func(text string) string {
		return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text)))
	},
	"UTF-16BE": func(text string) string {
		return must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text))
	},
	"Windows-1252":    func(text string) string { return must(charmap.Windows1252.NewEncoder().String(text)) },
	"trailing spaces": func(text string) string { return strings.ReplaceAll(text, "\n", "  \n") },
	"no last newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func importEncoded(t *testing.T, files []txtar.File, encode func(string) string) []txtar.File {
	dir := t.TempDir()
	for _, file := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file.Name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, file.Name), []byte(encode(string(file.Data))), 0o644))
	}
	first, _, _ := strings.Cut(files[0].Name, "/")
	result, err := importer.Import(filepath.Join(dir, first), importer.Options{})
	require.NoError(t, err)
	var notes strings.Builder
	for _, note := range result.Notes {
		note.File, note.Column = filepath.ToSlash(must(filepath.Rel(dir, note.File))), 0 // an encoding may move a column
		notes.WriteString(strings.Replace(note.String(), ":0:", ":", 1) + "\n")
	}
	return []txtar.File{{Name: "want.yaml", Data: []byte(result.Text)}, {Name: "want.notes", Data: []byte(notes.String())}}
}

// Each X.expect.json holds either the nodes that importing X must give, or part of the error.
// A null address means that the source has no IP address for the node, so a DNS name is accepted.
func TestInventoriesImportAsTheExpectedNodes(t *testing.T) {
	type row struct {
		Name, Address string
		Roles         []cluster.Role
	}
	for _, path := range testkit.Inputs(t, "testdata", "inventories/*.expect.json") {
		source := strings.TrimSuffix(path, ".expect.json")
		t.Run(filepath.Base(source), func(t *testing.T) {
			var want struct {
				Nodes []row
				Error string
			}
			require.NoError(t, json.Unmarshal([]byte(testkit.Read(t, path)), &want))
			result, err := importer.Import(source, importer.Options{})
			if want.Error != "" {
				require.ErrorContains(t, err, want.Error)
				return
			}
			require.NoError(t, err)
			assert.NotContains(t, fmt.Sprint(result.Text, result.Notes), "hunter2", "passwords must not be imported or shown")
			c := testkit.Load(t, result.Text)
			var got []row
			for _, node := range c.Nodes {
				wantsNoIP := slices.ContainsFunc(want.Nodes, func(r row) bool { return r.Name == node.Name && r.Address == "" })
				if _, err := netip.ParseAddr(node.Address); err != nil && wantsNoIP {
					node.Address = ""
				}
				got = append(got, row{node.Name, node.Address, node.Roles})
			}
			assert.ElementsMatch(t, want.Nodes, got)
			mustRender(t, c)
		})
	}
}

func TestEveryOSAndPlatformRendersWithNoEdit(t *testing.T) {
	for _, system := range []string{"fcos", "ubuntu"} {
		for _, platform := range []string{"aws", "gce", "openstack"} {
			result, err := importer.Import("-", importer.Options{
				OS: system, Platform: platform, Name: "mine", Stdin: strings.NewReader("[masters]\ncp[1:3].example.com\n[nodes]\nw1\n"),
			})
			require.NoError(t, err)
			c := testkit.Load(t, result.Text)
			assert.Equal(t, []string{system, platform, "mine"}, []string{c.OS, c.Platform, c.Name})
			assert.Equal(t, platform != "openstack", c.UserData.Points(c.Nodes[0]), "a control plane of %s on %s", system, platform)
			assert.Equal(t, platform == "aws", c.UserData.Points(c.Nodes[3]), "a worker of %s on %s", system, platform)
			mustRender(t, c)
		}
	}
}

func TestCiliumOIDCAuditAndRegistriesComeFromKubeOne(t *testing.T) {
	c, notes := mustImport(t, `apiVersion: kubeone.k8c.io/v1beta2
kind: KubeOneCluster
controlPlane: {hosts: [{privateAddress: 192.0.2.1}]}
clusterNetwork: {cni: {cilium: {kubeProxyReplacement: strict}}}
containerRuntime: {containerd: {registries: {docker.io: {auth: {username: robot, password: hunter2}}}}}
features:
  openidConnect: {enable: true, config: {issuerUrl: "https://login.example.com", requiredClaim: hd=example.com}}
  staticAuditLog: {enable: true, config: {policyFilePath: policy.yaml, logMaxBackup: 3}}
`)
	assert.Equal(t, "cilium", c.Network.CNI)
	assert.False(t, *c.Network.KubeProxy)
	assert.Equal(t, &cluster.OIDC{Issuer: "https://login.example.com", ClientID: "kubernetes", UsernameClaim: "sub", GroupsClaim: "groups",
		UsernamePrefix: new("oidc:"), GroupsPrefix: new("oidc:"), RequiredClaims: map[string]string{"hd": "example.com"}}, c.OIDC)
	assert.Equal(t, 3, c.Audit.MaxBackups)
	assert.Equal(t, "robot", c.Registries["docker.io"].Username)
	assert.Contains(t, notes, "audit.policy.file")
	assert.NotContains(t, notes, "hunter2")
}
