// Package pki generates and stores a cluster's keys and certificates.
//
// Open the state, Update it for the cluster as it is now, and Save it before any config that
// was rendered from it leaves the program. The certificates are listed in table.go.
//
// A cluster gets a new CA only by a rotation. Save records the CA in cluster.lock. From then on, a state
// that is lost, damaged, stale or from another cluster is an error.
package pki

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/topology"
)

// A State holds a cluster's secrets and its lifecycle record. The zero State is empty, ready
// for its first Update. It may be read from several goroutines, but changed only from one.
type State struct {
	lifecycleHolder //nolint:unused // lifecycle.Of reaches it through an unexported method

	clusterName string
	keys        *keyring // nil while the state is empty

	// These come from cluster.yaml.
	recipients []string
	lockPath   string

	stored    []byte // the file that the state was read from or last saved as
	saved     header // the header of that file
	encrypted bool   // whether that file is encrypted
}

type lifecycleHolder = lifecycle.Holder //nolint:unused // the alias keeps the embedded field unexported

func (s *State) life() *lifecycle.Record { return lifecycle.Of(s) }

var errEmpty = errors.New("the state is empty; call Update first")

func (s *State) fill(clusterName string, keys *keyring, record lifecycle.Record) error {
	if err := keys.loadIssuers(record.Adopted()); err != nil {
		return err
	}
	if keys.leaves == nil {
		keys.leaves = map[string]map[string]keyPair{}
	}
	record.Attach(keys)
	s.clusterName, s.keys, *s.life() = clusterName, keys, record
	return nil
}

// useSettings copies from cluster.yaml the recipients and the path of cluster.lock, which Save needs.
func (s *State) useSettings(c *cluster.Cluster) {
	s.recipients, s.lockPath = slices.Compact(slices.Sorted(slices.Values(c.Secrets.Recipients))), c.Lock.Path
}

// Fingerprint returns the SHA-256 digest of the cluster CA's certificate, or "" before the first Update.
func (s *State) Fingerprint() string {
	if s.keys == nil {
		return ""
	}
	return s.keys.ClusterCA()
}

// Update issues the keys and certificates that the state lacks, and reissues certificates that have expired or no
// longer match cluster.yaml. It returns a line about each certificate that it replaced. It refuses a state that is
// older than cluster.lock, and an edit to cluster.yaml that is unsafe for a running cluster.
func (s *State) Update(c *cluster.Cluster, now time.Time) (replaced []string, err error) {
	now = now.UTC().Truncate(time.Second)
	t, life := topology.Of(c), s.life()
	if s.useSettings(c); s.keys == nil {
		err = s.create(t, now)
	} else if lifecycle.LockedID(c.Lock) == life.ID() {
		err = life.CheckNotOlder(lifecycle.LockWatermark(c.Lock), c.Lock.Path)
	}
	if err == nil {
		err = life.CheckCAs(now, lifecycle.ClusterCA, lifecycle.EtcdCA)
	}
	if err == nil {
		err = life.Follow(t)
	}
	if err != nil {
		return nil, err
	}
	nodes := slices.DeleteFunc(slices.Clone(c.Configured()), func(node cluster.Node) bool { return !life.Renders(node) })
	issued, notes := make([]map[string]keyPair, len(nodes)), make([][]string, len(nodes))
	if err := parallel.Each(len(nodes), func(i int) (err error) {
		issued[i], notes[i], err = s.updateNode(t, nodes[i], now)
		return err
	}); err != nil {
		return nil, err
	}
	for i, node := range nodes {
		life.RecordIssued(c, node, s.keys.leaves[node.Name] == nil)
		s.keys.leaves[node.Name] = issued[i]
	}
	s.issueRecoveryKeys(c, nodes)
	return slices.Concat(notes...), s.issueStandbyPools(t, nodes, now)
}

func (s *State) create(t *topology.Topology, now time.Time) error {
	keys, err := newKeyring(t.PKI.KeyAlgorithm, now)
	if err != nil {
		return err
	}
	record := lifecycle.New(t, now)
	record.Approver = true
	return s.fill(t.Name, keys, record)
}

// updateNode returns the certificates that a node needs. It keeps those that are still valid and match, and issues the rest.
func (s *State) updateNode(t *topology.Topology, node cluster.Node, now time.Time) (pairs map[string]keyPair, notes []string, err error) {
	pairs = map[string]keyPair{}
	for _, l := range leaves(t, node, max(s.life().Newest(node.Name), 1)) {
		ca := s.keys.issuers[l.issuer]
		// An expired front-proxy CA must not stop the rotation that replaces it.
		now := ca.lastValid(now)
		if pair, held := s.keys.leaves[node.Name][l.file]; held {
			certificate, err := parseCertificate(pair.Certificate)
			if err != nil {
				return nil, nil, fmt.Errorf("%s of %s in the state: %w", l.file, node.Name, err)
			}
			var reason string
			switch {
			case !bytes.Equal(certificate.RawIssuer, ca.certificate.RawSubject): // a rotation needs no note for each
			case !now.Before(certificate.NotAfter):
				reason = "which expired on " + words.Date(certificate.NotAfter)
			case now.Before(certificate.NotBefore):
				reason = "which was not valid until " + words.Date(certificate.NotBefore)
			case !ca.matches(certificate, l):
				reason = "as its names or lifetime changed"
			default:
				pair.notBefore, pair.notAfter = certificate.NotBefore, certificate.NotAfter
				pairs[l.file] = pair
				continue
			}
			if reason != "" {
				notes = append(notes, fmt.Sprintf("%s: reissued %s, %s", node.Name, l.file, reason))
			}
		}
		if pairs[l.file], err = ca.issue(l, t.PKI.KeyAlgorithm, now); err != nil {
			return nil, nil, err
		}
	}
	return pairs, notes, nil
}
