package cli_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
)

// reportOS stands in for report.sh.
func (s *site) reportOS(name, image, facts string) {
	s.fake.UpdateNode(name, func(node *core.Node) {
		node.Status.NodeInfo.OSImage, node.Status.NodeInfo.KernelVersion = image, "6.12.0"
		node.Annotations = map[string]string{"bootsmith/os": node.Status.NodeInfo.BootID + facts}
	})
}

func TestStatusShowsOSUpdatesAndRebootTakesThosePending(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.reportOS("cp1", oldImage, "")
		s.reportOS("cp2", "Ubuntu 24.04 LTS", "\n/run/reboot-required\nactive")
		s.reportOS("w1", "Rocky Linux 9.6", "\n/boot/vmlinuz-6.12.1\ninactive")
		s.fake.UpdateNode("cp3", runsOldImage)
		said := s.ok("status")
		for _, want := range []string{
			`cp1 +Fedora CoreOS 44.20260707.3.1 +6.12.0 +none\n`,
			`cp2 +Ubuntu 24.04 LTS +6.12.0 +automatic; one waits for a reboot\n`,
			`cp3 +Fedora CoreOS 44.20260707.3.1 +- +unknown\n`,
			"waits for a reboot on w1, cp2. Run `bootsmith reboot --pending",
			"never updates itself on cp1. Run `bootsmith lock --update",
			"never updates itself on w1. Turn on",
		} {
			assert.Regexp(t, want, said)
		}
		assert.Regexp(t, `"os": {\s+"image": "Ubuntu 24.04 LTS",\s+"kernel": "6.12.0",\s+"updates": "automatic",\s+"rebootRequired": true`,
			s.ok("status --json"))

		assert.Equal(t, 2, s.run("reboot").status)
		assert.Equal(t, 2, s.run("reboot --pending w1").status)
		s.fake.Machine("cp1").HangEtcd()
		s.fails("reboot --pending", "w1: rebooted", "quorum")
		s.fake.Machine("cp1").PowerOn()

		said = s.ok("reboot --pending")
		assert.Contains(t, said, "An update waits for a reboot on cp2.")
		assert.Regexp(t, "cannot tell whether an update waits on .*cp3", said)
		assert.Contains(t, s.ok("reboot --pending"), "No node reports an update", "the Nodes still have the reports of the boot before")
		assert.Equal(t, []string{"w1", "cp2"}, s.ran("system reboot"))
	})
}

func TestLiveCommandsWarnOfAnEndOfLife(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		env := cli.Environment{Network: s.fake.Network(), Today: time.Date(2027, time.July, 1, 0, 0, 0, 0, time.UTC)}
		for _, args := range [][]string{{"status", "--json"}, {"apply", "--dry-run"}} {
			assert.Contains(t, runIn(t.Context(), env, s.file, args...).stderr, "Kubernetes 1.36 reached its end of life", args)
		}
	})
}

func TestApplyFollowsUpdateBarriers(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		const (
			graphURL        = "https://builds.coreos.fedoraproject.org/updates/stable.json"
			barrier, target = "44.20261012.3.0", "45.20261215.3.0"
		)
		s := changeableSite(t, highlyAvailable)
		s.fake.SetRebootTime(time.Minute)
		s.fake.UpdateNode("cp2", runsOldImage)
		cp2 := s.fake.Machine("cp2")

		s.edit(highlyAvailable + newImage)
		s.fails("apply --yes", "goes straight to 44.20260802.3.1, past any update barrier",
			"quay.io has no image of Fedora CoreOS 44.20260802.3.1, as Fedora deletes")

		s.edit(highlyAvailable + "versions: {fcos: " + target + "}\n")
		s.fails("apply --yes", "cannot read the update barriers between 44.20260707.3.1 and "+target, "Let it reach "+graphURL)
		assert.Empty(t, s.ran("system reboot"))

		cp2.Publish(graphURL, `{"releases": [{"version": "`+barrier+`", "metadata": {"barrier": {"reason": "signing keys"}}}]}`)
		cp2.Publish(barrier, "")
		s.fails("apply --yes", "cp2: going through "+barrier+" first", "no image of Fedora CoreOS "+target, "cp2 stays cordoned")
		assert.Equal(t, "Fedora CoreOS "+barrier, s.fake.Node("cp2").Status.NodeInfo.OSImage)

		cp2.Publish(target, "")
		assert.NotContains(t, s.ok("apply --yes"), "going through")
		assert.Equal(t, []string{"cp2", "cp2"}, s.ran("system reboot"))
		assert.Equal(t, "Fedora CoreOS "+target, s.fake.Node("cp2").Status.NodeInfo.OSImage)
		assert.False(t, s.fake.Node("cp2").Spec.Unschedulable)
	})
}
