package lifecycle

import (
	"fmt"
	"maps"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
)

// A Watermark identifies how recent a state is, and holds no secret. It is written to
// cluster.lock and to the output directory, so that an older copy of the state is detected.
type Watermark struct {
	// Generations has the newest generation of each node and pool that is past its first.
	Generations map[string]int `json:"generations"`
	// EtcdCA is the fingerprint of etcd's CA, once a restore has replaced the first.
	EtcdCA string `json:"etcdCA,omitempty"`
	// EtcdCABeforeRestore is the fingerprint of the previous etcd CA, for as long as the restore can be undone.
	EtcdCABeforeRestore string `json:"etcdCABeforeRestore,omitempty"`
	// KeyEpoch counts the passes of all key rotations so far.
	KeyEpoch int `json:"keyEpoch,omitempty"`
}

// LockWatermark returns the watermark in cluster.lock. A lock without a CA belongs to no cluster yet, and has no watermark.
func LockWatermark(lock cluster.Lock) Watermark {
	if lock.CA == "" {
		return Watermark{}
	}
	return Watermark{lock.Generations, lock.EtcdCA, lock.EtcdCABeforeRestore, lock.KeyEpoch}
}

func (r *Record) Watermark() Watermark {
	mark := Watermark{Generations: map[string]int{}, EtcdCABeforeRestore: r.EtcdCABeforeRestore, KeyEpoch: r.History.Epoch}
	if len(r.CAsOfRestore) > 0 {
		mark.KeyEpoch-- // so that the state from before the restore can still undo it
	}
	for name, node := range r.Nodes {
		if node.Generation > 1 {
			mark.Generations[name] = node.Generation
		}
	}
	if len(r.FormerEtcdCAs) > 0 || r.Founding.Snapshot != nil {
		mark.EtcdCA = r.EtcdCAFingerprint()
	}
	return mark
}

// A StaleError means that the state is older than the state that wrote cluster.lock or the output directory.
type StaleError struct {
	// Source is the file or directory that holds the newer watermark.
	Source string
	// Nodes have newer configs than the state knows of.
	Nodes []string
	// Restored means that the cluster has been restored since, with an etcd CA that the state lacks.
	Restored bool
	// Rotated means that a rotation of keys has begun, or gone on, since.
	Rotated bool
}

func (e *StaleError) Error() string {
	if e.Rotated {
		return fmt.Sprintf("the state is older than %s: the cluster's keys have been rotated since\n"+
			"  Put the newest state back (pull it, or restore it from a backup).\n"+
			"  If that state is lost, move this one away, and run `bootsmith recover` on a control plane's newest config or its files", e.Source)
	}
	if e.Restored {
		return fmt.Sprintf("the state is older than %s: the cluster has been restored since, with a new etcd CA that this state lacks\n"+
			"  Put the newest state back (pull it, or look for a copy whose name contains .restore-).\n"+
			"  If that state is lost, move this one away, and run `bootsmith recover` on a restored control plane's config", e.Source)
	}
	return fmt.Sprintf("the state is older than %s: it would hand out retired configs of %s\n"+
		"  Put the newest state back (pull it, or restore it from a backup). If that state is lost, run `bootsmith render --catch-up`", e.Source, words.Some(e.Nodes))
}

// UndoesRestore reports whether this is the state from before a restore that the watermark shows as unfinished.
func (r *Record) UndoesRestore(mark Watermark) bool {
	return mark.EtcdCABeforeRestore != "" && mark.EtcdCABeforeRestore == r.EtcdCAFingerprint()
}

// GivesUpRestore is like UndoesRestore, but also holds for a state that has gone on from that one, as to another restore.
func (r *Record) GivesUpRestore(mark Watermark) bool {
	return r.UndoesRestore(mark) || mark.EtcdCABeforeRestore != "" && slices.Contains(r.FormerEtcdCAs, mark.EtcdCA)
}

// behind lists the nodes whose generation in the watermark is later than the state's.
func (r *Record) behind(mark Watermark) []string {
	undo := r.UndoesRestore(mark)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(mark.Generations)), func(name string) bool {
		return mark.Generations[name] <= max(r.Nodes[name].Generation, 1) || undo && r.talksToEtcd(name)
	})
}

// CheckNotOlder returns a *StaleError if the state is older than the one that wrote the watermark.
// The state from before an unfinished restore is not stale: putting it back is how a restore is undone.
func (r *Record) CheckNotOlder(mark Watermark, source string) error {
	switch {
	case mark.KeyEpoch > r.History.Epoch:
		return &StaleError{Source: source, Rotated: true}
	case mark.EtcdCA == "", mark.EtcdCA == r.EtcdCAFingerprint(), slices.Contains(r.FormerEtcdCAs, mark.EtcdCA):
	case r.UndoesRestore(mark):
		// Other copies of the output may still hold that restore's configs.
		r.FormerEtcdCAs = append(r.FormerEtcdCAs, mark.EtcdCA)
	default:
		return &StaleError{Source: source, Restored: true}
	}
	if nodes := r.behind(mark); len(nodes) > 0 {
		return &StaleError{Source: source, Nodes: nodes}
	}
	return nil
}

// CatchUp raises each node's generation to the watermark's, and returns those nodes.
// They get new keys. The configs of that generation that they already have stay valid.
func (r *Record) CatchUp(c *cluster.Cluster, mark Watermark) []string {
	nodes := r.behind(mark)
	for _, name := range nodes {
		held, raised := r.Nodes[name], Node{Generation: mark.Generations[name]}
		// Only the cluster knows which of a pool's older configs were revoked.
		if slices.ContainsFunc(c.Pools, func(pool cluster.Pool) bool { return pool.Name == name }) {
			raised.Spared = raised.Generation - max(held.Generation-held.Spared, 1)
		}
		r.reset(name, raised)
	}
	return nodes
}

// Lock returns cluster.lock with this record's CA, watermark and etcd tags in it. A stale record leaves the lock unchanged.
func (r *Record) Lock(lock cluster.Lock) cluster.Lock {
	if r.CheckNotOlder(LockWatermark(lock), lock.Path) == nil {
		mark := r.Watermark()
		lock.Generations, lock.EtcdCA, lock.EtcdCABeforeRestore = mark.Generations, mark.EtcdCA, mark.EtcdCABeforeRestore
		lock.CA, lock.FirstCA, lock.KeyEpoch = r.keys.ClusterCA(), r.FirstCA, mark.KeyEpoch
		lock.EtcdTags = r.withEtcdTags(lock.EtcdTags)
	}
	return lock
}
