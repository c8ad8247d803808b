package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cloudflare/cfssl/helpers"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/topology"
)

// Recover rebuilds a lost state from the credentials of some nodes, keyed by node name. At least one
// must be a control plane. Each of these nodes gets the same config as before. The other nodes get
// new keys, with which they can join the cluster but not bootstrap a new one.
func Recover(c *cluster.Cluster, nodes map[string]Credentials) (*State, error) {
	names := slices.Sorted(maps.Keys(nodes))
	first := slices.IndexFunc(names, func(name string) bool { return nodes[name].Files["ca.key"] != "" })
	if first < 0 {
		return nil, errors.New("none of these paths has the CA's key\n  Give a control plane's config, or a copy of its /etc, made as root")
	}
	s := &State{}
	s.useSettings(c)
	keys, err := recoverShared(nodes[names[first]])
	if err == nil {
		err = s.fill(c.Name, keys, lifecycle.NewRunning())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", names[first], err)
	}
	// cluster.lock knows how the cluster came by these keys.
	if c.Lock.CA == s.Fingerprint() {
		s.life().FirstCA = c.Lock.FirstCA
	}
	s.life().History.Epoch = nodes[names[first]].KeyEpoch
	for _, name := range names {
		if err := s.recoverNode(name, nodes[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, pool := range c.Pools {
		// Only the cluster knows which of a pool's older configs were revoked.
		if held, ok := s.life().Nodes[pool.Name]; ok {
			held.Spared = held.Generation - 1
			s.life().Nodes[pool.Name] = held
		}
	}
	s.life().RecoverFounders(topology.Of(c), func(node string) time.Time { return nodes[node].FoundUntil })
	return s, nil
}

func recoverShared(held Credentials) (keys *keyring, err error) {
	keys = &keyring{Authorities: map[string]keyPair{}}
	overlaps := strings.Count(held.Files["sa.pub"], "-----BEGIN") > 1
	for _, a := range authorities {
		if overlaps || strings.Count(held.Files[a.file+".crt"], "-----BEGIN") > 1 {
			return nil, errors.New("it is from the middle of a rotation, so it has only half of the keys in use\n  Restore the state from a backup made after the rotation began")
		}
		if keys.Authorities[a.file], err = checkedPair(held.Files, a.file, nil); err != nil {
			return nil, err
		}
	}
	var public []byte
	key, err := helpers.ParsePrivateKeyPEM([]byte(held.Files["sa.key"]))
	if err == nil {
		public, err = x509.MarshalPKIXPublicKey(key.Public())
	}
	if err != nil || len(held.EncryptionKeys) == 0 || len(held.EncryptionKeys[0].Secret) != encryptionKeyBytes {
		return nil, errors.New("sa.key or encryption.yaml is missing or damaged\n  Without both, a new control plane could not read the cluster's tokens and Secrets")
	}
	keys.ServiceAccount = signingKey{encodePEM("PUBLIC KEY", public), held.Files["sa.key"]}
	active := held.EncryptionKeys[0]
	keys.EncryptionKey = active.Secret
	if len(held.EncryptionKeys) > 1 || active.Name != firstSecretsKeyName {
		var names []string
		keys.ActiveSecretsKey, keys.SecretsKeys = active.Name, map[string][]byte{}
		for _, key := range held.EncryptionKeys {
			names, keys.SecretsKeys[key.Name] = append(names, key.Name), key.Secret
		}
		keys.ReadSecretsWith(names)
	}
	return keys, nil
}

// recoverNode keeps the node's intact certificates. Update reissues the rest.
func (s *State) recoverNode(name string, held Credentials) error {
	if ca, err := parseCertificate(held.Files["ca.crt"]); err != nil || !ca.Equal(s.keys.issuers[clusterCA].certificate) {
		return errors.New("its ca.crt is missing, or is another cluster's\n  Leave out this node's files")
	}
	if recoveryKeyForm.MatchString(held.RecoveryKey) {
		s.keys.setRecoveryKey(name, held.RecoveryKey)
	}
	pairs := map[string]keyPair{}
	for file := range held.Files {
		file, isKey := strings.CutSuffix(file, ".key")
		if _, isCA := s.keys.issuers[file]; !isKey || isCA {
			continue
		}
		for _, ca := range s.keys.issuers {
			if pair, err := checkedPair(held.Files, file, ca.certificate); err == nil {
				pairs[file] = pair
			}
		}
	}
	s.keys.leaves[name], s.life().Nodes[name] = pairs, lifecycle.Node{Generation: max(held.Generation, 1)}
	return nil
}
