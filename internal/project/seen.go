package project

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/artifact/lockfile"
	"example.com/bootsmith/internal/base/safefile"
)

// cluster.lock takes the number of the last apply to every checkout that pulls. This file keeps it in the checkout that
// has seen that apply, even if `git checkout` or `git revert` then takes cluster.lock back to undo the edit.
func (p *Project) seenFile() string { return filepath.Join(p.OutDir(), ".last-apply") }

// LastApplySeen returns the serial number of the last apply that this checkout has made or pulled, or 0.
func (p *Project) LastApplySeen() int {
	text, _ := os.ReadFile(p.seenFile()) // without it, cluster.lock decides
	serial, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return max(serial, p.Cluster.Lock.LastApply)
}

// RecordApplySeen notes that this checkout has seen an apply. The output directory must exist.
func (p *Project) RecordApplySeen(serial int) error {
	lock := p.Cluster.Lock
	lock.LastApply = max(serial, p.LastApplySeen())
	if _, err := lockfile.Save(p.Cluster.Lock, lock, nil); err != nil {
		return err
	}
	p.Cluster.Lock = lock
	return safefile.Write(p.seenFile(), fmt.Appendln(nil, lock.LastApply), safefile.Secret)
}

// Digest is the same for two checkouts that have the same cluster.yaml, and the same files that it names. It leaves out secrets.
func (p *Project) Digest() string {
	settings, _ := json.Marshal(p.Cluster) // they came from JSON
	return fmt.Sprintf("%.16x", sha256.Sum256(settings))
}

// Operator returns who runs this command, as USER@HOST.
func Operator() string {
	account, err := user.Current()
	if err != nil {
		account = &user.User{Username: "unknown"}
	}
	host, _ := os.Hostname() // only for a message
	return account.Username + "@" + cmp.Or(host, "unknown")
}
