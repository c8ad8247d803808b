package lifecycle

import (
	"cmp"
	"maps"
	"slices"
)

// Retire drops a node's or a pool's keys. The next Update gives it new ones of
// the next generation, which cannot bootstrap a new cluster.
func (r *Record) Retire(node string) { r.RetireThrough(node, r.Nodes[node].Generation) }

// Remove retires the config of a node or a pool that leaves the cluster, and marks it as removed.
func (r *Record) Remove(node string) {
	r.keys.ForgetPoolKeys(node)
	// A node that another copy of the state has rendered has had a first config at least.
	r.reset(node, Node{Generation: max(r.Nodes[node].Generation, 1) + 1, Removed: true})
	r.Fixed.EtcdMembers = slices.DeleteFunc(r.Fixed.EtcdMembers, func(name string) bool { return name == node })
}

// Removed reports whether the node was removed, and has had no config since.
func (r *Record) Removed(node string) bool { return r.Nodes[node].Removed }

// RetireThrough retires a generation and all before it. Later ones stay as they are.
func (r *Record) RetireThrough(node string, generation int) {
	if r.Nodes == nil {
		return
	}
	held := r.Nodes[node]
	if generation >= held.Generation-held.Spared {
		r.keys.ForgetPoolKeys(node)
	}
	switch {
	case generation >= held.Generation:
		r.reset(node, Node{Generation: generation + 1})
	default:
		held.Spared = min(held.Spared, held.Generation-generation-1)
		r.Nodes[node] = held
	}
}

// Rotate starts a pool's next generation. Unlike with Retire, the old generation stays valid
// until RetireThrough, so that the pool can scale while its instance template changes.
func (r *Record) Rotate(pool string) {
	if held := r.Nodes[pool]; held.Generation > 0 {
		r.keys.KeepPoolKeys(pool)
		r.reset(pool, Node{Generation: held.Generation + 1, Spared: held.Spared + 1})
	}
}

// Newest returns the generation of a node's or a pool's next render, or 0 if it has never been rendered.
func (r *Record) Newest(node string) int { return r.Nodes[node].Generation }

// Generations returns the oldest valid generation of every node and pool that
// the state has ever held. All earlier generations are retired.
func (r *Record) Generations() map[string]int {
	generations := map[string]int{}
	for name, node := range r.Nodes {
		generations[name] = node.Generation - node.Spared
	}
	return generations
}

// Unretired returns those of a cluster's revocations that this record does not know of. Each is a node's newest.
func (r *Record) Unretired(revoked map[string]int) map[string]int {
	unknown := maps.Clone(revoked)
	maps.DeleteFunc(unknown, func(name string, newest int) bool {
		return newest < r.Nodes[name].Generation-r.Nodes[name].Spared
	})
	return unknown
}

// RetireAll retires each node's configs up to the given generation.
func (r *Record) RetireAll(revoked map[string]int) {
	for node, generation := range revoked {
		r.RetireThrough(node, generation)
	}
}

// NeverSeen reports whether the record shows that no machine has been seen in the cluster with the node's latest config.
// A state of an older format shows that only for a node that it has never rendered.
func (r *Record) NeverSeen(node string) bool { return r.Nodes[node].Unseen || r.Newest(node) == 0 }

// IsYetToCome reports whether the record shows that a node has never had a machine in the cluster.
func (r *Record) IsYetToCome(node string) bool { return r.NeverSeen(node) && !r.Replacing(node) }

// RecordSeen records that the node has a Node, or this etcd member. It reports whether that is news.
func (r *Record) RecordSeen(node, memberID string) bool {
	held := r.Nodes[node]
	news := held.Unseen || held.Generation > 0 && memberID != "" && memberID != held.Member
	if news {
		held.Unseen, held.Member = false, cmp.Or(memberID, held.Member)
		r.Nodes[node] = held
	}
	return news
}

// Replacing reports whether the node's machine was given up, and may still be the one that is in the cluster.
func (r *Record) Replacing(node string) bool { return r.Nodes[node].Replacing }

// RecordReplaced records that a machine is in the cluster with this generation, which ends Replacing.
// It reports whether that is news.
func (r *Record) RecordReplaced(node string, generation int) bool {
	held := r.Nodes[node]
	// During a restore, the machine that answers may be the old cluster's.
	joins := !held.Joined && !r.Restoring() && r.talksToEtcd(node)
	if held.Generation != generation || !held.Replacing && !joins {
		return false
	}
	held.Replacing, held.Joined = false, held.Joined || joins
	r.Nodes[node] = held
	return true
}

// Joined reports whether the node is a control plane or etcd member whose machine has joined with its latest keys.
// That machine needs its config no more, and the config holds the cluster's keys, so it is no longer handed out.
func (r *Record) Joined(node string) bool { return r.Nodes[node].Joined }
