package pki

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"maps"
	"slices"
	"time"

	"github.com/cloudflare/cfssl/helpers"
	"github.com/cloudflare/cfssl/signer"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/topology"
)

// standbyKeys are the other half of a rotation: the new keys in its first pass, and the old ones after that.
type standbyKeys struct {
	Authorities    map[string]keyPair `json:"authorities,omitempty"`
	ServiceAccount signingKey         `json:"serviceAccount,omitzero"`
	SecretsKeyName string             `json:"secretsKeyName,omitempty"`
	// CrossSigned is the new cluster CA, signed by the old. With it, a client that has only the old CA can verify the new one's certificates.
	CrossSigned string `json:"crossSigned,omitempty"`
	// Pools has each pool's certificates from the standby CA. They are issued at the start, so that every copy of the state has the same.
	Pools map[string]map[string]keyPair `json:"pools,omitempty"`
}

const firstSecretsKeyName = "key1"

// This implements lifecycle.StandbyKeys.

func (k *keyring) GenerateStandby(names []string, id, algorithm string, now time.Time) (err error) {
	standby := standbyKeys{Authorities: map[string]keyPair{}}
	for _, a := range authorities {
		// Verifiers tell CAs apart by their subjects.
		if a.commonName += "-" + id; slices.Contains(names, a.name) && err == nil {
			standby.Authorities[a.file], err = newAuthority(a, algorithm, now)
		}
	}
	if slices.Contains(names, lifecycle.ClusterCA) && err == nil {
		standby.CrossSigned, err = k.issuers[clusterCA].crossSign(standby.Authorities[clusterCA])
	}
	if slices.Contains(names, lifecycle.ServiceAccountKey) && err == nil {
		standby.ServiceAccount, err = newSigningKey(algorithm)
	}
	if err != nil {
		return err
	}
	if slices.Contains(names, lifecycle.SecretsKey) {
		standby.SecretsKeyName = "key-" + id
		k.SecretsKeys = k.allSecretsKeys()
		k.SecretsKeys[standby.SecretsKeyName] = make([]byte, encryptionKeyBytes)
		_, _ = rand.Read(k.SecretsKeys[standby.SecretsKeyName]) // it never fails
	}
	k.Other = standby
	return nil
}

func (i issuer) crossSign(ca keyPair) (string, error) {
	certificate, err := parseCertificate(ca.Certificate)
	if err != nil {
		return "", err
	}
	key, err := helpers.ParsePrivateKeyPEM([]byte(ca.Key))
	if err != nil {
		return "", err
	}
	return sign(i.signer, key, signer.SignRequest{
		Profile: caProfile, Subject: &signer.Subject{CN: certificate.Subject.CommonName}, NotBefore: certificate.NotBefore, NotAfter: i.certificate.NotAfter,
	})
}

func (k *keyring) allSecretsKeys() map[string][]byte {
	all := map[string][]byte{k.SecretsKeyName(): k.EncryptionKey}
	maps.Copy(all, k.SecretsKeys)
	return all
}

func (k *keyring) SwapStandby() error {
	other := &k.Other
	for file, pair := range other.Authorities {
		other.Authorities[file], k.Authorities[file] = k.Authorities[file], pair
	}
	for pool, pairs := range other.Pools {
		if k.leaves[pool] != nil {
			other.Pools[pool], k.leaves[pool] = k.leaves[pool], pairs
		}
	}
	if other.ServiceAccount.Key != "" {
		other.ServiceAccount, k.ServiceAccount = k.ServiceAccount, other.ServiceAccount
	}
	if name := other.SecretsKeyName; name != "" {
		other.SecretsKeyName, k.ActiveSecretsKey, k.EncryptionKey = k.SecretsKeyName(), name, k.SecretsKeys[name]
	}
	return k.loadIssuers(false)
}

func (k *keyring) ForgetStandby(names ...string) {
	other := &k.Other
	if slices.Contains(names, lifecycle.ClusterCA) {
		k.FormerCAs = append(k.FormerCAs, other.Authorities[clusterCA].Certificate)
		other.CrossSigned, other.Pools = "", nil
	}
	for _, a := range authorities {
		if slices.Contains(names, a.name) {
			delete(other.Authorities, a.file)
		}
	}
	if slices.Contains(names, lifecycle.ServiceAccountKey) {
		other.ServiceAccount = signingKey{}
	}
	if slices.Contains(names, lifecycle.SecretsKey) {
		other.SecretsKeyName = ""
	}
}

func (k *keyring) Standby(name string) string {
	if i := slices.IndexFunc(authorities, func(a authority) bool { return a.name == name }); i >= 0 {
		return k.Other.Authorities[authorities[i].file].Certificate
	}
	// A token's kid, as Kubernetes derives it.
	if block, _ := pem.Decode([]byte(k.Other.ServiceAccount.PublicKey)); block != nil {
		digest := sha256.Sum256(block.Bytes)
		return base64.RawURLEncoding.EncodeToString(digest[:])
	}
	return ""
}

func (k *keyring) ClusterCAs() []string {
	return topology.Distinct([]string{k.Authorities[clusterCA].Certificate, k.Other.Authorities[clusterCA].Certificate}, k.FormerCAs)
}

func (k *keyring) SecretsKeyName() string { return cmp.Or(k.ActiveSecretsKey, firstSecretsKeyName) }

func (k *keyring) ReadSecretsWith(names []string) (unknown []string) {
	k.ReadOnlySecretsKeys = nil
	for _, name := range names {
		if k.allSecretsKeys()[name] == nil {
			unknown = append(unknown, name)
		} else if name != k.SecretsKeyName() {
			k.ReadOnlySecretsKeys = append(k.ReadOnlySecretsKeys, name)
		}
	}
	return unknown
}

func (k *keyring) PoolKeys(pool string) []string {
	return topology.Distinct([]string{k.leaves[pool]["enrol"].Key, k.Other.Pools[pool]["enrol"].Key}, k.FormerPoolKeys[pool])
}

// issueStandbyPools gives each pool that lacks them its certificates from the standby CA.
func (s *State) issueStandbyPools(t *topology.Topology, nodes []cluster.Node, now time.Time) error {
	other := &s.keys.Other
	if !s.life().History.Rotation.Overlaps(lifecycle.ClusterCA) {
		return nil
	}
	ca, err := newIssuer(other.Authorities[clusterCA])
	for _, pool := range nodes {
		if !pool.Pool || other.Pools[pool.Name] != nil || err != nil {
			continue
		}
		if other.Pools == nil {
			other.Pools = map[string]map[string]keyPair{}
		}
		l := leaves(t, pool, s.life().Newest(pool.Name))[0]
		var pair keyPair
		pair, err = ca.issue(l, t.PKI.KeyAlgorithm, ca.lastValid(now))
		other.Pools[pool.Name] = map[string]keyPair{l.file: pair}
	}
	return err
}

// trusted returns the PEM certificates that stand for a CA: the active one first, as kubeadm signs with that.
func (s *State) trusted(file string) string {
	bundle := s.keys.Authorities[file].Certificate
	if rotation := s.life().History.Rotation; rotation != nil && rotation.Pass != lifecycle.Drop {
		bundle += s.keys.Other.Authorities[file].Certificate
	}
	return bundle
}

// addStandby adds to a control plane's credentials what it needs while two keys overlap.
func (s *State) addStandby(credentials *Credentials) {
	rotation, other, files := s.life().History.Rotation, s.keys.Other, credentials.Files
	names := []string{s.keys.SecretsKeyName()}
	if rotation.Overlaps(lifecycle.SecretsKey) {
		names = append(names, other.SecretsKeyName)
	}
	for _, name := range topology.Distinct(names, s.keys.ReadOnlySecretsKeys) {
		credentials.EncryptionKeys = append(credentials.EncryptionKeys, EncryptionKey{name, slices.Clone(s.keys.allSecretsKeys()[name])})
	}
	if rotation.Overlaps(lifecycle.ServiceAccountKey) {
		files["sa.pub"] += other.ServiceAccount.PublicKey
	}
	if !rotation.Overlaps(lifecycle.ClusterCA) {
		return
	}
	if files[kube.SignerCertificate] = s.keys.Authorities[clusterCA].Certificate; rotation.UsesNewKeys() {
		files[kube.CrossSignedCertificate] = other.CrossSigned
		for _, leaf := range kube.CrossSignedLeaves() {
			files[leaf] += other.CrossSigned
		}
	}
}
