package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

func rotate(t *testing.T, c *lab.Cluster, args ...string) string {
	t.Helper()
	start := time.Now()
	said, err := c.TryBootsmith(append([]string{"certs", "rotate", "--health-timeout", "2m", "--timeout", "3m"}, args...)...)
	if strings.Contains(said, "Paused") {
		require.ErrorContains(t, err, "exit status 3")
	} else {
		require.NoError(t, err, said)
	}
	t.Logf("after %s:\n%s", time.Since(start).Round(time.Second), said)
	return said
}

// The Service may still point to an API server that is restarting, so each round tries a few times, as client-go would.
const apiClientPod = `
apiVersion: v1
kind: Pod
metadata: {name: api-client}
spec:
  nodeName: w1
  terminationGracePeriodSeconds: 0
  volumes: [{name: kubectl, hostPath: {path: %s}}]
  containers:
    - name: main
      image: %s
      volumeMounts: [{name: kubectl, mountPath: /kubectl}]
      command: [sh, -c, 'ask() { /kubectl get --raw /api >/dev/null; }; while sleep 2; do if ask || { sleep 2; ask; } || { sleep 4; ask; } || { sleep 8; ask; }; then echo served; else echo FAILED; fi; done']
`

const legacyToken = `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: default}}}`

func TestRotationOfAllKeysWithNoOutage(t *testing.T) {
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{
		OS: "fcos", More: "pools: [{name: general}]", Nodes: append(controlPlanes(3), lab.Node{Name: "w1", Host: 21, OS: "ubuntu"}),
	})
	c.PowerOn()
	pool := c.NewMachine(t, "p1", "fcos", 31, c.Config("general"))
	pool.PowerOn()
	pool.WaitForLog(t, "is in the cluster")
	waitReady(t, c)
	waitForNode(t, c, on(t, pool, "cat /var/lib/bootsmith/name"))
	members, step := []string{"cp1", "cp2", "cp3"}, inOrder(t)
	machines := []*lab.Machine{c.Machines["cp1"], c.Machines["cp2"], c.Machines["cp3"], c.Machines["w1"], pool}
	leaveTraces(t, c)
	_, err := c.KubectlWithInput(legacyToken+"\n---"+fmt.Sprintf(apiClientPod, on(t, c.Machines["w1"], "PATH=$PATH:/opt/bin:/usr/local/bin command -v kubectl"), lab.ToolboxImage), "create", "-f", "-")
	require.NoError(t, err)
	kubectl(t, c, "create", "deployment", "web", "--image", lab.ToolboxImage, "--replicas", "2", "--", "sh", "-c", "trap exit TERM; httpd -f & wait")
	kubectl(t, c, "create", "poddisruptionbudget", "web", "--selector", "app=web", "--min-available", "1")
	kubectl(t, c, "wait", "--for=condition=Ready", "pods", "--all", "--timeout=3m", "--request-timeout=0")
	old := keepOldKeys(t, c, machines...)
	oldBackup, oldPod, oldLegacyToken := c.Bootsmith("backup"), get(t, c, "default", "pods", "{.items[1].metadata.name}"), get(t, c, "default", "secret/legacy", "{.data.token}")
	oldConfigs := map[string][]byte{"cp2": c.Config("cp2"), "w1": c.Config("w1"), "general": c.Config("general")}

	step("it pauses before the drop", func(t *testing.T) {
		checkNoOutage := pollAPI(t, c, 11, 12, 13)
		said := rotate(t, c, "--restart-pods")
		checkNoOutage()
		for _, part := range []string{"Paused", "default/api-client", "default/legacy", "Every kubeconfig", "the pools general"} {
			assert.Contains(t, said, part)
		}
		assert.NotContains(t, get(t, c, "default", "pods", "{..name}"), oldPod)
		assert.Contains(t, c.Bootsmith("status"), "pass 2 of 3")
		old.checkAccepted(t, c, true)
		checkRenews(t, c.Machines["cp2"])
		kubectl(t, c, "delete", "configmap", "polled")
	})
	step("the drop", func(t *testing.T) {
		c.Use("cp1")
		checkNoOutage := pollAPI(t, c, 11, 12, 13)
		assert.Contains(t, rotate(t, c, "--yes"), "Rotated")
		checkNoOutage()
		checkUpToDate(t, c)
		log := kubectl(t, c, "logs", "api-client")
		assert.NotContains(t, log, "FAILED")
		assert.Greater(t, strings.Count(log, "served"), 50)
		assert.Contains(t, kubectl(t, c, "logs", "api-client", "--since=30s"), "served")
		checkTraces(t, c)
		assert.NotContains(t, []string{"", oldLegacyToken}, get(t, c, "default", "secret/legacy", "{.data.token}"))
	})
	t.Run("the old keys are refused, and gone", func(t *testing.T) {
		old.checkAccepted(t, c, false)
		old.checkGone(t, machines...)
	})
	step("old configs are refused", func(t *testing.T) {
		pool.PowerOff()
		kubectl(t, c, "delete", "node", "-l", "bootsmith/pool")
		c.Machines["cp2"].PowerOff()
		c.Machines["w1"].PowerOff()
		for name, m := range map[string]*lab.Machine{"cp2": c.Machines["cp2"], "w1": c.Machines["w1"], "general": pool} {
			m.Wipe(oldConfigs[name])
			m.PowerOn()
		}
		c.Machines["cp2"].WaitForLog(t, "etcd can neither bootstrap nor join")
		for _, m := range []*lab.Machine{c.Machines["w1"], pool} {
			m.WaitForLog(t, "certificate signed by unknown authority")
			on(t, m, "! test -e /var/lib/kubelet/pki/kubelet-client-current.pem")
			m.PowerOff()
		}
		checkNoData(t, c, "cp2")
		c.Machines["cp2"].PowerOff()
	})
	step("a control plane and a worker are replaced, and a pool machine joins", func(t *testing.T) {
		replaceDead(t, c, "cp2")
		replaceDead(t, c, "w1", "--force", "--evict-bare-pods")
		provisionAgain(c, "cp2", "w1")
		pool.Wipe(c.Config("general"))
		pool.PowerOn()
		waitReady(t, c)
		pool.WaitForLog(t, "is in the cluster")
		pool.PowerOff()
		kubectl(t, c, "delete", "node", "-l", "bootsmith/pool")
		checkOneCluster(t, c, members...)
		checkRenews(t, c.Machines["cp3"])
	})
	newBackup := c.Bootsmith("backup")
	for _, backup := range []struct{ age, path string }{{"an old", oldBackup}, {"a new", newBackup}} {
		step(backup.age+" backup restores", func(t *testing.T) {
			for _, name := range members {
				c.Machines[name].PowerOff()
			}
			restore(t, c, backup.path, "--offline")
			provisionAgain(c, members...)
			c.WaitReady(t)
			kubectl(t, c, "delete", "node", "-l", "bootsmith/pool")
			waitReady(t, c)
			checkTraces(t, c)
			startPod(t, c, "after", "w1")
			waitToReach(t, c, "after", "after")
			kubectl(t, c, "delete", "pod/after", "service/after")
		})
	}
}

// checkRenews makes a control plane's renewal due now.
func checkRenews(t *testing.T, m *lab.Machine) {
	t.Helper()
	const digest = "sha256sum </etc/kubernetes/pki/apiserver.crt"
	before := on(t, m, digest)
	on(t, m, "echo 999999999 >/var/lib/bootsmith/lifetime; systemctl restart bootsmith-renew")
	m.WaitForLog(t, "restarted the control plane")
	assert.NotEqual(t, before, on(t, m, digest))
}

func TestRotationOfASingleControlPlaneSurvivesAKillAndAPowerCut(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "debian", Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane", Host: 11}, {Name: "w1", Host: 21, OS: "flatcar"}}})
	c.PowerOn()
	waitReady(t, c)
	cp1, w1, step := c.Machines["cp1"], c.Machines["w1"], inOrder(t)
	leaveTraces(t, c)
	old := keepOldKeys(t, c, cp1, w1)
	await := func(t *testing.T, m *lab.Machine, script string) {
		lab.Eventually(t, 5*time.Minute, script, func() error {
			_, err := m.Try("timeout 20 sh -c 'until " + script + "; do sleep 0.05; done'")
			return err
		})
	}
	killDuringSwitch := func(t *testing.T, healthTimeout string) {
		kill := c.StartBootsmith("certs", "rotate", "--yes", "--health-timeout", healthTimeout)
		await(t, cp1, "test -e /var/lib/bootsmith/apply/state")
		kill()
		await(t, cp1, "grep -qx confirmation /var/lib/bootsmith/apply/waiting")
	}
	clone := t.TempDir()

	step("a kill in the first pass, and nobody returns", func(t *testing.T) {
		killDuringSwitch(t, "70s")
		await(t, cp1, "! test -e /var/lib/bootsmith/apply/state")
		assert.Contains(t, on(t, cp1, "cat /var/lib/bootsmith/apply-result"), "reverted no new helper pod confirmed the change")
		checkTraces(t, c)
	})
	step("another kill, which leaves its switch for the next command to confirm", func(t *testing.T) {
		killDuringSwitch(t, "5m")
		assert.Contains(t, c.Bootsmith("status"), "pass 1 of 3")
		lab.Run(t, "cp", "-a", filepath.Join(c.Dir, "state"), filepath.Join(c.Dir, "cluster.lock"), clone)
	})
	step("a power cut in the second", func(t *testing.T) {
		kill := c.StartBootsmith("certs", "rotate", "--yes")
		await(t, cp1, "test -e /etc/kubernetes/pki/ca-cross.crt && grep -q apiserver /var/lib/bootsmith/apply/waiting")
		cp1.PowerOff()
		kill()
		cp1.PowerOn()
		cp1.WaitForLog(t, "change reverted the switch was cut short")
		c.WaitReady(t)
	})
	step("a colleague finishes it, with the state of the first pass", func(t *testing.T) {
		for _, name := range []string{"state", "out"} {
			require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, name)))
		}
		lab.Run(t, "cp", "-a", clone+"/.", c.Dir)
		assert.Contains(t, rotate(t, c, "--yes"), "Rotated")
		c.Use("cp1")
		waitReady(t, c)
		checkTraces(t, c)
		old.checkAccepted(t, c, false)
		old.checkGone(t, cp1, w1)
	})
	step("a second rotation is abandoned", func(t *testing.T) {
		before := read(t, c.Kubeconfig())
		assert.Contains(t, rotate(t, c, "ca", "secrets"), "Paused")
		assert.Contains(t, rotate(t, c, "--abandon"), "Abandoned")
		require.Equal(t, before, read(t, c.Kubeconfig()))
		checkTraces(t, c)
		checkUpToDate(t, c)
		checkServiceAcrossNodes(t, c, "cp1", "w1")
	})
}

func TestRotationReplacesHostsThatOnlyRunEtcd(t *testing.T) {
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append([]lab.Node{{Name: "cp1", Roles: "control-plane, etcd", Host: 11}}, etcdHosts(2, 3)...)})
	c.PowerOn()
	waitReady(t, c)
	leaveTraces(t, c)
	id, handed := checkOneCluster(t, c, "cp1", "e2", "e3"), filepath.Join(t.TempDir(), "handed")
	oldCA := on(t, c.Machines["e2"], "sed -n 2p /etc/kubernetes/pki/etcd/ca.crt")
	whileRunning(t, c, func() {
		for range 3 { // one for each pass
			for _, name := range []string{"e2", "e3"} {
				lab.Eventually(t, 5*time.Minute, name+" to be handed its config", func() error { return os.Rename(handed+"-"+name, handed+"-taken") })
				c.Machines[name].Wipe([]byte(read(t, handed+"-taken")))
				c.Machines[name].PowerOn()
			}
		}
	}, "certs", "rotate", "etcd-ca", "--yes", "--provision", `cp "$BOOTSMITH_CONFIG" `+handed+` && mv `+handed+` `+handed+`-"$BOOTSMITH_NODE"`)
	assert.Equal(t, id, checkOneCluster(t, c, "cp1", "e2", "e3"))
	for _, m := range c.Machines {
		assert.NotContains(t, on(t, m, "cat /etc/kubernetes/pki/etcd/ca.crt"), oldCA)
	}
	checkTraces(t, c)
}
