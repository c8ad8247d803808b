package nodespec

import (
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/profile"
)

// withExtras adds the user's files and units, and the OS profile's where the user has not replaced them.
// It also lists the paths that the plan and the node's own files write.
func (d *Describer) withExtras(system nodefiles.Plan, own []nodefiles.File, node cluster.Node) (nodefiles.Plan, []claim) {
	t, os := d.topology, profile.OSes()[node.OS]
	var claims []claim
	for _, file := range slices.Concat(system.Files, own) {
		claims = append(claims, claim{path: file.Path})
	}
	p, entries := nodefiles.Plan{Files: system.Files, SSHKeys: system.SSHKeys}, t.Selecting(node)
	for _, i := range entries.Files {
		file := t.Files[i]
		mode, _ := strconv.ParseUint(file.Mode, 8, 32) // Load has checked it
		p.Add(file.Path, fs.FileMode(mode), secretOr(file.Secret, file.Content))
		claims = append(claims, claim{path: file.Path, origin: []any{"files", i, "path"}})
	}
	for _, i := range entries.Units {
		unit := t.Units[i]
		p.Units = append(p.Units, nodefiles.Unit{Name: unit.Name, Content: unit.Content, Enabled: *unit.Enabled, Masked: unit.Masked})
		claims = append(claims, claim{path: nodefiles.UnitDir + unit.Name, origin: []any{"units", i, "name"}})
	}
	claimed := func(path string) bool {
		return slices.ContainsFunc(claims, func(c claim) bool { return c.path == path })
	}
	traits := d.hostTraits(node)
	defaults, masked := d.defaultFiles(node, traits), os.Mask
	for _, path := range slices.Sorted(maps.Keys(defaults)) {
		if !claimed(path) {
			p.Add(path, 0o644, defaults[path])
			claims = append(claims, claim{path: path, mergeable: true})
		}
	}
	if !traits.swap {
		// Masking swap.target stops systemd from activating the swap in /etc/fstab.
		masked = append([]string{"swap.target"}, masked...)
	}
	for _, name := range masked {
		if !claimed(nodefiles.UnitDir + name) {
			p.Units = append(p.Units, nodefiles.Unit{Name: name, Masked: true})
		}
	}
	for _, unit := range system.Units {
		path := nodefiles.UnitDir + unit.Name
		if !slices.ContainsFunc(system.Files, func(file nodefiles.File) bool { return file.Path == path }) {
			claims = append(claims, claim{path: path})
		}
	}
	p.Units = append(p.Units, system.Units...)
	return p, claims
}
