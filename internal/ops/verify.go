package ops

import (
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/bootsmith/internal/inspect/verify"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/project"
)

// Verify checks the rendered configs as if every machine booted at the given time,
// and checks them against the state and cluster.lock where those can be read.
func Verify(f *project.Folder, at time.Time) (verify.Result, error) {
	manifest, err := f.ReadManifest()
	if err != nil {
		return verify.Result{}, err
	}
	// Reading cluster.yaml and the state keeps only one core busy, so the configs are verified meanwhile.
	var result verify.Result
	var verified sync.WaitGroup
	verified.Go(func() { result = verify.Dir(f.OutDir(), manifest, at) })
	var audit project.OutputAudit
	p, unreadable := f.Open(project.ReadFile)
	if unreadable == nil {
		defer p.Close()
		own := manifest
		own.Files = slices.Clone(own.Files) // the audit may fill in their generations
		audit = p.AuditOutput(own)
		p.WarnOfPartialAudit(audit)
	}
	verified.Wait()
	if unreadable != nil {
		result.Notes = append(result.Notes, f.File+" cannot be read, so the configs were not checked against the state.")
		return result, nil // the output alone is enough for the other checks
	}
	for _, node := range slices.Sorted(maps.Keys(audit.Retired)) {
		result.Failures = append(result.Failures, node+": "+audit.Retired[node])
	}
	for _, node := range slices.Sorted(maps.Keys(audit.Outdated)) {
		result.Notes = append(result.Notes, node+": "+audit.Outdated[node]+".")
	}
	if audit.Stale != nil {
		result.Failures = append(result.Failures, audit.Stale.Error())
	} else if p.State != nil && p.MissingSnapshot() != "" {
		result.Failures = append(result.Failures, p.MissingSnapshot()+"\n  Run `bootsmith restore` again")
	}
	if p.State != nil && len(result.Failures) > 0 {
		if expired := p.Record().CheckCAs(p.Now, lifecycle.CAs()...); expired != nil {
			result.Failures = append(result.Failures, expired.Error())
		}
	}
	return result, nil
}
