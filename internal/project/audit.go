package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/pki"
)

// ReadManifest reads the manifest of the output directory, for workflows that can run without the state.
func (f *Folder) ReadManifest() (output.Manifest, error) {
	manifest, err := output.ReadManifest(f.OutDir())
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(manifest.Configs()) == 0 {
		return manifest, refusal.NoConfigs.For("", "there are no configs in %s", f.OutDir())
	}
	return manifest, err
}

// An OutputAudit is the result of comparing the rendered configs with the state.
type OutputAudit struct {
	// Retired says, by node, why its config must not be used. Outdated says why its config is not the last one rendered.
	Retired, Outdated map[string]string
	// Stale is the error for a state that is older than the output or cluster.lock.
	Stale error
	// stateError says why a state that exists could not be opened, so that only cluster.lock was compared.
	stateError error
}

// AuditOutput compares the output with the state. A boot server's host may have no
// state, or no key to it; the output is then compared with cluster.lock, which is public.
func (p *Project) AuditOutput(manifest output.Manifest) (audit OutputAudit) {
	audit.Retired, audit.Outdated = map[string]string{}, map[string]string{}
	lock := p.Cluster.Lock
	if lock.CA != "" && lifecycle.LockedID(lock) != manifest.CA {
		p.Warn("%s holds the configs of a different cluster from the one in %s, so they were not checked against the state.", p.OutDir(), lock.Path)
		return audit
	}
	oldestValid := map[string]int{}
	for node, generation := range lock.Generations {
		if !slices.ContainsFunc(p.Cluster.Pools, func(pool cluster.Pool) bool { return pool.Name == node }) {
			oldestValid[node] = generation
		}
	}
	state, err := pki.Open(p.StateDir(), p.Cluster)
	if _, absent := os.Stat(p.StateDir()); err != nil && absent == nil {
		audit.stateError = err
	}
	if err == nil && lifecycle.Of(state).ID() == manifest.CA {
		p.State, oldestValid = state, lifecycle.Of(state).Generations()
		audit.Stale = p.CheckStateIsCurrent()
	}
	if p.Out != nil {
		manifest = p.Out.Manifest()
	}
	manifest.InferGenerations(p.OutDir())
	for _, config := range manifest.Configs() {
		switch node := config.Node; {
		case config.Generation > 0 && config.Generation < oldestValid[node]:
			audit.Retired[node] = fmt.Sprintf("its config in %s is generation %d, which is retired", p.OutDir(), config.Generation)
		case manifest.Watermark.KeyEpoch < lock.KeyEpoch:
			audit.Outdated[node] = fmt.Sprintf("its config in %s is from before the last pass of a rotation of keys", p.OutDir())
		case p.State == nil || audit.Stale != nil:
		case config.Generation > p.Record().Newest(node):
			audit.Retired[node] = fmt.Sprintf("its config in %s is from a restore that was undone", p.OutDir())
		case p.Record().RenderedDigest(node) != "" && p.Record().RenderedDigest(node) != config.Digest:
			audit.Outdated[node] = fmt.Sprintf("its config in %s is not the one that was last rendered from the state", p.OutDir())
		}
	}
	return audit
}

// WarnOfPartialAudit warns if a state exists, and could not be opened.
func (p *Project) WarnOfPartialAudit(audit OutputAudit) {
	if audit.stateError != nil {
		p.Warn("the configs were checked only against %s: %v.", p.Cluster.Lock.Path, audit.stateError)
	}
}
