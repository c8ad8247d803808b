// Package pki makes and keeps a cluster's keys and certificates.
//
// Open the state, Update it for the cluster as it is now, and Save it before
// any config that was rendered from it leaves the program. A State never
// replaces the cluster's CA: one that is lost, damaged or another cluster's is an error.
package pki

import (
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
)

// A State holds a cluster's secrets. The zero State is empty, ready for its
// first Update. It may be read from several goroutines, but changed only from one.
type State keyring.State

func (s *State) ring() *keyring.State { return (*keyring.State)(s) }

// Credentials are all of the state that one node may hold.
type Credentials struct {
	// Files are PEM, by their paths under /etc/kubernetes/pki. Those that end in .key are secret.
	Files map[string]string
	// EncryptionKey encrypts Secrets in etcd. Only control planes have it.
	EncryptionKey []byte
	// NotBefore and NotAfter bound the time in which all the certificates are valid.
	NotBefore, NotAfter time.Time
	// Generation counts the node's configs from 1; Retire starts the next.
	Generation int
	// FoundUntil is when the node may no longer found an etcd cluster, or zero if it never could.
	FoundUntil time.Time
}

// Open reads the cluster's state from dir, and writes nothing. The State is
// empty only if nothing shows that the cluster ever had one. For an encrypted
// state, the variable BOOTSMITH_IDENTITY must name a recipient's key file.
func Open(dir string, c *cluster.Cluster) (*State, error) {
	s, err := keyring.Open(dir, c)
	return (*State)(s), err
}

// Update makes whatever the cluster needs and the state lacks, and issues
// again what no longer fits or has expired. It returns a line about each
// certificate that it replaced.
func (s *State) Update(c *cluster.Cluster, now time.Time) (replaced []string, err error) {
	return s.ring().Update(c, now)
}

// Save commits the state to dir in one step, unless nothing has changed, and
// encrypted if the cluster has recipients. It fails, and writes nothing, if the
// file there is no longer the one that was read.
func (s *State) Save(dir string) error { return s.ring().Save(dir) }

// Fingerprint is the SHA-256 digest of the cluster CA's certificate, or "" before the first Update.
func (s *State) Fingerprint() string { return s.ring().Fingerprint() }

// Credentials returns a node's share of the state, as of the last Update.
func (s *State) Credentials(node cluster.Node) (Credentials, error) {
	credentials, err := s.ring().Credentials(node)
	return Credentials(credentials), err
}

// Admin issues an administrator's certificates: admin for the API and etcd/admin
// for etcd, unless the cluster is adopted, each beside its ca.crt.
// The state keeps no record of them, and nothing can revoke them.
func (s *State) Admin(c *cluster.Cluster, now time.Time, lifetime time.Duration) (Credentials, error) {
	credentials, err := s.ring().Admin(c, now, lifetime)
	return Credentials(credentials), err
}

// Retire drops a node's or a pool's keys. The next Update gives it new ones of
// the next generation, which cannot found a cluster.
func (s *State) Retire(node string) { s.ring().Retire(node) }

// Generations gives each node and pool that the state has known its oldest
// generation that is still good. All earlier ones are retired.
func (s *State) Generations() map[string]int { return s.ring().Generations() }

// FoundingDeadline is the time after which the etcd members' configs can only
// join a cluster. It is zero if they could never do anything else.
func (s *State) FoundingDeadline() time.Time { return s.ring().FoundingDeadline() }

// Running says whether the cluster is known to have been founded.
func (s *State) Running() bool { return s.ring().Running() }

// MarkRunning records that the cluster has been founded. That changes no
// config, until its etcd members change: then they all can only join.
func (s *State) MarkRunning() { s.ring().MarkRunning() }

// Refound declares that no cluster exists, so that today's etcd members may found one.
func (s *State) Refound(c *cluster.Cluster, now time.Time) error { return s.ring().Refound(c, now) }
