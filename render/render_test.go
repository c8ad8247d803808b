package render_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

var today = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func tryRender(c *cluster.Cluster, state *pki.State) (map[string]render.Config, error) {
	if _, err := state.Update(c, today); err != nil {
		return nil, err
	}
	renderer, err := render.New(c, state)
	if err != nil {
		return nil, err
	}
	configs := map[string]render.Config{}
	for _, node := range c.Configured() {
		if configs[node.Name], err = renderer.Node(node); err != nil {
			return nil, err
		}
	}
	return configs, nil
}

func renderAll(t *testing.T, text string, state *pki.State) map[string]render.Config {
	t.Helper()
	c := Load(t, text)
	download.PinStandIns(c)
	require.NoError(t, c.ReadSecrets(func(s cluster.Secret) (string, error) { return "the secret in " + s.Env, nil }))
	configs, err := tryRender(c, state)
	require.NoError(t, err)
	return configs
}

// machines renders a cluster.yaml with new keys, and returns the decoded configs by node or pool name.
func machines(t *testing.T, text string) map[string]Machine {
	t.Helper()
	decoded := map[string]Machine{}
	for name, config := range renderAll(t, text, &pki.State{}) {
		decoded[name] = Decode(t, config.Data)
	}
	return decoded
}

// on returns the cluster.yaml text with another OS and platform.
func on(system, platform, text string) string {
	return strings.NewReplacer("os: fcos", "os: "+system, "platform: metal", "platform: "+platform).Replace(text)
}

// env parses a systemd environment file in /etc/bootsmith, and undoes bootsmith's quoting.
func env(m Machine, file string) map[string]string {
	values := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\w+)="(.*)"$`).FindAllStringSubmatch(m.Files["/etc/bootsmith/"+file].Content, -1) {
		values[match[1]] = regexp.MustCompile(`\\(.)`).ReplaceAllString(match[2], "$1")
	}
	return values
}

// document returns the value at path in the first document of the given kind in a YAML stream.
func document(t require.TestingT, stream, kind string, path ...any) any {
	for text := range strings.SplitAfterSeq(stream, "\n---\n") {
		var value any
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
		if value.(map[string]any)["kind"] == kind {
			return dig(value, path...)
		}
	}
	require.Fail(t, "no "+kind)
	return nil
}

func dig(value any, path ...any) any {
	for _, step := range path {
		if key, ok := step.(string); ok {
			value = value.(map[string]any)[key]
		} else {
			list := value.([]any)
			value = list[(step.(int)+len(list))%len(list)] // -1 is the last
		}
	}
	return value
}

const (
	kubeadmFile = "/etc/bootsmith/kubeadm.yaml"
	kubeletFile = "/etc/kubernetes/kubelet.conf.d/50-bootsmith.conf"
)

func TestSampleClustersRenderStablyAndKeepCAKeysOnControlPlanes(t *testing.T) {
	examples, err := filepath.Glob("../examples/*/cluster.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, file := range append(examples, Inputs(t, "testdata", "clusters/*.yaml")...) {
		dir, err := filepath.Abs(filepath.Dir(file))
		require.NoError(t, err)
		t.Run(filepath.Base(dir)+"/"+filepath.Base(file), func(t *testing.T) {
			// The text is loaded from a temporary directory, so the files that it names need absolute paths.
			checkRendersStablyAndConfinesKeys(t, strings.ReplaceAll(Read(t, file), " file: ", " file: "+dir+"/"))
		})
	}
}

// checkRendersStablyAndConfinesKeys checks that neither a second render nor a new worker changes
// any existing config, and that only control planes get the cluster's CA and signing keys.
func checkRendersStablyAndConfinesKeys(t *testing.T, text string) {
	var state pki.State
	first := renderAll(t, text, &state)
	assert.Equal(t, first, renderAll(t, text, &state))
	// Until then, its control planes carry the names that no pool may take.
	if len(Load(t, text).Pools) > 0 {
		lifecycle.Of(&state).MarkRunning()
		first = renderAll(t, text, &state)
	}
	grown := renderAll(t, strings.Replace(text, "\nnodes:\n", "\nnodes:\n  - {name: added, address: 172.31.0.9}\n", 1), &state)
	require.Contains(t, grown, "added")
	delete(grown, "added")
	assert.Equal(t, first, grown)

	c := Load(t, text)
	secrets := Decode(t, first[c.Nodes[0].Name].Data).Files // each of these clusters lists a control plane first
	for _, node := range c.Configured() {
		var contents strings.Builder
		for _, file := range Decode(t, first[node.Name].Data).Files {
			contents.WriteString(file.Content)
			if strings.Contains(file.Content, "PRIVATE KEY") {
				assert.Equal(t, 0o600, file.Mode)
			}
		}
		for _, name := range []string{"ca.key", "etcd/ca.key", "front-proxy-ca.key", "sa.key", "encryption.yaml"} {
			assert.Equal(t, node.Has(cluster.RoleControlPlane), strings.Contains(contents.String(), secrets["/etc/kubernetes/pki/"+name].Content), "%s on %s", name, node.Name)
		}
	}
}

func TestEndpointDecidesHowNodesReachTheAPIServer(t *testing.T) {
	const internal = "api.bootsmith.internal"
	for endpoint, want := range map[string][3]string{
		"{}":                                 {internal + ":6443", "10.0.0.11", "@live 10.0.0.11 cp2.example.com 10.0.0.13"},
		"{vip: 10.0.0.10}":                   {internal + ":6443", "10.0.0.11", "10.0.0.10 @live 10.0.0.11 cp2.example.com 10.0.0.13"},
		"{host: 10.0.0.5}":                   {internal + ":6443", "10.0.0.11", "10.0.0.5"},
		"{host: 10.0.0.5, port: 443}":        {internal + ":443", "10.0.0.5", "10.0.0.5"},
		"{host: api.example.com}":            {"api.example.com:6443", "10.0.0.11", "api.example.com"},
		"{host: api.example.com, port: 443}": {"api.example.com:443", "", ""},
		"{host: cp2.example.com}":            {internal + ":6443", "10.0.0.11", "cp2.example.com"},
	} {
		m := machines(t, Pair+"  - {name: cp2, roles: [control-plane], address: cp2.example.com}\n  - {name: cp3, roles: [control-plane], address: 10.0.0.13}\nendpoint: "+endpoint)
		assert.Equal(t, want, [3]string{
			document(t, m["cp1"].Files[kubeadmFile].Content, "ClusterConfiguration", "controlPlaneEndpoint").(string),
			env(m["cp1"], "node.env")["API_TARGETS"], env(m["w1"], "node.env")["API_TARGETS"],
		}, endpoint)
		assert.Equal(t, strings.Contains(want[2], "@live"), m["w1"].Files["/etc/bootsmith/failover.sh"].Content != "", endpoint)
	}
}

func TestKubeVIPGetsItsInterfaceAndMountsOnlyRenderedFiles(t *testing.T) {
	m := machines(t, Pair+"endpoint: {vip: 10.0.0.10, interface: bond0}")["cp1"]
	pod := m.Files["/etc/bootsmith/kube-vip.yaml"].Content
	assert.Contains(t, document(t, pod, "Pod", "spec", "containers", 0, "env"), map[string]any{"name": "vip_interface", "value": "bond0"})
	for _, volume := range document(t, pod, "Pod", "spec", "volumes").([]any) {
		assert.Contains(t, m.Files, dig(volume, "hostPath", "path"), "kube-vip must mount only files that the config writes")
	}
	assert.Contains(t, document(t, m.Files[kubeadmFile].Content, "ClusterConfiguration", "apiServer", "certSANs"), "10.0.0.10")
}

func TestClusterDNSAddressIsInTheServiceCIDR(t *testing.T) {
	m := machines(t, Pair+"network: {services: [10.8.4.0/22]}")["cp1"]
	assert.Equal(t, []any{"10.8.4.10"}, document(t, m.Files[kubeadmFile].Content, "KubeletConfiguration", "clusterDNS"))
}

func TestKubeletGetsOnlyLabelsThatItMaySet(t *testing.T) {
	m := machines(t, Pair+`  - {name: w2, labels: {node-role.kubernetes.io/worker: "", foo.k8s.io/a: b, node.kubernetes.io/c: d, topology.kubernetes.io/zone: e, notkubernetes.io/f: g}}`)
	assert.Equal(t, "node.kubernetes.io/c=d,notkubernetes.io/f=g,topology.kubernetes.io/zone=e",
		document(t, m["w2"].Files[kubeadmFile].Content, "JoinConfiguration", "nodeRegistration", "kubeletExtraArgs", 0, "value"))
}

func TestClusterTrafficBypassesTheProxyAndItsPasswordStaysPrivate(t *testing.T) {
	m := machines(t, Pair+"endpoint: {host: api.example.com}\nproxy: {http: 'http://me:pa$$@proxy:3128', noProxy: ['*.corp.example.com']}")["w1"]
	values := env(m, "proxy.env")
	assert.Equal(t, "http://me:pa$$@proxy:3128", values["https_proxy"])
	assert.Equal(t, values["no_proxy"], values["NO_PROXY"])
	assert.Subset(t, strings.Split(values["NO_PROXY"], ","),
		strings.Fields("localhost .svc .cluster.local api.example.com 10.0.0.11 10.0.0.21 10.244.0.0/16 10.96.0.0/12 .corp.example.com"))
	for path, file := range m.Files {
		assert.True(t, file.Mode == 0o600 || !strings.Contains(file.Content, "me:pa"), path)
	}
}

func TestDownloadsAndImagesUseTheMirrorsAndTheNodeArchitecture(t *testing.T) {
	m := machines(t, on("debian", "metal", Pair)+`  - {name: arm, arch: arm64}
mirrors: {files: "https://files.example.com/k8s/", registries: {ghcr.io: "http://harbor.example.com:5000/v2/gh/", "*": "https://cache.example.com"}}`)
	downloads := strings.Fields(env(m["arm"], "node.env")["DOWNLOADS"])
	require.Len(t, downloads, 18)
	assert.Equal(t, []string{"kubeadm", profile.Artifacts()["kubeadm"].Pins["1.36.4"]["arm64"][len("sha256:"):],
		"https://files.example.com/k8s/dl.k8s.io/release/v1.36.4/bin/linux/arm64/kubeadm"}, downloads[:3])
	assert.NotContains(t, strings.Join(downloads, " "), "amd64")
	for dir, want := range map[string]string{
		"ghcr.io":                 `[host."http://harbor.example.com:5000/v2/gh"]`,
		"_default":                `[host."https://cache.example.com/v2"]`,
		"harbor.example.com:5000": `server = "http://harbor.example.com:5000"`,
	} {
		assert.Contains(t, m["arm"].Files["/etc/containerd/certs.d/"+dir+"/hosts.toml"].Content, want)
	}
	assert.Equal(t, "harbor.example.com:5000/gh/flannel-io/flannel",
		document(t, m["cp1"].Files["/etc/bootsmith/addons/flannel/kustomization.yaml"].Content, "Kustomization", "images", 0, "newName"))
}

func TestUnpinnedDownloadErrorSuggestsTheLockCommand(t *testing.T) {
	text := strings.Replace(Pair, "1.36.4", "1.37.3", 1)
	_, err := tryRender(Load(t, text), &pki.State{})
	assert.ErrorContains(t, err, ":5:23: no digest is pinned for kubeadm 1.37.3 (amd64), kubectl")
	assert.ErrorContains(t, err, "bootsmith lock")

	m := machines(t, strings.Replace(text, "1.37.3", "1.37.3, binaries: preinstalled", 1))
	assert.Empty(t, env(m["w1"], "node.env")["DOWNLOADS"])
}

func TestPatchesReachTheirNodesInOrder(t *testing.T) {
	configs := renderAll(t, Pair+`  - {name: w2, os: ubuntu}
patches:
  - kubelet: {maxPods: 50}
    kubeProxy: {mode: nftables}
    kubeadm: {cluster: {apiServer: {extraArgs: [{name: v, value: 2}]}}}
  - roles: [worker]
    kubelet: {maxPods: 60, serverTLSBootstrap: true}
    containerd: {plugins: {io.containerd.grpc.v1.cri: {max_concurrent_downloads: 9}}}
    butane: {storage: {files: [{path: /etc/resolv.conf, mode: 0640, contents: {inline: mine}}]}}
    cloudInit: {runcmd: [echo first]}
  - nodes: [W2]
    kubelet: {maxPods: 70}
`, &pki.State{})
	m := map[string]Machine{}
	for name, pods := range map[string]float64{"cp1": 50, "w1": 60, "w2": 70} {
		m[name] = Decode(t, configs[name].Data)
		assert.Equal(t, pods, document(t, m[name].Files[kubeletFile].Content, "KubeletConfiguration", "maxPods"))
		assert.Equal(t, name == "cp1", strings.Contains(m[name].Files[kubeletFile].Content, "tlsCertFile"))
	}
	stream := m["cp1"].Files[kubeadmFile].Content
	assert.Equal(t, "nftables", document(t, stream, "KubeProxyConfiguration", "mode"))
	assert.Equal(t, "encryption-provider-config", document(t, stream, "ClusterConfiguration", "apiServer", "extraArgs", 0, "name"))
	assert.Equal(t, "2", document(t, stream, "ClusterConfiguration", "apiServer", "extraArgs", -1, "value"))

	var containerd map[string]any
	require.NoError(t, toml.Unmarshal([]byte(m["w1"].Files["/etc/containerd/config.toml"].Content), &containerd))
	cri := dig(containerd, "plugins", "io.containerd.grpc.v1.cri")
	assert.Equal(t, int64(9), dig(cri, "max_concurrent_downloads"))
	assert.Equal(t, true, dig(cri, "containerd", "runtimes", "runc", "options", "SystemdCgroup"))
	assert.Equal(t, File{Mode: 0o640, Content: "mine"}, m["w1"].Files["/etc/resolv.conf"])
	assert.NotContains(t, m["cp1"].Files, "/etc/resolv.conf")
	assert.Contains(t, string(configs["w2"].Data), "runcmd:\n- \"echo first\"\n")
}

func TestUserFilesOverrideOSDefaultsButNotBootsmithFiles(t *testing.T) {
	m := machines(t, on("flatcar", "metal", Pair)+"files: [{path: /etc/flatcar/update.conf, content: mine}]\nunits: [{name: locksmithd.service}]")["w1"]
	assert.Equal(t, "mine", m.Files["/etc/flatcar/update.conf"].Content)
	assert.Contains(t, m.Enabled, "locksmithd.service")
	assert.NotContains(t, m.Masked, "locksmithd.service")

	for extra, want := range map[string]string{
		"files: [{path: /etc/kubernetes/pki/ca.crt}]":                                    ":9:16: \"/etc/kubernetes/pki/ca.crt\" collides",
		"files: [{path: /etc/kubernetes}]":                                               "which bootsmith writes",
		"files: [{path: /etc/systemd/system/kubelet.service}]":                           ":9:16: ",
		"files:\n- {path: /etc/a}\n- {path: /etc/a, roles: [worker]}":                    ":11:10: \"/etc/a\" collides with \"/etc/a\", which line 10",
		"files:\n- {path: /etc/a/b}\n- {path: /etc/a}":                                   ":11:10: ",
		"units:\n- {name: a.service}\n- {name: a.service}":                               ":11:10: ",
		"patches: [{butane: {storage: {links: [{path: /etc/sysctl.d, target: /var}]}}}]": ":9:46: ",
	} {
		_, err := tryRender(Load(t, Pair+extra), &pki.State{})
		assert.ErrorContains(t, err, want)
	}
}

const threeControlPlanes = Pair + `  - {name: cp2, roles: [control-plane], address: 10.0.0.12}
  - {name: cp3, roles: [control-plane], address: 10.0.0.13}
`

func TestConfigsOfARunningClusterCannotBootstrap(t *testing.T) {
	var state pki.State
	before := renderAll(t, Pair, &state)
	assert.Equal(t, "cp1=https://10.0.0.11:2380", env(Decode(t, before["cp1"].Data), "node.env")["FOUNDERS"])
	lifecycle.Of(&state).MarkRunning()
	assert.Empty(t, env(Decode(t, renderAll(t, Pair, &state)["cp1"].Data), "node.env")["FOUNDERS"])
	for _, config := range renderAll(t, threeControlPlanes, &state) {
		assert.Empty(t, env(Decode(t, config.Data), "node.env")["FOUNDERS"])
	}
}
