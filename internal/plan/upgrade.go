package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/topology"
)

// A Status is the progress of one step of an upgrade.
type Status string

// A node is Waiting from when it gets its new config until it is Ready with that config.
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

	Source cluster.Node `json:"-"`
	Tier   Tier         `json:"-"`

	// blocked is why a step that is Waiting holds up the upgrade.
	blocked  refusal.Refusals
	down     bool
	upgraded bool // whether its machine already has what cluster.yaml asks for
}

// An Upgrade is the plan as `upgrade` shows it, which is about versions alone. Its JSON is that of `upgrade --json`.
type Upgrade struct {
	Kubernetes string `json:"kubernetes"`
	// Live is false if the plan comes from the state alone.
	Live  bool   `json:"live"`
	Steps []Step `json:"steps"`
	// Addons is the Kubernetes version of kube-proxy, CoreDNS and kubeadm's stored config.
	Addons string `json:"addons,omitempty"`
	Next   string `json:"next,omitempty"`
	Done   bool   `json:"done"`

	ClusterName string `json:"-"`
	NextStep    Step   `json:"-"`
	// HasAddons is false for an adopted cluster, whose addons bootsmith does not manage.
	HasAddons    bool `json:"-"`
	AddonsBehind bool `json:"-"`
	// Blocked is why the next step cannot be taken, if the plan itself shows that.
	Blocked refusal.Refusals `json:"-"`
}

// UpgradeOf returns the Upgrade of a cluster whose add-ons have this version.
func UpgradeOf(c *cluster.Cluster, record *lifecycle.Record, survey live.Survey, addons string) Upgrade {
	u := Upgrade{
		Kubernetes: c.Kubernetes.Version, Live: survey.API.Ready, Steps: steps(c, record, survey), Addons: addons,
		ClusterName: c.Name, HasAddons: !record.Adopted(),
	}
	u.AddonsBehind = u.Live && u.HasAddons && kube.CompareVersions(addons, u.Kubernetes) < 0
	if i := slices.IndexFunc(u.Steps, func(s Step) bool { return s.Status != Done }); i >= 0 {
		u.NextStep = u.Steps[i]
	}
	u.Next, u.Done = u.NextStep.Node, u.NextStep.Node == "" && !u.AddonsBehind
	switch members := topology.Of(c).EtcdMembers; {
	case u.NextStep.Status == Waiting:
		u.Blocked = u.NextStep.blocked
	case u.AddonsBehind && (u.Next == "" || u.NextStep.Tier >= WorkerTier):
		u.Blocked = refusal.AddonsBehind.For("", "kube-proxy, CoreDNS and kubeadm's config are still at %s", addons)
	case len(members) == 1 && members[0].Name == u.Next:
		u.Blocked = refusal.SoleEtcdMemberUpgrade.For(u.Next,
			"%s is the only etcd member, so upgrading it takes a backup and a restore, and the API is down meanwhile", u.Next)
	}
	return u
}

func steps(c *cluster.Cluster, record *lifecycle.Record, survey live.Survey) []Step {
	if !survey.API.Ready {
		survey = live.Survey{}
		for _, node := range c.Nodes {
			survey.Nodes = append(survey.Nodes, live.Node{Name: node.Name, Listed: true})
		}
	}
	steps := []Step{}
	for _, n := range Of(c, record, survey).Nodes {
		if !record.Removed(n.Name) {
			steps = append(steps, n.step(c, record, survey.API.Ready))
		}
	}
	for _, pool := range c.Pools {
		if had, has := record.PoolSize(pool.Name), survey.PoolSize(pool.Name); survey.API.Ready && has < had {
			reason := fmt.Sprintf("it has %d of the %d machines that it had before the last step", has, had)
			steps = append(steps, Step{
				Node: pool.Name, Pool: pool.Name, Roles: []cluster.Role{cluster.RoleWorker}, Runs: "-", Tier: PoolTier,
				Status: Waiting, Reason: reason,
				blocked: refusal.PoolShort.For(pool.Name, "the pool %s is not back to its size: %s", pool.Name, reason).Unless(refusal.Force),
			})
		}
	}
	// With nothing left to replace, a node that is not Ready holds up no upgrade.
	if !slices.ContainsFunc(steps, func(s Step) bool { return !s.upgraded }) {
		for i := range steps {
			steps[i].Status = Done
		}
	}
	// Within a tier, nodes that are already down go first, because replacing them costs no capacity.
	rank := func(s Step) int {
		return slices.Index([]bool{s.Status == Done, s.Status == Waiting, s.down, true}, true)
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Or(cmp.Compare(a.Tier, b.Tier), rank(a)-rank(b)) })
	return steps
}

func (n Node) step(c *cluster.Cluster, record *lifecycle.Record, isLive bool) Step {
	s := Step{Node: n.Name, Pool: n.Pool, Roles: n.Source.Roles, Source: n.Source, Tier: n.Tier(), Runs: n.runs(c, record)}
	s.Reason, s.down = n.Live.Reason, !n.Live.Ready
	hasJoined := n.Live.Registered() || n.Tier() == EtcdTier && n.Member.ID != "" && !n.Member.Learner
	isReplaced := !hasJoined && record.Newest(n.Name) > 1
	switch {
	case n.outdatedRelease(c, record) != "":
		s.Status = ToDo
	case !isLive:
		s.Status, s.Reason, s.upgraded = Done, "as far as the state knows", true
	case !n.Live.Registered() && record.Superseded(n.Name, n.Member.ID), isReplaced && n.Live.Bootstrap == nil:
		s.Status, s.Runs, s.Reason = Waiting, "-", awaitsBoot
		s.blocked = refusal.AwaitingProvisioning.For(n.Name, "%s is not finished: %s", n.Name, s.Reason)
	case !n.Live.Ready:
		s.Status, s.upgraded = Waiting, !isReplaced
		s.blocked = refusal.AwaitingReady.For(n.Name, "%s is not Ready: %s", n.Name, s.Reason)
	default:
		s.Status, s.upgraded = Done, true
	}
	return s
}

// runs describes the versions that the machine has.
func (n Node) runs(c *cluster.Cluster, record *lifecycle.Record) string {
	oldest, _ := record.Versions()
	issued, _ := record.IssuedFor(c, n.Source, false)
	text := cmp.Or(kube.Release(n.Live.Version), issued, oldest, "unknown")
	if c.PinnedImage(n.Source) != "" && n.Live.Image() != "" {
		text += " on " + n.Source.OS + " " + n.Live.Image()
	}
	wanted := kube.EtcdVersion(record.EtcdTag(c))
	if n.Member.Version != "" && wanted != "" && n.Member.Version != wanted {
		text, _, _ = strings.Cut(text, " with etcd ")
		text += " with etcd " + n.Member.Version
	}
	return text
}
