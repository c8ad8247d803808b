//go:build linux

package scratchroot

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/nodeconfig/assets"
)

const (
	// The mock cloud's addresses are from the ranges for documentation.
	serviceV4, serviceV6 = "192.0.2.254", "2001:db8::254"
	dropPods             = "-m cgroup --path kubepods.slice -j DROP"
)

// A cloudNode plays the mangle tables of a machine in a cloud.
type cloudNode struct {
	*root
	// rules are as "tool chain address target", and chains has the rules of bootsmith's own chain, by tool.
	rules  []string
	chains map[string][]string
}

func newCloudNode(t *testing.T) *cloudNode {
	n := &cloudNode{root: newRoot(t), chains: map[string][]string{}}
	n.play("systemctl", succeed)
	for _, tool := range []string{"iptables", "ip6tables"} {
		n.play(tool, n.changeRule)
		n.play(tool+"-restore", n.fillChain)
	}
	n.mkdir("/sys/fs/cgroup/kubepods.slice")
	n.configure("kubepods.slice")
	return n
}

func (n *cloudNode) configure(podCgroup string) {
	n.write("/etc/bootsmith/node.env", "METADATA_ADDRESSES='"+serviceV4+" "+serviceV6+"'\nPOD_CGROUP="+podCgroup+"\n")
}

func (n *cloudNode) changeRule(c call) reply {
	operation, chain := c.after("mangle")[0], c.after("mangle")[1]
	rule := strings.Join([]string{c.name, chain, c.after("-d")[0], c.last()}, " ")
	switch i := slices.Index(n.rules, rule); {
	case operation == "-I" && c.last() != "DROP" && n.chains[c.name] == nil:
		return fails("no such chain")
	case operation == "-I":
		n.rules = append(n.rules, rule)
	case i < 0:
		return fails("no such rule")
	case operation == "-D":
		n.rules = slices.Delete(n.rules, i, i+1)
	}
	return reply{}
}

func (n *cloudNode) fillChain(c call) reply {
	tool := strings.TrimSuffix(c.name, "-restore")
	assert.True(n.t, c.has("--noflush"), "or Kubernetes loses its rules")
	n.chains[tool] = nil
	for line := range strings.SplitSeq(c.stdin, "\n") {
		if rule, isRule := strings.CutPrefix(line, "-A BOOTSMITH-PODS "); isRule {
			n.chains[tool] = append(n.chains[tool], rule)
		}
	}
	return reply{}
}

// startPod returns the rule that would let the pod pass.
func (n *cloudNode) startPod(namespace, name, uid string) string {
	cgroup := "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"
	n.mkdir("/sys/fs/cgroup/"+cgroup, "/var/log/pods/"+namespace+"_"+name+"_"+uid)
	return "-m cgroup --path " + cgroup + " -j RETURN"
}

func (n *cloudNode) startKubelet() result {
	return n.run(assets.Read("scripts/metadata.sh"), nil, serviceV4)
}

func TestOnlyKubeSystemReachesTheMetadataServiceFromTheHostsNetwork(t *testing.T) {
	t.Parallel()
	n := newCloudNode(t)
	n.startPod("default", "kube-system", "1-a")
	n.startPod("kube-system-2", "web", "2-b")
	for range 2 {
		assert.Zero(t, n.startKubelet().status)
	}
	assert.Equal(t, []string{
		"iptables FORWARD " + serviceV4 + " DROP",
		"iptables OUTPUT " + serviceV4 + " BOOTSMITH-PODS",
		"ip6tables OUTPUT " + serviceV6 + " BOOTSMITH-PODS",
	}, n.rules)
	assert.Equal(t, []string{dropPods}, n.chains["iptables"])
	n.assertRanInOrder("systemctl start kubepods.slice", "iptables-restore")

	follower := n.startScript(assets.Read("scripts/metadata.sh"), nil)
	nextRound := func() { follower.runUntil(func(c call) bool { return c.is("sleep") }) }
	nextRound()
	passes := n.startPod("kube-system", "cloud-controller-manager", "3-c")
	nextRound()
	assert.Equal(t, map[string][]string{"iptables": {passes, dropPods}, "ip6tables": {passes, dropPods}}, n.chains)

	before := len(n.ran("restore"))
	nextRound()
	assert.Len(t, n.ran("restore"), before, "nothing has changed")
	n.remove("/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice")
	nextRound()
	assert.Equal(t, []string{dropPods}, n.chains["iptables"])
}

func TestAllowingPodsTheMetadataServiceRemovesTheRules(t *testing.T) {
	t.Parallel()
	n := newCloudNode(t)
	n.startKubelet()
	n.rules = append(n.rules, "ip6tables FORWARD "+serviceV6+" DROP")
	n.configure("")
	assert.Zero(t, n.run(assets.Read("scripts/metadata.sh"), nil).status)
	assert.Empty(t, n.rules)
}

func TestKubeletStartsWithoutTheCgroupMatchButNotWithoutAnyRule(t *testing.T) {
	t.Parallel()
	n := newCloudNode(t)
	for _, tool := range []string{"iptables-restore", "ip6tables-restore"} {
		n.play(tool, func(call) reply { return fails("Couldn't load match `cgroup'") })
	}
	started := n.startKubelet()
	assert.Zero(t, started.status)
	assert.Contains(t, started.stdout, "this kernel cannot keep pods on the host's network from the metadata service")
	assert.Equal(t, []string{"iptables FORWARD " + serviceV4 + " DROP"}, n.rules)

	n.play("iptables", func(call) reply { return fails("no such table") })
	assert.NotZero(t, n.startKubelet().status)
}
