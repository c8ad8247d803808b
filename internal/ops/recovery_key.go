package ops

import (
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/pki"
)

// RecoveryKey returns the passphrase of a node's encrypted disks. The node may have been removed since.
func RecoveryKey(f *project.Folder, name string) (string, error) {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return "", err
	}
	defer p.Close()
	name = strings.ToLower(name)
	if key := p.State.RecoveryKey(name); key != "" {
		return key, nil
	}
	fix := "Check the name with `bootsmith nodes`"
	if slices.Contains(project.NodeNames(p.Cluster), name) {
		fix = "A node gets one when it is rendered with `encryption: tpm2`. If it was, pull the newest state"
	}
	return "", fmt.Errorf("the state has no recovery key for %s\n  %s", strictyaml.Quote(name), fix)
}

// warnOfLostRecoveryKeys names the nodes whose disks a rebuilt state cannot open.
func warnOfLostRecoveryKeys(p *project.Project, recovered map[string]pki.Credentials) {
	lost := slices.DeleteFunc(project.NodeNames(p.Cluster), func(name string) bool {
		key := recovered[name].RecoveryKey
		return key != "" && key == p.State.RecoveryKey(name)
	})
	if p.Cluster.Encryption == "" || len(lost) == 0 {
		return
	}
	p.Warn("these paths had no recovery key of %s, so they get new ones, which open no disk yet. "+
		"Run `bootsmith apply` before you reinstall any of them: it adds the new keys to their disks. "+
		"It cannot reach a host that only runs etcd, so recover with such a host's config too.",
		strings.Join(words.First(10, lost), ", "))
}
