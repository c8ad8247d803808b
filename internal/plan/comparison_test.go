package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// A machine is a node that has booted from a config. Its Node is a fake cluster's, and its files are the test's own.
type machine struct {
	*testing.T
	state  pki.State
	name   string
	fake   *fakecluster.Cluster
	booted unpack.Machine
	files  nodespec.Files
	units  map[string]string
	read   []string
	// says has more lines for inspect.sh to print.
	says string
}

func (m *machine) load(text string) *cluster.Cluster {
	c := testkit.Load(m, text)
	_, err := m.state.Update(c, time.Now())
	require.NoError(m, err)
	return c
}

func boot(t *testing.T, name, text string) *machine {
	m := &machine{T: t, name: name, fake: fakecluster.New(t), files: nodespec.Files{}}
	c := m.load(text)
	renderer, err := render.New(c, &m.state)
	require.NoError(t, err)
	for _, node := range c.Nodes {
		config, err := renderer.Node(node)
		require.NoError(t, err)
		m.fake.Boot(config.Data)
		if node.Name == name {
			m.booted, err = unpack.Config(config.Data)
			require.NoError(t, err)
			m.write(addressFile, node.Address)
		}
	}
	m.fake.UpdateNode(name, func(n *core.Node) { n.Status.NodeInfo.OSImage = "Fedora CoreOS " + bootedImage })
	m.units = maps.Clone(m.booted.Units)
	for path := range m.booted.Files {
		m.files[path] = m.booted.File(path)
	}
	for _, file := range nodespec.ReadSettings(m.booted.Files).Downloads {
		m.write("/usr/local/bin/"+file.Name, file.SHA256)
	}
	first := m.compare(text)
	m.write(writtenDigest, first.Spec.Digest())
	maps.Copy(m.files, first.derived)
	return m
}

const bootedImage = "44.20260707.3.1"

func (m *machine) write(path, content string) {
	m.files[path] = nodefiles.File{Path: path, Mode: 0o644, Content: content}
}

// compare plays the node's part. In place of kubeadm, it derives an API server pod that mounts /etc/own, and holds the
// API server's section of the config.
func (m *machine) compare(text string) *Comparison {
	c := m.load(text)
	describer, err := nodespec.NewDescriber(c, &m.state)
	require.NoError(m, err)
	n := Node{Name: m.name, Source: c.Nodes[map[string]int{"cp1": 0, "w1": 1}[m.name]]}
	spec, err := describer.Spec(n.Source)
	require.NoError(m, err)
	client, err := live.New(c, &m.state, live.Options{Now: time.Now(), Lifetime: time.Hour, Network: m.fake.Network()})
	require.NoError(m, err)
	require.NoError(m, client.Connect(m.Context()))
	n.Live, err = client.Refresh(m.Context(), live.Node{Name: m.name})
	require.NoError(m, err)

	var inspection strings.Builder
	for path, file := range m.files {
		digest := digestOf(file.Content)
		if strings.Contains(path, "/bin/") {
			digest = file.Content
		}
		fmt.Fprintf(&inspection, "file %o %s %s\n", file.Mode, digest, path)
	}
	for name, state := range m.units {
		fmt.Fprintf(&inspection, "unit %s %s\n", name, state)
	}
	inspection.WriteString(m.says)
	comparison, read := Compare(spec, n), nodespec.Files{}
	for _, path := range comparison.TakeInspection(inspection.String()) {
		m.read, read[path] = append(m.read, path), m.files[path]
	}
	require.NoError(m, comparison.TakeFiles(read))
	if comparison.CanDerive() {
		made := nodespec.Files{"/etcd-image": {Content: "registry.k8s.io/etcd:3.6.8-0\n"}}
		if pod := manifestOf("kube-apiserver"); m.name == "cp1" {
			made[pod] = nodefiles.File{Path: pod, Content: fmt.Sprintf(
				"metadata:\n  labels:\n    a: b\nspec: {containers: [{command: [%q]}], volumes: [{hostPath: {path: /etc/own}}]}\n",
				spec.Kubeadm.Cluster.Section("apiServer"))}
		}
		comparison.TakeDerived(made)
	}
	return comparison
}

func (m *machine) plan(text string) Node { return m.compare(text).Node() }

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
		"containerd's root":     {"w1", pair, patch("containerd: {root: /var/c}"), Reboot, "containerd kubelet"},
		"a module's options":    {"w1", pair, pair + file("/etc/modprobe.d/a.conf", "a"), Reboot, ""},
		"a newer OS":            {"w1", pair, pair + "versions: {fcos: 44.20260802.3.1}", Reboot, ""},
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
			// Only this test's kubeadm mounts the file, and only the state knows the label.
			if name != "a mounted file" && name != "a label" {
				offline, err := CompareConfig(m.compare(test.after).Spec, m.booted, bootedImage)
				require.NoError(t, err)
				assert.Equal(t, plan.Text(), offline.Node().Text(), "diff and apply disagree")
			}
			shown, err := json.Marshal(plan)
			require.NoError(t, err)
			assert.NotRegexp(t, "hunter|PRIVATE KEY", string(shown))
			assert.False(t, slices.ContainsFunc(m.read, func(path string) bool { return strings.HasSuffix(path, ".key") || path == "/etc/s" }), m.read)
		})
	}
}

func TestHandEditIsNamedAndPutBack(t *testing.T) {
	m := boot(t, "w1", testkit.Pair)
	m.write("/etc/modules-load.d/bootsmith.conf", "edited\n")
	m.write("/usr/local/bin/kubelet", "another")
	m.units["zincati.service"] = "enabled"
	observed := m.compare(testkit.Pair)
	assert.True(t, observed.Node().Modified)
	d := observed.difference()
	assert.Equal(t, []string{"/etc/modules-load.d/bootsmith.conf"}, d.paths())
	assert.Equal(t, "kubelet", d.downloads[0].Name)
	assert.Equal(t, []string{"zincati.service"}, d.mask)
}

func TestTheAddressOfAnEarlierBootIsNoHandEdit(t *testing.T) {
	const file = "/var/lib/bootsmith/preflight.yaml"
	m := boot(t, "cp1", testkit.Pair)
	made := m.compare(testkit.Pair).derived[file].Content
	earlier := strings.Replace(made, `advertiseAddress: "10.0.0.11"`, `advertiseAddress: "10.0.0.99"`, 1)
	require.NotEqual(t, made, earlier)
	m.write(file, earlier)
	assert.Equal(t, Unchanged, m.plan(testkit.Pair).Cost)
}

func TestWhatTheConfigNoLongerHasIsRemoved(t *testing.T) {
	m := boot(t, "w1", testkit.Pair+"files: [{path: /etc/a, content: a}]\nunits: [{name: iscsid.service}, {name: sshd.service, masked: true}]\nntp: [a.example.org]")
	m.write("/etc/somebodys", "a")
	observed := m.compare(testkit.Pair)
	d := observed.difference()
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
	m.fake.UpdateNode("w1", func(node *core.Node) {
		node.Labels = map[string]string{"bootsmith/pool-proof": "a", "node-role.kubernetes.io/old": ""}
		node.ManagedFields = []meta.ManagedFieldsEntry{{
			Manager: "bootsmith", FieldsV1: meta.NewFieldsV1(`{"f:metadata": {"f:labels": {"f:bootsmith/pool-proof": {}, "f:node-role.kubernetes.io/old": {}}}}`),
		}}
	})
	observed := m.compare(testkit.Pair)
	assert.Equal(t, []string{"- label node-role.kubernetes.io/old"}, observed.Metadata().lines())
}

func TestADollarInAMirrorsURLReachesTheNodeAsItIs(t *testing.T) {
	text := testkit.Pair + "mirrors: {files: 'https://acct.blob.core.windows.net/$root'}\n"
	m := boot(t, "w1", strings.Replace(text, "1.36.4", "1.35.8", 1))
	script := m.compare(text).DownloadInput()[0].Content + `printf %s "$DOWNLOADS"`
	downloads, err := exec.Command("sh", "-c", script).Output()
	require.NoError(t, err)
	assert.Contains(t, string(downloads), " https://acct.blob.core.windows.net/$root/")
	assert.NotContains(t, string(downloads), `\`)
}

// A difference here would make the first apply rewrite these files on every control plane.
func TestKubeadmsConfigsAreThoseThatTheBootScriptWrites(t *testing.T) {
	script, err := os.ReadFile("../../templates/scripts/control-plane.sh")
	require.NoError(t, err)
	edits := regexp.MustCompile(`sed ("(?:s/\^  advertiseAddress|/\^etcd:).*?[/}]") `).FindAllStringSubmatch(string(script), -1)
	require.Len(t, edits, 2)
	for _, text := range []string{testkit.Pair, testkit.Pair + "  - {name: e1, roles: [etcd], address: 10.0.0.31}\n"} {
		for _, address := range []string{"10.0.0.11", "fd00::11", "2001:db8::1"} {
			m := boot(t, "cp1", text)
			m.write(addressFile, address)
			c := m.compare(text)
			input := m.booted.Files[nodespec.KubeadmConfig]
			for i, file := range []string{"kubeadm.yaml", "preflight.yaml"} {
				sed := exec.Command("sh", "-c", "sed "+edits[i][1])
				sed.Stdin, sed.Env = strings.NewReader(input), []string{"NODE_IP=" + address, "ETCD_TAG=" + c.Spec.EtcdTag}
				output, err := sed.Output()
				require.NoError(t, err)
				input = string(output)
				assert.Equal(t, input, c.derived[nodespec.VarDir+file].Content)
			}
		}
	}
}

func FuzzInspection(f *testing.F) {
	f.Add("file 644 abc /etc/a b\nunit a.service enabled\nswitching\n")
	f.Fuzz(func(t *testing.T, output string) {
		c := &Comparison{files: map[string]fileState{}, units: map[string]string{}, bootKeys: map[string][]string{}}
		c.TakeClients(output)
		for _, path := range c.TakeInspection(output) {
			require.True(t, strings.HasPrefix(path, "/"))
		}
	})
}
