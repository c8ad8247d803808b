package nodespec

import (
	"fmt"
	"iter"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
)

// A claim is a path that bootsmith, a file, a unit or a patch writes on a node.
type claim struct {
	path      string
	origin    []any // its place in cluster.yaml; nil for bootsmith's own
	dir       bool
	mergeable bool // from a patch or the OS profile, so a patch may write the same path
	// spelling is the path as it was given, once path has been resolved through the image's links.
	spelling string
}

func usersPaths(claims []claim) map[string]bool {
	paths := map[string]bool{}
	for _, c := range claims {
		if c.origin != nil {
			paths[c.path] = true
		}
	}
	return paths
}

func (d *Describer) patchClaims(node cluster.Node) (claims []claim) {
	for _, i := range d.topology.Selecting(node).Patches {
		format, config, writtenBy := "cloudInit", d.topology.Patches[i].CloudInit, patch.WrittenByCloudInit
		if UsesIgnition(node) {
			format, config, writtenBy = "butane", d.topology.Patches[i].Butane, patch.WrittenByButane
		}
		if config == nil {
			continue
		}
		for _, written := range writtenBy(config) {
			claims = append(claims, claim{path: written.Path, origin: slices.Concat([]any{"patches", i, format}, written.At), dir: written.Dir, mergeable: true})
		}
	}
	return claims
}

// resolveLinks gives each claim the path at which it ends up in the image. Ignition merges only the entries that
// spell a path alike, and fails on the others.
func resolveLinks(layout profile.Layout, claims []claim) []claim {
	resolved, spellings := slices.Clone(claims), map[string]string{}
	for i := range resolved {
		c := &resolved[i]
		if c.dir && layout.DirectoryLinks[c.path] != "" {
			c.path = layout.Resolve(c.path) // as the encoder does
		}
		c.spelling, c.path = c.path, layout.ResolveParent(c.path)
		if first, taken := spellings[c.path]; !taken {
			spellings[c.path] = c.spelling
		} else if first != c.spelling {
			c.mergeable = false
		}
	}
	return resolved
}

// findCollisions finds paths that are written twice, or as both a file and a directory.
func (d *Describer) findCollisions(node cluster.Node, claims []claim) (problems cluster.Problems) {
	var layout profile.Layout // cloud-init just writes one file after the other
	if UsesIgnition(node) {
		layout = profile.Layouts()[node.OS]
	}
	for mine, other := range collidingClaims(resolveLinks(layout, claims)) {
		if mine.origin == nil {
			mine, other = other, mine
		}
		owner := "bootsmith"
		if other.origin != nil {
			owner = fmt.Sprintf("line %d", d.topology.ProblemAt("", "", other.origin...).Line)
		}
		problems = append(problems, d.topology.ProblemAt(
			fmt.Sprintf("%s collides with %s, which %s writes on the same node", strictyaml.Quote(mine.spelling), strictyaml.Quote(other.spelling), owner),
			"Choose another path, or narrow its roles or nodes.", mine.origin...))
		if len(problems) == strictyaml.MaxFindings {
			break
		}
	}
	return problems
}

// A use is a path and the way in which a claim uses it.
type use struct {
	path string
	as   usage
}

type usage int

const (
	asFile usage = iota
	asDirectory
	asParent  // of a path that is written
	asManaged // written by bootsmith, so no patch may change it
)

// collidingClaims pairs each claim that collides with the first earlier claim that it collides with.
func collidingClaims(claims []claim) iter.Seq2[claim, claim] {
	return func(yield func(later, earlier claim) bool) {
		first := make(map[use]int, 2*len(claims))
		var uses, conflicts []use
		for i, c := range claims {
			uses, conflicts = c.appendUses(uses[:0]), c.appendConflicts(conflicts[:0])
			earliest := i
			for _, conflict := range conflicts {
				if earlier, taken := first[conflict]; taken {
					earliest = min(earliest, earlier)
				}
			}
			if earliest < i && !yield(c, claims[earliest]) {
				return
			}
			for _, u := range uses {
				if _, taken := first[u]; !taken {
					first[u] = i
				}
			}
		}
	}
}

func (c claim) appendUses(uses []use) []use {
	if c.dir {
		uses = append(uses, use{c.path, asDirectory})
	} else {
		uses = append(uses, use{c.path, asFile})
	}
	if c.origin == nil && !c.mergeable {
		uses = append(uses, use{c.path, asManaged})
	}
	return appendParents(uses, c.path, asParent)
}

// appendConflicts appends the uses that would collide with c if an earlier claim had made them.
func (c claim) appendConflicts(uses []use) []use {
	uses = append(uses, use{c.path, asManaged})
	if c.dir || !c.mergeable {
		uses = append(uses, use{c.path, asFile})
	}
	if !c.dir || !c.mergeable {
		uses = append(uses, use{c.path, asDirectory})
	}
	if !c.dir {
		uses = append(uses, use{c.path, asParent})
	}
	return appendParents(uses, c.path, asFile)
}

func appendParents(uses []use, path string, as usage) []use {
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			uses = append(uses, use{path[:i], as})
		}
	}
	return uses
}
