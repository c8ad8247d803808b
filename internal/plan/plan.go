// Package plan compares what a cluster has with what cluster.yaml asks for. It does no I/O: its callers bring the facts.
// `apply`, `certs rotate`, `upgrade`, `status` and `diff` all take their verdicts from here.
package plan

import (
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
)

// A Cost is what it takes to bring a node up to date. The values are part of `apply --json` and `diff --json`.
type Cost string

const (
	Unchanged   Cost = "unchanged"
	Nothing     Cost = "nothing" // files change, and nothing that workloads depend on restarts
	Restart     Cost = "restart"
	Drain       Cost = "drain"
	Reboot      Cost = "reboot"
	Replacement Cost = "replacement"
	New         Cost = "new"     // no machine has joined with its config
	Unknown     Cost = "unknown" // there is no evidence of what its machine has
)

var inPlace = []Cost{Nothing, Restart, Drain, Reboot}

// InPlace reports whether a running node can take a change of this cost.
func (c Cost) InPlace() bool { return slices.Contains(inPlace, c) }

// Drains reports whether a change in place evicts the node's pods.
func (c Cost) Drains() bool { return c == Drain || c == Reboot }

// A Plan is what `apply` would do. Its JSON is that of `apply --json`.
type Plan struct {
	// Nodes are in the order of the rollout.
	Nodes []Node `json:"nodes"`
	// Cluster names the cluster-wide components that change.
	Cluster []string `json:"cluster"`
	// Objects has the changes to their objects and Helm releases.
	Objects []ObjectChange `json:"objects"`
	// Version is set if kubeadm's components follow a Kubernetes version. Their objects are then not listed.
	Version    *VersionChange `json:"version,omitempty"`
	Uncompared []Uncompared   `json:"uncompared,omitempty"`
	// Certify names the Nodes whose kubelets are first restarted, to request a serving certificate.
	Certify []string `json:"certify,omitempty"`
	// Kept tells of what cluster.yaml no longer has, and is left in the cluster.
	Kept []string `json:"kept,omitempty"`
	// Unseen is the last apply, if this checkout has not seen it.
	Unseen *live.LastApply `json:"unseen,omitempty"`
	// Backup says why a backup is taken first, if one is.
	Backup string `json:"backup,omitempty"`
	// Unlisted names the Nodes and etcd members that cluster.yaml does not account for.
	Unlisted []string `json:"unlisted,omitempty"`

	// Leader is the control plane through which the components are applied.
	Leader *Node `json:"-"`
	// Applied is the record for the cluster. Its inventory has all that the plan may create, and all that it removes.
	Applied live.Applied `json:"-"`
}

// A VersionChange takes kube-proxy, CoreDNS and kubeadm's stored config to another Kubernetes version.
type VersionChange struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// AllComponents is the Component of an Uncompared that is about them all.
const AllComponents = "all"

// Uncompared says why a cluster-wide component could not be compared.
type Uncompared struct {
	Component string `json:"component"`
	Reason    string `json:"reason"`
}

// IsEmpty reports whether the cluster is up to date.
func (p Plan) IsEmpty() bool {
	return len(p.Cluster)+len(p.Uncompared) == 0 && !slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Cost != Unchanged })
}

// ListComponents sets Cluster from the changes.
func (p *Plan) ListComponents() {
	p.Cluster = slices.DeleteFunc(slices.Clone(nodespec.Components), func(name string) bool {
		changes := slices.ContainsFunc(p.Objects, func(c ObjectChange) bool { return c.Component == name })
		return !changes && (name != nodespec.Version || p.Version == nil)
	})
}

// Keep adds a note to Kept, unless it is "".
func (p *Plan) Keep(note string) {
	if note != "" {
		p.Kept = append(p.Kept, note)
	}
}

// ObjectsWithData names the objects and releases whose removal may destroy data.
func (p Plan) ObjectsWithData() (names []string) {
	for _, change := range p.Objects {
		if change.HoldsData {
			names = append(names, "the "+change.String())
		}
	}
	return names
}

// WithData names all that the plan removes and that may hold data.
func (p Plan) WithData() []string {
	names := p.ObjectsWithData()
	for _, n := range p.Nodes {
		names = append(names, n.DisksWithData()...)
	}
	return names
}

// A Verdict is what a change means for one machine.
type Verdict struct {
	Cost     Cost     `json:"cost,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	Restarts []string `json:"restarts,omitempty"`

	// estimated means that kubeadm has yet to say which of its files change.
	estimated bool
}

// Exceeds reports whether this change disturbs more than the one that was shown.
func (v Verdict) Exceeds(shown Verdict) bool {
	unannounced := func(name string) bool { return !slices.Contains(shown.Restarts, name) }
	return slices.Index(inPlace, v.Cost) > slices.Index(inPlace, shown.Cost) ||
		!shown.estimated && slices.ContainsFunc(v.Restarts, unannounced)
}

var costWords = map[Cost]string{
	Unchanged: "up to date", Nothing: "changes with no restart", Restart: "changes",
	Drain: "is drained", Reboot: "is drained and rebooted",
	Replacement: "must be replaced", New: "must be provisioned", Unknown: "cannot be inspected",
}

// Text says the verdict in words, to follow a node's name.
func (v Verdict) Text() string {
	text := costWords[v.Cost]
	if v.Reason != "" {
		text += ", because " + v.Reason
	}
	if len(v.Restarts) > 0 {
		text += "; restarts " + strings.Join(v.Restarts, ", ")
	}
	return text
}

// A Node is the plan for one machine.
type Node struct {
	Name string `json:"name"`
	// Pool is set for a machine of a pool.
	Pool string `json:"pool,omitempty"`
	Verdict
	// Modified means that files were changed on the node by hand, and are put back.
	Modified bool             `json:"modified,omitempty"`
	Changes  []explain.Change `json:"changes,omitempty"`
	// Cautions say how the change could break a running workload.
	Cautions []string `json:"cautions,omitempty"`
	// EmptyDirs names the pods whose emptyDir volumes a drain discards.
	EmptyDirs []string `json:"emptyDirs,omitempty"`
	// Erases lists the devices of the new disks with `wipe: true`, which the change in place may format whatever they hold.
	Erases []string `json:"-"`

	// Source is its node or pool in cluster.yaml.
	Source cluster.Node `json:"-"`
	Live   live.Node    `json:"-"`
	Member live.Member  `json:"-"`
	// AwaitsBoot means that its old machine was given up, and is still a member of etcd.
	AwaitsBoot bool `json:"-"`
	// LacksMember means that the node has the etcd role, and that a quorum lists no member of it.
	LacksMember bool `json:"-"`
	// GivenUp means that the machine was given up, and that etcd has no member of a successor.
	GivenUp bool `json:"-"`

	beginsVerifying, hasServingCertificate bool
}

// DisksWithData names the disks that the change erases, whatever they hold.
func (n Node) DisksWithData() (names []string) {
	for _, disk := range n.Erases {
		names = append(names, "the disk "+disk+" of "+n.Name)
	}
	return names
}

// A Tier is a stage of a rollout.
type Tier int

// etcd is changed before the API servers that use it, and those before any worker's kubelet.
const (
	EtcdTier Tier = iota
	ControlPlaneTier
	WorkerTier
	PoolTier
)

// Tier returns the stage in which the machine is changed.
func (n Node) Tier() Tier {
	switch {
	case n.Pool != "":
		return PoolTier
	case n.Source.Has(cluster.RoleControlPlane):
		return ControlPlaneTier
	case n.Source.OnlyRunsEtcd():
		return EtcdTier
	}
	return WorkerTier
}
