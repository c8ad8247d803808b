package render

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/patch"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/profile"
	"example.com/bootsmith/internal/strict"
)

// A claim is a path that something writes on a node.
type claim struct {
	path   string
	origin []any // its place in cluster.yaml; nil for bootsmith's own
	dir    bool
	layer  bool // from a patch, and so meant to add to the user's own
}

// withExtras adds the user's files and units, and the OS profile's where the user has not replaced them.
func (r *Renderer) withExtras(system plan.Plan, own []plan.File, node cluster.Node) (plan.Plan, error) {
	t, os := r.topology, profile.OSes()[node.OS]
	var claims []claim
	for _, file := range slices.Concat(system.Files, own) {
		claims = append(claims, claim{path: file.Path})
	}
	p := plan.Plan{Files: system.Files, SSHKeys: system.SSHKeys}
	for i, file := range t.Files {
		if file.Selects(node) {
			mode, _ := strconv.ParseUint(file.Mode, 8, 32) // Load has checked it
			p.Add(file.Path, fs.FileMode(mode), file.Content)
			claims = append(claims, claim{path: file.Path, origin: []any{"files", i, "path"}})
		}
	}
	for i, unit := range t.Units {
		if unit.Selects(node) {
			p.Units = append(p.Units, plan.Unit{Name: unit.Name, Content: unit.Content, Enabled: *unit.Enabled, Masked: unit.Masked})
			claims = append(claims, claim{path: plan.UnitDir + unit.Name, origin: []any{"units", i, "name"}})
		}
	}
	claimed := func(path string) bool {
		return slices.ContainsFunc(claims, func(c claim) bool { return c.path == path })
	}
	for _, path := range slices.Sorted(maps.Keys(os.Files)) {
		if !claimed(path) {
			p.Add(path, 0o644, os.Files[path])
			claims = append(claims, claim{path: path, layer: true})
		}
	}
	// Nothing then starts the swap in /etc/fstab.
	for _, name := range append([]string{"swap.target"}, os.Mask...) {
		if !claimed(plan.UnitDir + name) {
			p.Units = append(p.Units, plan.Unit{Name: name, Masked: true})
		}
	}
	for _, unit := range system.Units {
		claims = append(claims, claim{path: plan.UnitDir + unit.Name})
	}
	p.Units = append(p.Units, system.Units...)

	if problems := r.collisions(append(claims, r.patchClaims(node)...)); len(problems) > 0 {
		return plan.Plan{}, problems
	}
	return p, nil
}

func (r *Renderer) patchClaims(node cluster.Node) (claims []claim) {
	for i, p := range r.topology.Patches {
		if !p.Selects(node) {
			continue
		}
		format, all := "cloudInit", patch.WrittenByCloudInit(p.CloudInit)
		if usesIgnition(node) {
			format, all = "butane", patch.WrittenByButane(p.Butane)
		}
		for _, written := range all {
			claims = append(claims, claim{path: written.Path, origin: slices.Concat([]any{"patches", i, format}, written.At), dir: written.Dir, layer: true})
		}
	}
	return claims
}

// collisions finds paths that are written twice, or as both a file and a directory.
func (r *Renderer) collisions(claims []claim) (problems cluster.Problems) {
	for i, later := range claims {
		for _, earlier := range claims[:i] {
			if !collide(earlier, later) {
				continue
			}
			mine, other := later, earlier
			if mine.origin == nil {
				mine, other = other, mine
			}
			owner := "bootsmith"
			if other.origin != nil {
				owner = fmt.Sprintf("line %d", r.topology.ProblemAt("", "", other.origin...).Line)
			}
			problems = append(problems, r.topology.ProblemAt(
				fmt.Sprintf("%s collides with %s, which %s writes on the same node", strict.Quote(mine.path), strict.Quote(other.path), owner),
				"Choose another path, or narrow its roles or nodes.", mine.origin...))
			break
		}
	}
	return problems
}

func collide(earlier, later claim) bool {
	if earlier.path == later.path {
		return earlier.dir != later.dir || !later.layer || earlier.origin == nil && !earlier.layer
	}
	inside := func(outer, inner claim) bool { return !outer.dir && strings.HasPrefix(inner.path, outer.path+"/") }
	return inside(earlier, later) || inside(later, earlier)
}
