package cluster_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func TestLoadAppliesDefaults(t *testing.T) {
	c := Load(t, Header+"nodes: [{name: cp.example.com, roles: [control-plane]}, {name: w1, arch: arm64}]")
	assert.Equal(t, []cluster.Node{
		{Name: "cp.example.com", Address: "cp.example.com", Roles: []cluster.Role{"control-plane", "etcd"}, Binaries: "download", OS: "fcos", Arch: "amd64"},
		{Name: "w1", Address: "w1", Roles: []cluster.Role{"worker"}, Binaries: "download", OS: "fcos", Arch: "arm64"},
	}, c.Nodes)
	assert.Equal(t, cluster.Network{
		Pods: []string{"10.244.0.0/16"}, Services: []string{"10.96.0.0/12"}, NodeMask: 24, CNI: "flannel", KubeProxy: new(true), DNSDomain: "cluster.local",
	}, c.Network)
	assert.Empty(t, c.Warnings)
}

func TestControlPlanesRunNoEtcdWhenANodeHasTheEtcdRole(t *testing.T) {
	assert.False(t, Load(t, Pair+"  - {name: e1, roles: [etcd]}").Nodes[0].Has(cluster.RoleEtcd))
}

func TestDefaultCIDRsMatchTheIPFamiliesInUse(t *testing.T) {
	v6 := Load(t, Header+"network: {nodeMask: 66}\nnodes: [{name: a, roles: [control-plane, worker], address: 'FD77:0::11'}]")
	assert.Equal(t, "fd77::11", v6.Nodes[0].Address)
	assert.Equal(t, []string{"fd00:10:244::/56"}, v6.Network.Pods)
	assert.Equal(t, 66, v6.Network.NodeMaskIPv6)

	dual := Load(t, Header+"network: {pods: ['fd00:1::/56', 10.1.0.0/16]}\nnodes: [{name: a, roles: [control-plane, worker]}]")
	assert.Equal(t, []string{"fd00:10:96::/112", "10.96.0.0/12"}, dual.Network.Services, "never sorted")
}

func TestScalarsKeepTheirSourceText(t *testing.T) {
	c := Load(t, Pair+`  - {name: 007, mac: 52:54:00:12:34:56, labels: {rack: 07, country: no, release: 1.30, 1: , size: 1e3}}
files: [{path: /etc/a, mode: 644, content: 0x10}, {path: /etc/b, mode: 0o600}]
patches: [{kubelet: {nodeStatusMaxImages: 010, kubeReserved: {cpu: 1.50}, failSwapOn: no}}]`)
	assert.Equal(t, "007", c.Nodes[2].Name)
	assert.Equal(t, "52:54:00:12:34:56", c.Nodes[2].MAC)
	assert.Equal(t, map[string]string{"rack": "07", "country": "no", "release": "1.30", "1": "", "size": "1e3"}, c.Nodes[2].Labels)
	assert.Equal(t, []string{"0644", "0x10", "0600"}, []string{c.Files[0].Mode, c.Files[0].Content, c.Files[1].Mode})
	assert.JSONEq(t, `{"nodeStatusMaxImages": 10, "kubeReserved": {"cpu": "1.50"}, "failSwapOn": false}`, string(c.Patches[0].Kubelet))
}

func TestLoadIgnoresEncodingAndFormatting(t *testing.T) {
	clean := Pair + "  - {name: w2, mac: 52:54:00:ab:cd:22, taints: [a=b:NoSchedule]}\nfiles:\n  - path: /etc/motd\n    content: |\n      two\n      lines\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	asJSON := func(text string) string {
		data, err := json.Marshal(Load(t, text))
		require.NoError(t, err)
		return string(data)
	}
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"Latin-1 comment": "# caf\xe9\n" + clean,
		"blank lines":     "\n\n" + strings.ReplaceAll(clean, "}\n", "}  \n\n"),
		"document marks":  "---\n" + clean + "---\n",
		"empty keys":      clean + "endpoint:\nntp:\n",
		"letter case": strings.NewReplacer("test", "Test", "fcos", "FCOS", "control-plane", "Control-Plane", "w1", "W1",
			"1.36.4", "V1.36.4", "52:54:00:ab:cd:22", "52-54-00-AB-CD-22", "NoSchedule", "noschedule").Replace(clean),
		"anchors": strings.NewReplacer("{name: w1,", "&w {name: w1,", "{name: w2,", "{<<: *w, address: w2, name: w2,").Replace(clean),
	} {
		assert.Equal(t, asJSON(clean), asJSON(text), name)
	}
}

func TestLoadWarnsAboutUnknownVersionAndMissingCNI(t *testing.T) {
	assert.Empty(t, Load(t, pairWith("1.36.4", "1.38.0-rc.0")).Warnings)
	assert.Empty(t, Load(t, pairWith("1.36.4", "1.31.0")).Warnings)
	assert.Empty(t, Load(t, withPatch("kubelet: {clusterDNS: [169.254.20.10, 10.96.0.10]}")).Warnings)
	assert.Contains(t, Load(t, pairWith("1.36.4", "1.39.1")).Warnings.Error(), ":5:23: Kubernetes 1.39.1 is newer than 1.38")
	assert.Contains(t, Load(t, Pair+"network: {cni: none}").Warnings.Error(), "no node becomes Ready")
}

func loadWithFile(t *testing.T, clusterText, name, text string) (*cluster.Cluster, error) {
	path := Write(t, clusterText)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(text), 0o644))
	return cluster.Load(path)
}

func TestEvenEtcdMemberCountIsOnlyAWarningOnceTheClusterHasACA(t *testing.T) {
	c, err := loadWithFile(t, Pair+"  - {name: cp2, roles: [control-plane]}", "cluster.lock", "version: 1\r\nca: sha256:"+strings.Repeat("AB", 32))
	require.NoError(t, err)
	assert.Contains(t, c.Warnings.Error(), "even number")
	assert.Equal(t, "sha256:"+strings.Repeat("ab", 32), c.Lock.CA)
}

func TestLoadReportsInvalidLockFile(t *testing.T) {
	for text, want := range map[string]string{
		"version: 4\nfuture: true":           "cluster.lock:1:10: a newer bootsmith",
		"version: 1\nca: abc":                "cluster.lock:2:5: ca is not sha256",
		"version: 1\n<<<<<<< HEAD\nca: a: b": "Git merge conflict",
		"version: 2\ngenerations: {w1: 0}":   "cluster.lock:2:",
		"":                                   "cluster.lock:1:1: the file is empty",
	} {
		_, err := loadWithFile(t, Pair, "cluster.lock", text)
		assert.ErrorContains(t, err, want)
	}
}

func TestLoadReadsFilesRelativeToClusterYAML(t *testing.T) {
	c, err := loadWithFile(t, Pair+"files: [{path: /etc/x, file: x}]", "x", "\x00\xff\r\n")
	require.NoError(t, err)
	assert.Equal(t, "\x00\xff\r\n", c.Files[0].Content, "a file is copied as it is")

	c, err = loadWithFile(t, Pair+"units: [{name: a.service, file: x}]", "x", "\ufeff[Service]\r\nExecStart=a\r\n[Install]\r\nWantedBy=a.target\r\n")
	require.NoError(t, err)
	assert.Equal(t, "[Service]\nExecStart=a\n[Install]\nWantedBy=a.target\n", c.Units[0].Content)
	assert.True(t, *c.Units[0].Enabled)

	_, err = loadWithFile(t, Pair+"files: [{path: /etc/x, file: x}]", "x", "#!/bin/sh\r\n")
	assert.ErrorContains(t, err, "CRLF")
}

func TestSchemaWorksInAnotherValidator(t *testing.T) {
	text, err := cluster.Schema()
	require.NoError(t, err)
	assert.Contains(t, string(text), "A virtual IP (VIP), held by kube-vip")
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("cluster.json", document))
	schema, err := compiler.Compile("cluster.json")
	require.NoError(t, err)
	validate := func(text string) error {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(text), &value))
		return schema.Validate(value)
	}

	examples, err := filepath.Glob("../examples/*/cluster.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		assert.NoError(t, validate(Read(t, example)), example)
	}
	for _, bad := range []string{pairWith("fcos", "windows"), pairWith("name: test\n", ""), Pair + "netwrok: {}", withPatch("kubelet: {maxPod: 1}"), withPatch("kubelet: {clusterDomain: a}")} {
		assert.Error(t, validate(bad), bad)
	}
}
