package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

const (
	olderVersion = "1.35.8"
	oldImage     = "Fedora CoreOS 44.20260707.3.1"
	newImage     = "versions: {fcos: 44.20260802.3.1}\n"
)

func runsOldImage(node *core.Node) { node.Status.NodeInfo.OSImage = oldImage }

func TestUpgradeTakesOneMachineAtATime(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, strings.Replace(highlyAvailable, "1.36.4", olderVersion, 1))
		s.edit(highlyAvailable)
		assert.Contains(t, s.ok("upgrade --json"), `"next": "cp1"`)
		for _, name := range []string{"cp1", "cp2", "cp3"} {
			assert.Contains(t, s.ok("upgrade --next"), name+": revoked config 1")
			assert.NotContains(t, s.fake.Members(), fakecluster.Member{Name: name, PeerURL: "https://10.0.0.1" + name[2:] + ":2380", Leader: true})
			s.fails("upgrade --next", name+" is not finished", "Provision "+name)
			s.provision(name)
		}
		s.fails("upgrade --next", "kube-proxy, CoreDNS and kubeadm's config are still at "+olderVersion)
		s.fake.SetConfigMap("kube-system", "kubeadm-config", map[string]string{"ClusterConfiguration": "kind: ClusterConfiguration\nkubernetesVersion: v1.36.4\n"})

		s.fake.Machine("cp3").SetNodeReady(false, "the CNI is starting")
		s.refuses("upgrade --next --force", "cp3 is not Ready", "It needs no reinstall")
		s.fake.Machine("cp3").SetNodeReady(true, "")
		s.ok("upgrade --next")
		s.provision("w1")
		assert.Contains(t, s.ok("upgrade --next"), "Nothing is left to upgrade")
		s.replaceText("1.36.4", olderVersion)
		s.refuses("upgrade", "would be a downgrade")
	})
}

func TestUpgradeAdvisesNoReinstallWhenNoneIsPending(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable+"  - {name: w2}\n")
		s.fake.Machine("w1").SetNodeReady(false, "the CNI is starting")
		s.ok("remove w2")
		for _, command := range []string{"upgrade", "upgrade --next"} {
			said := s.ok(command)
			assert.Contains(t, said, "Nothing is left to upgrade")
			assert.NotContains(t, said, "Provision")
		}
	})
}

func TestUpgradeOffersForceOnlyWhereItWorks(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := grownSite(t, 2)
		s.edit(withControlPlanes(2) + newImage)
		s.fake.UpdateNode("cp1", runsOldImage)
		for _, command := range []string{"upgrade --next", "upgrade --next --force"} {
			assert.NotContains(t, s.refuses(command, "etcd would have 1 healthy member and need 2", "Add a third member"), "--force")
		}
	})
}

func TestUpgradeOfASoleEtcdMemberNeedsBackupAndRestore(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.edit(Pair + newImage)
		s.fake.UpdateNode("cp1", runsOldImage)
		s.refuses("upgrade --next", "cp1 is the only etcd member, so upgrading it takes a backup and a restore")
		s.kill("cp1")
		s.refuses("upgrade --next", "no API server is ready")
		assert.Contains(t, s.ok("upgrade"), "this plan comes from the state alone")
	})
}

func TestUpgradeWaitsForAPoolToRegainItsSize(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		const text = Pair + "pools: [{name: general}]\n"
		s := runningSite(t, text)
		join := func(name string) {
			s.fake.BootPoolMachine([]byte(Read(t, outPath(s.file, "pools", "general.ign"))), name)
		}
		for _, name := range []string{"general-a", "general-b", "general-c"} {
			join(name)
			s.fake.UpdateNode(name, runsOldImage)
		}
		s.edit(text + newImage)
		assert.Contains(t, s.ok("upgrade --next"), "Delete the machine general-a")
		s.refuses("upgrade --next", "the pool general is not back to its size: it has 2 of the 3 machines")
		join("general-d")
		assert.Contains(t, s.ok("upgrade --next"), "Delete the machine general-b")
		assert.Contains(t, s.ok("upgrade --next --force"), "--force overrides: the pool general is not back to its size")
		assert.Contains(t, s.ok("upgrade --json"), `"done": false`, "the last machine has no successor yet")
		join("general-e")
		assert.Contains(t, s.ok("upgrade"), "Nothing is left to upgrade")
	})
}
