package project

import (
	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/release"
)

// A VersionScope says which versions a command warns of.
type VersionScope int

const (
	// WrittenVersions is for the commands that judge cluster.yaml, which is not at fault for a default.
	WrittenVersions VersionScope = iota
	EveryVersion
)

// WarnOfOldVersions warns of each version that is past its end of life, months old, or known to be bad.
func (p *Project) WarnOfOldVersions(scope VersionScope) {
	if p.Today.IsZero() {
		return
	}
	for _, component := range release.InUse(p.Cluster, "") {
		problem, fix := component.Outdated(p.Today)
		switch {
		case problem == "":
		case p.Cluster.Sets(component.Key()...):
			p.WarnOfProblems(cluster.Problems{p.Cluster.ProblemAt(problem, fix, component.Key()...)})
		case scope == EveryVersion:
			p.Warn("%s. %s", problem, fix)
		}
	}
}
