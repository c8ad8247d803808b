package lifecycle

import (
	"cmp"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
)

// versions holds the oldest and newest Kubernetes version that the control planes are known to run.
type versions struct {
	Oldest string `json:"oldest"`
	Newest string `json:"newest"`
}

// Versions returns the oldest and newest Kubernetes version last recorded for the control
// planes. Until the cluster is running, both are the version of the last Update.
func (r *Record) Versions() (oldest, newest string) { return r.Kubernetes.Oldest, r.Kubernetes.Newest }

// RecordVersions records what the control planes were seen to run.
func (r *Record) RecordVersions(oldest, newest string) { r.Kubernetes = versions{oldest, newest} }

// hasData reports whether the cluster's data exists, on running machines or in a snapshot.
func (r *Record) hasData() bool { return r.Running() || r.Founding.Snapshot != nil }

// syncVersion records the version in cluster.yaml. Once the cluster has data, it
// instead refuses a version that the cluster cannot upgrade to.
func (r *Record) syncVersion(c *cluster.Cluster) error {
	target := c.Kubernetes.Version
	if !r.hasData() || r.Kubernetes.Oldest == "" {
		r.RecordVersions(target, target)
	} else if problem, fix := kube.CheckUpgrade(r.Kubernetes.Oldest, r.Kubernetes.Newest, target); problem != "" {
		return cluster.Problems{c.ProblemAt(problem, fix+" If the cluster now runs another version, run `bootsmith upgrade` to record that.", "kubernetes", "version")}
	}
	return nil
}

// release describes the Kubernetes version, pinned OS image and pinned etcd that the node's config would install now.
func release(c *cluster.Cluster, node cluster.Node) string {
	text := c.Kubernetes.Version
	if image := c.PinnedImage(node); image != "" {
		text += " on " + node.OS + " " + image
	}
	if etcd := kube.EtcdVersion(c.Versions.Etcd); etcd != "" && node.Has(cluster.RoleEtcd) {
		text += " with etcd " + etcd
	}
	return text
}

// IssuedFor returns the Kubernetes and pinned OS image for which a node's generation began,
// or "" if that is not known, and says whether cluster.yaml still asks for the same.
func (r *Record) IssuedFor(c *cluster.Cluster, node cluster.Node, seesEtcd bool) (issued string, current bool) {
	issued = r.Nodes[node.Name].Release
	// A member shows its own version, and a pin of the one that it runs changes nothing.
	withoutEtcd := func(text string) string { return strings.Split(text, " with etcd ")[0] }
	return issued, issued == release(c, node) || seesEtcd && withoutEtcd(issued) == withoutEtcd(release(c, node))
}

// Supersede retires a node's config, and records the ID of the etcd member that its next config replaces.
// If that is "", it takes the member that was last seen.
func (r *Record) Supersede(node, memberID string) {
	memberID = cmp.Or(memberID, r.Nodes[node].Member, r.Nodes[node].Supersedes)
	r.Retire(node)
	r.update(node, func(held *Node) { held.Supersedes, held.Unseen, held.Replacing = memberID, true, true })
}

// Superseded reports whether an etcd member is on the machine that a node's config is to replace.
func (r *Record) Superseded(node, memberID string) bool {
	return memberID != "" && r.Nodes[node].Supersedes == memberID
}

// PoolSize returns how many machines the pool must have again before an upgrade continues, or 0.
func (r *Record) PoolSize(pool string) int { return r.PoolSizes[pool] }

func (r *Record) RecordPoolSize(pool string, size int) {
	if r.PoolSizes == nil {
		r.PoolSizes = map[string]int{}
	}
	if r.PoolSizes[pool] = size; size == 0 {
		delete(r.PoolSizes, pool)
	}
}
