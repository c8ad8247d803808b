package cli_test

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/plan"
)

// These tests follow the rules of docs/guards.md. Each is a way in which a command could destroy a cluster.

const (
	soleExternal = Header + `nodes:
  - {name: cp1, roles: [control-plane], address: 10.0.0.11}
  - {name: e1, roles: [etcd], address: 10.0.0.31}
  - {name: w1, address: 10.0.0.21}
`
	etcdFlag = "etcd: {extraArgs: {snapshot-count: 5000}}\n"
)

// needsReplacing is an edit that only a first boot can carry out.
func needsReplacing(node string) string {
	return "patches: [{nodes: [" + node + "], butane: {storage: {files: [{path: /etc/x, contents: {inline: a}}]}}}]\n"
}

// applyProvisioning runs an `apply` that must fail, with a provision command that fails too. It returns the machines that
// the command would have wiped.
func (s *site) applyProvisioning(want ...string) (wiped string) {
	s.Helper()
	log := filepath.Join(s.TempDir(), "wiped")
	r := runIn(s.Context(), cli.Environment{Network: s.fake.Network()}, s.file, "apply", "--yes", "--force", "--provision", "printf %s $BOOTSMITH_NODE >>"+log+"; exit 1")
	assert.Equal(s, 1, r.status, r.stdout)
	for _, text := range want {
		assert.Contains(s, r.stderr, text)
	}
	names, _ := os.ReadFile(log)
	return string(names)
}

// colleague returns a site with its own copy of the files.
func (s *site) colleague() *site {
	other := &site{s.T, filepath.Join(s.TempDir(), "cluster.yaml"), s.fake}
	copyPath(s.T, filepath.Dir(s.file), filepath.Dir(other.file))
	return other
}

// whenSwitching calls a function once, as a node is handed its change.
func (s *site) whenSwitching(name string, call func()) {
	var once sync.Once
	s.fake.OnRequest(func(request fakecluster.Request) {
		if node, script := request.Script(); node == name && script == "start" {
			once.Do(call)
		}
	})
}

func TestProvisionNeverTakesSilenceForAnEmptyMachine(t *testing.T) {
	for name, test := range map[string]struct {
		text  string
		upset func(*site)
		says  string
	}{
		"an etcd host is out of reach": {soleExternal, func(s *site) { s.fake.Machine("e1").Partition(2379) }, "e1 was not changed: its etcd member does not answer"},
		"an etcd host is slow":         {soleExternal, func(s *site) { s.fake.Machine("e1").Slow(3500 * time.Millisecond) }, "e1 was not changed: its etcd member does not answer"},
		"the sole member has no Node":  {Pair, func(s *site) { s.fake.DeleteNode("cp1") }, "cp1 was not changed: it is a member of etcd, but has no Node"},
		"a worker has no Node":         {Pair, func(s *site) { s.fake.DeleteNode("w1") }, "w1 was not changed: it has no Node, but its machine may still be in use"},
		"a worker was renamed":         {Pair, func(s *site) { s.replaceText("name: w1,", "name: worker1,") }, "worker1 may be the machine of w1"},
		"and moved":                    {Pair, func(s *site) { s.replaceText("w1, address: 10.0.0.21", "worker1, address: worker1.example.com") }, "bootsmith remove w1"},
		"no command has seen a worker": {Pair, func(s *site) {
			s.edit(Pair + "  - {name: w2, address: 10.0.0.22}\n")
			s.ok("render")
			s.provision("w2")
			s.fake.DeleteNode("w2")
		}, "w2 would be wiped, but its machine may be in use"},
		"no command has seen a replacement": {Pair, func(s *site) {
			s.ok("replace w1 --force")
			s.provision("w1")
			s.fake.DeleteNode("w1")
		}, "w1 would be wiped, but its machine may be in use"},
		"a removed worker is still listed": {Pair, func(s *site) {
			s.kill("w1")
			s.ok("remove w1")
		}, "w1 was removed, but"},
		"the sole member must be replaced": {Pair, func(s *site) { s.edit(Pair + needsReplacing("cp1")) }, "cp1 is the only etcd member"},
	} {
		t.Run(name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, test.text)
				test.upset(s)
				assert.Empty(t, s.applyProvisioning(test.says))
			})
		})
	}
}

func TestARenameIsARemovalAndAnAddition(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.fake.AddPod(fakecluster.Pod{Name: "postgres-0", Node: "w1", Controller: "StatefulSet"})
		s.replaceText("name: w1,", "name: worker1,")
		s.ok("remove w1")
		assert.Contains(t, s.fake.Evicted(), "default/postgres-0")
		s.fake.Machine("w1").PowerOff()
		assert.Equal(t, "worker1", s.applyProvisioning())
	})
}

func TestProvisionThatIsRunAgainChecksTheQuorumAgain(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		s.edit(highlyAvailable + needsReplacing("cp2"))
		assert.Equal(t, "cp2", s.applyProvisioning("the command to provision it failed"))
		assert.Equal(t, "cp2", s.applyProvisioning("the command to provision it failed"))
		s.kill("cp3")
		assert.Empty(t, s.applyProvisioning("without cp2, etcd would have 1 healthy member"))
	})
}

func TestAStaleCloneChangesNothing(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, strings.Replace(highlyAvailable, "name: w1,", "name: w1, mac: '52:54:00:00:00:21', disk: /dev/sda,", 1))
		stale := s.colleague()
		s.kill("w1")
		s.ok("replace w1")
		s.provision("w1")
		s.ok("wait --timeout 30s")
		assert.Contains(t, stale.ok("wait"), "the cluster has revoked configs of w1 that this state takes for valid")
		for _, command := range []string{"apply --yes --provision false", "arm w1 --reinstall", "replace w1 --force", "remove w1", "reboot w1", "certs rotate --yes", "upgrade --next"} {
			stale.refuses(command, "the state is older than the cluster, which has revoked configs of w1", "Pull")
		}
	})
}

func TestAStaleCloneLeavesAloneANodeThatWasReplacedOffline(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		stale := s.colleague()
		s.ok("replace w1 --offline")
		s.provision("w1")
		assert.Empty(t, stale.applyProvisioning("w1 was not changed: it has a newer config than the state knows of"))
	})
}

func TestAnEmptyClusterIsNotTakenForTheRealOne(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, Pair)
		firstConfig := s.fake.Machine("cp1").Config()
		s.ok("wait --timeout 30s")
		good := strings.TrimSpace(s.run("backup").stdout)
		require.NoError(t, os.Rename(good, beside(s.file, "backups/test-20200101-000000.db")))
		s.ok("render")
		assert.Contains(t, s.ok("explain cp1"), "It can only join a cluster.")

		s.fake = fakecluster.New(t)
		s.fake.Boot(firstConfig)
		s.provision("w1")
		for _, command := range []string{"wait --timeout 30s", "status", "backup --keep 1", "apply --yes", "remove w1"} {
			s.refuses(command, "this is not the cluster that the state records")
		}
		// The operator may keep the empty cluster, and its backups still never push out the earlier ones.
		s.ok("refound --force")
		s.ok("wait --timeout 30s")
		assert.Contains(t, s.ok("backup --keep 1"), "test-20200101-000000.db was kept")
		assert.FileExists(t, beside(s.file, "backups/test-20200101-000000.db"))
	})
}

func TestNoOtherCommandChangesTheClusterDuringARollout(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		other := s.colleague()
		s.edit(highlyAvailable + etcdFlag)
		s.whenSwitching("cp1", func() {
			for _, command := range []string{"remove cp3", "replace cp3 --force", "upgrade --next", "reboot w1"} {
				other.fails(command, "another rollout is under way")
			}
		})
		s.ok("apply --yes")
		assert.Equal(t, []string{"cp1", "cp2", "cp3"}, s.members())
		assert.False(t, s.fake.Node("cp3").Spec.Unschedulable)
	})
}

// A sleepyConn sends nothing while its laptop is asleep.
type sleepyConn struct {
	net.Conn
	asleep *sync.WaitGroup
}

func (c sleepyConn) Write(data []byte) (int, error) {
	c.asleep.Wait()
	return c.Conn.Write(data)
}

func TestAnOperatorWhoHasLostTheLeaseDoesNotUndoAColleague(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		other := s.colleague()
		s.edit(Pair + "files: [{path: /etc/motd, content: first}]\n")
		other.edit(Pair + "files: [{path: /etc/motd, content: second}]\n")
		var asleep sync.WaitGroup
		dial := func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := s.fake.Dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return sleepyConn{conn, &asleep}, nil
		}
		// The laptop sleeps while the question is open.
		question, answer := io.Pipe()
		go func() {
			_, _ = answer.Write([]byte("y")) // returns once the question is asked
			asleep.Add(1)
			assert.Zero(t, other.run("apply --yes").status)
			asleep.Done()
			_, _ = answer.Write([]byte("\n"))
		}()
		r := runIn(t.Context(), cli.Environment{Network: fakecluster.NetworkOver(dial), Stdin: question, Interactive: true}, s.file, "apply")
		assert.Equal(t, 1, r.status)
		assert.Contains(t, r.stderr, "lost the rollout lock")
		assert.Equal(t, "second second", s.fake.Machine("cp1").File("/etc/motd")+" "+s.fake.Machine("w1").File("/etc/motd"))
	})
}

func TestTheLeaseIsCheckedBeforeEachNode(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.edit(Pair + "files: [{path: /etc/motd, content: a}]\n")
		s.whenSwitching("cp1", func() { s.fake.DeleteLease("kube-system", "bootsmith-rollout") })
		s.fails("apply --yes", "lost the rollout lock")
		assert.Empty(t, s.fake.Machine("w1").File("/etc/motd"))
	})
}

func TestForceDoesNotWaiveTheQuorum(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		s.kill("cp3")
		for _, command := range []string{"replace cp2 --force", "remove cp2 --force", "reboot cp2 --force"} {
			s.refuses(command, "without cp2, etcd would have 1 healthy member", "add --allow-quorum-loss")
		}
	})
}

func TestAnUnlistedControlPlaneStopsEveryRollout(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		s.edit(regexp.MustCompile(`.*name: cp3.*\n`).ReplaceAllString(highlyAvailable, ""))
		for _, command := range []string{"certs rotate --yes", "apply --yes", "reboot w1", "replace w1 --force"} {
			s.refuses(command, "cp3 is a control plane or an etcd member of the cluster, but cluster.yaml does not list it", "bootsmith remove cp3")
		}
		for _, command := range []string{"status", "wait", "apply --dry-run"} {
			assert.Contains(t, s.ok(command), "the cluster has cp3, which", command)
		}
		s.ok("remove cp3")
		assert.NotContains(t, s.ok("status"), "cp3")
	})
}

func TestTheMemberThatAnAPIServerDialsIsNotRemoved(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, soleExternal)
		s.edit(soleExternal + "  - {name: e2, roles: [etcd], address: 10.0.0.32}\n  - {name: e3, roles: [etcd], address: 10.0.0.33}\n")
		s.ok("render")
		s.provision("e2", "e3")
		s.ok("wait --timeout 30s")
		s.refuses("remove e1 --force --allow-quorum-loss --allow-api-outage", "without e1, the API server on cp1 would know no healthy etcd member")
		s.ok("apply --yes")
		s.ok("remove e1")
		assert.Equal(t, []string{"e2", "e3"}, s.members())
	})
}

func TestTheSoleMemberIsNotRebootedWhileItRunsFromRAM(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := strings.Replace(Pair, "address: 10.0.0.11", "address: 10.0.0.11, mac: '52:54:00:00:00:01'", 1)
		s := changeableSite(t, text)
		assert.Contains(t, s.ok("validate"), "RAM")
		s.edit(text + "files: [{path: /etc/modprobe.d/a.conf, content: 'blacklist floppy'}]\n")
		s.fails("apply --yes --force", "a reboot loses the cluster's data", "add --allow-etcd-data-loss")
		s.refuses("reboot cp1 --force --allow-quorum-loss", "a reboot loses the cluster's data")
		s.replaceText("mac:", "disk: /dev/sda, mac:")
		s.ok("render")
		s.refuses("reboot cp1", "a reboot loses the cluster's data") // the machine has not been installed yet
		assert.Empty(t, s.ran("system reboot"))
		s.ok("reboot cp1 --allow-etcd-data-loss")
		assert.Equal(t, []string{"cp1"}, s.ran("system reboot"))
	})
}

func TestAPoolsMachinesCanBeChangedAfterItsConfigIsRotatedAndRevoked(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		const text = Pair + "pools: [{name: general}]\n"
		s := changeableSite(t, text)
		s.fake.BootPoolMachine(s.poolConfig("general"), "m1")
		s.ok("apply --yes")
		for _, command := range []string{"rotate general", "revoke general", "rotate general", "rotate general"} {
			s.ok(command)
			s.edit(text + "files: [{path: /etc/motd, content: " + command + "}]\n")
			s.ok("apply --yes")
			assert.Equal(t, command, s.fake.Machine("m1").File("/etc/motd"))
		}
		s.ok("rotate general")
		assert.Contains(t, s.ok("revoke general"), "stay in the pool: m1")
		s.ok("apply --yes")
		s.ok("certs rotate --yes")
	})
}

func TestAMachineThatBootsItsOldDiskDoesNotCountAsReplaced(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.edit(Pair + needsReplacing("w1"))
		cycled := s.file + ".cycled"
		var once sync.Once
		s.fake.OnRequest(func(fakecluster.Request) {
			if _, err := os.Stat(cycled); err == nil {
				once.Do(s.fake.Machine("w1").PowerOn)
			}
		})
		r := runIn(t.Context(), cli.Environment{Network: s.fake.Network()}, s.file, "apply", "--yes", "--provision", "touch "+cycled)
		assert.Equal(t, 1, r.status)
		assert.Contains(t, r.stderr, "w1: its machine has come back with its old, revoked config")
		s.fails("wait --timeout 0s", "w1: its machine has come back with its old, revoked config")
		s.provision("w1")
		s.ok("wait --timeout 30s")
	})
}

func TestAnEtcdHostWithOldFlagsIsNotUpToDate(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, soleExternal)
		s.edit(soleExternal + etcdFlag)
		assert.Contains(t, s.ok("diff"), "each must be replaced, because it only runs etcd, and its settings change")
		for range 2 { // the first has rendered
			s.fails("apply --yes", "to replace it: it only runs etcd, and its settings change", "bootsmith restore")
		}
		s.edit(soleExternal)
		assert.Contains(t, s.ok("apply --yes"), "Nothing to do.")
	})
}

func TestARestoreOfAnOlderMinorVersionNamesTheWorkersThatAreNewer(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		backup := snapshotOf(t, s.file, strings.TrimSpace(olderVersion))
		s.replaceText("1.36.4", olderVersion)
		s.kill("cp1")
		assert.Contains(t, s.ok("restore "+backup+" --offline"+publishAt), "workers that run Kubernetes 1.36.4 will be newer")
		s.provision("cp1")
		s.fake.Machine("w1").PowerOn() // this snapshot has no Node
		s.fails("wait --timeout 2s", "w1: its kubelet runs 1.36.4, which is newer than the API server's")
	})
}

func TestDiffShowsTheCostThatApplyWill(t *testing.T) {
	for want, edit := range map[string]string{
		"replacement replacement": "patches: [{butane: {kernel_arguments: {should_exist: [a]}}}]\n",
		"nothing nothing":         "files: [{path: /etc/motd, content: a}]\n",
		"nothing unchanged":       "manifests: [{content: '{apiVersion: v1, kind: Namespace, metadata: {name: a}}'}]\n",
		"restart unchanged":       "endpoint: {sans: [api.example.org]}\n",
		"restart restart":         "patches: [{kubelet: {maxPods: 50}}]\n",
		"reboot reboot":           "files: [{path: /etc/modprobe.d/a.conf, content: a}]\n",
		"nothing new new nothing": "  - {name: cp2, roles: [control-plane], address: 10.0.0.12}\n  - {name: cp3, roles: [control-plane], address: 10.0.0.13}\n",
	} {
		t.Run(want, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, Pair)
				s.edit(Pair + edit)
				var planned plan.Plan
				require.NoError(t, json.Unmarshal([]byte(s.run("apply --dry-run --json").stdout), &planned))
				report, _ := diffAsJSON(t, s.file)
				var costs, components []string
				for i, node := range report.Nodes {
					costs = append(costs, string(node.Cost))
					assert.Equal(t, planned.Nodes[i].Cost, node.Cost, node.Name)
					assert.Equal(t, planned.Nodes[i].Restarts, node.Restarts, node.Name)
				}
				for _, change := range report.Cluster {
					components = append(components, change.Component)
				}
				assert.Equal(t, want, strings.Join(costs, " "))
				assert.ElementsMatch(t, planned.Cluster, components)
			})
		})
	}
}

func TestDiffKnowsOfLabelsThatAreInNoConfig(t *testing.T) {
	file := renderedCluster(t, Pair)
	rewrite(t, file, strings.Replace(Pair, "name: w1,", "name: w1, labels: {node-role.kubernetes.io/db: ''},", 1))
	assert.Contains(t, mustRun(t, file, "diff"), "its Node: its labels changed")
}

func TestTheLimitOfUserDataDoesNotConcernRunningNodes(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := strings.NewReplacer("fcos", "ubuntu", "metal", "aws").Replace(Pair) +
			"userData: {pointer: 'https://configs.example.com', pointerFor: control-planes}\n"
		s := changeableSite(t, text)
		random := make([]byte, 20_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(random)
		content := hex.EncodeToString(random)
		s.edit(text + "files: [{path: /etc/large, content: x" + content + "}]\n")
		s.refuses("render", "user data")
		assert.Contains(t, s.ok("apply --yes"), "no new one can boot until you fix this")
		assert.True(t, s.fake.Machine("w1").File("/etc/large") == "x"+content)
		for _, script := range []string{"report.sh", "watch.sh"} {
			assert.NotEmpty(t, s.fake.Machine("w1").File("/etc/bootsmith/"+script))
		}
		assert.NoFileExists(t, outPath(s.file, "user-data", "w1"), "it would boot the earlier config")
	})
}

func TestAnEtcdThatIsTooOldIsUpgradedInPlace(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable+"versions: {etcd: 3.6.8-0}\n")
		s.edit(strings.Replace(highlyAvailable, "1.36.4", "1.37.0", 1))
		for _, command := range []string{"apply --dry-run", "upgrade"} {
			s.fails(command, "runs etcd 3.6.8", "keep Kubernetes 1.36.4, set versions.etcd to ", "and run `bootsmith apply`")
		}
	})
}

func TestOnlyMakeRoomLetsAHelperPodEvictAWorkload(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.fake.Machine("w1").Fill()
		assert.Regexp(t, "w1: cannot be inspected.*--make-room", s.ok("apply --dry-run"))
		s.fails("apply --yes", "w1 was not changed")
		s.fails("logs w1", "--make-room")
		assert.Equal(t, 2, s.run("apply --dry-run --make-room").status)
		assert.Empty(t, s.fake.Evicted())
		s.ok("apply --yes --make-room")
		assert.NotEmpty(t, s.fake.Evicted())
	})
}

func TestApplySavesAnEditThatChangesNoNode(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.edit(Pair + "pools: [{name: general}]\n")
		s.ok("apply --yes")
		assert.FileExists(t, outPath(s.file, "pools", "general.ign"))
		s.ok("diff --exit-code")
	})
}

func TestApplyDoesNoMoreThanItsPlanShowed(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.edit(Pair + "files: [{path: /etc/motd, content: a}]\n")
		s.whenSwitching("cp1", func() { s.fake.Machine("w1").SetFile("/etc/containerd/config.toml", "root = '/elsewhere'") })
		s.fails("apply --yes", "w1: it has changed since the plan was made: it now is drained and rebooted")
		assert.Empty(t, s.ran("system reboot"))
	})
}

func TestTheProvisionCommandMayRunBootsmithUnderTheSameLease(t *testing.T) {
	t.Parallel()
	s := changeableSite(t, Pair)
	s.edit(Pair + "  - {name: w2, address: 10.0.0.22}\n")
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, exec.Command("mkfifo", pipe).Run())
	go func() {
		parent, _ := os.ReadFile(pipe)
		r := runIn(t.Context(), cli.Environment{Network: s.fake.Network(), ParentRollout: string(parent)}, s.file, "reboot", "w1")
		assert.Zero(t, r.status, r.stderr)
		s.provision("w2")
		assert.NoError(t, os.WriteFile(pipe, nil, 0o600))
	}()
	r := runIn(t.Context(), cli.Environment{Network: s.fake.Network()}, s.file, "apply", "--yes", "--provision", `printf %s "$BOOTSMITH_ROLLOUT" >`+pipe+"; cat "+pipe)
	assert.Zero(t, r.status, r.stderr)
}

const threeExternal = soleExternal + "  - {name: e2, roles: [etcd], address: 10.0.0.32}\n  - {name: e3, roles: [etcd], address: 10.0.0.33}\n"

func TestAMemberThatWasGivenUpDoesNotCountTowardsTheQuorum(t *testing.T) {
	for _, flag := range []string{"--force", "--offline"} {
		t.Run(flag, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, threeExternal)
				s.ok("replace e1 " + flag)
				s.refuses("replace e2 --force", "without e2 and e1, etcd would have 1 healthy member")
				s.fails("wait --timeout 0s", "e1: its etcd member is still that of its old machine")
				s.provision("e1")
				s.ok("wait --timeout 30s")
				s.ok("replace e2 --force")
			})
		})
	}
}

func TestAnEditOfRolesHidesNoMemberFromTheGate(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, strings.ReplaceAll(threeExternal, "roles: [etcd]", "roles: [worker, etcd]"))
		s.kill("e3")
		s.replaceText("name: e2, roles: [worker, etcd]", "name: e2, roles: [worker]")
		s.refuses("reboot e2", "without e2, etcd would have 1 healthy member")
	})
}

func TestPinningTheEtcdThatRunsReplacesNoHost(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeExternal)
		s.edit(threeExternal + "versions: {etcd: 3.6.12-0}\n")
		assert.NotContains(t, s.ok("diff")+s.ok("apply --dry-run"), "replaced")
	})
}

func TestASoleMemberMayRebootBesideAnotherControlPlane(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, strings.Replace(Pair, "[control-plane]", "[control-plane, etcd]", 1)+"  - {name: cp2, roles: [control-plane], address: 10.0.0.12}\n")
		s.ok("reboot cp1")
	})
}

func TestApplyConfirmsAReplacementThatWaitCannotInspect(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.ok("replace w1 --force")
		s.provision("w1")
		s.fake.Machine("w1").Fill()
		s.fails("wait --timeout 0s", "--make-room")
		s.ok("apply --yes --make-room")
		s.ok("wait --timeout 30s")
	})
}
