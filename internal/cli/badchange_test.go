package cli_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

// With the shortest timeout, new pods are watched for a second, and a proof is given up after five.
const quickApply = "apply --yes --health-timeout 10s"

const threeWorkers = Pair + "  - {name: w2, address: 10.0.0.22}\n  - {name: w3, address: 10.0.0.23}\n"

// switchedSince returns a function that lists the nodes which have been handed a change since.
func (s *site) switchedSince() func() []string {
	before := len(s.ran("start"))
	return func() []string { return s.ran("start")[before:] }
}

func TestABadChangeStopsAtTheFirstNode(t *testing.T) {
	for cause, harm := range map[string]fakecluster.Harm{
		"a unit has failed":                          fakecluster.FailsOwnChecks,
		"a new pod on w1 does not reach the Service": fakecluster.BreaksPodNetwork,
		"Debug endpoints are disabled":               fakecluster.BreaksHelperPods,
	} {
		t.Run(cause, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, threeWorkers)
				s.fake.Poison("poison", harm)
				switched, before := s.switchedSince(), s.fake.Node("w1")
				s.edit(strings.Replace(threeWorkers, "name: w1,", "name: w1, taints: [a=b:NoExecute], labels: {a: b},", 1) +
					"files: [{path: /etc/motd, content: poison, roles: [worker]}]")
				assert.Regexp(t, "w1 has rolled back: .*"+cause, s.fails(quickApply+" --max-unavailable 100%"))
				assert.Equal(t, []string{"w1"}, switched())
				assert.Empty(t, s.fake.Machine("w1").File("/etc/motd"))
				after := s.fake.Node("w1")
				assert.Equal(t, before.Labels, after.Labels)
				assert.Empty(t, after.Spec.Taints)
				assert.Empty(t, after.Annotations)
				assert.Contains(t, s.ok("status"), "has not finished")

				s.edit(threeWorkers)
				assert.Contains(t, s.ok(quickApply), "Nothing to do.")
				assert.NotContains(t, s.ok("status"), "has not finished")
			})
		})
	}
}

func TestEachKindOfChangeHasACanaryOfItsOwn(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeWorkers)
		s.fake.Poison("poison", fakecluster.BreaksPodNetwork)
		switched := s.switchedSince()
		s.edit(threeWorkers + "files: [{path: /etc/a, content: fine, nodes: [w1]}, {path: /etc/b, content: poison, nodes: [w2, w3]}]")
		s.fails(quickApply+" --max-unavailable 3", "w2 has rolled back")
		assert.Equal(t, []string{"w1", "w2"}, switched())
	})
}

func TestACanaryWithNoPodNetworkProvesNothingOfIt(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeWorkers)
		s.fake.Poison("poison", fakecluster.BreaksPodNetwork)
		s.fake.Machine("w1").SetFile("/etc/by-hand", "poison")
		switched := s.switchedSince()
		s.edit(threeWorkers + "files: [{path: /etc/a, content: poison, roles: [worker]}]")
		s.fails(quickApply, "w2 has rolled back")
		assert.Equal(t, []string{"w1", "w2"}, switched())
	})
}

func TestARolloutStopsWhenItsCanaryDiesLater(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeWorkers)
		switched := s.switchedSince()
		s.edit(threeWorkers + "files: [{path: /etc/a, content: a, roles: [worker]}]")
		s.whenSwitching("w2", s.fake.Machine("w1").MarkNotReady)
		s.fails(quickApply, "w1 has had the change, and is no longer Ready")
		assert.Equal(t, []string{"w1", "w2"}, switched())
	})
}

func TestWhatWasBrokenBeforeIsNotHeldAgainstAChange(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+"files: [{path: /etc/a, content: poison, roles: [worker]}]\n")
		s.fake.Poison("poison", fakecluster.BreaksPodNetwork)
		s.replaceText("/etc/a", "/etc/b")
		assert.Contains(t, s.ok(quickApply), "this already fails, so it is not held against the change")
		assert.Equal(t, "poison", s.fake.Machine("w1").File("/etc/b"))
	})
}

func TestATaintIsTakenAwayAfterAnInterruptedChange(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		tainted := strings.Replace(Pair, "name: w1,", "name: w1, taints: [a=b:NoSchedule],", 1)
		s := changeableSite(t, tainted)
		require.Len(t, s.fake.Node("w1").Spec.Taints, 1)
		s.edit(Pair)
		ctx, interrupt := context.WithCancel(t.Context())
		s.fake.OnRequest(func(request fakecluster.Request) {
			if node, script := request.Script(); node == "w1" && script == "result" {
				interrupt()
			}
		})
		assert.Contains(t, s.runUntil(ctx, quickApply).stderr, "w1 is in the middle of its change")
		s.fake.OnRequest(nil)
		assert.Contains(t, s.ok("status"), "its change awaits a confirmation")

		assert.Contains(t, s.ok(quickApply), "- taint a=b:NoSchedule")
		assert.Empty(t, s.fake.Node("w1").Spec.Taints)
		assert.Contains(t, s.ok(quickApply), "Nothing to do.")
	})
}

func TestADrainSaysWhatItDiscardsWhatBlocksItAndWhatItLeaves(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.fake.AddPod(fakecluster.Pod{Name: "cache", Node: "w1", Controller: "ReplicaSet", EmptyDir: true, Guarded: true})
		s.edit(Pair + "files: [{path: /etc/modprobe.d/a.conf, content: a, roles: [worker]}]")
		assert.Regexp(t, `^Deleted, uninstalled or downgraded:\n  emptyDir volumes on w1: .* default/cache\n`, s.ok("apply --dry-run"))

		ctx, interrupt := context.WithCancel(t.Context())
		var said strings.Builder
		stderr := writerFunc(func(text []byte) {
			if said.Write(text); strings.Contains(said.String(), "The disruption budget cache needs") {
				interrupt()
			}
		})
		status := cli.Run(ctx, cli.Environment{Network: s.fake.Network(), Stdout: new(strings.Builder), Stderr: stderr}, []string{"-f", s.file, "apply", "--yes"})
		assert.Equal(t, 1, status)
		assert.Contains(t, said.String(), "w1 stays cordoned")
		assert.Contains(t, s.ok("status"), "Ready; a rollout has cordoned it")

		s.edit(Pair)
		s.ok(quickApply)
		assert.False(t, s.fake.Node("w1").Spec.Unschedulable)
		s.fake.UpdateNode("w1", func(node *core.Node) { node.Spec.Unschedulable = true })
		assert.Contains(t, s.ok("status"), "Ready; cordoned")
	})
}

type writerFunc func([]byte)

func (w writerFunc) Write(text []byte) (int, error) {
	w(text)
	return len(text), nil
}

func TestADryRunThatCanInspectNoNodeFails(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+"files: [{path: /etc/a, content: poison}]\n")
		s.fake.Poison("poison", fakecluster.BreaksHelperPods)
		s.fails("apply --dry-run", "no node could be inspected")
	})
}

func TestMaxUnavailableTakesACountOrAPercentage(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		for _, wrong := range []string{"0", "0%", "101%", "-1", "half", "%", "1.5"} {
			assert.Equal(t, 2, run(Write(t, Pair), "apply", "--max-unavailable", wrong).status, wrong)
		}
		text := Pair
		for i := range 7 {
			text += fmt.Sprintf("  - {name: n%d, address: 10.0.1.%d}\n", i, i+1)
		}
		s := changeableSite(t, text)
		s.edit(text + "files: [{path: /etc/a, content: a, roles: [worker]}]")
		atOnce, most := 0, 0
		for line := range strings.Lines(s.interleaved(quickApply + " --max-unavailable 49%")) {
			if strings.Contains(line, ": starting") {
				atOnce++
			} else if strings.Contains(line, "up to date, after") {
				atOnce--
			}
			most = max(most, atOnce)
		}
		assert.Equal(t, 3, most)
	})
}

// interleaved runs a command that must succeed, and returns its output and its progress in their order.
func (s *site) interleaved(command string) string {
	var said strings.Builder
	env := cli.Environment{Network: s.fake.Network(), Stdout: &said, Stderr: &said}
	require.Zero(s, cli.Run(s.Context(), env, append([]string{"-f", s.file}, strings.Fields(command)...)), said.String())
	return said.String()
}

func TestACheckoutThatHasNotSeenTheLastApply(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		stale, pulled, rerun, asked := s.colleague(), s.colleague(), s.colleague(), s.colleague()
		undo := setAside(t, s.file, "cluster.yaml", "cluster.lock", "state")
		s.edit(Pair + "files: [{path: /etc/motd, content: new, roles: [worker]}]\n")
		s.ok(quickApply)

		assert.Regexp(t, `not seen the last apply, by \S+@\S+ at \d{4}-\d\d-\d\d .*\n.*--allow-revert`, stale.fails(quickApply))
		stale.ok("apply --yes cp1") // which has nothing to do, and so must not count as seeing it
		stale.fails(quickApply, "has not seen the last apply")
		assert.Equal(t, "new", s.fake.Machine("w1").File("/etc/motd"))

		// A CI job that has died before it could push runs again, with the same cluster.yaml.
		s.fake.Machine("w1").SetFile("/etc/motd", "edited")
		rerun.edit(Read(t, s.file))
		rerun.ok(quickApply)
		s.ok(quickApply)

		// A fresh clone has no output directory.
		copyPath(t, beside(s.file, "cluster.lock"), beside(pulled.file, "cluster.lock"))
		copyPath(t, beside(s.file, "nothing"), outPath(pulled.file))
		assert.NotContains(t, pulled.ok("apply --dry-run"), "has not seen")

		undo()
		assert.NotContains(t, s.ok(quickApply), "has not seen", "a checkout can undo its own change")
		assert.Empty(t, s.fake.Machine("w1").File("/etc/motd"))

		stale.edit(Pair + "files: [{path: /etc/motd, content: mine}]\n")
		assert.Contains(t, stale.ok(quickApply+" --allow-revert"), "--allow-revert overrides")
		answer := runIn(t.Context(), cli.Environment{Network: s.fake.Network(), Stdin: strings.NewReader("y\n"), Interactive: true}, asked.file, "apply")
		assert.Zero(t, answer.status, answer.stderr)
		assert.Regexp(t, "^The last apply was by", answer.stdout)
	})
}

// provisioning runs a command with a hook that boots each machine from its new config, and returns their names.
func (s *site) provisioning(command string) (r result, wiped []string) {
	handed := s.file + ".handed"
	done := make(chan result)
	go func() {
		args := append(strings.Fields(command), "--provision", `printf %s "$BOOTSMITH_NODE" >`+handed+"- && mv "+handed+"- "+handed)
		done <- runIn(s.Context(), cli.Environment{Network: s.fake.Network()}, s.file, args...)
	}()
	for {
		select {
		case r := <-done:
			return r, wiped
		case <-time.After(time.Second):
			if name, err := os.ReadFile(handed); err == nil {
				require.NoError(s, os.Remove(handed))
				wiped = append(wiped, string(name))
				s.provision(string(name))
			}
		}
	}
}

func TestABadConfigCostsOneMachineHoweverOftenApplyRuns(t *testing.T) {
	for cause, harm := range map[string]fakecluster.Harm{
		"a new pod on w1 does not reach the Service": fakecluster.BreaksPodNetwork,
		"Debug endpoints are disabled":               fakecluster.BreaksHelperPods,
	} {
		t.Run(cause, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, threeWorkers)
				s.fake.Poison("poison", harm)
				s.edit(threeWorkers + "patches: [{roles: [worker], butane: {storage: {files: [{path: /etc/motd, contents: {inline: poison}}]}}}]")
				r, wiped := s.provisioning(quickApply)
				assert.Contains(t, r.stderr, cause)
				assert.Equal(t, []string{"w1"}, wiped)

				r, wiped = s.provisioning(quickApply)
				assert.Contains(t, r.stderr, cause)
				assert.Empty(t, wiped, r.stdout+r.stderr)
			})
		})
	}
}
