//go:build linux

package scratchroot

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/live/wire"
)

const agent = "agent.service"

func changeKubelet(behavior string) change {
	return change{
		files: map[string]string{kubeletConfig: behavior},
		plan:  variables{"RESTART_KUBELET": "true"},
	}
}

func editUnit(behavior string) change {
	return change{
		files: map[string]string{unitDir + agent: behavior},
		plan: variables{
			"RELOAD":           "true",
			"UNITS_TO_RESTART": agent,
			"UNITS_TO_WATCH":   defaultPlan["UNITS_TO_WATCH"] + " " + agent,
			"CHANGES_UNITS":    "true",
		},
	}
}

func addUnit(behavior string) change {
	c := editUnit(behavior)
	c.plan["UNITS_TO_ENABLE"] = agent
	c.plan["UNITS_TO_START"] = agent
	return c
}

// onCanary has the node watch its units for long enough to see a late crash.
func onCanary(c change) change {
	c.plan["WATCH"] = "30"
	return c
}

// changePods gives static pods new manifests.
func changePods(manifests map[string]string) change {
	files := map[string]string{}
	var components []string
	for _, pod := range staticPods {
		if manifests[pod] == "" {
			continue
		}
		files[manifest(pod)] = manifests[pod]
		if pod != "kube-vip" {
			components = append(components, pod)
		}
	}
	checks := append([]string{defaultPlan["CHECKS"]}, staticPods...)
	checks = append(checks, "https://192.0.2.10:6443", "helper-pod-admission", "kubelet-access")
	return change{
		files: files,
		plan:  variables{"COMPONENTS": strings.Join(components, " "), "CHECKS": strings.Join(checks, " ")},
	}
}

func TestConfirmedChangeIsKept(t *testing.T) {
	t.Parallel()
	n := newWorker(t, map[string]string{"/etc/dropped.conf": "old"})
	c := changeKubelet("new")
	c.files["/etc/added/file.conf"] = "new"
	c.files["/etc/dropped.conf"] = absent
	tr := n.apply(c)

	tr.assertKept()
	assert.Equal(t, "applied", tr.told)
	assert.Equal(t, "bootsmith: change applied\n", tr.console)
	assert.Equal(t, "new", n.unit("kubelet").behavior)
	n.assertRanInOrder(
		"enable --no-reload "+applyUnit,
		"start --no-block "+applyUnit,
		"systemctl restart kubelet",
		"get lease/n1",
		"bootsmith/switch=confirm new true",
		"bootsmith/switch-",
		"bootsmith/files=",
	)
}

func TestUnconfirmedChangeGoesBack(t *testing.T) {
	t.Parallel()
	n := newWorker(t, map[string]string{"/etc/dropped.conf": "old"})
	c := changeKubelet("new")
	c.files["/etc/added/file.conf"] = "new"
	c.files["/etc/dropped.conf"] = absent
	c.onNew = isGone

	n.apply(c).assertWentBack("reverted no new helper pod confirmed the change")
	assert.Equal(t, "old", n.unit("kubelet").behavior)
	n.assertRanInOrder("restart kubelet", "bootsmith/switch=confirm new", "restart kubelet", "get lease/n1")
}

func TestRejectedChangeGoesBackBeforeTheDeadline(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	c := changeKubelet("new")
	c.plan["PROOF_DEADLINE"] = "120"
	c.onNew = rejects
	began := n.now

	n.apply(c).assertWentBack("reverted no new helper pod confirmed the change")
	assert.Less(t, n.now.Sub(began), 120*time.Second)
}

func TestConfirmationCountsOnlyOnceTheNodeAsks(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	c := changeKubelet("new")
	c.onNew = isGone
	tr := n.stage(c)
	n.applyIsAsked = false // as if start.sh had been cut off before its last line

	early := n.run(wire.Script("result"), nil, "confirm")
	assert.Equal(t, "waiting \n", early.stdout)
	assert.NoFileExists(t, n.path(work+"/confirmed"))
	tr.runToEnd()
	tr.assertWentBack("reverted no new helper pod confirmed the change")
}

func TestUnhealthyKubeletGoesBack(t *testing.T) {
	t.Parallel()
	const gaveUp = "reverted gave up waiting for the kubelet to report to the API server"
	for behavior, result := range map[string]string{
		losesAPIServer: gaveUp,
		isNotReady:     gaveUp + ": container runtime is down",
		failsToStart:   "reverted kubelet keeps crashing: Error: unknown flag: --nope",
	} {
		t.Run(behavior, func(t *testing.T) {
			t.Parallel()
			n := newWorker(t, nil)
			n.apply(changeKubelet(behavior)).assertWentBack(result)
			assert.Empty(t, n.ran("confirm new"))
			assert.Equal(t, "active", n.state("kubelet"))
		})
	}
}

func TestFailingUnitGoesBackAndItsLogStaysOffTheConsole(t *testing.T) {
	t.Parallel()
	for _, behavior := range []string{failsToStart, diesLater, crashesLater} {
		t.Run(behavior, func(t *testing.T) {
			t.Parallel()
			n := newWorker(t, nil)
			tr := n.apply(onCanary(addUnit(behavior)))

			tr.assertWentBack("reverted agent.service has failed. Its log says: Error: cannot log in with " + secret)
			assert.Equal(t, "bootsmith: change reverted agent.service has failed.\n", tr.console)
			assert.Empty(t, n.ran("confirm new"))
			assert.False(t, n.unit(agent).enabled)
			assert.Equal(t, "inactive", n.state(agent))
		})
	}
}

func TestEditedUnitRunsFromItsOldFileAgain(t *testing.T) {
	t.Parallel()
	n := newWorker(t, map[string]string{unitDir + agent: "old"})
	n.apply(editUnit(failsToStart)).assertWentBack("reverted agent.service has failed")
	assert.Equal(t, "active", n.state(agent))
	n.assertRanInOrder("daemon-reload", "restart -- "+agent, "daemon-reload", "restart -- "+agent)
}

func TestUnitThatRestartsByDesignIsNoCrash(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	n.apply(onCanary(addUnit(restartsByDesign))).assertKept()
	assert.NotEqual(t, "0", n.properties(agent)["NRestarts"])
}

func TestWhatWasBrokenBeforeIsNotHeldAgainstAChange(t *testing.T) {
	t.Parallel()
	t.Run("a unit", func(t *testing.T) {
		n := newWorker(t, map[string]string{unitDir + agent: failsToStart})
		c := editUnit(failsToStart)
		c.files["/etc/agent.conf"] = "new"
		n.apply(c).assertKept()
		assert.Len(t, n.ran("restart -- "+agent), 1, "it gets another try")
	})
	t.Run("a check", func(t *testing.T) {
		n := newWorker(t, nil)
		n.write(forwarding, "0\n")
		n.apply(changeKubelet("new")).assertKept()
	})
}

// Forwarding stays off when the unit that has turned it off is gone.
func TestNodeThatStaysUnhealthyRebootsOnlyIfItMay(t *testing.T) {
	t.Parallel()
	const reason = "gave up waiting for net.ipv4.ip_forward to work as before: it is turned off, and pods need it"
	t.Run("it may", func(t *testing.T) {
		t.Parallel()
		n := newWorker(t, nil)
		c := addUnit(stopsForwarding)
		c.plan["MAY_REBOOT"] = "true"
		n.apply(c).assertWentBack("reverted " + reason)
		assert.Equal(t, 1, n.reboots())
		assert.Equal(t, "1", n.read(forwarding))
	})
	t.Run("it may not", func(t *testing.T) {
		t.Parallel()
		n := newWorker(t, nil)
		n.apply(addUnit(stopsForwarding)).assertWentBack("stuck " + reason + "; and with the previous files, " + reason)
		assert.Zero(t, n.reboots())
	})
}

func TestOnlyARejectionOfTheOldFilesCausesAReboot(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		verdict verdict
		reboots int
	}{
		"confirmed": {confirms, 0},
		"no answer": {isGone, 0},
		"rejected":  {rejects, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newWorker(t, nil)
			c := addUnit(failsToStart)
			c.plan["MAY_REBOOT"] = "true"
			c.plan["PROOF_DEADLINE"] = "35"
			c.onOld = test.verdict
			n.apply(c).assertWentBack("reverted agent.service has failed")
			assert.Len(t, n.ran("confirm old"), 1)
			assert.Equal(t, test.reboots, n.reboots())
		})
	}
}

func TestChangeWithARebootIsProvenAfterIt(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	n.apply(change{files: map[string]string{kubeletConfig: "new"}, plan: variables{"REBOOT": "true"}}).assertKept()
	assert.Equal(t, 1, n.reboots())
	assert.Len(t, n.ran("confirm new"), 1)
	n.assertRanInOrder("systemctl reboot", "get lease/n1", "confirm new")
}

func TestChangeThatFailsAfterItsRebootGoesBackWithAnother(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	tr := n.apply(change{files: map[string]string{kubeletConfig: losesAPIServer}, plan: variables{"REBOOT": "true"}})
	tr.assertWentBack("reverted after its reboot, gave up waiting for the kubelet to report")
	assert.Equal(t, 2, n.reboots())
	assert.Equal(t, "old", n.unit("kubelet").behavior)
}

func TestControlPlaneSwitchesEtcdFirstAndTheKubeletLast(t *testing.T) {
	t.Parallel()
	n := newControlPlane(t)
	c := changePods(map[string]string{"etcd": "new", "kube-apiserver": "new", "kube-scheduler": "new"})
	c.plan["RESTART_KUBELET"] = "true"

	n.apply(c).assertKept()
	assert.Equal(t, []string{"etcd: new", "kube-apiserver: new", "kube-scheduler: new"}, n.podStarts)
	n.assertRanInOrder("kill -KILL", ":2381/readyz", ":6443/readyz", ":10259/healthz", "restart kubelet", "confirm new")
}

func TestCrashingStaticPodGoesBack(t *testing.T) {
	t.Parallel()
	n := newControlPlane(t)
	tr := n.apply(changePods(map[string]string{"kube-apiserver": failsToStart, "kube-scheduler": "new"}))
	tr.assertWentBack("reverted kube-apiserver keeps crashing: Error: unknown flag: --nope")
	assert.Equal(t, []string{"kube-apiserver: " + failsToStart, "kube-apiserver: old"}, n.podStarts)
}

func TestRestartsOfTheOldSchedulerAreNoCrashOfTheNewOne(t *testing.T) {
	t.Parallel()
	n := newControlPlane(t)
	const oldLogs = "/var/log/pods/kube-system_kube-scheduler-n1_old/kube-scheduler/"
	slowAnswers := 2
	n.play("curl", func(c call) reply {
		switch {
		// The old scheduler has lost its Lease while the API server was down.
		case c.has("https://192.0.2.11:6443/readyz") && len(n.podStarts) == 1:
			n.write(oldLogs+"2.log", "leaderelection lost\n")
		case c.has("https://127.0.0.1:10259/healthz") && len(n.podStarts) == 2 && slowAnswers > 0:
			slowAnswers--
			return fails("curl: (7) Failed to connect")
		}
		return n.curl(c)
	})
	n.apply(changePods(map[string]string{"kube-apiserver": "new", "kube-scheduler": "new"})).assertKept()
	assert.Zero(t, slowAnswers)
}

func TestChangeThatEndsKubeVIPGoesBack(t *testing.T) {
	t.Parallel()
	n := newControlPlane(t)
	tr := n.apply(changePods(map[string]string{"kube-vip": failsToStart}))
	tr.assertWentBack("reverted gave up waiting for kube-vip to work as before")
	assert.True(t, n.isRunning("kube-vip"))
}

func TestEtcdGoesBackUnlessANewMinorVersionHasRun(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ oneWay, newEtcd, want string }{
		"the same minor version":    {"", "new", "old"},
		"a new one":                 {"true", "new", "new"},
		"a new one that never runs": {"true", failsToStart, "old"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newControlPlane(t)
			c := changePods(map[string]string{"etcd": test.newEtcd, "kube-apiserver": failsToStart})
			c.plan["ETCD_ONE_WAY"] = test.oneWay
			tr := n.apply(c)

			assert.Regexp(t, "^reverted .* keeps crashing", tr.result())
			assert.Equal(t, test.want, n.read(manifest("etcd")))
			assert.Equal(t, test.want, n.pods["etcd"])
			assert.Equal(t, "old", n.pods["kube-apiserver"])
		})
	}
}
