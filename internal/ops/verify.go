package ops

import (
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/bootsmith/internal/inspect/verify"
)

// Verify checks the rendered configs as if every machine booted at the given time,
// and checks them against the state and cluster.lock where those can be read.
func Verify(p *Project, at time.Time) (verify.Result, error) {
	manifest, err := p.readManifest()
	if err != nil {
		return verify.Result{}, err
	}
	// Reading cluster.yaml and the state keeps only one core busy, so the configs are verified meanwhile.
	var result verify.Result
	var verified sync.WaitGroup
	verified.Go(func() { result = verify.Dir(p.OutDir(), manifest, at) })
	s := &session{Project: p, dirLock: p.newDirLock()}
	s.removeLeftoverSnapshots()
	var audit outputAudit
	loaded := s.load() == nil
	if loaded {
		own := manifest
		own.Files = slices.Clone(own.Files) // the audit may fill in their generations
		audit = s.auditOutput(own)
		s.warnOfPartialAudit(audit)
	}
	verified.Wait()
	if !loaded {
		result.Notes = append(result.Notes, p.File+" cannot be read, so the configs were not checked against the state.")
		return result, nil // the output alone is enough for the other checks
	}
	for _, node := range slices.Sorted(maps.Keys(audit.retired)) {
		result.Failures = append(result.Failures, node+": "+audit.retired[node])
	}
	for _, node := range slices.Sorted(maps.Keys(audit.outdated)) {
		result.Notes = append(result.Notes, node+": "+audit.outdated[node]+".")
	}
	if audit.stale != nil {
		result.Failures = append(result.Failures, audit.stale.Error())
	} else if s.state != nil && s.missingSnapshot() != "" {
		result.Failures = append(result.Failures, s.missingSnapshot()+"\n  Run `bootsmith restore` again")
	}
	return result, nil
}
