package nodefiles

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"
)

// An SSHKey identifies a line of authorized_keys. It lacks the key itself, which would take user data a second time.
type SSHKey struct {
	Type string
	// Fingerprint is as `ssh-keygen -l` prints it.
	Fingerprint string
	// LineDigest also covers the options and the comment.
	LineDigest string
	Comment    string
}

// IdentifySSHKeys skips any line that is not a key.
func IdentifySSHKeys(lines []string) (keys []SSHKey) {
	for _, line := range lines {
		if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			digest := fmt.Sprintf("%.4x", sha256.Sum256([]byte(line)))
			keys = append(keys, SSHKey{key.Type(), ssh.FingerprintSHA256(key), digest, comment})
		}
	}
	return keys
}

// String names the key for people.
func (k SSHKey) String() string {
	return strings.TrimSpace(k.Type + " " + k.Fingerprint + " " + k.Comment)
}
