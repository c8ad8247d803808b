package keyring

import (
	"maps"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/topology"
)

// A Snapshot is the etcd data from which a cluster is founded again.
type Snapshot struct {
	URL    string `json:"url"`
	SHA256 string `json:"sha256"`
	// RevisionBump takes etcd's revision past any that a client has seen.
	RevisionBump int64 `json:"revisionBump"`
	// Generations is filled in by Restore, for the nodes that had revoked configs then.
	// Later revocations leave it alone, so that they change no control plane's config.
	Generations map[string]int `json:"generations"`
}

// Restore lets today's etcd members found the cluster from a snapshot, until the
// deadline. It retires every control plane and etcd member and replaces etcd's
// CA, so that no machine or config from before can talk to the new members.
func (s *State) Restore(c *cluster.Cluster, snapshot Snapshot, now, deadline time.Time) error {
	if err := s.Refound(c, now); err != nil {
		return err
	}
	for _, a := range authorities {
		if a.file == etcdCA {
			pair, err := newAuthority(a, c.PKI.KeyAlgorithm, now.UTC().Truncate(time.Second))
			if err != nil {
				return err
			}
			s.Authorities[etcdCA] = pair
		}
	}
	// Also those that cluster.yaml no longer lists, or gives other roles.
	for name, node := range s.Nodes {
		if node.Certificates["etcd/peer"].Key != "" || node.Certificates["apiserver"].Key != "" {
			s.Retire(name)
		}
	}
	snapshot.Generations = s.Generations()
	maps.DeleteFunc(snapshot.Generations, func(_ string, generation int) bool { return generation <= 1 })
	s.Founding = founding{Members: s.members(topology.Of(c)), Until: deadline.UTC().Truncate(time.Second), Snapshot: &snapshot}
	s.RecordVersions(c.Kubernetes.Version, c.Kubernetes.Version)
	s.restored = true
	return s.loadIssuers()
}

// RestoredFrom is the snapshot that the founders start from, or nil if they start empty.
func (s *State) RestoredFrom() *Snapshot { return s.Founding.Snapshot }
