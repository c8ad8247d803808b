package pki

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
}

// Credentials returns a node's share of the state, as of the last Update.
func (s *State) Credentials(node cluster.Node) (Credentials, error) {
	held := s.Nodes[node.Name].Certificates
	if len(held) == 0 {
		return Credentials{}, fmt.Errorf("the state has no certificates for %s; it needs an Update", node.Name)
	}
	credentials := Credentials{Files: map[string]string{}, NotAfter: s.issuers[clusterCA].certificate.NotAfter}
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
		certificate, err := parseCertificate(pair.Certificate)
		if err != nil {
			return Credentials{}, err
		}
		credentials.Files[file+".crt"], credentials.Files[file+".key"] = pair.Certificate, pair.Key
		if certificate.NotBefore.After(credentials.NotBefore) {
			credentials.NotBefore = certificate.NotBefore
		}
		if certificate.NotAfter.Before(credentials.NotAfter) {
			credentials.NotAfter = certificate.NotAfter
		}
	}
	return credentials, nil
}

// Admin issues a certificate for a cluster administrator, as the files ca.crt,
// admin.crt and admin.key. The state keeps no record of it, and nothing can revoke it.
func (s *State) Admin(c *cluster.Cluster, now time.Time, lifetime time.Duration) (Credentials, error) {
	if s.issuers == nil {
		return Credentials{}, errors.New("the cluster has no CA yet\n  Run `bootsmith render` first")
	}
	ca, admin := s.issuers[clusterCA], leaf{"admin", clusterCA, client, "bootsmith-admin", []string{adminGroup}, nil, lifetime}
	pair, err := ca.issue(admin, c.PKI.KeyAlgorithm, now)
	return Credentials{
		Files:     map[string]string{"ca.crt": s.Authorities[clusterCA].Certificate, "admin.crt": pair.Certificate, "admin.key": pair.Key},
		NotBefore: now.Add(-backdate), NotAfter: ca.expiry(admin, now),
	}, err
}
