package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.com/bootsmith/internal/base/strictyaml"
)

// A Graph is Fedora CoreOS's list of the releases that updates must go through, or must avoid.
type Graph struct {
	Releases []graphRelease `json:"releases"`
}

type graphRelease struct {
	Version  string `json:"version"`
	Metadata struct {
		Barrier *annotation `json:"barrier"`
		DeadEnd *annotation `json:"deadend"`
	} `json:"metadata"`
}

type annotation struct {
	Reason string `json:"reason"`
}

// ParseGraph reads a stream's updates metadata.
func ParseGraph(text []byte) (graph Graph, err error) {
	isDamaged := func(r graphRelease) bool { return !fcosVersion.MatchString(r.Version) }
	if json.Unmarshal(text, &graph) != nil || len(graph.Releases) == 0 || slices.ContainsFunc(graph.Releases, isDamaged) {
		return Graph{}, errors.New("the answer is not Fedora CoreOS's list of updates")
	}
	return graph, nil
}

// Barriers returns, oldest first, the releases that a machine must boot on its way from one version to another.
func (g Graph) Barriers(from, to string) (barriers []string, err error) {
	for _, r := range g.Releases {
		if deadEnd := r.Metadata.DeadEnd; deadEnd != nil && r.Version == to {
			return nil, fmt.Errorf("no update leads on from Fedora CoreOS %s (%s), so set versions.fcos to another release",
				to, strictyaml.Printable(deadEnd.Reason))
		}
		if r.Metadata.Barrier != nil && Newer(r.Version, from) && Newer(to, r.Version) {
			barriers = append(barriers, r.Version)
		}
	}
	slices.SortFunc(barriers, compare)
	return slices.Compact(barriers), nil
}

func compare(a, b string) int {
	switch {
	case Newer(a, b):
		return 1
	case Newer(b, a):
		return -1
	}
	return 0
}
