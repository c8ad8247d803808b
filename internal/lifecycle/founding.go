package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/topology"
)

// founding records which etcd members may bootstrap a new cluster, and until when.
type founding struct {
	// Members is cleared permanently when the etcd members of a running cluster change.
	Members []member  `json:"members"`
	Until   time.Time `json:"until"`
	Running bool      `json:"running"`
	// ClusterUID is the UID of the Namespace kube-system. It tells this cluster from an empty one with the same keys.
	ClusterUID string `json:"clusterUID,omitempty"`
	// Former holds what Members held when it was cleared. The first configs of those nodes still exist.
	Former []member `json:"former,omitempty"`
	// Snapshot is the data that the members start from, or nil for an empty cluster.
	Snapshot *Snapshot `json:"snapshot,omitempty"`
}

type member struct {
	Name       string `json:"name"`
	Address    string `json:"address"`
	Generation int    `json:"generation"`
}

func (r *Record) members(t *topology.Topology) (list []member) {
	for _, node := range t.EtcdMembers {
		list = append(list, member{node.Name, node.Address, max(r.Nodes[node.Name].Generation, 1)})
	}
	return list
}

func (r *Record) newFounding(t *topology.Topology, now time.Time) founding {
	return founding{Members: r.members(t), Until: now.Add(t.Etcd.FoundingWindow)}
}

// FoundingDeadline returns the time after which the etcd members' configs can only join a
// cluster. It returns zero if they cannot bootstrap a new cluster at any time.
func (r *Record) FoundingDeadline() time.Time {
	if len(r.Founding.Members) == 0 {
		return time.Time{}
	}
	return r.Founding.Until
}

func (r *Record) Running() bool { return r.Founding.Running }

// MarkRunning records the cluster as running. Every config that is rendered from then on can only join it.
func (r *Record) MarkRunning() { r.Founding.Running = true }

// RecordClusterUID records the UID of the Namespace kube-system, unless one is recorded.
func (r *Record) RecordClusterUID(uid string) {
	r.Founding.ClusterUID = cmp.Or(r.Founding.ClusterUID, uid)
}

// IsOtherCluster reports whether this UID of kube-system is known not to be the recorded cluster's.
func (r *Record) IsOtherCluster(uid string) bool {
	return uid != "" && r.Founding.ClusterUID != "" && uid != r.Founding.ClusterUID
}

// Refound declares that no cluster exists, so that the etcd members now in cluster.yaml may bootstrap a new cluster.
// It replaces any CA that has expired.
func (r *Record) Refound(c *cluster.Cluster, now time.Time) error {
	t := topology.Of(c)
	if err := r.checkCanBootstrap(t); err != nil {
		return err
	}
	if err := r.replaceCAs(r.ExpiredCAs(now), c.PKI.KeyAlgorithm, now); err != nil {
		return err
	}
	r.Founding, r.PoolSizes = r.newFounding(t, now.UTC().Truncate(time.Second)), nil
	for name := range r.Nodes {
		r.update(name, func(held *Node) { held.Unseen, held.Joined = !r.IsPool(name), false })
	}
	return r.syncFixedSettings(t)
}

func (r *Record) checkCanBootstrap(t *topology.Topology) error {
	if r.Adopted() {
		return ErrAdopted
	}
	if count := len(t.EtcdMembers); count%2 == 0 {
		return cluster.Problems{t.ProblemAt(fmt.Sprintf("a new cluster cannot have %d etcd members, an even number", count), "Give 1, 3 or 5 nodes the etcd role.", "nodes")}
	}
	return nil
}

// FollowMovedMember accepts a new address for a replaced etcd member. Every member's config can
// then only join, which is safe whether or not a cluster exists. During a restore that would
// discard the snapshot, so it does nothing, and Update refuses the new address.
func (r *Record) FollowMovedMember(node cluster.Node) {
	moved := slices.ContainsFunc(r.Founding.Members, func(m member) bool { return m.Name == node.Name && m.Address != node.Address })
	if moved && r.Founding.Snapshot == nil {
		r.endFounding()
	}
}

// endFounding makes every config that is rendered from now on one that can only join.
func (r *Record) endFounding() {
	if len(r.Founding.Members) > 0 {
		r.Founding.Former = r.Founding.Members
	}
	r.Founding.Members, r.Founding.Snapshot = nil, nil
}

// FormerFounders returns the addresses of the founding members, once the etcd members have
// changed, and the deadline until which their first configs can bootstrap a new cluster.
func (r *Record) FormerFounders() (addresses []string, until time.Time) {
	for _, m := range r.Founding.Former {
		addresses = append(addresses, m.Address)
	}
	return addresses, r.Founding.Until
}

// FirstConfigCanBootstrap reports whether the first config of an etcd member may still be able to bootstrap a new
// cluster, with the first configs of the other founders. An older state may not record who the founders were.
func (r *Record) FirstConfigCanBootstrap(name string, now time.Time) (otherFounders []string, until time.Time, can bool) {
	founders := slices.Concat(r.Founding.Members, r.Founding.Former)
	for _, m := range founders {
		if m.Name != name {
			otherFounders = append(otherFounders, m.Name)
		}
	}
	return otherFounders, r.Founding.Until, now.Before(r.Founding.Until) && (len(founders) == 0 || len(otherFounders) < len(founders))
}

// CanFound reports whether every etcd member's config may still bootstrap a new cluster, as a first boot requires.
func (r *Record) CanFound(now time.Time) bool {
	return now.Before(r.FoundingDeadline()) && !slices.ContainsFunc(r.Founding.Members, func(m member) bool { return m.Generation != r.Nodes[m.Name].Generation })
}

// syncFoundingMembers handles a change to the etcd members. It never guesses whether a cluster exists: a wrong
// "no" would bootstrap a second cluster, and a wrong "yes" would leave nodes waiting forever.
func (r *Record) syncFoundingMembers(t *topology.Topology) error {
	if slices.EqualFunc(r.Founding.Members, r.members(t), func(a, b member) bool { return a.Name == b.Name && a.Address == b.Address }) {
		return nil
	}
	if r.Founding.Running || len(r.Founding.Members) == 0 {
		r.endFounding()
		return nil
	}
	var before []string
	for _, m := range r.Founding.Members {
		before = append(before, m.Name+" at "+m.Address)
	}
	fix := "If the cluster was never bootstrapped, run `bootsmith refound`, then render again."
	if r.Founding.Snapshot != nil {
		fix = "If the cluster is not restored yet, run `bootsmith restore` again."
	}
	return cluster.Problems{t.ProblemAt(
		"the etcd members have changed since the last render, when they were "+strings.Join(before, ", "),
		fix+" If it is running, use `bootsmith render --running`.",
		"nodes")}
}

// FoundUntil returns the deadline for a node's latest config to bootstrap a new cluster, or zero if that config can only join.
func (r *Record) FoundUntil(node cluster.Node) time.Time {
	if !r.Running() && slices.Contains(r.Founding.Members, member{node.Name, node.Address, r.Newest(node.Name)}) {
		return r.Founding.Until
	}
	return time.Time{}
}

// RecoverFounders rebuilds the list of founding members from the deadline in each node's config.
func (r *Record) RecoverFounders(t *topology.Topology, foundUntil func(node string) time.Time) {
	for _, node := range t.EtcdMembers {
		founder := member{Name: node.Name, Address: node.Address} // of generation 0, which no config has
		if until := foundUntil(node.Name); !until.IsZero() && (r.Founding.Until.IsZero() || r.Founding.Until.Equal(until)) {
			founder.Generation, r.Founding.Until = r.Newest(node.Name), until.UTC()
		}
		r.Founding.Members = append(r.Founding.Members, founder)
	}
}
