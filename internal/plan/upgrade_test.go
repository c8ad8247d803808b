package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

func at(t *testing.T, version, more string) *cluster.Cluster {
	return Load(t, strings.Replace(Header, "1.36.4", version, 1)+more+`
nodes:
  - {name: w1, address: 10.0.0.21}
  - {name: w2, address: 10.0.0.22}
  - {name: cp1, roles: [control-plane], address: 10.0.0.11}
  - {name: e1, roles: [etcd], address: 10.0.0.15}
pools: [{name: general}]
`)
}

func running(t *testing.T, c *cluster.Cluster) *pki.State {
	var state pki.State
	_, err := state.Update(c, time.Now())
	require.NoError(t, err)
	lifecycle.Of(&state).MarkRunning()
	return &state
}

// survey asks a fake cluster that has these Nodes, each given as "NAME VERSION [IMAGE]". The one named down is not Ready.
func survey(t *testing.T, c *cluster.Cluster, memberID, down string, nodes ...string) live.Survey {
	// The configs of the state that is planned from can only join a cluster.
	founded, state := at(t, "1.36.4", ""), &pki.State{}
	_, err := state.Update(founded, time.Now())
	require.NoError(t, err)
	renderer, err := render.New(founded, state)
	require.NoError(t, err)
	fake := fakecluster.New(t)
	defer fake.Close()
	for _, node := range c.Nodes[2:] {
		config, err := renderer.Node(node)
		require.NoError(t, err)
		fake.Boot(config.Data)
	}
	if !strings.HasPrefix(nodes[0], "cp1") {
		fake.DeleteNode("cp1")
	}
	for _, node := range nodes {
		fields := strings.SplitN(node+" ", " ", 3)
		if fields[0] != "cp1" {
			fake.AddWorkers(fields[:1], fields[1])
		}
		fake.UpdateNode(fields[0], func(n *core.Node) {
			n.Status.NodeInfo.KubeletVersion = "v" + fields[1]
			if n.Status.NodeInfo.OSImage = fields[2]; strings.HasPrefix(node, "general") {
				n.Labels["bootsmith/pool"] = "general"
			}
			if n.Name == down {
				n.Status.Conditions = nil
			}
		})
	}
	client, err := live.New(c, state, live.Options{Now: time.Now(), Lifetime: time.Hour, Network: fake.Network()})
	require.NoError(t, err)
	s := client.Survey(t.Context())
	require.True(t, s.API.Ready, s.API.Error)
	s.Etcd.Members[0].ID = memberID
	return s
}

func outline(steps []plan.Step) string {
	var words []string
	for _, step := range steps {
		words = append(words, fmt.Sprint(step.Node, " ", step.Status))
	}
	return strings.Join(words, ", ")
}

func TestPlanResumesFromTheLiveCluster(t *testing.T) {
	state, c := running(t, at(t, "1.35.2", "")), at(t, "1.36.4", "")
	steps := func(memberID, down string, nodes ...string) string {
		return outline(plan.UpgradeOf(c, lifecycle.Of(state), survey(t, c, memberID, down, nodes...), "").Steps)
	}
	prepare := func(node, memberID string) {
		lifecycle.Of(state).Supersede(node, memberID)
		_, err := state.Update(c, time.Now())
		require.NoError(t, err)
	}
	old := []string{"cp1 1.35.2", "w1 1.35.2", "w2 1.35.2", "general-a 1.35.2"}
	assert.Equal(t, "e1 to do, cp1 to do, w2 to do, w1 to do, general-a to do", steps("1", "w2", old...))
	prepare("e1", "1")
	assert.Equal(t, "e1 waiting, cp1 to do, w1 to do, w2 to do, general-a to do", steps("1", "", old...))
	assert.Equal(t, "e1 done, cp1 to do, w1 to do, w2 to do, general-a to do", steps("2", "", old...))
	prepare("cp1", "")
	assert.Contains(t, steps("2", "", old[1:]...), "cp1 waiting")
	assert.Contains(t, steps("2", "", old...), "cp1 to do", "the old machine has registered again")
	assert.Contains(t, steps("2", "cp1", "cp1 1.36.4"), "cp1 waiting")
	assert.Equal(t, "e1 done, cp1 done, w2 done, w1 to do, general-b done", steps("2", "", "cp1 1.36.4", "w1 1.35.2", "w2 1.36.4+x", "general-b 1.36.4"))
	assert.Equal(t, "e1 done, cp1 done, w1 to do, w2 to do", outline(plan.UpgradeOf(c, lifecycle.Of(state), live.Survey{}, "").Steps))
}

func TestPlanFollowsThePinnedImage(t *testing.T) {
	unpinned := at(t, "1.36.4", "")
	state := running(t, unpinned)
	nodes := []string{"cp1 1.36.4 Fedora CoreOS 44.20260802.3.1", "w1 1.36.4 Fedora CoreOS 44.20260707.3.1", "w2 1.36.4 Another OS 1.2.3"}
	assert.NotContains(t, outline(plan.UpgradeOf(unpinned, lifecycle.Of(state), survey(t, unpinned, "1", "", nodes...), "").Steps), "to do")
	c := at(t, "1.36.4", "versions: {fcos: 44.20260802.3.1}")
	assert.Equal(t, "e1 to do, cp1 done, w2 done, w1 to do", outline(plan.UpgradeOf(c, lifecycle.Of(state), survey(t, c, "1", "", nodes...), "").Steps))
}

func TestSkewIsRefused(t *testing.T) {
	for target, want := range map[string]string{
		"1.33.4": "", "1.33.10": "", "1.34.0-rc.1": "", "1.34.3": "",
		"1.33.3": "would be a downgrade", "1.33.4-rc.0": "would be a downgrade", "1.32.9": "would be a downgrade", "1.35.0": "would skip a minor version",
	} {
		state, c := running(t, at(t, "1.33.4", "")), at(t, target, "")
		_, rendering := state.Update(c, time.Now())
		for _, err := range []error{rendering, plan.CheckSkew(c, lifecycle.Of(state), live.Survey{}, false)} {
			if want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, ":5:23: the cluster runs Kubernetes 1.33.4, and "+target+" "+want)
			}
		}
		var notRunning pki.State
		for _, c := range []*cluster.Cluster{at(t, "1.33.4", ""), c} {
			_, err := notRunning.Update(c, time.Now())
			assert.NoError(t, err, "any version is accepted until the cluster is running")
		}
	}
	state, c := running(t, at(t, "1.33.4", "")), at(t, "1.34.3", "")
	assert.ErrorContains(t, plan.CheckSkew(c, lifecycle.Of(state), live.Survey{Nodes: []live.Node{{Name: "w1", Version: "v1.30.1"}}}, false), "w1 runs Kubernetes 1.30.1")
	members := []live.Member{{Name: "a", Version: "3.5.32"}, {Name: "b", Version: "3.5.21"}}
	assert.ErrorContains(t, plan.CheckSkew(c, lifecycle.Of(state), live.Survey{Etcd: live.Etcd{Members: members}}, false), "b runs etcd 3.5.21")
	members[0].Version = "3.6.5"
	assert.NoError(t, plan.CheckSkew(c, lifecycle.Of(state), live.Survey{Etcd: live.Etcd{Members: members}}, false), "an upgrade that has begun can be finished")
}
