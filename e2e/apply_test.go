package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

func applyNow(t *testing.T, c *lab.Cluster) string {
	t.Helper()
	c.WriteSpec()
	start := time.Now()
	said, err := c.TryBootsmith("apply", "--yes", "--health-timeout", "2m", "--timeout", "3m")
	require.NoError(t, err, said)
	for line := range strings.Lines(said) {
		if strings.Contains(line, ": up to date, after") {
			t.Log(strings.TrimSpace(line))
		}
	}
	t.Logf("apply took %s", time.Since(start).Round(time.Second))
	return said
}

func checkUpToDate(t *testing.T, c *lab.Cluster) {
	t.Helper()
	said, err := c.TryBootsmith("apply")
	assert.NoError(t, err)
	assert.Contains(t, said, "Nothing to do.")
	assert.Empty(t, kubectl(t, c, "-n", "kube-system", "get", "pods", "-l", "bootsmith/helper", "-o", "name"))
}

func configStates(t *testing.T, c *lab.Cluster) (states string) {
	var status struct{ Nodes []struct{ Config string } }
	require.NoError(t, json.Unmarshal([]byte(c.Bootsmith("status", "--json")), &status))
	for _, node := range status.Nodes {
		states += node.Config + " "
	}
	return strings.TrimSpace(states)
}

func awaitConfigStates(t *testing.T, c *lab.Cluster, want string) {
	t.Helper()
	lab.Eventually(t, time.Minute, "the nodes to be "+want, func() error {
		if got := configStates(t, c); got != want {
			return fmt.Errorf("they are %s", got)
		}
		return nil
	})
}

func checkRetired(t *testing.T, m *lab.Machine) {
	t.Helper()
	lab.Eventually(t, time.Minute, m.Name+" to stop and delete its keys", func() error {
		_, err := m.Try("! test -e /var/lib/kubelet/pki && ! test -e /etc/kubernetes && ! systemctl is-enabled kubelet && ! pidof kubelet")
		return err
	})
}

// managedFiles lists what a config puts on a node, and what the node makes from it, less its keys and certificates.
const managedFiles = `for file in $(find /etc/bootsmith /etc/systemd/system /etc/containerd /etc/sysctl.d /etc/site /etc/kubernetes/kubelet.conf.d /etc/kubernetes/manifests \
  /usr/local/bin /opt/cni/bin /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env ! -type d 2>/dev/null | sort); do
  echo "$file $(stat -c %a "$file") $(grep -av -e bootsmith/renewed -e ^VALID_ -e ^FOUND -e initial-cluster-token "$file" 2>/dev/null | tr ' "' '\n\n' | sort | sha256sum | cut -c -12)"
done`

const (
	siteFiles = `
files: [{path: /etc/site/a, content: one}, {path: /etc/site/b, content: hunter2, mode: "0600"}]
units: [{name: old.service, content: "[Service]\nExecStart=sleep 9999\n[Install]\nWantedBy=multi-user.target\n"}]
manifests:
  - content: "{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: default}}"
  - content: "{apiVersion: v1, kind: Namespace, metadata: {name: old}}"
`
	changedSiteFiles = `
endpoint: {sans: [api.example.org]}
files: [{path: /etc/site/b, content: hunter3, mode: "0600"}, {path: /etc/sysctl.d/80-site.conf, content: "net.ipv4.tcp_syn_retries = 4\n"}]
units: [{name: new.service, content: "[Service]\nExecStart=sleep 9998\n[Install]\nWantedBy=multi-user.target\n"}]
manifests: [{content: "{apiVersion: v1, kind: ConfigMap, metadata: {name: new, namespace: default}}"}]
etcd: {extraArgs: {quota-backend-bytes: 4000000000}}
`
	settingPatches = `
  - kubelet: {maxPods: 77}
    kubeadm: {cluster: {apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}}}
`
)

// The control plane is provisioned by Ignition, and the worker by cloud-init.
func TestApplyMakesAPairEqualToAFreshOne(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", More: siteFiles, Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane", Host: 11},
		{Name: "w1", Host: 21, OS: "ubuntu", More: "labels: {old: a, node-role.kubernetes.io/old: a}, taints: [old=a:PreferNoSchedule]"},
	}})
	c.PowerOn()
	waitReady(t, c)
	cp1, w1, step := c.Machines["cp1"], c.Machines["w1"], inOrder(t)

	step("a fresh cluster is up to date", func(t *testing.T) {
		checkUpToDate(t, c)
		awaitConfigStates(t, c, "current current")
	})
	step("every kind of change", func(t *testing.T) {
		kubectl(t, c, "label", "node", "w1", "by-hand=kept")
		c.More, c.Nodes[1].More = changedSiteFiles, "labels: {new: b}, taints: [new=b:PreferNoSchedule]"
		c.Patches = settingPatches + "    kubeProxy: {iptables: {syncPeriod: 31s}}\n    containerd: {plugins: {io.containerd.grpc.v1.cri: {max_concurrent_downloads: 5}}}\n"
		c.WriteSpec()
		assert.Equal(t, "outdated outdated", configStates(t, c))
		_, err := c.TryBootsmith("apply", "--yes")
		assert.ErrorContains(t, err, "the Namespace old")
		kubectl(t, c, "annotate", "namespace", "old", "bootsmith/keep=true")
		_, err = c.TryBootsmith("apply")
		assert.ErrorContains(t, err, "add --yes")
		said := applyNow(t, c)
		assert.Contains(t, said, "--event-ttl=2h")
		assert.NotContains(t, said, "hunter")

		assert.Equal(t, "77 b kept new", get(t, c, "default", "node/w1", `{.status.capacity.pods} {.metadata.labels.new} {.metadata.labels.by-hand} {.spec.taints[*].key}`))
		assert.NotContains(t, get(t, c, "default", "node/w1", "{.metadata.labels}"), "old")
		assert.Equal(t, "configmap/kube-root-ca.crt\nconfigmap/new", kubectl(t, c, "get", "configmaps", "-o", "name"))
		assert.Equal(t, "Active", get(t, c, "default", "namespace/old", "{.status.phase}"))
		assert.Contains(t, get(t, c, "kube-system", "configmap/kube-proxy", "{.data}"), "syncPeriod: 31s")
		on(t, cp1, "curl -fsS --cacert /etc/kubernetes/pki/ca.crt --connect-to ::127.0.0.1 https://api.example.org:6443/livez; grep -q 4000000000 /proc/$(pidof etcd)/cmdline")
		assert.Equal(t, "inactive\nactive\n4", on(t, w1, "systemctl is-active old new || true; cat /proc/sys/net/ipv4/tcp_syn_retries"))
		checkUpToDate(t, c)
		assert.Equal(t, "current current", configStates(t, c))
	})
	step("a hand edit is put back", func(t *testing.T) {
		on(t, w1, "echo edited >/etc/sysctl.d/80-site.conf; echo '# edited' >>/var/lib/kubelet/config.yaml; sed -i 's/^maxPods.*/maxPods: 5/' /var/lib/kubelet/config.yaml")
		awaitConfigStates(t, c, "current modified")
		assert.Regexp(t, `(?s)w1: .*modified by hand.*- edited.*- maxPods: 5`, applyNow(t, c))
		assert.Equal(t, "current current", configStates(t, c))
	})
	step("logs and support", func(t *testing.T) {
		assert.Contains(t, c.Bootsmith("logs", "w1", "bootsmith"), "change applied")
		assert.Contains(t, c.Bootsmith("logs", "cp1", "etcd", "--lines", "1000"), "4000000000")
		archive := filepath.Join(t.TempDir(), "support.tar.gz")
		c.Bootsmith("support", "--to", archive)
		all := lab.Run(t, "tar", "-xzOf", archive)
		assert.Contains(t, all, "Started kubelet")
		assert.NotRegexp(t, "hunter|PRIVATE KEY", all)
	})
	step("a removed worker stays away", func(t *testing.T) {
		applied := []string{on(t, cp1, managedFiles), on(t, w1, managedFiles)}
		c.Bootsmith("remove", "w1")
		checkRetired(t, w1)
		cp1.PowerOff()
		w1.PowerOff()

		require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, "state")))
		require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, "out")))
		require.NoError(t, os.Remove(filepath.Join(c.Dir, "cluster.lock")))
		c.Bootsmith("lock")
		c.Bootsmith("render")
		c.Use("cp1")
		cp1.Wipe(c.Config("cp1"))
		w1.Wipe(c.Config("w1"))
		c.PowerOn()
		waitReady(t, c)
		assert.Equal(t, on(t, cp1, managedFiles), applied[0])
		assert.Equal(t, on(t, w1, managedFiles), applied[1])
	})
}

func TestApplyRollsBackByItself(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "debian", Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane", Host: 11}, {Name: "w1", Host: 21, OS: "flatcar"}}})
	c.PowerOn()
	waitReady(t, c)
	w1, step := c.Machines["w1"], inOrder(t)
	checkRolledBack := func(t *testing.T, node, patch, overruled, want string) {
		before := on(t, c.Machines[node], managedFiles)
		c.Patches, c.More = "  - "+patch, "ignoreChecks: ['"+overruled+"']"
		c.WriteSpec()
		_, err := c.TryBootsmith("apply", "--yes")
		require.ErrorContains(t, err, node+" has rolled back")
		assert.ErrorContains(t, err, want)
		assert.Equal(t, before, on(t, c.Machines[node], managedFiles))
		c.Patches, c.More = "", ""
		c.WriteSpec()
		checkUpToDate(t, c)
	}
	step("the only API server", func(t *testing.T) {
		checkRolledBack(t, "cp1", flagsPatch("apiServer", "no-such-flag=1"), "kube-apiserver:no-such-flag", "unknown flag: --no-such-flag")
	})
	step("a worker's kubelet", func(t *testing.T) {
		checkRolledBack(t, "w1", "{roles: [worker], kubelet: {cpuManagerPolicyOptions: {full-pcpus-only: 'true'}}}", "kubelet:cpuManagerPolicyOptions", "unsupported options")
		assert.Empty(t, get(t, c, "default", "node/w1", "{.spec.unschedulable}"))
	})
	step("a power cut, with the operator gone", func(t *testing.T) {
		before := on(t, w1, managedFiles)
		c.Patches = "  - {roles: [worker], kubelet: {maxPods: 66}}"
		c.WriteSpec()
		stop := c.StartBootsmith("apply", "--yes")
		lab.Eventually(t, time.Minute, "w1 to be switched", func() error {
			_, err := w1.Try("until grep -q crash /var/lib/bootsmith/apply/waiting; do sleep 0.05; done")
			return err
		})
		w1.PowerOff()
		stop()
		w1.PowerOn()
		w1.WaitForLog(t, "change reverted the switch was cut short")
		c.WaitReady(t)
		assert.Equal(t, before, on(t, w1, managedFiles))
	})
	step("killed at random moments", func(t *testing.T) {
		seed := uint64(time.Now().Unix())
		t.Logf("seed %d", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		c.Patches, c.More = settingPatches, changedSiteFiles
		c.WriteSpec()
		// Each kill falls soon after one of the rollout's three stages has begun.
		for _, stage := range [][2]string{
			{"cp1", "test -e /var/lib/bootsmith/apply/state"},
			{"cp1", adminKubectl + "-n kube-system get configmap kubeadm-config -o yaml | grep -q event-ttl"},
			{"w1", "test -e /var/lib/bootsmith/apply"},
		} {
			stop := c.StartBootsmith("apply", "--yes")
			lab.Eventually(t, 3*time.Minute, stage[1], func() error {
				_, err := c.Machines[stage[0]].Try(stage[1])
				return err
			})
			time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
			stop()
			lab.Eventually(t, 2*time.Minute, "cp1 to get as far as it can by itself", func() error {
				_, err := c.Machines["cp1"].Try("cd /var/lib/bootsmith; { ! test -e apply/state || grep -q confirmation apply/waiting; } && " + adminKubectl + "get --raw /readyz")
				return err
			})
		}
		applyNow(t, c)
		checkUpToDate(t, c)
		assert.Equal(t, "77 77", get(t, c, "default", "nodes", "{..capacity.pods}"))
	})
}

func TestApplyChangesAClusterOfTheLastReleaseWithNoOutage(t *testing.T) {
	c := bootWithRelease(t, parts.LastRelease)
	// The nodes are current only for as long as no script or unit has changed since that release.
	lab.Eventually(t, time.Minute, "every node to report its files as it got them", func() error {
		states := configStates(t, c)
		if strings.Contains(states, "unknown") || strings.Contains(states, "modified") {
			return fmt.Errorf("they are %s", states)
		}
		return nil
	})
	checkApplyCausesNoOutage(t, c)
}

func TestApplyChangesAClusterOfTheFirstReleaseWithNoOutage(t *testing.T) {
	c := bootWithRelease(t, parts.FirstRelease)
	assert.Equal(t, "unknown unknown unknown unknown unknown", configStates(t, c))
	checkApplyCausesNoOutage(t, c)
}

// bootWithRelease boots five nodes from an earlier release's configs, and hands the cluster to the current bootsmith.
func bootWithRelease(t *testing.T, release parts.Part) *lab.Cluster {
	nodes := append(controlPlanes(3), lab.Node{Name: "w1", Host: 21}, lab.Node{Name: "w2", Host: 22, OS: "ubuntu"})
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "fcos", Release: &release, Nodes: nodes})
	c.PowerOn()
	waitReady(t, c)
	c.Release = nil
	return c
}

func checkApplyCausesNoOutage(t *testing.T, c *lab.Cluster) {
	startPod(t, c, "one", "w1")
	startPod(t, c, "two", "w2")
	waitToReach(t, c, "one", "two")
	containers := func() string { return get(t, c, "default", "pods", "{..containerID}") }
	before, id := containers(), checkOneCluster(t, c, "cp1", "cp2", "cp3")

	checkNoOutage := pollAPI(t, c, 11, 12, 13)
	c.Patches = settingPatches
	applyNow(t, c)
	checkNoOutage()
	assert.Equal(t, "77 77 77 77 77", get(t, c, "default", "nodes", "{..capacity.pods}"))
	for _, name := range []string{"cp1", "cp2", "cp3"} {
		on(t, c.Machines[name], "grep -q event-ttl=2h /proc/$(pidof kube-apiserver)/cmdline")
	}
	assert.Equal(t, before, containers())
	assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
	waitToReach(t, c, "two", "one")
	checkUpToDate(t, c)
	assert.Equal(t, "current current current current current", configStates(t, c))
}
