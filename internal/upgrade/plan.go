// Package upgrade works out in what order to replace a cluster's machines. A plan
// is made afresh from the live cluster and the state, so any run resumes the last.
package upgrade

import (
	"cmp"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/live"
)

// A Status is how far one step has come.
type Status string

// A node is Waiting from when it has its new config until that has made it Ready.
const (
	Done    Status = "done"
	Waiting Status = "waiting"
	ToDo    Status = "to do"
)

// A Step is the replacement of one machine. Its JSON is part of `upgrade --json`.
type Step struct {
	Node string `json:"node"`
	// Pool is set for a machine that its cloud replaces.
	Pool   string         `json:"pool,omitempty"`
	Roles  []cluster.Role `json:"roles"`
	Runs   string         `json:"runs"`
	Status Status         `json:"status"`
	Reason string         `json:"reason,omitempty"`

	down bool
}

// Leads says whether the step comes before the workers'.
func (s Step) Leads() bool { return s.tier() < workerTier }

// etcd goes before the API servers that use it, and they before any kubelet.
const (
	etcdTier = iota
	controlPlaneTier
	workerTier
	poolTier
)

func (s Step) tier() int {
	switch {
	case s.Pool != "":
		return poolTier
	case slices.Equal(s.Roles, []cluster.Role{cluster.RoleEtcd}):
		return etcdTier
	case slices.Contains(s.Roles, cluster.RoleControlPlane):
		return controlPlaneTier
	}
	return workerTier
}

// Plan lists the steps in order. If the survey has no API, they come from the state alone.
func Plan(c *cluster.Cluster, state *keyring.State, survey live.Survey) []Step {
	steps, seen, configured := []Step{}, map[string]live.Node{}, map[string]cluster.Node{}
	for _, node := range survey.Nodes {
		seen[node.Name] = node
	}
	oldest, _ := state.Versions()
	for _, node := range c.Configured() {
		if configured[node.Name] = node; node.Pool || !state.Renders(node) {
			continue
		}
		step := Step{Node: node.Name, Roles: node.Roles, Status: ToDo}
		issued, current := state.IssuedFor(c, node)
		// A state from before these records knows only that the control planes have not moved on.
		if step.Runs = cmp.Or(issued, oldest, "unknown"); issued == "" {
			current = oldest == c.Kubernetes.Version
		}
		if member, _ := survey.Etcd.Member(node.Name); survey.API.Ready {
			step.observe(c, node, seen[node.Name], current, state.Superseded(node.Name, member.ID))
		} else if current {
			step.Status, step.Reason = Done, "as far as the state knows"
		}
		steps = append(steps, step)
	}
	for _, machine := range survey.Nodes {
		if pool := configured[machine.Pool]; !machine.Listed && pool.Pool {
			step := Step{Node: machine.Name, Pool: pool.Name, Roles: pool.Roles}
			step.observe(c, pool, machine, false, false)
			steps = append(steps, step)
		}
	}
	// Within a tier, what is down already goes first: it costs no more.
	rank := func(s Step) int {
		return slices.Index([]bool{s.Status == Done, s.Status == Waiting, s.down, true}, true)
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Or(a.tier()-b.tier(), rank(a)-rank(b)) })
	return steps
}

// observe goes by what a Node reports. For a machine with none, its config stands in.
func (s *Step) observe(c *cluster.Cluster, node cluster.Node, machine live.Node, configCurrent, superseded bool) {
	current := configCurrent
	if machine.Registered() {
		s.Runs = kube.Release(machine.Version)
		current = s.Runs == c.Kubernetes.Version
		if pinned, image := c.PinnedImage(node), machine.Image(); pinned != "" && image != "" {
			s.Runs, current = s.Runs+" on "+node.OS+" "+image, current && image == pinned
		}
	}
	switch s.Reason, s.down = machine.Reason, !machine.Ready; {
	case !current:
		s.Status = ToDo
	case !machine.Registered() && (superseded || machine.Bootstrap == nil && !machine.Ready):
		s.Status, s.Runs, s.Reason = Waiting, "-", "its machine has yet to boot the new config"
	case !machine.Ready:
		s.Status = Waiting
	default:
		s.Status = Done
	}
}

// Next is the first step that is not done.
func Next(steps []Step) (Step, bool) {
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.Status != Done }); i >= 0 {
		return steps[i], true
	}
	return Step{}, false
}
