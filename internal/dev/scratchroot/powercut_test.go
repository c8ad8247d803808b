//go:build linux

package scratchroot

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/live/wire"
)

var (
	cutCount = flag.Int("cuts", 2, "how many power cuts to try in each change, or 0 for one at every step")
	cutSeed  = flag.Uint64("seed", 1, "picks the steps at which the power is cut")
)

// isStep reports whether a command changes the node. A cut at any other is much like one at the next step.
func isStep(c call) bool {
	switch c.name {
	case "cp", "mv", "rm", "sync", "kill", "iptables-restore", "ip6tables-restore":
		return true
	case "systemctl":
		return !c.has("show")
	}
	return c.has("annotate")
}

// stageWideChange stages a change that replaces, adds and drops files, and restarts a unit and the kubelet.
func stageWideChange(t *testing.T, adjust func(*change)) *trial {
	n := newWorker(t, map[string]string{unitDir + agent: "old", "/etc/dropped.conf": "old"})
	c := editUnit("new")
	c.files[kubeletConfig] = "new"
	c.files["/etc/added/file.conf"] = "new"
	c.files["/etc/dropped.conf"] = absent
	c.plan["RESTART_KUBELET"] = "true"
	adjust(&c)
	tr := n.stage(c)
	n.intercept("cp", "mv", "rm")
	return tr
}

func stageControlPlaneChange(t *testing.T) *trial {
	n := newControlPlane(t)
	tr := n.stage(changePods(map[string]string{"etcd": "new", "kube-apiserver": "new"}))
	n.intercept("cp", "mv", "rm")
	return tr
}

// The scratch root keeps whatever was written before a cut, so this cannot show that a sync is missing.
func TestPowerCutLeavesWhollyTheOldOrWhollyTheNewFiles(t *testing.T) {
	t.Parallel()
	for name, stage := range map[string]func(*testing.T) *trial{
		"confirmed": func(t *testing.T) *trial {
			return stageWideChange(t, func(*change) {})
		},
		"unconfirmed": func(t *testing.T) *trial {
			return stageWideChange(t, func(c *change) { c.onNew = isGone })
		},
		"with a reboot": func(t *testing.T) *trial {
			return stageWideChange(t, func(c *change) { c.plan["REBOOT"] = "true" })
		},
		"static pods": stageControlPlaneChange,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, step := range pickSteps(name, countSteps(stage(t))) {
				t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
					t.Parallel()
					tr := stage(t)
					tr.cutPowerAtStep(step)
					tr.runToEnd()
					tr.assertWhole()
				})
			}
		})
	}
}

func countSteps(tr *trial) (steps int) {
	tr.runUntil(func(c call) bool {
		if isStep(c) {
			steps++
		}
		return false
	})
	return steps
}

func pickSteps(changeName string, steps int) []int {
	picked := rand.New(rand.NewPCG(*cutSeed, uint64(len(changeName)))).Perm(steps)
	if *cutCount > 0 {
		picked = picked[:min(*cutCount, steps)]
	}
	slices.Sort(picked)
	return picked
}

// cutPowerAtStep counts from 0.
func (tr *trial) cutPowerAtStep(step int) {
	tr.cutPowerAt(func(c call) bool {
		if !isStep(c) {
			return false
		}
		step--
		return step < 0
	})
}

func (tr *trial) cutPowerAt(isTime func(call) bool) {
	var last call
	wasCut := tr.runUntil(func(c call) bool {
		last = c
		return isTime(c)
	})
	require.True(tr.t, wasCut, "the switch has ended first")
	tr.t.Log("the power was cut before:", last)
}

// assertWhole asserts that the node has and runs one generation, says which, and can take another change.
func (tr *trial) assertWhole() {
	t := tr.t
	answer := strings.TrimSpace(tr.run(wire.Script("result"), nil).stdout)
	if answer == "applied" {
		assert.Equal(t, tr.files, tr.filesOnNode())
		assert.Contains(t, tr.confirmed, "new")
	} else {
		assert.Regexp(t, "^reverted ", answer)
		assert.Equal(t, tr.before, tr.filesOnNode())
	}
	assert.Equal(t, tr.read(kubeletConfig), tr.unit("kubelet").behavior)
	for pod, running := range tr.pods {
		assert.Equal(t, tr.read(manifest(pod)), running, pod)
	}
	assert.NoFileExists(t, tr.path(work+"/state"), "it would hold up every later change")
}

func TestPowerCutAfterANewEtcdMinorVersionHasStartedKeepsIt(t *testing.T) {
	t.Parallel()
	n := newControlPlane(t)
	c := changePods(map[string]string{"etcd": "new", "kube-apiserver": "new"})
	c.plan["ETCD_ONE_WAY"] = "true"
	tr := n.stage(c)
	tr.cutPowerAt(func(call) bool { return n.pods["etcd"] == "new" })
	tr.runToEnd()

	assert.Equal(t, "reverted the switch was cut short, as by a power cut", tr.result())
	assert.Equal(t, "new", n.pods["etcd"])
	assert.Equal(t, "old", n.pods["kube-apiserver"])
}

func TestPowerCutWhileTheNodeReportsStillEndsTheSwitch(t *testing.T) {
	t.Parallel()
	tr := newWorker(t, nil).stage(changeKubelet("new"))
	tr.cutPowerAt(func(c call) bool { return strings.Contains(c.String(), "bootsmith/files=") })
	tr.runToEnd()
	tr.assertKept()
}

// start.sh does not sync the state, so a power cut can leave that file empty.
func TestEmptyStateMeansThatTheSwitchHasNotBegun(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	tr := n.stage(changeKubelet("new"))
	n.write(work+"/state", "")
	n.boot()
	tr.runToEnd()
	tr.assertKept()
}
