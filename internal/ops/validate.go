package ops

import (
	"crypto/sha256"
	"fmt"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/pki"
)

// Load reads cluster.yaml, and reports its warnings.
func Load(f *project.Folder) (*cluster.Cluster, error) {
	p, err := f.Open(project.ReadFile)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	return p.Cluster, nil
}

// Validate renders with throwaway keys, which finds colliding paths, and user data that is oversized or would expose the
// cluster's keys. It needs no state, and reads no secret.
func Validate(f *project.Folder) (*cluster.Cluster, error) {
	p, err := f.Open(project.ReadFile)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	p.WarnOfOldVersions(project.WrittenVersions)
	// cluster.yaml is valid even if `lock` has not run yet.
	p.WarnOfProblems(download.Unpinned(p.Cluster))
	download.PinStandIns(p.Cluster)
	if err := p.Cluster.ReadSecrets(standInSecret); err != nil {
		return nil, err
	}
	p.State = new(pki.State)
	return p.Cluster, p.DryRender(p.Cluster.Configured(), project.Every)
}

// standInSecret is valid as a password, as a chart's value and as a manifest.
func standInSecret(s cluster.Secret) (string, error) {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"x%.8x"}}`, sha256.Sum256([]byte(s.File+s.Env))), nil
}
