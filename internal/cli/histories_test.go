package cli_test

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

// Each of these is the short form of a history that the simulator has found.

const (
	addedHost   = "  - {name: e4, roles: [etcd], address: 10.0.0.34}\n"
	twoExternal = threeExternal + "  - {name: cp2, roles: [control-plane], address: 10.0.0.12}\n"
)

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestACommandThatWakesInTheMiddleOfAnActionChangesNothingMore(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		other := s.colleague()
		var asleep atomic.Bool
		network := s.fake.Network()
		openWebSockets := network.WrapTransport
		network.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
			return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
				if asleep.Load() {
					return nil, net.ErrClosed
				}
				response, err := openWebSockets(next).RoundTrip(request)
				if strings.HasSuffix(request.URL.Path, "/revoked.w1.1") {
					asleep.Store(true)
					other.ok("wait --catch-up --timeout 0s")
					other.ok("reboot cp1")
					time.Sleep(time.Second / 3) // between two renewals
					asleep.Store(false)
				}
				return response, err
			})
		}
		r := runIn(t.Context(), cli.Environment{Network: network}, s.file, "replace", "w1", "--force")
		assert.Contains(t, r.stderr, "lost the rollout lock")
		assert.NotNil(t, s.fake.Node("w1"))
	})
}

func TestANodeThatIsToRunOnlyEtcdMustBeReplaced(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := strings.ReplaceAll(highlyAvailable, "[control-plane]", "[control-plane, etcd]")
		s := changeableSite(t, text)
		s.replaceText("cp3, roles: [control-plane, etcd]", "cp3, roles: [etcd]")
		s.fails("apply --yes", "cp3 must be provisioned: its roles change")
		s.fake.DeleteNode("cp3")
		s.fails("apply --yes", "cp3 must be provisioned: its roles change")
	})
}

func TestAnEtcdHostThatHasBootedAnotherConfigIsNotUpToDate(t *testing.T) {
	for name, boot := range map[string]func(*site){
		"a colleague's": func(s *site) {
			other := s.colleague()
			other.edit(threeExternal + addedHost)
			other.ok("render")
			other.provision("e4")
			s.edit(threeExternal + addedHost)
		},
		"that of an earlier render": func(s *site) {
			s.edit(threeExternal + addedHost + needsReplacing("e4"))
			s.ok("render")
			s.provision("e4")
			s.edit(threeExternal + addedHost)
			s.ok("render")
		},
	} {
		t.Run(name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, threeExternal)
				boot(s)
				for range 2 { // the first has rendered
					s.fails("apply --yes", "e4 was not changed: it has booted from a config that this state does not know")
				}
				s.ok("replace e4 --force")
				s.provision("e4")
				s.ok("apply --yes")
			})
		})
	}
}

func TestAnEtcdHostThatWasRebuiltWithAnEditIsNotUpToDateAfterItsUndo(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeExternal)
		renderEdit := func() {
			s.edit(threeExternal + needsReplacing("e1"))
			s.ok("render")
		}
		renderEdit()
		s.edit(threeExternal)
		s.ok("apply --yes") // the machine has never had the edit

		renderEdit()
		s.provision("e1")
		s.edit(threeExternal)
		s.fails("apply --yes", "it only runs etcd, and has booted from another config")
		s.ok("replace e1 --force")
		s.provision("e1")
		s.ok("apply --yes")
	})
}

func TestAStateFromBeforeARotationDoesNotRestoreABackupFromAfterIt(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		stale := s.colleague()
		s.ok("certs rotate service-account --yes")
		before := Read(t, beside(stale.file, "state/state.json"))
		stale.fails("restore "+s.backUp()+" --offline"+publishAt, "the restored cluster would refuse the state", "Pull")
		assert.True(t, before == Read(t, beside(stale.file, "state/state.json")))
	})
}

func TestAnUnfinishedRemovalIsNotAdvisedToListTheNodeAgain(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeExternal)
		ctx, interrupt := context.WithCancel(t.Context())
		s.fake.OnRequest(func(request fakecluster.Request) {
			if strings.HasSuffix(request.Path, "/revoked.e3.1") {
				interrupt()
			}
		})
		require.Equal(t, 1, s.runUntil(ctx, "remove e3").status)
		s.replaceText("  - {name: e3, roles: [etcd], address: 10.0.0.33}\n", "")
		s.refuses("apply --yes", "e3 was removed, but is still in the cluster", "bootsmith remove e3")
		s.ok("remove e3")
	})
}

func TestAControlPlaneWhoseNodeWasDeletedIsStillOne(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, twoExternal)
		s.fake.DeleteNode("cp2")
		s.fails("apply --yes", "restart it, so that its kubelet registers again")
		s.fake.Machine("cp2").PowerOn()
		s.edit(threeExternal)
		s.refuses("certs rotate --yes", "cp2 is a control plane or an etcd member of the cluster, but cluster.yaml does not list it")
		s.edit(twoExternal)
		for range 2 {
			s.ok("apply --yes")
			assert.Contains(t, s.fake.Node("cp2").Labels, "node-role.kubernetes.io/control-plane")
		}
	})
}

func TestAnAPIServerWithOtherKeysIsNotCalledDown(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		stale := s.colleague()
		s.ok("certs rotate ca --yes")
		stale.refuses("apply --yes", "has other keys than the state", "Pull")
	})
}

func TestAControlPlaneThatIsYetToComeIsNotOneThatIsDown(t *testing.T) {
	for name, edit := range map[string]func(*site){
		"a new one":            func(s *site) { s.edit(twoExternal) },
		"a worker becomes one": func(s *site) { s.replaceText("name: w1,", "name: w1, roles: [control-plane],") },
	} {
		t.Run(name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, threeExternal)
				edit(s)
				s.ok("reboot cp1")
				s.refuses("remove cp1", "there is no working control plane other than cp1")
			})
		})
	}
}

func TestAControlPlaneThatBecomesAWorkerIsReplacedBeforeTheUpgradeGoesOn(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := strings.ReplaceAll(strings.ReplaceAll(twoExternal, "roles: [etcd]", "roles: [worker, etcd]"), "1.36.4", olderVersion)
		s := changeableSite(t, text)
		s.replaceText(olderVersion, "1.36.4")
		s.replaceText("cp2, roles: [control-plane]", "cp2, roles: [worker]")
		assert.Equal(t, "cp2", s.applyProvisioning("the command to provision it failed"))
	})
}

func TestAnAPIServerIsNotLeftWithOnlyTheMembersThatAreYetToBoot(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, soleExternal)
		s.replaceText("nodes:\n", "nodes:\n  - {name: e2, roles: [etcd], address: 10.0.0.32}\n  - {name: e3, roles: [etcd], address: 10.0.0.33}\n")
		s.fails("apply --yes", "cp1: up to date", "e2 must be provisioned")
		switched := s.switchedSince()
		s.replaceText("10.0.0.31", "10.0.0.99")
		s.fails("apply --yes", "the API server on cp1 uses etcd at https://10.0.0.31:2379,")
		assert.Empty(t, switched())
	})
}

func TestAnAPIServerIsNotSentToAnEtcdThatIsNotThere(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, soleExternal)
		switched := s.switchedSince()
		s.replaceText("10.0.0.31", "10.0.0.99")
		s.fails("apply --yes --force --allow-api-outage", "the API server on cp1 uses etcd at https://10.0.0.31:2379", "addresses back")
		assert.Empty(t, switched())
	})
}

func TestAMemberThatNoSuccessorWillRemoveIsNamed(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		s.replaceText("cp1, roles: [control-plane]", "cp1, roles: [worker]")
		s.ok("replace cp1 --offline")
		s.provision("cp1")
		s.refuses("reboot cp2", "bootsmith replace cp1 --force")
		s.ok("replace cp1 --force")
		assert.Equal(t, []string{"cp2", "cp3"}, s.members())
	})
}

func TestAnEditHidesNoSoleMemberFromAnOfflineReplace(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.edit(highlyAvailable)
		s.refuses("replace cp1 --offline", "cp1 is the only etcd member")
	})
}

func TestApplyProvisionsAMemberThatWasGivenUpBeforeItChangesAnother(t *testing.T) {
	for name, roles := range map[string]string{"as it was": "[control-plane]", "as a worker": "[worker]"} {
		t.Run(name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, highlyAvailable)
				s.ok("replace cp3 --offline")
				s.edit(highlyAvailable + etcdFlag)
				s.replaceText("cp3, roles: [control-plane]", "cp3, roles: "+roles)
				s.fake.DeleteNode("cp3")
				assert.Equal(t, "cp3", s.applyProvisioning("the command to provision it failed"))
				assert.Equal(t, roles != "[worker]", slices.Contains(s.members(), "cp3"))
			})
		})
	}
}

func TestANodeThatOnlyALostStateKnewCanBeRemoved(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeExternal)
		other := s.colleague()
		other.edit(threeExternal + addedHost)
		other.ok("render")
		other.provision("e4")
		s.refuses("remove e5", "has never had a config")
		assert.Contains(t, s.ok("remove e4"), "e4: revoked config 1")
		assert.Equal(t, []string{"e1", "e2", "e3"}, s.members())
	})
}

func TestAnUnlistedNodeDoesNotFailARotationThatCutsItOff(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		const worker = "  - {name: w1, address: 10.0.0.21}\n"
		s := changeableSite(t, Pair)
		s.replaceText(worker, "")
		s.ok("certs rotate ca --yes")
	})
}

func TestANodeInRAMThatRebootsIntoAnOlderConfigIsNotUpToDate(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := strings.Replace(Pair, "name: w1,", "name: w1, mac: '52:54:00:00:00:21',", 1)
		s := changeableSite(t, text)
		var served atomic.Value
		served.Store(s.fake.Machine("w1").Config())
		s.fake.SetRebootTime(10 * time.Second)
		s.fake.Machine("w1").RunFromRAM(func() []byte { return served.Load().([]byte) })
		s.edit(text + "files: [{path: /etc/modprobe.d/a.conf, content: a, nodes: [w1]}]\n")
		s.fails("apply --yes", "w1 runs from RAM, and has rebooted into another config", "Give the boot server the new config")
		served.Store([]byte(Read(t, outPath(s.file, "nodes", "w1.ign"))))
		s.ok("apply --yes")
	})
}

func TestANodeInRAMThatRebootsIntoABadConfigStopsApply(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := strings.Replace(Pair, "name: w1,", "name: w1, mac: '52:54:00:00:00:21',", 1)
		s := changeableSite(t, text)
		s.fake.Poison("poison", fakecluster.BreaksPodNetwork)
		s.fake.SetRebootTime(10 * time.Second)
		s.fake.Machine("w1").RunFromRAM(func() []byte { return []byte(Read(t, outPath(s.file, "nodes", "w1.ign"))) })
		s.edit(text + "files: [{path: /etc/modprobe.d/a.conf, content: poison, nodes: [w1]}]\n")
		s.fails(quickApply, "w1 has booted from a new config, and does not work")
	})
}

func TestNoWorkerIsUpgradedPastAControlPlaneThatHasNoNode(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, strings.Replace(Pair, "1.36.4", olderVersion, 1))
		s.fake.DeleteNode("cp1")
		s.edit(Pair)
		s.fails("apply --yes", "the control plane cp1 has no Node, so nothing shows that it has Kubernetes 1.36.4")
		assert.Equal(t, "v"+olderVersion, s.fake.Node("w1").Status.NodeInfo.KubeletVersion)
	})
}

func TestAStateFromBeforeARotationDoesNotRestoreABackupFromItsFirstPass(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		stale := s.colleague()
		ctx, interrupt := context.WithCancel(t.Context())
		s.whenSwitching("cp1", interrupt)
		require.Equal(t, 1, s.runUntil(ctx, "certs rotate etcd-ca").status)
		stale.fails("restore "+s.backUp()+" --offline"+publishAt, "is from after a rotation of keys that this state lacks")
	})
}

func TestANodeWhoseMemberIsGoneIsNotUpToDate(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, strings.ReplaceAll(threeExternal, "roles: [etcd]", "roles: [worker, etcd]"))
		s.fake.Machine("e3").RemoveMember()
		s.fails("apply --yes", "e3 must be provisioned: its member was removed from etcd")
	})
}

func TestAnAPIServerThatWorksIsNotTakenForDownBecauseItHasNoNode(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, twoExternal)
		s.kill("cp1")
		s.fake.DeleteNode("cp2")
		s.refuses("replace cp2 --force", "without cp2 the cluster would have no API")
	})
}

func TestAnEtcdHostThatIsToBecomeAControlPlaneIsNotOneThatIsDown(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeExternal)
		s.replaceText("e1, roles: [etcd]", "e1, roles: [control-plane, etcd]")
		s.ok("reboot cp1")
		s.fails("apply --yes", "e1 must be provisioned: its roles change")
	})
}

func TestTheAdviceNamesTheControlPlaneThatKnowsOnlyOneMember(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		first := Header + "nodes:\n  - {name: cp1, roles: [control-plane, etcd], address: 10.0.0.11}\n" +
			"  - {name: cp2, roles: [control-plane], address: 10.0.0.12}\n"
		s := changeableSite(t, first)
		grown := first + "  - {name: e2, roles: [etcd], address: 10.0.0.32}\n  - {name: e3, roles: [etcd], address: 10.0.0.33}\n"
		s.edit(grown + "files: [{path: /etc/modprobe.d/a.conf, content: reboot, roles: [control-plane]}]\n")
		s.ok("render")
		s.provision("e2", "e3")
		s.ok("wait --timeout 30s")
		s.fails("apply --yes", "the API server on cp2 would know no healthy etcd member", "Run `bootsmith apply cp2")
		s.ok("apply --yes cp2")
		s.ok("apply --yes")
	})
}

func TestAControlPlaneThatWasGivenUpIsNotSentToAnEtcdThatIsNotThere(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, soleExternal)
		s.ok("replace cp1 --force")
		s.replaceText("10.0.0.31", "10.0.0.99")
		r, wiped := s.provisioning("apply --yes")
		assert.Contains(t, r.stderr, "the API server on cp1 uses etcd at https://10.0.0.31:2379")
		assert.Empty(t, wiped)
	})
}

func TestAHostThatAColleagueHasReplacedIsNotWipedAgain(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeExternal)
		other := s.colleague()
		time.Sleep(time.Minute)
		other.ok("replace e1 --offline")
		other.provision("e1")
		r, wiped := s.provisioning("apply --yes")
		assert.Contains(t, r.stderr, "it has booted from a config that this state does not know")
		assert.Empty(t, wiped)
	})
}

func TestAStateFromBeforeARestoreTakesNothingDown(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, soleExternal)
		stale := s.colleague()
		s.ok("restore " + s.backUp() + " --force --url https://files.example.com/")
		s.provision("e1", "cp1")
		s.ok("wait --timeout 0s")
		stale.run("wait --catch-up --timeout 0s")
		for _, command := range []string{"replace cp1 --force", "etcd defrag"} {
			stale.fails(command, "etcd has another CA than the state's on e1", "Pull the newest state")
		}
	})
}

func TestARestoreDoesNotMakeAnApplyLookSeen(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		backup, other := s.backUp(), s.colleague()
		other.edit(Pair + "files: [{path: /etc/motd, content: before}]\n")
		other.ok(quickApply)
		time.Sleep(time.Minute)
		s.ok("restore " + backup + " --force --url https://files.example.com/")
		s.provision("cp1")
		s.run("wait --timeout 5m")
		for _, pulled := range []string{"state", "cluster.lock"} {
			copyPath(t, beside(s.file, pulled), beside(other.file, pulled))
		}
		s.edit(Pair + "files: [{path: /etc/motd, content: after}]\n")
		s.ok(quickApply)
		other.fails(quickApply, "has not seen the last apply")
	})
}

func TestASoleMemberIsKeptBesideAnotherEtcdCluster(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		original, empty := s.fake.Machine("cp1"), s.colleague()
		original.PowerOff()
		empty.ok("refound --force")
		empty.ok("render")
		empty.provision("cp1")
		empty.run("wait --timeout 0s")
		grown := strings.Replace(Pair, "[control-plane]", "[control-plane, etcd]", 1) + addedHost + strings.ReplaceAll(addedHost, "4", "5")
		empty.edit(grown)
		empty.ok("render --running")
		empty.provision("e4", "e5")
		original.PowerOn()
		s.edit(grown)
		s.fails("replace cp1 --force", "cp1 has the only copy of the cluster's data")
	})
}

func TestArmAsksAMemberInRAMBeforeTheClusterIsRecorded(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, strings.Replace(Pair, "address: 10.0.0.11", "address: 10.0.0.11, mac: '52:54:00:00:00:01'", 1))
		s.refuses("arm cp1", "the only etcd member", "--allow-etcd-data-loss")
		s.kill("cp1")
		s.ok("arm cp1")
	})
}

func TestARestoreDoesNotForgetWhichClusterIsTheRealOne(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, Pair)
		firstConfig := s.fake.Machine("cp1").Config()
		s.ok("wait --timeout 30s")
		good := strings.TrimSpace(s.run("backup").stdout)
		s.fake = fakecluster.New(t)
		s.fake.Boot(firstConfig)
		s.fake.SaveSnapshots()
		s.ok("restore --force --url https://example.com/snapshot " + good)
		s.fails("backup --from cp1 --to "+t.TempDir(), "this is not the cluster that the state records")
		s.fails("wait --timeout 30s", "not Ready after 30s")
	})
}

func TestTheOnlyEtcdHostIsMissedWhenClusterYAMLDropsIt(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+"  - {name: e1, roles: [etcd], address: 10.0.0.31}\n")
		s.edit(Pair)
		s.refuses("reboot w1", "e1 is a control plane or an etcd member of the cluster, but cluster.yaml does not list it")
	})
}
