// Package lifecycle records a cluster's history: which nodes may bootstrap it, whether it is running, which
// versions and fixed settings it has, and which of each node's configs are retired.
//
// It holds none of the cluster's keys. Package pki keeps a Record beside the certificates, stores the two in one
// file, and issues whatever the Record calls for.
package lifecycle

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/topology"
)

// A Record is the lifecycle record of one cluster. Its JSON is part of the state file.
type Record struct {
	Founding   founding      `json:"founding"`
	Kubernetes versions      `json:"kubernetes,omitzero"`
	Fixed      fixedSettings `json:"fixed,omitzero"`
	// EtcdTags holds the tag of etcd's image that was chosen for each Kubernetes version.
	EtcdTags map[string]string `json:"etcdTags,omitempty"`
	// PoolSizes holds how many machines each pool had before an upgrade step removed one.
	PoolSizes map[string]int `json:"poolSizes,omitempty"`
	// These are fingerprints; see Watermark.
	FormerEtcdCAs       []string `json:"formerEtcdCAs,omitempty"`
	EtcdCABeforeRestore string   `json:"etcdCABeforeRestore,omitempty"`
	// CAsOfRestore names the expired CAs, other than etcd's, that the last restore replaced, until it is confirmed.
	CAsOfRestore []string `json:"casOfRestore,omitempty"`
	// FirstCA is set once a rotation of the cluster CA has begun; see ID.
	FirstCA string     `json:"firstCA,omitempty"`
	History KeyHistory `json:"keyHistory,omitzero"`
	// Imported means that the state was rebuilt from keys, and has yet to learn what the cluster has revoked.
	Imported bool `json:"imported,omitempty"`
	// Approver means that the cluster was first rendered, or has had an `apply`, with control planes that approve the
	// kubelets' serving certificates. Until then, a new machine's config must not rely on that.
	Approver bool `json:"approver,omitempty"`
	// Adoption is nil unless another tool created the cluster.
	Adoption *Adoption `json:"adoption,omitempty"`

	// Nodes is stored with each node's certificates.
	Nodes map[string]Node `json:"-"`

	keys Keys
}

// A Node is the record of a node or a pool. It outlives the entry in cluster.yaml, because the node's config may too.
type Node struct {
	// Generation numbers the node's configs, starting at 1.
	Generation int `json:"generation"`
	// Spared counts the generations just before this one that are not retired yet.
	Spared int `json:"spared,omitempty"`
	// Release is the Kubernetes version and OS image with which this generation began; see IssuedFor.
	Release string `json:"release,omitempty"`
	// Supersedes is the ID of the etcd member that this generation is to replace.
	Supersedes string `json:"supersedes,omitempty"`
	// These are digests; see RecordRendered.
	Rendered string `json:"rendered,omitempty"`
	Delivery string `json:"delivery,omitempty"`
	// Image is the OS version that the last render pinned, or NoImage.
	Image string `json:"image,omitempty"`
	// Labels is the LabelsDigest of the last render. A state that has no Image does not know it.
	Labels string `json:"labels,omitempty"`
	// Host is, for a host that only runs etcd, the digest of the settings that its machine booted with.
	// For any other etcd member, it is HostWithKubelet.
	Host string `json:"host,omitempty"`
	// HostCertificate is the fingerprint of the etcd certificate in the config that had those settings, if that is known.
	HostCertificate string `json:"hostCertificate,omitempty"`
	// InRAM means that the machine has booted with etcd's data in RAM, whatever cluster.yaml says now.
	InRAM bool `json:"inRAM,omitempty"`
	// Member is the ID of the etcd member that was last seen.
	Member string `json:"member,omitempty"`
	// Unseen means that this generation is for a new machine, and that no command has seen one in the cluster since.
	Unseen bool `json:"unseen,omitempty"`
	// Replacing means that the operator has given up the node's machine, and nothing has shown its successor yet.
	Replacing bool `json:"replacing,omitempty"`
	// Joined means that a control plane or etcd member has been seen in the cluster with this generation.
	Joined bool `json:"joined,omitempty"`
	// Removed means that nothing was issued for this generation, and nothing needs to be.
	Removed bool `json:"removed,omitempty"`
}

// Keys gives a Record access to the certificates stored with it. A certificate
// is named by its path under /etc/kubernetes/pki, without .crt.
type Keys interface {
	StandbyKeys
	// ClusterCA is the fingerprint of the active cluster CA.
	ClusterCA() string
	// Holds says whether a node has been issued a certificate.
	Holds(node, certificate string) bool
	// Hosts lists the names and addresses in that certificate.
	Hosts(node, certificate string) []string
	// Drop forgets a node's keys, so that the next update issues new ones.
	Drop(node string)
	// DropOne does so for one certificate.
	DropOne(node, certificate string)
	// KeepPoolKeys has PoolKeys go on returning a pool's present keys, by which its machines prove their pool.
	KeepPoolKeys(pool string)
	// ForgetPoolKeys undoes KeepPoolKeys.
	ForgetPoolKeys(pool string)
	// Seeds returns a secret that follows from the key of the named CA, and one for its standby if it has any.
	Seeds(ca string) [][]byte
	// EtcdCA is the fingerprint of etcd's CA, or "" if there is none.
	EtcdCA() string
	// ReplaceEtcdCA generates a new etcd CA. The next save keeps a copy of the
	// new state and, with keepUndoCopy, of the state before it.
	ReplaceEtcdCA(algorithm string, now time.Time, keepUndoCopy bool) error
	// CAExpiry returns when the named CA expires, or zero if there is no such CA.
	CAExpiry(name string) time.Time
	// ReplaceCA generates the named CA anew. id makes its subject unique.
	ReplaceCA(name, id, algorithm string, now time.Time) error
}

// Attach gives the record the keys that it describes.
func (r *Record) Attach(keys Keys) { r.keys = keys }

// A Holder is embedded in pki.State, so that bootsmith's own packages can reach the Record and the public API does not grow.
type Holder struct{ held Record }

func (h *Holder) record() *Record { return &h.held }

// Of returns the Record of a pki.State.
func Of(state interface{ record() *Record }) *Record { return state.record() }

// Fingerprint returns the SHA-256 digest of a certificate.
func Fingerprint(certificate *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.Raw))
}

// EtcdCAFingerprint returns the fingerprint of the etcd CA. It returns "" for an adopted cluster, and before the first render.
func (r *Record) EtcdCAFingerprint() string {
	if r.keys == nil {
		return ""
	}
	return r.keys.EtcdCA()
}

// New returns the record of a cluster that has not been bootstrapped yet.
func New(t *topology.Topology, now time.Time) Record {
	r := Record{Nodes: map[string]Node{}}
	r.Founding = r.newFounding(t, now)
	r.syncEtcdTag(t.Cluster)
	return r
}

// Follow updates the record from cluster.yaml. It refuses an edit that is unsafe for the existing cluster.
func (r *Record) Follow(t *topology.Topology) error {
	if r.Adopted() {
		return r.CheckAdopted(t.Cluster)
	}
	if err := r.syncVersion(t.Cluster); err != nil {
		return err
	}
	if err := r.syncFixedSettings(t); err != nil {
		return err
	}
	r.syncEtcdTag(t.Cluster)
	return r.syncFoundingMembers(t)
}

// RecordIssued records that a node has certificates. first means that they are the first of the node's generation.
func (r *Record) RecordIssued(c *cluster.Cluster, node cluster.Node, first bool) {
	held := r.Nodes[node.Name]
	if held.Generation == 0 || held.Removed {
		held.Unseen = !node.Pool
	}
	held.Generation, held.Removed = max(held.Generation, 1), false
	if first || !r.hasData() {
		held.Release = release(c, node)
	}
	r.Nodes[node.Name] = held
}

// reset starts a node's next generation, which has no keys yet.
func (r *Record) reset(name string, next Node) {
	r.Nodes[name] = next
	r.keys.Drop(name)
}

// talksToEtcd reports whether a node has been issued certificates as a control plane or an etcd member.
func (r *Record) talksToEtcd(node string) bool {
	return r.keys.Holds(node, "etcd/peer") || r.keys.Holds(node, "apiserver")
}

// Topology returns the cluster's topology, with what only this record knows.
func (r *Record) Topology(c *cluster.Cluster) *topology.Topology {
	t := topology.Of(c)
	t.Adopted, t.EtcdTag, t.APIName = r.Adopted(), r.EtcdTag(c), r.APIName(t)
	t.KeyEpoch, t.HasOverlappingCAs = r.History.Epoch, r.History.Rotation.Overlaps(ClusterCA)
	if r.Approver && !t.Adopted {
		t.AddApprover()
	}
	return t
}

// AddApprover records that the control planes approve serving certificates from now on. Those of an adopted cluster never do.
func (r *Record) AddApprover() { r.Approver = !r.Adopted() }
