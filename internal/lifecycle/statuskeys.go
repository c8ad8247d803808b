package lifecycle

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"

	"example.com/bootsmith/cluster"
)

const statusKeyBytes = 16

// statusKey is derived and not stored. So every copy of the state has it, also one that `recover` has rebuilt,
// and a rotation of the CA retires it. One config's key opens nothing of another's.
func statusKey(seed []byte, node string, generation int) string {
	mac := hmac.New(sha256.New, seed)
	_, _ = fmt.Fprintf(mac, "status port of %s, config %d", node, generation)
	return hex.EncodeToString(mac.Sum(nil)[:statusKeyBytes])
}

// StatusKey returns the key with which a node's newest config encrypts what its status port tells.
func (r *Record) StatusKey(node cluster.Node) string {
	ca := ClusterCA
	// Such a host is left alone by a rotation of the cluster CA, and replaced whenever etcd gets a new one.
	if node.OnlyRunsEtcd() {
		ca = EtcdCA
	}
	return statusKey(r.keys.Seeds(ca)[0], node.Name, r.Newest(node.Name))
}

// NewestStatusKeys yields the keys that a machine may have if it has booted from the node's newest config.
func (r *Record) NewestStatusKeys(node string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, seed := range slices.Concat(r.keys.Seeds(ClusterCA), r.keys.Seeds(EtcdCA)) {
			if !yield(statusKey(seed, node, r.Newest(node))) {
				return
			}
		}
	}
}

// StatusKeys yields the key of each config that a machine may have booted from, those of the expected node first.
func (r *Record) StatusKeys(expected string) iter.Seq[string] {
	return func(yield func(string) bool) {
		seeds := slices.Concat(r.keys.Seeds(ClusterCA), r.keys.Seeds(EtcdCA))
		yieldKeysOf := func(node string) bool {
			for generation := r.Newest(node); generation > 0; generation-- {
				for _, seed := range seeds {
					if !yield(statusKey(seed, node, generation)) {
						return false
					}
				}
			}
			return true
		}
		if !yieldKeysOf(expected) {
			return
		}
		for node := range r.Nodes {
			if node != expected && !yieldKeysOf(node) {
				return
			}
		}
	}
}
