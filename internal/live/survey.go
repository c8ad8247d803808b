package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live/wire"
)

// A Survey is the cluster at one moment. Its JSON is that of `status --json`.
type Survey struct {
	API   API    `json:"api"`
	Nodes []Node `json:"nodes"`
	Etcd  Etcd   `json:"etcd"`
	// Rotation is the rotation of keys that the state has under way. Only `status` sets it.
	Rotation *lifecycle.Rotation `json:"rotation,omitempty"`
	// Backups is set only by `status`.
	Backups []BackupReport `json:"backups,omitempty"`
	// ClusterWide is set only by `status` and `support`.
	ClusterWide

	// ClusterUID is the UID of the Namespace kube-system, or "" if no API server is ready.
	ClusterUID string `json:"-"`

	readyAPIServers, unreadyAPIServers []string // by node name
}

// API says which API server answered, or why none did.
type API struct {
	Ready  bool   `json:"ready"`
	Server string `json:"server,omitempty"`
	Error  string `json:"error,omitempty"`
}

// A Node is a node in cluster.yaml, or a Node object that cluster.yaml does not list.
type Node struct {
	Name    string         `json:"name"`
	Address string         `json:"address"`
	Roles   []cluster.Role `json:"roles"`
	Listed  bool           `json:"listed"`
	// Pool is the pool that an unlisted node came from.
	Pool string `json:"pool,omitempty"`
	// Ready means that the node has finished its bootstrap, and is healthy in each of its roles.
	Ready bool `json:"ready"`
	// Reason says why the node is not Ready.
	Reason  string `json:"reason,omitempty"`
	Version string `json:"version,omitempty"`
	// OS is what a registered node says of its operating system. Only `status` sets it.
	OS *OS `json:"os,omitempty"`
	// Config is "current", "outdated", "modified" or "unknown". Only `status` sets it.
	Config   string `json:"config,omitempty"`
	Cordoned bool   `json:"cordoned,omitempty"`
	// Unfinished says what a rollout has left on the node.
	Unfinished string `json:"unfinished,omitempty"`
	// Bootstrap is what the node's status port reports, while that port is open.
	Bootstrap *Bootstrap `json:"bootstrap,omitempty"`

	object  *core.Node
	kubelet kubeletState
	probed  bool // whether its status port was asked
}

func (s Survey) Node(name string) (Node, bool) {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i], true
	}
	return Node{Name: name}, false
}

// Survey queries the API servers, etcd and the status ports. A component that does not answer is part of the result, not an error.
func (c *Client) Survey(ctx context.Context) Survey { return c.survey(ctx, c.readNodes, new(int)) }

func (c *Client) survey(ctx context.Context, registered func(context.Context) (map[string]Node, error), nextProbe *int) Survey {
	var s Survey
	var objects map[string]Node
	err := c.conn.Connect(ctx)
	if err == nil {
		s.ClusterUID, err = c.ClusterUID(ctx)
	}
	if err == nil {
		objects, err = registered(ctx)
	}
	if s.API = (API{Ready: true, Server: c.conn.Server()}); err != nil {
		s.API = API{Error: err.Error()}
	}
	for _, listed := range c.topology.Nodes {
		node := objects[listed.Name]
		node.Name, node.Address, node.Roles, node.Listed = listed.Name, listed.Address, listed.Roles, true
		s.Nodes = append(s.Nodes, node)
		delete(objects, listed.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		s.Nodes = append(s.Nodes, objects[name])
	}

	var roles sync.WaitGroup
	if s.API.Ready {
		roles.Go(func() { s.readyAPIServers, s.unreadyAPIServers = c.askAPIServers(ctx) })
	}
	if s.Etcd = (Etcd{Members: []Member{}, Foreign: c.topology.Adopted}); !s.Etcd.Foreign {
		roles.Go(func() { s.Etcd = c.SurveyEtcd(ctx) })
	}
	c.probeStatusPorts(ctx, s.Nodes, nextProbe)
	roles.Wait()
	oldestAPIServer, _ := s.ControlPlaneVersions()
	for i, node := range s.Nodes {
		s.Nodes[i].Reason = cmp.Or(s.notReadyReason(node), node.skewFault(oldestAPIServer))
		s.Nodes[i].Ready = s.Nodes[i].Reason == ""
		s.Nodes[i].Cordoned, s.Nodes[i].Unfinished = node.Registered() && node.object.Spec.Unschedulable, node.leftByRollout()
	}
	return s
}

// readyCondition returns the Node's Ready condition. It returns the zero condition if there is none, or if object is nil.
func readyCondition(object *core.Node) core.NodeCondition {
	if object != nil {
		for _, condition := range object.Status.Conditions {
			if condition.Type == core.NodeReady {
				return condition
			}
		}
	}
	return core.NodeCondition{}
}

// ReportsReady reports whether the Node's Ready condition is true, whatever its Lease shows.
func (n Node) ReportsReady() bool { return readyCondition(n.object).Status == core.ConditionTrue }

// Alive reports whether the node's kubelet is working: its Node is Ready, and its Lease has not stopped being renewed.
func (n Node) Alive() bool { return n.ReportsReady() && n.kubelet != kubeletStopped }

// APIServerDown reports whether a control plane's API server is known not to serve.
func (s Survey) APIServerDown(n Node) bool {
	return slices.Contains(s.unreadyAPIServers, n.Name) || !n.Alive()
}

// APIServerAnswers reports whether a control plane's API server is ready at its own address, whatever its kubelet does.
func (s Survey) APIServerAnswers(n Node) bool { return slices.Contains(s.readyAPIServers, n.Name) }

func (n Node) kubeletFault() string {
	silent := ""
	if n.probed {
		silent = ", and its status port does not answer"
	}
	switch condition := readyCondition(n.object); {
	case n.object == nil:
		return "it has not registered" + silent
	case n.kubelet == kubeletUnconfirmed && n.ReportsReady():
		return "its kubelet has not been seen to renew its Lease yet"
	case n.kubelet != kubeletRenewing:
		return "its kubelet has stopped reporting" + silent
	case slices.ContainsFunc(n.object.Spec.Taints, func(t core.Taint) bool { return t.Key == kube.UninitializedTaint }):
		return "no cloud controller manager has initialised its Node"
	case !n.ReportsReady():
		return strings.TrimSuffix("its Node is not Ready: "+wire.Printable(condition.Message), ": ")
	}
	return ""
}

// notReadyReason returns why a node is not Ready, or "" if it is Ready.
func (s Survey) notReadyReason(n Node) string {
	if b := n.Bootstrap; b != nil {
		if b.Crash != "" {
			return crashReason(n)
		} else if b.Error != "" {
			return "step " + b.Step + " failed: " + b.Error
		}
		return strings.TrimSuffix("step "+b.Step+": "+b.Message, ": step "+b.Step)
	}
	if !slices.Equal(n.Roles, []cluster.Role{cluster.RoleEtcd}) {
		if !s.API.Ready && !n.probed {
			return "the API does not answer"
		} else if !s.API.Ready {
			return "neither the API nor its status port answers"
		}
		if fault := n.kubeletFault(); fault != "" {
			return fault
		}
	}
	if fault := s.Etcd.fault(n.Name); fault != "" && slices.Contains(n.Roles, cluster.RoleEtcd) {
		return fault
	}
	if slices.Contains(s.unreadyAPIServers, n.Name) {
		return "its API server is not ready"
	}
	return ""
}

func (e Etcd) fault(name string) string {
	switch member, listed := e.Member(name); {
	case member.Healthy, e.Foreign:
		return ""
	case slices.Contains(e.OtherCA, name):
		return "its etcd member has a certificate from another etcd CA than the state's"
	case len(e.Members) == 0 || listed && member.Silent():
		return "its etcd member does not answer"
	}
	return "it is not a healthy member of etcd"
}

// skewFault finds a worker that has got ahead of the control planes, as after a restore of an older backup.
func (n Node) skewFault(oldestAPIServer string) string {
	runs := kube.Release(n.Version)
	if n.IsControlPlane() || runs == "" || oldestAPIServer == "" || kube.Minor(runs) <= kube.Minor(oldestAPIServer) {
		return ""
	}
	return "its kubelet runs " + runs + ", which is newer than the API server's " + oldestAPIServer
}

func (s Survey) PoolSize(pool string) (count int) {
	for _, node := range s.Nodes {
		if !node.Listed && node.Pool == pool {
			count++
		}
	}
	return count
}

// OtherAPIServers returns the control planes other than the named node, split by whether their API server is up.
func (s Survey) OtherAPIServers(name string) (serving, down []string) {
	for _, node := range s.Nodes {
		switch {
		case node.Name == name || !slices.Contains(node.Roles, cluster.RoleControlPlane):
		case node.Registered() && !node.IsControlPlane(): // it has yet to be replaced by one
		case s.APIServerDown(node):
			down = append(down, node.Name)
		default:
			serving = append(serving, node.Name)
		}
	}
	return serving, down
}

// UnconfirmedRestore says why a ready API server does not show that a restore has finished.
func (s Survey) UnconfirmedRestore() string {
	if len(s.Etcd.OtherCA) > 0 {
		return "a restore is unfinished, and the old cluster is still running on " + words.Some(s.Etcd.OtherCA)
	}
	return "a restore is unfinished, and this API server may belong to the old cluster: " + s.Etcd.Reach()
}
