package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
	"example.com/bootsmith/internal/dev/testkit"
)

var systems = []string{"fcos", "flatcar", "ubuntu", "debian", "rocky"}

func usesIgnition(system string) bool { return system == "fcos" || system == "flatcar" }

// render renders a cluster.yaml in a temporary directory, and returns that directory.
func render(t *testing.T, text string) (dir string) {
	dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(text), 0o644))
	lab.Run(t, lab.Bootsmith(), "render", "-f", filepath.Join(dir, "cluster.yaml"))
	return dir
}

func header(system, kubernetes string) string {
	return fmt.Sprintf("apiVersion: bootsmith/v1\nname: lab\nos: %s\nplatform: metal\nkubernetes: {%s}\n", system, kubernetes)
}

// Each node is named after its roles: c for control plane, e for etcd and w for worker.
const everyRole = `
endpoint: {vip: 10.0.0.10}
ntp: [ntp.example.com]
proxy: {http: "http://proxy.example.com:3128"}
sshKeys: [` + sshKey + `]
nodes:
  - {name: c, roles: [control-plane], address: 10.0.0.11}
  - {name: cew, roles: [control-plane, etcd, worker], address: cew.example.com}
  - {name: e, roles: [etcd], address: 10.0.0.13}
  - {name: ew, roles: [etcd, worker], address: 10.0.0.14}
  - {name: w, address: 10.0.0.15, labels: {rack: 07}, taints: [a=no:NoExecute]}
patches:
  - kubelet: {maxPods: 200, shutdownGracePeriod: 30s, systemReserved: {cpu: 500m}}
    kubeProxy: {mode: nftables}
    kubeadm:
      cluster: {apiServer: {extraArgs: [{name: v, value: 2}]}, dns: {imageTag: v1.12.1}}
      init: {timeouts: {controlPlaneComponentHealthCheck: 8m}}
      join: {nodeRegistration: {kubeletExtraArgs: [{name: v, value: 2}]}}
`

// These validators exit 0 on warnings, so the tests treat any output except the success line as a failure.
const (
	verifyUnits = `cd /etc/systemd/system
systemd-analyze verify --man=no $(ls -d bootsmith*.* | sed '/[.]d$/d; s/@/@0/') kubelet.service containerd.service 2>&1
shellcheck --shell sh --severity error /etc/bootsmith/*.sh
`
	validateCloudConfig = "cloud-init schema --config-file " + lab.SeedFile + " 2>&1 | grep -vx 'Valid schema .*' || true\n"
	validateKubeadm     = "kubeadm config validate --config /etc/bootsmith/kubeadm.yaml 2>&1\n"
)

// inspect gives a config to the real Ignition or cloud-init, then runs a script on the result.
func inspect(t *testing.T, site *lab.Site, system string, config []byte, kubernetes, script string) string {
	t.Helper()
	m := site.NewMachine(t, "inspected", system, 2, config)
	m.AddToImage(parts.Kubernetes(kubernetes).Path("bin", "kubeadm"), "/usr/bin/kubeadm")
	m.AddToImage(parts.Kubernetes(kubernetes).Path("bin", "kubectl"), "/usr/bin/kubectl")
	m.AddToImage(parts.Shellcheck.Path("bin", "shellcheck"), "/usr/bin/shellcheck")
	out, err := m.Inspect(script)
	require.NoError(t, err)
	return strings.TrimSpace(out)
}

func validateIgnition(t *testing.T, config []byte) {
	t.Helper()
	out, err := lab.TryWithInput(string(config), parts.Ignition.Path("bin", "ignition-validate"), "-")
	assert.NoError(t, err)
	assert.Empty(t, out)
}

func TestRealConsumersAcceptEveryOSAndRole(t *testing.T) {
	for _, system := range systems {
		t.Run(system, func(t *testing.T) {
			site, dir := lab.NewSite(t), render(t, header(system, "version: 1.34.11")+everyRole)
			for _, node := range []string{"c", "cew", "e", "ew", "w"} {
				config, script := lab.Config(t, dir, node), verifyUnits
				if usesIgnition(system) {
					validateIgnition(t, config)
				} else {
					script += validateCloudConfig
				}
				assert.Empty(t, inspect(t, site, system, config, lab.KubernetesVersion(), script), node)
			}
			versions := slices.Compact(append(slices.Clone(parts.PackagedKubernetes), lab.KubernetesVersion()))
			for _, version := range versions {
				dir := render(t, header(system, "binaries: preinstalled, version: "+version)+everyRole)
				for _, node := range []string{"c", "cew", "ew", "w"} {
					assert.Equal(t, "ok", inspect(t, site, system, lab.Config(t, dir, node), version, validateKubeadm), "%s with kubeadm %s", node, version)
				}
			}
		})
	}
}

func TestKubeadmAcceptsEveryAddressFamily(t *testing.T) {
	site := lab.NewSite(t)
	for _, network := range []string{
		`{pods: ["fd00:1::/56"], nodeMask: 72}`,
		`{pods: ["fd00:1::/56", 10.0.0.0/8], services: ["fd00:2::/108", 172.16.0.0/12]}`,
		`{pods: [10.1.0.0/28, "fd00:1::/124"], nodeMask: 28, nodeMaskIPv6: 124, services: [10.2.0.0/28, "fd00:2::/124"]}`,
	} {
		for _, version := range parts.PackagedKubernetes {
			dir := render(t, header("fcos", "binaries: preinstalled, version: "+version)+"nodes: [{name: c, roles: [control-plane]}]\nnetwork: "+network)
			assert.Equal(t, "ok", inspect(t, site, "fcos", lab.Config(t, dir, "c"), version, validateKubeadm), network)
		}
	}
}

func TestRealConsumersAcceptTheSampleClusters(t *testing.T) {
	site := lab.NewSite(t)
	for _, file := range testkit.Inputs(t, renderTestdata, "clusters/*.yaml") {
		dir := render(t, testkit.Read(t, file)) // the lab has no uplink, so this also shows that render works offline
		for _, row := range strings.Split(lab.Run(t, lab.Bootsmith(), "nodes", "-f", filepath.Join(dir, "cluster.yaml")), "\n")[1:] {
			node, system := strings.Fields(row)[0], strings.Fields(row)[3]
			config, script := lab.Config(t, dir, node), verifyUnits+validateKubeadm
			if usesIgnition(system) {
				validateIgnition(t, config)
			} else {
				config = []byte(testkit.Read(t, filepath.Join(dir, "out", "nodes", node+".yaml")))
				script = validateCloudConfig + script
			}
			// kubeadm warns if the cluster's Kubernetes version is newer than its own.
			assert.Regexp(t, `^(.*WARNING: Kubernetes version is greater.*\n)?ok$`, inspect(t, site, system, config, lab.KubernetesVersion(), script), "%s of %s", node, file)
		}
	}
}

// This test proves that the validators in the tests above can fail.
func TestRealConsumersRejectBrokenConfigs(t *testing.T) {
	site, dir := lab.NewSite(t), render(t, header("debian", "version: 1.34.11")+everyRole)
	for want, edit := range map[string][2]string{
		"manage_etc_host": {"manage_etc_hosts:", "manage_etc_host:"},
		"Restar":          {"Restart=on-failure", "Restar=on-failure"},
		"SC2068":          {`mkdir -p "$BIN_DIR"`, `mkdir -p $@`},
		"criSockt":        {"criSocket:", "criSockt:"},
	} {
		config := strings.Replace(string(lab.Config(t, dir, "w")), edit[0], edit[1], 1)
		assert.Contains(t, inspect(t, site, "debian", []byte(config), lab.KubernetesVersion(), "set +e\n"+validateCloudConfig+verifyUnits+validateKubeadm+"true"), want)
	}
}
