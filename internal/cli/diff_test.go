package cli_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/plan"
)

const needsChange = "Running machines need this change"

func diffAsJSON(t *testing.T, file string) (report plan.Report, verdicts map[string]plan.Kind) {
	t.Helper()
	text := mustRun(t, file, "diff", "--json")
	assert.NotContains(t, text, ": null")
	require.NoError(t, json.Unmarshal([]byte(text), &report))
	verdicts = map[string]plan.Kind{}
	for _, node := range report.Nodes {
		verdicts[node.Name] = node.Kind
	}
	return report, verdicts
}

func TestDiffWithoutOutputKnowsWhichNodesAreNew(t *testing.T) {
	file := Write(t, Pair+"pools: [{name: general}]\n")
	mustRun(t, file, "render")
	require.NoError(t, os.RemoveAll(outPath(file)))
	rewrite(t, file, strings.Replace(Pair, "w1", "w2", 1))
	said := mustRun(t, file, "diff")
	for _, want := range []string{"New, to be provisioned: w2\n", "`bootsmith remove`: w1\n", "`bootsmith revoke`: general\n"} {
		assert.Contains(t, said, want)
	}
}

func TestDiffUsesTheDigestsInTheState(t *testing.T) {
	file := Write(t, Pair)
	mustRun(t, file, "render")
	require.NoError(t, os.Rename(outPath(file), outPath(file)+".old"))
	assert.Contains(t, mustRun(t, file, "diff", "--exit-code"), "No config has changed since the last render.")

	rewrite(t, file, strings.Replace(Pair, "name: w1,", "name: w1, labels: {rack: a},", 1))
	_, verdicts := diffAsJSON(t, file)
	assert.Equal(t, map[string]plan.Kind{"cp1": plan.Same, "w1": plan.Changed}, verdicts)

	mustRun(t, file, "render") // as a colleague, with an output of their own
	said := mustRun(t, file, "diff", "-o", outPath(file)+".old")
	assert.Contains(t, said, "is behind the state, as when a colleague has rendered since: w1\n")
	assert.NotContains(t, said, needsChange)
}

func TestDiffKnowsWhatIsAppliedOncePerCluster(t *testing.T) {
	const manifest = "manifests: [{content: '{apiVersion: v1, kind: Namespace, metadata: {name: one}}'}]\n"
	for _, change := range []struct {
		to, component string
		reprovision   bool
	}{
		{strings.Replace(manifest, "one", "two", 1), "manifests", false},
		{"", "manifests", false},
		{manifest + "network: {cni: calico}\n", "cni", false},
		{manifest + "patches: [{kubeProxy: {mode: ipvs}}]\n", "kube-proxy", false},
		{manifest + "patches: [{kubeadm: {cluster: {proxy: {disabled: true}}}}]\n", "kube-proxy", false},
		{manifest + "patches: [{kubeadm: {cluster: {dns: {imageTag: v1.12.0}}}}]\n", "coredns", false},
		{manifest + "patches: [{kubelet: {maxPods: 60}}]\n", "kubelet-config", true},
		{"ntp: [ntp.example.com]\n", "manifests", true},
	} {
		file := Write(t, Pair+manifest)
		mustRun(t, file, "render")
		rewrite(t, file, Pair+change.to)
		assert.Contains(t, mustRun(t, file, "diff"), change.component+"\n  A running cluster gets it from `bootsmith apply`.")
		if change.component == "cni" {
			continue // a running cluster refuses another CNI
		}

		rewrite(t, file, Pair+manifest)
		mustRun(t, file, "render", "--running")
		rewrite(t, file, Pair+change.to)
		said := mustRun(t, file, "diff")
		assert.Regexp(t, "Applied once per cluster.* "+change.component+"\n", said)
		assert.Equal(t, change.reprovision, strings.Contains(said, needsChange), said)
		assert.NotContains(t, said, "need nothing")
	}
}

func TestDiffReportsDeliveryOnlyChanges(t *testing.T) {
	text := strings.Replace(Pair, "metal", "openstack", 1)
	file := Write(t, text)
	mustRun(t, file, "render")
	rewrite(t, file, text+"userData: {pointer: 'https://configs.example.com'}\n")
	assert.Contains(t, mustRun(t, file, "diff"), "Changed only in how the config reaches them, so running machines need nothing: cp1, w1\n")
}

func TestDiffAndExplainHidePrivateFilesAtAnyPath(t *testing.T) {
	const text = Pair + `  - {name: w2, mac: "52:54:00:00:00:22", address: 10.0.0.22, interfaces: [{addresses: [10.0.0.22/24], mtu: MTU}]}
  - {name: w3, os: debian}
mirrors: {registries: {docker.io: "https://mirrorMTU.example.com"}}
files:
  - {path: /etc/containerd/certs.d/r.example.com/hosts.toml, mode: "0600", content: CANARY}
  - {path: /etc/NetworkManager/system-connections/wifi.nmconnection, mode: "0600", content: CANARY}
  - {path: /etc/NetworkManager/system-connections/bootsmith-vpn.nmconnection, mode: "0600", content: "[connection]\nid=bootsmith-vpn\nuuid=1\n[vpn]\npin=CANARY\n"}
  - {path: /etc/chrony.conf, mode: "0640", content: CANARY}
  - {path: /etc/systemd/system/app.service, mode: "0600", content: "[Unit]\nDescription=CANARY\n[Service]\nExecStart=a\n"}
patches:
  - cloudInit: {write_files: [{path: /etc/app, permissions: "0600", content: CANARY}]}
  - roles: [control-plane]
    containerd: {plugins: {io.containerd.grpc.v1.cri: {registry: {configs: {r.example.com: {auth: {username: CANARY}}}}}}}
`
	file := Write(t, strings.NewReplacer("CANARY", "firstCanary", "MTU", "1400").Replace(text))
	mustRun(t, file, "render")
	explained := mustRun(t, file, "explain", "w2")
	assert.Regexp(t, `r.example.com/hosts.toml +whatever you put in it`, explained)
	rewrite(t, file, strings.NewReplacer("CANARY", "otherCanary", "MTU", "9000").Replace(text))
	for _, said := range []string{mustRun(t, file, "diff"), mustRun(t, file, "diff", "--json")} {
		assert.NotContains(t, explained+said, "Canary")
		assert.Contains(t, said, "+ mtu=9000", "bootsmith's own files are shown")
		assert.Contains(t, said, "mirror9000.example.com/v2")
	}
}

func TestDiffExitCodeAndJSON(t *testing.T) {
	const text = Pair + "files: [{path: /etc/motd, content: \"hello\\n\", nodes: [w1]}]\n"
	file := Write(t, text)
	mustRun(t, file, "render")
	mustRun(t, file, "diff", "--exit-code")
	report, _ := diffAsJSON(t, file)
	assert.False(t, report.Differs)

	rewrite(t, file, strings.Replace(text, "hello", "goodbye", 1))
	assert.Equal(t, result{1, mustRun(t, file, "diff"), ""}, run(file, "diff", "--exit-code"))
	r := run(file, "diff", "--exit-code", "--json")
	assert.Equal(t, 1, r.status)
	assert.JSONEq(t, `{"differs": true, "running": false, "cluster": [], "nodes": [
		{"name": "cp1", "pool": false, "verdict": "unchanged", "cost": "unchanged", "out": "present", "changes": []},
		{"name": "w1", "pool": false, "verdict": "reprovision", "cost": "nothing", "out": "present", "changes": [
			{"subject": "/etc/motd", "summary": "changed", "secret": false, "lines": ["- hello", "+ goodbye"]}]}]}`, r.stdout)

	rewrite(t, file, text+"netwrok: {}\n")
	assert.Contains(t, run(file, "diff", "--exit-code").stderr, "unknown key", "an error is still reported")
}

func TestDiffAndUpgradeNameWhatTheNextVersionDrops(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+"etcd: {extraArgs: {experimental-memory-mlock: true}}\n")
		for _, command := range []string{"diff", "upgrade"} {
			assert.Contains(t, s.ok(command), `change this before you upgrade to Kubernetes 1.37: etcd 3.7 has no flag "experimental-memory-mlock"`)
		}
	})
}
