package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// A fakeHost answers the scripts that only read. In place of kubeadm, it derives an API server pod that mounts
// /etc/own and holds the API server's section of the config.
type fakeHost struct {
	files map[string]nodefiles.File
	units map[string]string
	read  []string
}

func (h *fakeHost) Run(_ context.Context, argv []string, stdin []byte, stdout io.Writer) error {
	var output []byte
	var files []nodefiles.File
	switch argv[5] {
	case "inspect":
		for path, file := range h.files {
			output = fmt.Appendf(output, "file %o %s %s\n", file.Mode, map[bool]string{true: file.Content, false: digestOf(file.Content)}[strings.Contains(path, "/bin/")], path)
		}
		for name, state := range h.units {
			output = fmt.Appendf(output, "unit %s %s\n", name, state)
		}
	case "read":
		for path := range strings.Lines(string(stdin)) {
			h.read, files = append(h.read, strings.TrimSpace(path)), append(files, h.files[strings.TrimSpace(path)])
		}
		output = archive(files)
	case "derive":
		input, _ := extract(string(stdin))
		if _, section, isControlPlane := strings.Cut(input["/kubeadm.yaml"].Content, "apiServer:\n  certSANs"); isControlPlane {
			section, _, _ = strings.Cut(section, "\napiVersion")
			files = append(files, nodefiles.File{Path: manifestsDir + "kube-apiserver.yaml", Content: fmt.Sprintf(
				"metadata:\n  labels:\n    a: b\nspec: {containers: [{command: [%q]}], volumes: [{hostPath: {path: /etc/own}}]}\n", section)})
		}
		output = archive(append(files, nodefiles.File{Path: "etcd-image", Content: "registry.k8s.io/etcd:3.6.8-0\n"}))
	}
	_, err := stdout.Write(output)
	return err
}

type machine struct {
	*testing.T
	state pki.State
	name  string
	host  fakeHost
	node  core.Node
}

func (m *machine) target(text string) Target {
	c := testkit.Load(m, text)
	_, err := m.state.Update(c, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	require.NoError(m, err)
	renderer, err := render.New(c, &m.state)
	require.NoError(m, err)
	t := Target{Topology: topology.Of(c), Node: c.Nodes[map[string]int{"cp1": 0, "w1": 1}[m.name]], Live: live.NodeOf(&m.node)}
	t.Topology.EtcdTag = lifecycle.Of(&m.state).EtcdTag(c)
	config, err := renderer.Node(t.Node)
	require.NoError(m, err)
	t.Config, err = unpack.Config(config.Data)
	require.NoError(m, err)
	return t
}

func boot(t *testing.T, name, text string) *machine {
	m := &machine{T: t, name: name, host: fakeHost{files: map[string]nodefiles.File{}}}
	m.node.Name, m.node.Status.NodeInfo.Architecture, m.node.Status.NodeInfo.OSImage = name, "amd64", "Fedora CoreOS 44.20260707.3.1"
	target := m.target(text)
	m.node.Labels, m.host.units = maps.Clone(target.Node.Labels), maps.Clone(target.Config.Units)
	m.write(addressFile, target.Node.Address)
	m.write(writtenDigest, Digest(target.Config))
	for path, content := range target.Config.Files {
		m.host.files[path] = nodefiles.File{Path: path, Mode: target.Config.Modes[path], Content: content}
	}
	for _, file := range downloadsOf(target.Config.Files) {
		m.write("/usr/local/bin/"+file.name, file.digest)
	}
	observed, err := Observe(t.Context(), &m.host, target)
	require.NoError(t, err)
	maps.Copy(m.host.files, observed.derived)
	return m
}

func (m *machine) write(path, content string) {
	m.host.files[path] = nodefiles.File{Path: path, Mode: 0o644, Content: content}
}

func (m *machine) observe(text string) (Target, Observation) {
	t := m.target(text)
	observed, err := Observe(m.Context(), &m.host, t)
	require.NoError(m, err)
	return t, observed
}

func (m *machine) plan(text string) NodePlan {
	t, observed := m.observe(text)
	return observed.Plan(t)
}

func TestEachChangeHasItsCost(t *testing.T) {
	const pair = testkit.Pair
	const unit = `units: [{name: a.service, content: "[Service]\nExecStart=a /etc/a\n[Install]\nWantedBy=multi-user.target"}]` + "\n"
	file := func(path, content string) string {
		return fmt.Sprintf("files: [{path: %s, content: %q}]\n", path, content)
	}
	patch := func(text string) string { return pair + "patches: [{" + text + "}]\n" }
	for name, test := range map[string]struct {
		node, before, after string
		cost                Cost
		restarts            string
	}{
		"nothing":               {"cp1", pair, pair, Unchanged, ""},
		"a file":                {"w1", pair, pair + file("/etc/motd", "a"), Nothing, ""},
		"a removed file":        {"w1", pair + file("/etc/motd", "a"), pair, Nothing, ""},
		"a mirror":              {"w1", pair, pair + "mirrors: {registries: {quay.io: 'https://m.example.org'}}", Nothing, ""},
		"a label":               {"w1", pair, strings.Replace(pair, "name: w1", "name: w1, labels: {node-role.kubernetes.io/a: b}", 1), Nothing, ""},
		"a unit's file":         {"w1", pair + unit + file("/etc/a", "1"), pair + unit + file("/etc/a", "2"), Restart, "a.service"},
		"a kubelet setting":     {"w1", pair, patch("kubelet: {maxPods: 50}"), Restart, "kubelet"},
		"a proxy":               {"w1", pair, pair + "proxy: {http: 'http://a:hunter2@proxy'}", Restart, "containerd kubelet"},
		"an API flag":           {"cp1", pair, patch("kubeadm: {cluster: {apiServer: {extraArgs: [{name: v, value: 2}]}}}"), Restart, "kube-apiserver"},
		"a mounted file":        {"cp1", pair + file("/etc/own/a", "1"), pair + file("/etc/own/a", "2"), Restart, "kube-apiserver"},
		"a SAN":                 {"cp1", pair, pair + "endpoint: {sans: [a.example.org]}", Restart, "kube-apiserver"},
		"an etcd flag":          {"cp1", pair, pair + "etcd: {extraArgs: {snapshot-count: 5}}", Restart, "etcd"},
		"the CPU manager":       {"w1", pair, patch("kubelet: {cpuManagerPolicy: static, reservedSystemCPUs: '0'}"), Drain, "kubelet"},
		"a minor version":       {"w1", strings.Replace(pair, "1.36.4", "1.35.8", 1), pair, Drain, "containerd kubelet"},
		"containerd's root":     {"w1", pair, patch("containerd: {root: /var/c}"), Rebooting, "containerd kubelet"},
		"a module's options":    {"w1", pair, pair + file("/etc/modprobe.d/a.conf", "a"), Rebooting, ""},
		"a newer OS":            {"w1", pair, pair + "versions: {fcos: 44.20260802.3.1}", Rebooting, ""},
		"an older OS":           {"w1", pair, pair + "versions: {fcos: 43.20260101.3.1}", Unchanged, ""},
		"a Butane patch":        {"w1", pair, patch("butane: {kernel_arguments: {should_exist: [a]}}"), Replacement, ""},
		"another address":       {"w1", pair, strings.Replace(pair, "10.0.0.21", "10.0.0.22", 1), Replacement, ""},
		"another OS":            {"w1", pair, strings.Replace(pair, "fcos", "flatcar", 1), Replacement, ""},
		"a disk":                {"w1", pair, strings.Replace(pair, "name: w1", "name: w1, mac: 52:54:00:00:00:01, disk: /dev/sda", 1), Replacement, ""},
		"a secret":              {"w1", pair + "files: [{path: /etc/s, content: hunter1, mode: '0600'}]", pair + "files: [{path: /etc/s, content: hunter2, mode: '0600'}]", Nothing, ""},
		"another node's change": {"cp1", pair, patch("nodes: [w1], kubelet: {maxPods: 50}"), Unchanged, ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := boot(t, test.node, test.before)
			plan := m.plan(test.after)
			assert.Equal(t, test.cost, plan.Cost, plan)
			assert.Equal(t, test.restarts, strings.Join(plan.Restarts, " "))
			assert.False(t, plan.Modified)
			shown, err := json.Marshal(plan)
			require.NoError(t, err)
			assert.NotRegexp(t, "hunter|PRIVATE KEY", string(shown))
			assert.False(t, slices.ContainsFunc(m.host.read, func(path string) bool { return strings.HasSuffix(path, ".key") || path == "/etc/s" }), m.host.read)
		})
	}
}

func TestHandEditIsNamedAndPutBack(t *testing.T) {
	m := boot(t, "w1", testkit.Pair)
	m.write("/etc/modules-load.d/bootsmith.conf", "edited\n")
	m.write("/usr/local/bin/kubelet", "another")
	m.host.units["zincati.service"] = "enabled"
	target, observed := m.observe(testkit.Pair)
	assert.True(t, observed.Plan(target).Modified)
	d := observed.difference(target)
	assert.Equal(t, []string{"/etc/modules-load.d/bootsmith.conf"}, d.paths())
	assert.Equal(t, "kubelet", d.downloads[0].name)
	assert.Equal(t, []string{"zincati.service"}, d.mask)
}

func TestWhatTheConfigNoLongerHasIsRemoved(t *testing.T) {
	m := boot(t, "w1", testkit.Pair+"files: [{path: /etc/a, content: a}]\nunits: [{name: iscsid.service}, {name: sshd.service, masked: true}]\nntp: [a.example.org]")
	m.write("/etc/somebodys", "a")
	target, observed := m.observe(testkit.Pair)
	d := observed.difference(target)
	assert.Equal(t, []string{"/etc/a", "/etc/chrony.conf"}, d.drop)
	assert.Equal(t, []string{"iscsid.service"}, d.disable)
	assert.Equal(t, []string{"sshd.service"}, d.unmask)
}

func TestAnotherClustersKeysAreNeverOverwritten(t *testing.T) {
	m := boot(t, "cp1", testkit.Pair)
	m.write("/etc/kubernetes/pki/encryption.yaml", "another key")
	plan := m.plan(testkit.Pair)
	assert.Equal(t, Replacement, plan.Cost)
	assert.Contains(t, plan.Reason, "encryption.yaml")
}

func TestALabelThatLeftClusterYAMLIsDroppedButARenewedPoolProofIsNot(t *testing.T) {
	m := boot(t, "w1", testkit.Pair)
	m.node.Labels = map[string]string{"bootsmith/pool-proof": "a", "node-role.kubernetes.io/old": ""}
	m.node.ManagedFields = []meta.ManagedFieldsEntry{{
		Manager: "bootsmith", FieldsV1: meta.NewFieldsV1(`{"f:metadata": {"f:labels": {"f:bootsmith/pool-proof": {}, "f:node-role.kubernetes.io/old": {}}}}`),
	}}
	target, observed := m.observe(testkit.Pair)
	assert.Equal(t, []string{"- label node-role.kubernetes.io/old"}, observed.metadata(target).lines())
}
