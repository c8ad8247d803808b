package ops

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/pki"
)

// readManifest reads the manifest of the output directory, for workflows that can run without the state.
func (p *Project) readManifest() (output.Manifest, error) {
	manifest, err := output.ReadManifest(p.OutDir())
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(manifest.Configs()) == 0 {
		return manifest, refuse(NoConfigs, "", "there are no configs in %s", p.OutDir())
	}
	return manifest, err
}

// An outputAudit is the result of comparing the rendered configs with the state.
type outputAudit struct {
	// retired says, by node, why its config must not be used. outdated says why its config is not the last one rendered.
	retired, outdated map[string]string
	// stale is the error for a state that is older than the output or cluster.lock.
	stale error
	// stateError says why a state that exists could not be opened, so that only cluster.lock was compared.
	stateError error
}

// auditOutput compares the output with the state. A boot server's host may have no
// state, or no key to it; the output is then compared with cluster.lock, which is public.
func (s *session) auditOutput(manifest output.Manifest) (audit outputAudit) {
	audit.retired, audit.outdated = map[string]string{}, map[string]string{}
	lock := s.cluster.Lock
	if lock.CA != "" && lifecycle.LockedID(lock) != manifest.CA {
		s.warn("%s holds the configs of a different cluster from the one in %s, so they were not checked against the state.", s.OutDir(), lock.Path)
		return audit
	}
	oldestValid := map[string]int{}
	for node, generation := range lock.Generations {
		if !slices.ContainsFunc(s.cluster.Pools, func(pool cluster.Pool) bool { return pool.Name == node }) {
			oldestValid[node] = generation
		}
	}
	state, err := pki.Open(s.StateDir(), s.cluster)
	if _, absent := os.Stat(s.StateDir()); err != nil && absent == nil {
		audit.stateError = err
	}
	if err == nil && lifecycle.Of(state).ID() == manifest.CA {
		s.state, oldestValid = state, lifecycle.Of(state).Generations()
		audit.stale = s.checkStateIsCurrent()
	}
	if s.out != nil {
		manifest = s.out.Manifest()
	}
	manifest.InferGenerations(s.OutDir())
	for _, config := range manifest.Configs() {
		switch node := config.Node; {
		case config.Generation > 0 && config.Generation < oldestValid[node]:
			audit.retired[node] = fmt.Sprintf("its config in %s is generation %d, which is retired", s.OutDir(), config.Generation)
		case manifest.Watermark.KeyEpoch < lock.KeyEpoch:
			audit.outdated[node] = fmt.Sprintf("its config in %s is from before the last pass of a rotation of keys", s.OutDir())
		case s.state == nil || audit.stale != nil:
		case config.Generation > s.life().Newest(node):
			audit.retired[node] = fmt.Sprintf("its config in %s is from a restore that was undone", s.OutDir())
		case s.life().RenderedDigest(node) != "" && s.life().RenderedDigest(node) != config.Digest:
			audit.outdated[node] = fmt.Sprintf("its config in %s is not the one that was last rendered from the state", s.OutDir())
		}
	}
	return audit
}

func (s *session) warnOfPartialAudit(audit outputAudit) {
	if audit.stateError != nil {
		s.warn("the configs were checked only against %s: %v.", s.cluster.Lock.Path, audit.stateError)
	}
}
