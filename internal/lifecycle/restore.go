package lifecycle

import (
	"fmt"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

// A Snapshot is the etcd data from which a cluster is restored.
type Snapshot struct {
	URL string `json:"url"`
	// SHA256 is the digest of the file at URL.
	SHA256 string `json:"sha256"`
	// Key decrypts that file, and nothing else. It is "" for a restore that an older release began.
	Key string `json:"key,omitempty"`
	// RevisionBump takes etcd's revision past any that a client has seen.
	RevisionBump int64 `json:"revisionBump"`

	// Restore sets one of the next two fields. Later revocations leave both alone, so that no control plane's config changes.

	// Revocations has the generations of each node that were retired after the snapshot was taken.
	Revocations map[string][]int `json:"revocations,omitempty"`
	// EnrolmentPause names the RoleBinding that refuses all new workers until `wait` has made those revocations.
	EnrolmentPause string `json:"enrolmentPause,omitempty"`

	// Generations replaces Revocations in a state of format 2. Every generation before these is revoked.
	Generations map[string]int `json:"generations,omitempty"`
}

// Each embedded revocation takes about ten bytes of a control plane's packed user data.
const maxEmbeddedRevocations = 16

// Restore lets the etcd members in cluster.yaml bootstrap the cluster from a snapshot, until the
// deadline. revoked holds each node's newest generation that is already revoked in the snapshot.
//
// It retires every control plane and etcd member and replaces etcd's
// CA, so that no machine or config from before can talk to the new members. It also replaces any CA that has expired.
func (r *Record) Restore(c *cluster.Cluster, snapshot Snapshot, revoked map[string]int, now, deadline time.Time) error {
	t := topology.Of(c)
	if err := r.checkCanBootstrap(t); err != nil {
		return err
	}
	// The snapshot fixes the network settings, so check them now: the
	// certificates that may be their only record are about to be dropped.
	r.RecordEtcdMembers(etcdNames(t))
	if r.hasData() {
		if err := r.syncFixedSettings(t); err != nil {
			return err
		}
	}
	if err := r.replaceExpiredCAsInRestore(c.PKI.KeyAlgorithm, now); err != nil {
		return err
	}
	r.leaveOutOfRotation(EtcdCA)
	keepUndoCopy := !r.RestoreUnconfirmed()
	if keepUndoCopy {
		r.EtcdCABeforeRestore = r.EtcdCAFingerprint()
	}
	r.FormerEtcdCAs = append(r.FormerEtcdCAs, r.EtcdCAFingerprint())
	if err := r.keys.ReplaceEtcdCA(c.PKI.KeyAlgorithm, now, keepUndoCopy); err != nil {
		return err
	}
	// This includes nodes that cluster.yaml no longer lists, or that now have other roles.
	for name := range r.Nodes {
		if r.talksToEtcd(name) {
			r.Retire(name)
		}
	}
	r.addRevocations(&snapshot, revoked)
	r.Founding = founding{Members: r.members(t), Until: deadline.UTC().Truncate(time.Second), Snapshot: &snapshot}
	r.RecordVersions(c.Kubernetes.Version, c.Kubernetes.Version)
	return nil
}

// addRevocations lists the configs that were retired after the snapshot. If there are too many, it
// pauses enrolment instead, which bounds the size of the control planes' configs.
func (r *Record) addRevocations(snapshot *Snapshot, revoked map[string]int) {
	count := 0
	snapshot.Revocations = map[string][]int{}
	for name, oldestValid := range r.Generations() {
		for generation := revoked[name] + 1; generation < oldestValid; generation++ {
			snapshot.Revocations[name] = append(snapshot.Revocations[name], generation)
			count++
		}
	}
	if count > maxEmbeddedRevocations {
		snapshot.Revocations, snapshot.EnrolmentPause = nil, kube.EnrolmentPausePrefix+r.RestoreID()
	}
}

// RestoreID identifies the last restore by its etcd CA, which is new for every restore.
func (r *Record) RestoreID() string {
	return fmt.Sprintf("%.8s", strings.TrimPrefix(r.EtcdCAFingerprint(), "sha256:"))
}

// MissingRevocations returns the generations that a control plane must revoke in the restored cluster.
func (snapshot Snapshot) MissingRevocations() map[string][]int {
	if snapshot.Generations == nil {
		return snapshot.Revocations
	}
	missing := map[string][]int{}
	for name, oldestValid := range snapshot.Generations {
		for generation := 1; generation < oldestValid; generation++ {
			missing[name] = append(missing[name], generation)
		}
	}
	return missing
}

// RestoredFrom returns the snapshot that the founding members start from, or nil if they start empty.
func (r *Record) RestoredFrom() *Snapshot { return r.Founding.Snapshot }

// Restoring reports whether a restore has been prepared, and its cluster is not recorded as running.
func (r *Record) Restoring() bool { return r.Founding.Snapshot != nil && !r.Running() }

// RestoreUnconfirmed reports whether bootsmith has yet to reach the etcd of the
// last restore. `render --running` does not confirm a restore.
func (r *Record) RestoreUnconfirmed() bool { return r.EtcdCABeforeRestore != "" || r.Restoring() }

// ConfirmEtcdCA records that a quorum has answered with certificates from the state's etcd CA.
func (r *Record) ConfirmEtcdCA() { r.EtcdCABeforeRestore, r.CAsOfRestore = "", nil }
