package render_test

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/pki"
)

// The seed is fixed, so that CI fails only on a change. -rapid.seed and -rapid.checks try others.
func init() {
	for name, value := range map[string]string{"rapid.seed": "20270301", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Pieces that mean something to a shell, systemd, YAML, TOML, a URL, sed or a template.
var pieces = []string{
	"a", "Z", "0", " ", "  ", "\t", "\n", "\n\n", "\r\n", "'", `"`, `\`, "`id`", "$(id)", "${HOME}", "$$", "%n", "%", "%20", "+", "&", ";", "|", "#", " #",
	": ", "- ", "---\n", "...", "{{ x }}", "{%", "[", "]", "*a", "!x", "=", ",", "no", "null", "~", "1.30", "007", "0x1f", "1e3", "52:54:00:12:34:56", "2027-03-01",
	"é", "日本", "😀", "\u2028", "\u0085", "\x00", "\x1b", "\x7f", "\ufeff", "AT_BOOT_IMAGE", "$(NAME)", "<<",
}

var (
	anyText = rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 8), func(p []string) string { return strings.Join(p, "") })
	// Mostly valid, so that the clusters that they go in are mostly accepted.
	lineText = rapid.Map(anyText, strings.NewReplacer("\n", "", "\r", "", "\t", "", "\x00", "", "\x1b", "", "\x7f", "", "\u0085", "").Replace)
	word     = rapid.SampledFrom([]string{"a", "no", "y", "null", "007", "1.30", "1e3", "0x1f", "on", "2027-03-01", "true", "1-2", "e5"})
)

// texts holds the user-supplied strings of one generated cluster.
type texts struct {
	file, path, flag, setting, password, label string
}

func drawCluster(t *rapid.T) (string, texts) {
	x := texts{
		anyText.Draw(t, "file"), "/etc/x" + lineText.Draw(t, "path"), lineText.Draw(t, "flag"), anyText.Draw(t, "setting"),
		rapid.StringOfN(rapid.RuneFrom([]rune("a$&*;!=+,~")), 1, 8, -1).Draw(t, "password"), word.Draw(t, "label"),
	}
	pick := func(name string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, name) }
	systems, address := profile.Names(profile.OSes()), pick("family", "10.0.0.%d", "fd77::%d", "host%d.example.com")
	text := fmt.Sprintf("apiVersion: bootsmith/v1\nname: %s\nos: %s\nplatform: %s\nkubernetes: {version: %s}\nnetwork: {cni: %s}\nendpoint: {%s}\nnodes:\n",
		pick("name", "a", "no", "007", "1e3"), pick("os", systems...), pick("platform", profile.Names(profile.Platforms())...),
		pick("version", "1.34.11", "1.36.4", "1.31.4, binaries: preinstalled"), pick("cni", "flannel", "calico", "none"),
		pick("endpoint", "", "host: api.example.com", "host: api.example.com, port: 443", "host: no", fmt.Sprintf("vip: '"+address+"'", 99)))
	roles := rapid.SliceOfN(rapid.SampledFrom([]string{"worker", "worker", "etcd", "control-plane", "etcd, worker", "control-plane, etcd, worker"}), 0, 3).Draw(t, "roles")
	for i, role := range append([]string{"control-plane, etcd"}, roles...) {
		text += fmt.Sprintf("  - {name: %s, roles: [%s], address: '"+address+"', os: %s, arch: %s, labels: {key: %q}, taints: ['key=%[6]s:NoSchedule']}\n",
			[]string{`"null"`, "1e3", "on.example.com", "y"}[i], role, i+1, pick("node os", append(systems, "")...), pick("arch", "amd64", "arm64"), x.label)
	}
	q := strconv.QuoteToASCII
	return text + fmt.Sprintf(`files: [{path: %s, content: %s}]
etcd: {extraArgs: {log-outputs: %s}}
proxy: {http: %s}
patches:
  - kubelet: {providerID: %s}
    kubeadm: {cluster: {scheduler: {extraArgs: [{name: master, value: %[3]s}], extraEnvs: [{name: A, value: %[5]s}]}}}
    containerd: {plugins: {io.containerd.grpc.v1.cri: {registry: {configs: {%[5]s: {auth: {password: %[5]s}}}}}}}
`, q(x.path), q(x.file), q(x.flag), q("http://me:"+x.password+"@proxy"), q(x.setting)), x
}

func TestEveryAcceptedClusterRendersValidConfigsWithItsTextIntact(t *testing.T) {
	file, accepted, tried := filepath.Join(t.TempDir(), "cluster.yaml"), 0, 0
	rapid.Check(t, func(t *rapid.T) {
		tried++
		text, x := drawCluster(t)
		require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
		var refused cluster.Problems
		c, err := cluster.Load(file)
		if err != nil {
			require.ErrorAs(t, err, &refused)
			return
		}
		c.UserData.Inline = profile.Platforms()[c.Platform].UserDataVisible
		configs, err := tryRender(c, &pki.State{})
		if err != nil {
			require.ErrorAs(t, err, &refused)
			require.ErrorContains(t, err, "the limit on aws", "nothing else is left to refuse")
			return
		}
		accepted++
		for _, node := range c.Nodes {
			m := Decode(t, configs[node.Name].Data)
			if packed := configs[node.Name].UserData; packed != nil {
				require.Equal(t, m, Decode(t, packed))
			}
			checkWellFormed(t, m)
			checkTexts(t, node, m, x)
		}
	})
	t.Logf("%d of %d clusters were accepted", accepted, tried)
	require.Greater(t, accepted, tried/4)
}

func checkWellFormed(t *rapid.T, m Machine) {
	for path, file := range m.Files {
		switch {
		case strings.HasPrefix(path, "/etc/x"):
		case strings.HasSuffix(path, ".sh"):
			require.Equal(t, assets.Read("scripts/"+filepath.Base(path)), file.Content, "scripts are the same on every node")
		case strings.HasSuffix(path, ".yaml"):
			for text := range strings.SplitAfterSeq(file.Content, "\n---\n") {
				converted, err := yaml.YAMLToJSONStrict([]byte(text))
				require.NoError(t, err, path)
				var object struct{ APIVersion, Kind string }
				require.NoError(t, json.Unmarshal(converted, &object))
				require.NotEmpty(t, object.Kind, path)
			}
		case strings.HasSuffix(path, ".key") && !strings.HasSuffix(path, "/sa.key"):
			_, err := tls.X509KeyPair([]byte(m.Files[strings.TrimSuffix(path, "key")+"crt"].Content), []byte(file.Content))
			require.NoError(t, err, path)
		}
	}
}

func checkTexts(t *rapid.T, node cluster.Node, m Machine, x texts) {
	require.Equal(t, x.file, m.Files[x.path].Content)
	require.Equal(t, node.Name+"\n", m.Files["/etc/hostname"].Content)
	require.Equal(t, "http://me:"+x.password+"@proxy", env(m, "proxy.env")["HTTPS_PROXY"])
	var containerd map[string]any
	require.NoError(t, toml.Unmarshal([]byte(m.Files["/etc/containerd/config.toml"].Content), &containerd))
	require.Equal(t, x.setting, dig(containerd, "plugins", "io.containerd.grpc.v1.cri", "registry", "configs", x.setting, "auth", "password"))

	if node.Has(cluster.RoleEtcd) {
		pod := m.Files["/etc/bootsmith/etcd.yaml"].Content
		require.Contains(t, document(t, pod, "Pod", "spec", "containers", 0, "command"), "--log-outputs="+strings.ReplaceAll(x.flag, "$", "$$"))
		require.Len(t, regexp.MustCompile(`(?m)^ *[a-z]*: AT_BOOT_\w+$`).FindAllString(pod, -1), 8, "what etcd.sh replaces")
	}
	kind := "JoinConfiguration"
	if node.Has(cluster.RoleControlPlane) {
		kind = "InitConfiguration"
		scheduler := document(t, m.Files[kubeadmFile].Content, "ClusterConfiguration", "scheduler")
		require.Equal(t, x.flag, dig(scheduler, "extraArgs", -1, "value"))
		require.Equal(t, x.setting, dig(scheduler, "extraEnvs", 0, "value"))
	} else if !node.Has(cluster.RoleWorker) {
		return
	}
	registration := document(t, m.Files[kubeadmFile].Content, kind, "nodeRegistration")
	require.Equal(t, node.Name, dig(registration, "name"))
	require.Equal(t, x.label, dig(registration, "taints", 0, "value"))
	require.Equal(t, "key="+x.label, dig(registration, "kubeletExtraArgs", 0, "value"))
	require.Equal(t, x.setting, document(t, m.Files[kubeletFile].Content, "KubeletConfiguration", "providerID"))
}
