package cli_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func withControlPlanes(count int) string {
	text := Pair
	for i := 2; i <= count; i++ {
		text += fmt.Sprintf("  - {name: cp%d, roles: [control-plane], address: 10.0.0.1%[1]d}\n", i)
	}
	return text
}

// grownSite returns a cluster that has grown to count control planes, which may be an even number.
func grownSite(t *testing.T, count int) *site {
	s := runningSite(t, Pair)
	s.edit(withControlPlanes(count))
	s.ok("render")
	for i := 2; i <= count; i++ {
		s.provision(fmt.Sprint("cp", i))
	}
	s.ok("wait --timeout 30s")
	return s
}

func TestReplaceRevokesADeadNodeAndItsSuccessorJoins(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.kill("cp2")
		s.replaceText("10.0.0.12", "10.0.0.32")
		s.fake.AddLearner("https://10.0.0.99:2380")
		assert.Contains(t, s.ok("replace cp2"), "cp2: revoked config 1")
		assert.Nil(t, s.fake.Node("cp2"))
		assert.Equal(t, []string{"cp1", "cp2", "cp3"}, s.members(), "the abandoned learner would block the join")
		s.provision("cp2")
		s.ok("wait --timeout 30s")
		assert.Equal(t, 2, s.fake.Machine("cp2").Generation())
	})
}

// Each letter is a control plane, from cp1: healthy or dead.
func TestReplaceAndRemoveGuardTheControlPlaneAndQuorum(t *testing.T) {
	for _, test := range []struct{ states, command, refusal string }{
		{"dhh", "replace cp1", ""},
		{"dhh", "remove cp1", ""},
		{"hhh", "replace cp1", "cp1 is healthy"},
		{"hhh", "replace cp1 --force", ""},
		{"hdh", "replace cp1", "without cp1, etcd would have 1 healthy member and need 2\n  Fix"},
		{"hdh", "remove cp1", "1 healthy member and need 2"},
		{"ddh", "replace cp1 --force", "no API server is ready"},
		{"ddh", "remove cp1 --force", "no API server is ready"},
		{"hh", "replace cp1", "Add a third member first"},
		{"hh", "remove cp1", ""},
		{"h", "replace cp1 --force", "cp1 is the only etcd member"},
		{"h", "remove cp1 --force", "cp1 is the only etcd member"},
		{"ddhhh", "replace cp1", ""},
		{"hddhh", "replace cp1", "2 healthy members and need 3"},
		{"hddhh", "remove cp1", "2 healthy members and need 3"},
	} {
		t.Run(test.states+" "+test.command, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := grownSite(t, len(test.states))
				for i, state := range test.states {
					if state == 'd' {
						s.kill(fmt.Sprint("cp", i+1))
					}
				}
				if test.refusal != "" {
					s.refuses(test.command, test.refusal)
				} else {
					assert.Contains(t, s.ok(test.command), "cp1: revoked config 1")
				}
			})
		})
	}
}

func TestSoleVoterIsKeptWhileItsPeersHaveYetToJoin(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.edit(withControlPlanes(3))
		s.ok("render")
		s.fake.AddLearner("https://10.0.0.12:2380")
		for _, command := range []string{"replace cp1 --force", "remove cp1 --force"} {
			s.refuses(command, "cp1 is the only etcd member")
		}
	})
}

func TestGuardsSayWhatTheyCouldNotReach(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.kill("cp2")
		s.partitionEtcd()
		for _, command := range []string{"replace cp2", "remove cp2"} {
			s.refuses(command, "cannot tell whether etcd keeps its quorum: could not reach etcd at 10.0.0.11:2379: no answer; 10.0.0.12:2379")
		}
		s.fake.Machine("cp1").Partition()
		s.fake.Machine("cp3").Partition()
		s.refuses("replace cp2", "no API server is ready: https://10.0.0.11:6443: no answer", "--offline")
		s.ok("replace cp2" + s.viaAPI("cp3"))
	})
}

func TestReplaceRefusesALiveNode(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.fake.Machine("cp2").Partition(2379)
		s.refuses("replace cp2", "cp2 is alive", "its etcd member does not answer")

		s.fake.Machine("w1").SkewClock(-30 * time.Second)
		time.Sleep(1500 * time.Millisecond) // for a renewal by the wrong clock
		s.refuses("replace w1", "w1 is healthy")

		s.fake.Machine("w1").SetNodeReady(false, "no CNI")
		s.fake.AddPod(fakecluster.Pod{Name: "web", Node: "w1", Controller: "ReplicaSet", Stuck: true})
		s.ok("replace w1 --timeout 1s")
	})
}

func TestEachOverrideWaivesOnlyItsOwnRule(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.fake.Machine("cp2").StopAPIServer()
		s.fake.Machine("cp3").StopEtcd()
		s.fake.AddPod(fakecluster.Pod{Name: "pet", Node: "cp1"})
		waives := map[string]string{
			"--allow-quorum-loss": "without cp1, etcd would have 1 healthy member",
			"--force":             "cp1 is healthy",
			"--allow-api-outage":  "the API server is down on cp2, cp3, so without cp1 the cluster would have no API",
			"--evict-bare-pods":   "these pods have no controller",
		}
		all := "replace cp1 " + strings.Join(slices.Collect(maps.Keys(waives)), " ")
		for flag, problem := range waives {
			assert.Equal(t, 1, strings.Count(s.refuses(strings.Replace(all, flag, "", 1), problem, "add "+flag), "bootsmith: "))
		}
		said := s.ok(all)
		for flag, problem := range waives {
			assert.Contains(t, said, "warning: "+flag+" overrides: "+problem)
		}
	})
}

func TestReplaceEvictsNoPodIfTheRenderWouldFail(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.edit(highlyAvailable + "files: [{path: /etc/kubernetes}]")
		s.refuses("replace w1 --force", "collides with")
	})
}

func TestPoolIsRotatedAndRevoked(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+"pools: [{name: general}]")
		s.refuses("revoke general", "no older config to revoke")
		s.refuses("revoke w1", "is a node, not a pool")
		interruptRotate := setAside(t, s.file, "out")
		s.ok("rotate general")
		interruptRotate()
		s.refuses("revoke general", "the pool's template may not have the new one")
		s.ok("render")
		assert.Contains(t, s.ok("revoke general"), "general: revoked config 1")

		s.edit(Pair)
		assert.Contains(t, s.ok("revoke general"), "general: revoked config 2")
		assert.NoFileExists(t, outPath(s.file, "pools", "general.ign"))
		assert.Contains(t, s.ok("revoke general"), "were revoked already")
	})
}

func TestArmCountsEveryArmedMemberAgainstTheQuorum(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := Header + "nodes:\n  - {name: w1}\n"
		for i := 1; i <= 3; i++ {
			text += fmt.Sprintf("  - {name: cp%d, roles: [control-plane], address: 10.0.0.1%[1]d, mac: '52:54:00:00:00:0%[1]d', disk: /dev/sda}\n", i)
		}
		s := bootSite(t, text)
		// Nothing has recorded this cluster as running, but new generations make the installer overwrite its disks.
		s.ok("replace cp1 --offline")
		s.ok("replace cp2 --offline")
		s.refuses("arm cp1 cp2", "without cp2 and cp1, etcd would have 1 healthy member")
		s.ok("arm cp1")
		s.refuses("arm cp2 --force", "without cp2 and cp1")
		assert.Contains(t, s.ok("arm cp2 --allow-quorum-loss"), "--allow-quorum-loss overrides: without cp2 and cp1")
	})
}
