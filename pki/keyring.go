package pki

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"example.com/bootsmith/internal/lifecycle"
)

// A keyring holds a cluster's keys and certificates. For an adopted cluster, the only shared key is that of the cluster CA.
type keyring struct {
	Authorities    map[string]keyPair `json:"authorities"`
	ServiceAccount signingKey         `json:"serviceAccount"`
	EncryptionKey  []byte             `json:"encryptionKey"`

	// RecoveryKeys has, by node, the passphrase of its encrypted disks. None is ever deleted or replaced.
	RecoveryKeys map[string]string `json:"recoveryKeys,omitempty"`

	// The rest of the stored fields are empty until the first rotation.
	Other standbyKeys `json:"standby,omitzero"`
	// FormerCAs has the certificates of earlier cluster CAs, by which an old backup is known to be this cluster's.
	FormerCAs []string `json:"formerCAs,omitempty"`
	// SecretsKeys has, by name, every key that has encrypted Secrets, as old backups need them.
	SecretsKeys      map[string][]byte `json:"secretsKeys,omitempty"`
	ActiveSecretsKey string            `json:"activeSecretsKey,omitempty"`
	// ReadOnlySecretsKeys names those that a restored backup still has Secrets under.
	ReadOnlySecretsKeys []string `json:"readOnlySecretsKeys,omitempty"`
	// FormerPoolKeys has the enrolment keys of each pool's configs that are rotated, but not revoked yet.
	FormerPoolKeys map[string][]string `json:"formerPoolKeys,omitempty"`

	// leaves has each node's certificates, by their paths under /etc/kubernetes/pki.
	leaves  map[string]map[string]keyPair
	issuers map[string]issuer
	// restored says which copies of the state the next Save must write after a restore.
	restored restoreCopies
}

type signingKey struct {
	PublicKey string `json:"publicKey"`
	Key       string `json:"key"`
}

const encryptionKeyBytes = 32

func newKeyring(algorithm string, now time.Time) (k *keyring, err error) {
	k = &keyring{Authorities: map[string]keyPair{}, EncryptionKey: make([]byte, encryptionKeyBytes)}
	if _, err := rand.Read(k.EncryptionKey); err != nil {
		return nil, err
	}
	if k.ServiceAccount, err = newSigningKey(algorithm); err != nil {
		return nil, err
	}
	for _, a := range authorities {
		if k.Authorities[a.file], err = newAuthority(a, algorithm, now); err != nil {
			return nil, fmt.Errorf("generating the CA %s: %w", a.file, err)
		}
	}
	return k, nil
}

func (k *keyring) loadIssuers(adopted bool) (err error) {
	k.issuers = map[string]issuer{}
	for _, a := range authorities {
		if adopted && a.file != clusterCA {
			continue
		}
		if k.issuers[a.file], err = newIssuer(k.Authorities[a.file]); err != nil {
			return fmt.Errorf("the CA %s: %w", a.file, err)
		}
	}
	return nil
}

// The rest implements lifecycle.Keys.

func (k *keyring) Holds(node, certificate string) bool { return k.leaves[node][certificate].Key != "" }

func (k *keyring) Hosts(node, certificate string) []string {
	if parsed, err := parseCertificate(k.leaves[node][certificate].Certificate); err == nil {
		return hostsIn(parsed)
	}
	return nil
}

func (k *keyring) Drop(node string) { delete(k.leaves, node) }

func (k *keyring) DropOne(node, certificate string) { delete(k.leaves[node], certificate) }

func (k *keyring) KeepPoolKeys(pool string) {
	if k.FormerPoolKeys == nil {
		k.FormerPoolKeys = map[string][]string{}
	}
	k.FormerPoolKeys[pool] = k.PoolKeys(pool)
}

func (k *keyring) ForgetPoolKeys(pool string) { delete(k.FormerPoolKeys, pool) }

func (k *keyring) ClusterCA() string { return lifecycle.Fingerprint(k.issuers[clusterCA].certificate) }

func (k *keyring) Seeds(ca string) (seeds [][]byte) {
	file := authorityNamed(ca).file
	for _, pair := range []keyPair{k.Authorities[file], k.Other.Authorities[file]} {
		if pair.Key != "" {
			seed := sha256.Sum256([]byte("bootsmith seed\n" + pair.Key))
			seeds = append(seeds, seed[:])
		}
	}
	return seeds
}

func (k *keyring) EtcdCA() string {
	if ca, ok := k.issuers[etcdCA]; ok {
		return lifecycle.Fingerprint(ca.certificate)
	}
	return ""
}

func (k *keyring) ReplaceEtcdCA(algorithm string, now time.Time, keepUndoCopy bool) error {
	pair, err := newAuthority(authorityNamed(lifecycle.EtcdCA), algorithm, now.UTC().Truncate(time.Second))
	if err != nil {
		return err
	}
	k.Authorities[etcdCA], k.restored = pair, restoreCopies{undo: keepUndoCopy, result: true}
	return k.loadIssuers(false)
}
