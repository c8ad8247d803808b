package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// inOrder runs steps that build on each other, and stops at the first that fails.
func inOrder(t *testing.T) func(name string, step func(*testing.T)) {
	return func(name string, step func(*testing.T)) {
		if !t.Run(name, step) {
			t.FailNow()
		}
	}
}

// replaceDead runs `replace` on a node that has just lost power, which may look healthy for some seconds more.
func replaceDead(t *testing.T, c *lab.Cluster, args ...string) (said string) {
	t.Helper()
	lab.Eventually(t, time.Minute, "replace to go through", func() (err error) {
		said, err = c.TryBootsmith(append([]string{"replace"}, args...)...)
		return err
	})
	return said
}

// move replaces a node with a new machine at another address.
func move(t *testing.T, c *lab.Cluster, name string, host int) {
	c.Machines[name].PowerOff()
	node := nodeNamed(c, name)
	node.Host = host
	c.WriteSpec()
	assert.Contains(t, replaceDead(t, c, name), name+": revoked config 1")
	c.AddMachine(*node).PowerOn()
	c.Use(name)
	waitReady(t, c)
}

func TestControlPlanesAreWipedReplacedAndMoved(t *testing.T) {
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "fcos", Nodes: append(controlPlanes(3), workers(1)...)})
	c.PowerOn()
	waitReady(t, c)
	members, worker, step := []string{"cp1", "cp2", "cp3"}, c.Machines["w1"], inOrder(t)
	id := checkOneCluster(t, c, members...)
	leaveTraces(t, c)
	startPod(t, c, "client", "w1")
	checkHealed := func(t *testing.T) {
		assert.Equal(t, id, checkOneCluster(t, c, members...))
		checkTraces(t, c)
	}

	step("status shows the members, also through the API alone", func(t *testing.T) {
		assert.Contains(t, c.Bootsmith("status"), "etcd has a quorum: 3 of 3 voting members are healthy, and it needs 2.")
		defer c.BlockOperator(t, "2379", 11, 12, 13)()
		// The way to a member is its mirror pod, which a kubelet may make a minute after its Node.
		lab.Eventually(t, lab.Patience, "etcd's mirror pods", func() error {
			_, err := c.Kubectl("-n", "kube-system", "get", "pod", "etcd-cp1", "etcd-cp2", "etcd-cp3")
			return err
		})
		var status struct {
			Nodes []struct{ Version string }
			Etcd  struct{ Members []struct{ Healthy bool } }
		}
		require.NoError(t, json.Unmarshal([]byte(c.Bootsmith("status", "--json", "--server", c.Address(12))), &status))
		assert.Equal(t, "v"+lab.KubernetesVersion(), status.Nodes[3].Version)
		assert.Equal(t, "[{true} {true} {true}]", fmt.Sprint(status.Etcd.Members))
		assert.Contains(t, c.Bootsmith("status"), "etcd is out of reach, but it works")
	})
	step("a control plane without its API server is not Ready", func(t *testing.T) { checkLostAPIServer(t, c) })
	step("the worker stays Ready when its control plane is cut off", func(t *testing.T) { checkFailover(t, c, worker) })
	step("the first control plane returns with its old config", func(t *testing.T) {
		c.Machines["cp1"].Wipe(c.Config("cp1"))
		c.PowerOn("cp1")
		waitReady(t, c)
		c.Use("cp1")
		checkHealed(t)
	})
	step("it returns through replace at a new address", func(t *testing.T) {
		move(t, c, "cp1", 31)
		checkHealed(t)
	})
	step("with every control plane moved, the worker's pods reach new Services", func(t *testing.T) {
		move(t, c, "cp2", 32)
		move(t, c, "cp3", 33)
		checkHealed(t)
		startPod(t, c, "newcomer", "cp3")
		waitToReach(t, c, "client", "newcomer")
	})
}

func checkLostAPIServer(t *testing.T, c *lab.Cluster) {
	const manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	on(t, c.Machines["cp3"], "mv "+manifest+" /root; pkill -KILL -x kube-apiserver; while pgrep -x kube-apiserver; do sleep 0.1; done")
	assert.Regexp(t, `cp3 .* its API server is not ready`, c.Bootsmith("status"), "while its lease is still fresh")

	// From outside, the lease tells.
	unblock := c.BlockOperator(t, "6443", 12, 13)
	lab.Eventually(t, lab.Patience, "status to blame cp3 alone", func() error {
		status := c.Bootsmith("status", "--server", c.Address(11))
		if !regexp.MustCompile(`cp3 .* its kubelet has stopped reporting`).MatchString(status) || strings.Count(status, " Ready\n") != 3 {
			return errors.New(status)
		}
		return nil
	})
	unblock()

	on(t, c.Machines["cp3"], "mv /root/kube-apiserver.yaml "+manifest)
	c.Bootsmith("wait", "--timeout", "5m")
	c.Use("cp3")
	assert.Equal(t, "ok", kubectl(t, c, "get", "--raw", "/readyz"))
}

func checkFailover(t *testing.T, c *lab.Cluster, worker *lab.Machine) {
	used, other := apiServerInUse(t, c, worker)
	c.Use(other)
	checkStayedReady := watchReady(t, c, "w1")
	c.Machines[used].Unplug()
	time.Sleep(pastGracePeriod)
	checkStayedReady()
	c.Machines[used].Plug()
	waitReady(t, c)
}

func TestWipedMembersNeverBootstrapASecondCluster(t *testing.T) {
	const window = 6 * time.Minute
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "flatcar", Nodes: controlPlanes(3), More: "etcd: {foundingWindow: " + window.String() + "}"})
	deadline := time.Now().Add(window)
	c.PowerOn()
	waitReady(t, c)
	leaveTraces(t, c)
	survivor, step := c.Machines["cp3"], inOrder(t)
	wipe := func(names ...string) {
		for _, name := range names {
			c.Machines[name].Wipe(c.Config(name))
		}
		c.PowerOn(names...)
	}

	step("two are wiped while the third is cut off", func(t *testing.T) {
		survivor.Unplug()
		wipe("cp1", "cp2")
		for _, name := range []string{"cp1", "cp2"} {
			c.Machines[name].WaitForLog(t, c.Address(13)+" does not answer")
		}
		assert.Contains(t, stuck(t, c), "cp1: step etcd: etcd can neither bootstrap nor join a cluster: "+c.Address(13)+" does not answer, and no quorum answers")
		survivor.Plug()
		c.Machines["cp1"].WaitForLog(t, c.Address(13)+" has data")
		checkNoData(t, c, "cp1", "cp2")
		assert.True(t, time.Now().Before(deadline), "it was not the deadline that held them back")
	})
	step("the survivor's data is intact, and the runbook brings the cluster back", func(t *testing.T) {
		on(t, survivor, runbookScript(t, "force-new-cluster"))
		waitReady(t, c)
		checkOneCluster(t, c, "cp1", "cp2", "cp3")
		checkTraces(t, c)
		on(t, survivor, "! grep force-new-cluster /etc/kubernetes/manifests/etcd.yaml")
	})
	step("a renewal restarts nothing while an etcd member is down", func(t *testing.T) { checkRenewalWaitsForEveryMember(t, c) })
	step("past the deadline, every member is wiped", func(t *testing.T) {
		time.Sleep(time.Until(deadline))
		wipe("cp1", "cp2", "cp3")
		for _, m := range c.Machines {
			m.WaitForLog(t, "the founding window ended")
		}
		time.Sleep(5 * time.Second)
		checkNoData(t, c, "cp1", "cp2", "cp3")
	})
	step("refound lets them start again", func(t *testing.T) {
		c.Bootsmith("refound", "--force")
		c.Bootsmith("render")
		wipe("cp1", "cp2", "cp3")
		waitReady(t, c)
		checkOneCluster(t, c, "cp1", "cp2", "cp3")
	})
}

func TestClusterGrowsAndShrinks(t *testing.T) {
	const window = 6 * time.Minute
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(1), workers(1)...), More: "etcd: {foundingWindow: " + window.String() + "}"})
	deadline, loneFounder := time.Now().Add(window), c.Config("cp1")
	c.PowerOn()
	waitReady(t, c)
	id, step := checkOneCluster(t, c, "cp1"), inOrder(t)
	leaveTraces(t, c)

	step("a replaced worker rejoins, and its old config is refused", func(t *testing.T) { checkWorkerReplacement(t, c) })
	step("one control plane grows to three", func(t *testing.T) {
		grow(t, c, controlPlanes(3)[1:]...)
		assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
		c.Use("cp2")
		checkTraces(t, c)
	})
	step("the lone founder's config founds nothing, before the deadline or after", func(t *testing.T) {
		c.Machines["cp1"].Wipe(loneFounder)
		c.PowerOn("cp1")
		c.Machines["cp1"].WaitForLog(t, "etcd peers that are not in this config are connecting")
		time.Sleep(time.Until(deadline))
		// With the others silent too, the deadline is all that holds it.
		for _, name := range []string{"cp2", "cp3"} {
			c.Machines[name].Unplug()
		}
		c.Machines["cp1"].Wipe(loneFounder)
		c.PowerOn("cp1")
		c.Machines["cp1"].WaitForLog(t, "the founding window ended")
		checkNoData(t, c, "cp1")

		for _, name := range []string{"cp2", "cp3"} {
			c.Machines[name].Plug()
		}
		c.Machines["cp1"].Wipe(c.Config("cp1"))
		c.PowerOn("cp1")
		waitReady(t, c)
		assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
	})
	step("a removed member's old config does not rejoin", func(t *testing.T) {
		old := c.Config("cp3")
		assert.Contains(t, c.Bootsmith("remove", "cp3"), "cp3: removed its etcd member")
		c.Machines["cp3"].Wipe(old)
		c.PowerOn("cp3")
		c.Machines["cp3"].WaitForLog(t, "this config was revoked")
		checkNoData(t, c, "cp3")
		assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2"))
		assert.Equal(t, "cp1 cp2 w1", get(t, c, "", "nodes", "{.items[*].metadata.name}"))
	})
	step("remove drains a worker", func(t *testing.T) {
		startPod(t, c, "bare", "w1")
		assert.Contains(t, c.Bootsmith("remove", "w1", "--evict-bare-pods"), "w1: revoked config 3")
		assert.Empty(t, kubectl(t, c, "get", "pods", "-o", "name"))
		assert.Equal(t, "cp1 cp2", get(t, c, "", "nodes", "{.items[*].metadata.name}"))
	})
}

func checkWorkerReplacement(t *testing.T, c *lab.Cluster) {
	c.Bootsmith("render") // so that no config can bootstrap any more
	worker, old, others := c.Machines["w1"], c.Config("w1"), c.Config("cp1")
	// One revocation is made at once, and one left to `wait`.
	assert.Contains(t, c.Bootsmith("replace", "w1", "--force"), "w1: revoked config 1")
	assert.Contains(t, c.Bootsmith("replace", "w1", "--offline"), "With --offline, nothing checked")
	assert.Equal(t, others, c.Config("cp1"))

	worker.Wipe(old)
	worker.PowerOn()
	worker.WaitForLog(t, "this config was revoked")
	// A thief would not run the script, so the API must refuse it too.
	_, err := worker.Try(requestCertificate(t, "stolen", "kube-apiserver-client-kubelet", "system:node:w1", "system:nodes"))
	assert.ErrorContains(t, err, "denied request: this config was revoked")

	worker.Wipe(c.Config("w1"))
	worker.PowerOn()
	assert.Contains(t, waitReady(t, c), "w1: revoked config 2")
}

// runbookScript finds the shell block of the runbook that holds a word.
func runbookScript(t *testing.T, word string) string {
	text, err := os.ReadFile("../docs/dead-node.md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], word) {
			return block[1]
		}
	}
	require.FailNow(t, "the runbook has no block with "+word)
	return ""
}
