package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/internal/dev/testkit"
)

// whileRunning runs a command, and meanwhile does what the machines' own hardware would.
func whileRunning(t *testing.T, c *lab.Cluster, meanwhile func(), args ...string) string {
	c.WriteSpec()
	var said string
	done := make(chan error, 1)
	go func() {
		var err error
		said, err = c.TryBootsmith(args...)
		done <- err
	}()
	meanwhile()
	require.NoError(t, <-done)
	return said
}

func TestApplyUpdatesRebootsAndReplacesMachines(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "debian", Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane", Host: 11}, {Name: "w1", Host: 21, OS: "fcos"}, {Name: "w2", Host: 22, OS: "flatcar"},
	}})
	w1, w2, step := c.Machines["w1"], c.Machines["w2"], inOrder(t)
	w1.AddTraits(lab.RPMOSTree)
	w2.AddTraits(lab.FlatcarUpdate)
	c.PowerOn()
	waitReady(t, c)

	step("an OS update", func(t *testing.T) {
		c.Image = "1.0.1"
		said := whileRunning(t, c, func() {
			w1.FinishReboot()
			w2.FinishReboot()
		}, "apply", "--yes")
		assert.Contains(t, said, "w1: is drained and rebooted, because its OS changes to fcos 1.0.1")
		assert.Equal(t, "Fedora CoreOS 1.0.1", get(t, c, "default", "node/w1", "{..osImage}{..unschedulable}"))
		assert.Equal(t, "Flatcar Container Linux by Kinvolk 1.0.1", get(t, c, "default", "node/w2", "{..osImage}{..unschedulable}"))
		checkUpToDate(t, c)
	})
	step("a kubelet setting", func(t *testing.T) {
		c.Patches = "  - {roles: [worker], kubelet: {maxPods: 66}}"
		applyNow(t, c)
		assert.Equal(t, "110 66 66", get(t, c, "default", "nodes", "{..capacity.pods}"))
	})
	step("reboot keeps an admin's cordon", func(t *testing.T) {
		kubectl(t, c, "cordon", "w2")
		before := get(t, c, "default", "node/w2", "{..bootID}")
		whileRunning(t, c, w2.FinishReboot, "reboot", "w2")
		assert.NotEqual(t, before, get(t, c, "default", "node/w2", "{..bootID}"))
		assert.Equal(t, "true", get(t, c, "default", "node/w2", "{..unschedulable}"))
		kubectl(t, c, "uncordon", "w2")
	})
	step("a replacement", func(t *testing.T) {
		c.Patches += "\n  - {nodes: [w1], butane: {storage: {directories: [{path: /var/new}]}}}"
		c.WriteSpec()
		_, err := c.TryBootsmith("apply", "--yes")
		assert.ErrorContains(t, err, "w1 must be provisioned: its Butane patches changed")
		handed := filepath.Join(t.TempDir(), "handed")
		whileRunning(t, c, func() {
			lab.Eventually(t, 2*time.Minute, "the command to run", func() error {
				_, err := os.Stat(handed + "-w1")
				return err
			})
			w1.Wipe([]byte(testkit.Read(t, handed+"-w1")))
			w1.PowerOn()
		}, "apply", "--yes", "--provision", `cp "$BOOTSMITH_CONFIG" `+handed+` && mv `+handed+` `+handed+`-"$BOOTSMITH_NODE"`)
		on(t, w1, "test -d /var/new")
		c.WaitReady(t)
	})
}

func TestApplyMovesAPoolFromMirrorsToAProxy(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", Nodes: controlPlanes(1), More: "pools: [{name: general}]"})
	c.PowerOn()
	var pool []*lab.Machine
	for i, name := range []string{"p1", "p2", "p3"} {
		pool = append(pool, c.NewMachine(t, name, "fcos", 31+i, c.Config("general")))
		pool[i].PowerOn()
	}
	for _, m := range pool {
		m.WaitForLog(t, "is in the cluster")
	}
	waitReady(t, c)
	kubectl(t, c, "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=2m")

	clusterCA := on(t, c.Machines["cp1"], "cat /etc/kubernetes/pki/ca.crt")
	require.NoError(t, os.WriteFile(filepath.Join(c.Dir, "lab-ca.pem"), []byte(c.Mirror.CA+clusterCA+"\n"), 0o644))
	c.Proxied = true
	c.WriteSpec()
	c.Proxied = false // for the command itself
	assert.Contains(t, c.BootsmithWarnings("apply", "--yes", "--max-unavailable", "2"), "put the new config in the instance template of general")
	for _, m := range pool {
		on(t, m, "curl -fsS https://"+c.Address(11)+":6443/livez")
		assert.Empty(t, on(t, m, "find /etc/containerd -name hosts.toml"))
	}
	startPod(t, c, "pulled", on(t, pool[2], "cat /var/lib/bootsmith/name"))
	kubectl(t, c, "wait", "--for=condition=Ready", "pod/pulled", "--timeout=2m")
	assert.Regexp(t, c.Address(1)+` registry.k8s.io/v2/toolbox/manifests`, strings.Join(c.Mirror.Requests(), "\n"))
	checkUpToDate(t, c)
}
