package pki

import (
	"crypto/rand"
	"regexp"
	"strings"

	"example.com/bootsmith/cluster"
)

// A recovery key has the form of systemd's: 256 bits, in letters that most keyboard layouts have in the same place.
const recoveryLetters = "cbdefghijklnrtuv"

var recoveryKeyForm = regexp.MustCompile(`^[` + recoveryLetters + `]{8}(-[` + recoveryLetters + `]{8}){7}$`)

func newRecoveryKey() string {
	groups := make([]string, 8)
	for i := range groups {
		group := make([]byte, 8)
		_, _ = rand.Read(group) // it never fails
		for j, random := range group {
			group[j] = recoveryLetters[random%16]
		}
		groups[i] = string(group)
	}
	return strings.Join(groups, "-")
}

// RecoveryKey returns the passphrase that opens a node's encrypted disks without its TPM, or "" if it never had one.
// The state keeps it when the node is replaced or removed, as its disks may outlive it.
func (s *State) RecoveryKey(node string) string {
	if s.keys == nil {
		return ""
	}
	return s.keys.RecoveryKeys[node]
}

func (s *State) issueRecoveryKeys(c *cluster.Cluster, nodes []cluster.Node) {
	for _, node := range nodes {
		if c.Encryption != "" && s.RecoveryKey(node.Name) == "" {
			s.keys.setRecoveryKey(node.Name, newRecoveryKey())
		}
	}
}

func (k *keyring) setRecoveryKey(node, key string) {
	if k.RecoveryKeys == nil {
		k.RecoveryKeys = map[string]string{}
	}
	k.RecoveryKeys[node] = key
}
