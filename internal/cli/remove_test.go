package cli_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func TestRemoveDrainsRevokesAndCanRunAgain(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		for _, pod := range []fakecluster.Pod{
			{Name: "web", Controller: "ReplicaSet"}, {Name: "agent", Controller: "DaemonSet"}, {Name: "static", Mirror: true}, {Name: "job", Finished: true},
		} {
			pod.Node = "w1"
			s.fake.AddPod(pod)
		}
		assert.Contains(t, s.ok("remove W1"), "w1: revoked config 1\nw1: deleted its Node\n")
		assert.ElementsMatch(t, []string{"default/web", "default/job"}, s.fake.Evicted())
		assert.Nil(t, s.fake.Node("w1"))
		assert.NoFileExists(t, outPath(s.file, "nodes", "w1.ign"))

		s.ok("remove w1")
		assert.Equal(t, []string{"revoked.w1.1"}, s.fake.ConfigMaps("bootsmith"))
		assert.NotNil(t, s.fake.Object("RoleBinding", "bootsmith", "revoked.w1.1"))
		s.fails("wait --timeout 0s", "w1: it was removed, but")
	})
}

func TestRemoveRemovesAControlPlanesEtcdMember(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		assert.Contains(t, s.ok("remove cp1"), "cp1: removed its etcd member")
		assert.Equal(t, []string{"cp2", "cp3"}, s.members())

		s.replaceText("  - {name: cp1, roles: [control-plane], address: 10.0.0.11}\n", "")
		s.partitionEtcd()
		s.ok("remove cp3" + s.viaAPI("cp2"))
		assert.Equal(t, []string{"cp2"}, s.members())
	})
}

func TestNodeWithAWrongClockIsDrained(t *testing.T) {
	for _, command := range []string{"remove w1", "replace w1 --force", "upgrade --next"} {
		for _, skewed := range []struct {
			machine string
			by      time.Duration
		}{{"w1", -30 * time.Second}, {"cp1", time.Hour}} {
			t.Run(command+" "+skewed.machine, func(t *testing.T) {
				InVirtualTime(t, func(t *testing.T) {
					s := runningSite(t, highlyAvailable)
					s.edit(highlyAvailable + newImage)
					s.fake.UpdateNode("w1", runsOldImage)
					s.fake.Machine(skewed.machine).SkewClock(skewed.by)
					s.fake.AddPod(fakecluster.Pod{Name: "db", Node: "w1", Controller: "StatefulSet"})
					time.Sleep(1500 * time.Millisecond) // for a renewal by the wrong clock
					s.ok(command + s.viaAPI("cp1"))
					assert.Equal(t, []string{"default/db"}, s.fake.Evicted())
					assert.Nil(t, s.fake.Node("w1"))
				})
			})
		}
	}
}

func TestRemoveDoesNotWaitForADeadKubelet(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable+"  - {name: w2}\n")
		s.fake.AddPod(fakecluster.Pod{Name: "guarded", Node: "w1", Controller: "ReplicaSet", Guarded: true})
		s.kill("w1")
		s.ok("remove w1 --timeout 5s")
		assert.Empty(t, s.fake.Evicted())

		// Until the node controller notices, the Node is Ready, so its pods go through their disruption budgets.
		s.fake.AddPod(fakecluster.Pod{Name: "web", Node: "w2", Controller: "ReplicaSet"})
		s.fake.Machine("w2").PowerOff()
		s.fake.AgeLease("w2", time.Minute)
		assert.Contains(t, s.ok("remove w2 --timeout 5s"), "whether the kubelet of w2 renews its Lease")
		assert.Equal(t, []string{"default/web"}, s.fake.Evicted())
	})
}

func TestDrainNamesBarePodsAndNeedsAFlag(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.fake.AddPod(fakecluster.Pod{Name: "pet", Node: "w1"})
		s.refuses("remove w1", "no controller", "default/pet", "--evict-bare-pods")
		assert.Contains(t, s.ok("remove w1 --evict-bare-pods"), "default/pet")
		assert.Equal(t, []string{"default/pet"}, s.fake.Evicted())
	})
}

func TestDrainDoesNotEvictARecreatedPodAgain(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.fake.AddPod(fakecluster.Pod{Name: "tolerant", Node: "w1", Controller: "StatefulSet", Returns: true})
		s.ok("remove w1 --timeout 5s")
		assert.Equal(t, []string{"default/tolerant"}, s.fake.Evicted())
	})
}

func TestDrainRespectsDisruptionBudgets(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.fake.AddPod(fakecluster.Pod{Name: "guarded", Node: "w1", Controller: "ReplicaSet", Guarded: true})
		s.fails("remove w1 --timeout 2s", "w1 is cordoned, but not drained: default/guarded cannot be evicted", "add --force")
		assert.True(t, s.fake.Node("w1").Spec.Unschedulable)
		assert.Empty(t, s.fake.ConfigMaps("bootsmith"))

		// An interruption is no timeout, even with --force.
		ctx, interrupt := context.WithCancel(t.Context())
		s.fake.OnRequest(func(r fakecluster.Request) {
			if strings.HasSuffix(r.Path, "/eviction") {
				interrupt()
			}
		})
		assert.Equal(t, 1, s.runUntil(ctx, "remove w1 --force").status)
		assert.FileExists(t, outPath(s.file, "nodes", "w1.ign"))

		assert.Contains(t, s.ok("remove w1 --timeout 1s --force"), "--force overrides: w1 is cordoned, but not drained")
		assert.Nil(t, s.fake.Node("w1"))
	})
}

func TestRemoveRemovesALearnerThatNeverStarted(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.edit(highlyAvailable + "  - {name: cp4, roles: [control-plane], address: 10.0.0.14}\n")
		s.ok("render")
		s.fake.AddLearner("https://10.0.0.14:2380")
		assert.Contains(t, s.ok("remove cp4"), "cp4: removed its etcd member")
		assert.Equal(t, []string{"cp1", "cp2", "cp3"}, s.members())
	})
}

func TestRemoveChecksTheQuorumAgainAfterTheDrain(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.fake.AddPod(fakecluster.Pod{Name: "dns", Node: "cp1", Controller: "ReplicaSet"})
		s.fake.OnRequest(func(r fakecluster.Request) {
			if strings.HasSuffix(r.Path, "/eviction") {
				s.fake.Machine("cp3").StopEtcd()
			}
		})
		s.fails("remove cp1"+s.viaAPI("cp2"), "without cp1, etcd would have 1 healthy member and need 2")
		assert.Len(t, s.members(), 3)
	})
}

// Whichever request is the last that a command gets to make, running it again finishes the work.
func TestInterruptedRemoveFinishesOnTheNextRun(t *testing.T) {
	for _, last := range []string{"/api/v1/nodes/cp3", "/validatingadmissionpolicies/", "/configmaps/revoked.", "/member/remove"} {
		t.Run(last, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := runningSite(t, highlyAvailable)
				ctx, interrupt := context.WithCancel(t.Context())
				s.fake.OnRequest(func(r fakecluster.Request) {
					if strings.Contains(r.Path, last) {
						interrupt()
					}
				})
				require.Equal(t, 1, s.runUntil(ctx, "remove cp3").status)
				s.ok("remove cp3")
				assert.Equal(t, []string{"cp1", "cp2"}, s.members())
				assert.Contains(t, s.fake.ConfigMaps("bootsmith"), "revoked.cp3.1")
				assert.Nil(t, s.fake.Node("cp3"))
			})
		})
	}
}

func TestRemoveRefusesPoolsAndUnknownNodes(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable+"pools: [{name: general}]")
		s.refuses("remove general", "general is a pool")
		s.refuses("remove w9", "has never had a config")
		require.NoError(t, os.RemoveAll(outPath(s.file)))
		s.ok("remove w1")
		assert.NoDirExists(t, outPath(s.file))
	})
}
