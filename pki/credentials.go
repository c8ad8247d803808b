package pki

import (
	"fmt"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
)

// Credentials are the keys and certificates that one node is allowed to hold.
type Credentials struct {
	// Files holds PEM files, keyed by their paths under /etc/kubernetes/pki. The files that end in .key are secret.
	Files map[string]string
	// EncryptionKeys has the key that encrypts Secrets in etcd, and then those that only decrypt. Only control planes have any.
	EncryptionKeys []EncryptionKey
	// RecoveryKey opens the node's encrypted disks. It is "" if the node never had any.
	RecoveryKey string
	// NotBefore and NotAfter bound the time in which all the certificates are valid.
	NotBefore, NotAfter time.Time
	// Generation numbers the node's configs, starting at 1. Retiring the node starts the next generation.
	Generation int
	// KeyEpoch counts the passes of the cluster's key rotations so far.
	KeyEpoch int
	// FoundUntil is the deadline for the node to bootstrap a new etcd cluster, or zero if it can only join one.
	FoundUntil time.Time
}

// An EncryptionKey is a key for Secrets. Its name is stored with each Secret that it encrypts.
type EncryptionKey struct {
	Name   string
	Secret []byte
}

// narrow shortens the validity of the credentials to fit within that of one more certificate.
func (c *Credentials) narrow(notBefore, notAfter time.Time) {
	if notBefore.After(c.NotBefore) {
		c.NotBefore = notBefore
	}
	if c.NotAfter.IsZero() || notAfter.Before(c.NotAfter) {
		c.NotAfter = notAfter
	}
}

// Credentials returns a node's keys and certificates, as of the last Update.
func (s *State) Credentials(node cluster.Node) (Credentials, error) {
	if !s.life().Renders(node) {
		return Credentials{}, lifecycle.ErrAdopted
	}
	if s.keys == nil || len(s.keys.leaves[node.Name]) == 0 {
		return Credentials{}, fmt.Errorf("the state has no certificates for %s; call Update first", node.Name)
	}
	credentials := Credentials{Files: map[string]string{}, NotAfter: s.keys.issuers[clusterCA].certificate.NotAfter}
	credentials.Generation, credentials.FoundUntil = s.life().Newest(node.Name), s.life().FoundUntil(node)
	credentials.KeyEpoch = s.life().History.Epoch
	credentials.RecoveryKey = s.RecoveryKey(node.Name)
	for _, a := range authorities {
		if a.trustedBy(node) {
			credentials.Files[a.file+".crt"] = s.trusted(a.file)
		}
		if isControlPlane(node) {
			credentials.Files[a.file+".key"] = s.keys.Authorities[a.file].Key
		}
	}
	if isControlPlane(node) {
		credentials.Files["sa.pub"], credentials.Files["sa.key"] = s.keys.ServiceAccount.PublicKey, s.keys.ServiceAccount.Key
	}
	for file, pair := range s.keys.leaves[node.Name] {
		if pair.notAfter.IsZero() {
			certificate, err := parseCertificate(pair.Certificate)
			if err != nil {
				return Credentials{}, err
			}
			pair.notBefore, pair.notAfter = certificate.NotBefore, certificate.NotAfter
		}
		credentials.Files[file+".crt"], credentials.Files[file+".key"] = pair.Certificate, pair.Key
		credentials.narrow(pair.notBefore, pair.notAfter)
	}
	if isControlPlane(node) {
		s.addStandby(&credentials)
	}
	return credentials, nil
}

// Admin issues an administrator's certificates, each with its CA certificate: admin for
// the API server and, unless the cluster is adopted, etcd/admin for etcd.
// The state keeps no record of them, and nothing can revoke them.
func (s *State) Admin(c *cluster.Cluster, now time.Time, lifetime time.Duration) (Credentials, error) {
	return s.issueClients(c, now,
		leaf{"etcd/admin", etcdCA, client, "bootsmith-admin", nil, nil, lifetime},
		leaf{"admin", clusterCA, client, "bootsmith-admin", []string{adminGroup}, nil, lifetime})
}

// User is like Admin, but issues only the certificate user, for the API server, with this name and these groups.
func (s *State) User(c *cluster.Cluster, now time.Time, lifetime time.Duration, name string, groups []string) (Credentials, error) {
	return s.issueClients(c, now, leaf{"user", clusterCA, client, name, groups, nil, lifetime})
}

func (s *State) issueClients(c *cluster.Cluster, now time.Time, wanted ...leaf) (Credentials, error) {
	if s.keys == nil {
		return Credentials{}, errEmpty
	}
	var needed []string
	for _, a := range authorities {
		if slices.ContainsFunc(wanted, func(l leaf) bool { return l.issuer == a.file }) {
			needed = append(needed, a.name)
		}
	}
	if err := s.life().CheckCAs(now, needed...); err != nil {
		return Credentials{}, err
	}
	credentials := Credentials{Files: map[string]string{}, NotBefore: now.Add(-backdate)}
	for _, l := range wanted {
		if _, held := s.keys.issuers[l.issuer]; !held {
			continue
		}
		pair, err := s.keys.issuers[l.issuer].issue(l, c.PKI.KeyAlgorithm, now)
		if err != nil {
			return Credentials{}, err
		}
		credentials.Files[l.file+".crt"], credentials.Files[l.file+".key"] = pair.Certificate, pair.Key
		credentials.Files[l.issuer+".crt"], credentials.NotAfter = s.trusted(l.issuer), s.keys.issuers[l.issuer].expiry(l, now)
	}
	return credentials, nil
}
