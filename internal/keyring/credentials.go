package keyring

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
)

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

// Narrow shortens their time to that of one more certificate.
func (c *Credentials) Narrow(notBefore, notAfter time.Time) {
	if notBefore.After(c.NotBefore) {
		c.NotBefore = notBefore
	}
	if c.NotAfter.IsZero() || notAfter.Before(c.NotAfter) {
		c.NotAfter = notAfter
	}
}

// Credentials returns a node's share of the state, as of the last Update.
func (s *State) Credentials(node cluster.Node) (Credentials, error) {
	if !s.Renders(node) {
		return Credentials{}, errAdopted
	}
	held := s.Nodes[node.Name].Certificates
	if len(held) == 0 {
		return Credentials{}, fmt.Errorf("the state has no certificates for %s; it needs an Update", node.Name)
	}
	credentials := Credentials{Files: map[string]string{}, NotAfter: s.issuers[clusterCA].certificate.NotAfter}
	credentials.Generation = s.Nodes[node.Name].Generation
	if slices.Contains(s.Founding.Members, member{node.Name, node.Address, credentials.Generation}) {
		credentials.FoundUntil = s.Founding.Until
	}
	for _, a := range authorities {
		if a.trustedBy(node) {
			credentials.Files[a.file+".crt"] = s.Authorities[a.file].Certificate
		}
		if isControlPlane(node) {
			credentials.Files[a.file+".key"] = s.Authorities[a.file].Key
		}
	}
	if isControlPlane(node) {
		credentials.Files["sa.pub"], credentials.Files["sa.key"] = s.ServiceAccount.PublicKey, s.ServiceAccount.Key
		credentials.EncryptionKey = slices.Clone(s.EncryptionKey)
	}
	for file, pair := range held {
		if pair.notAfter.IsZero() {
			certificate, err := parseCertificate(pair.Certificate)
			if err != nil {
				return Credentials{}, err
			}
			pair.notBefore, pair.notAfter = certificate.NotBefore, certificate.NotAfter
		}
		credentials.Files[file+".crt"], credentials.Files[file+".key"] = pair.Certificate, pair.Key
		credentials.Narrow(pair.notBefore, pair.notAfter)
	}
	return credentials, nil
}

// ClusterCA is the certificate that signs the API server's, as PEM.
func (s *State) ClusterCA() string { return s.Authorities[clusterCA].Certificate }

// Admin issues an administrator's certificates: admin for the API and etcd/admin
// for etcd, unless the cluster is adopted, each beside its ca.crt.
// The state keeps no record of them, and nothing can revoke them.
func (s *State) Admin(c *cluster.Cluster, now time.Time, lifetime time.Duration) (Credentials, error) {
	if s.issuers == nil {
		return Credentials{}, errors.New("the state is empty; it needs an Update")
	}
	credentials := Credentials{Files: map[string]string{}, NotBefore: now.Add(-backdate)}
	for _, l := range []leaf{
		{"etcd/admin", etcdCA, client, "bootsmith-admin", nil, nil, lifetime},
		{"admin", clusterCA, client, "bootsmith-admin", []string{adminGroup}, nil, lifetime},
	} {
		if _, held := s.issuers[l.issuer]; !held {
			continue
		}
		pair, err := s.issuers[l.issuer].issue(l, c.PKI.KeyAlgorithm, now)
		if err != nil {
			return Credentials{}, err
		}
		credentials.Files[l.file+".crt"], credentials.Files[l.file+".key"] = pair.Certificate, pair.Key
		credentials.Files[l.issuer+".crt"], credentials.NotAfter = s.Authorities[l.issuer].Certificate, s.issuers[l.issuer].expiry(l, now)
	}
	return credentials, nil
}
