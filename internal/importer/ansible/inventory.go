// Package ansible reads inventories as Ansible does, but runs and evaluates nothing.
package ansible

import (
	"fmt"
	"slices"
	"strconv"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/importer/sourcetree"
)

// Limits, set well above real use.
const (
	maxHosts         = 100_000
	maxGroups        = 100_000
	maxGroupDepth    = 64
	maxLinks         = 5_000_000 // between hosts, groups and variables, in all
	maxFiles         = 200_000
	maxTotalBytes    = 64 << 20
	maxHostLineBytes = 1 << 20
)

type Inventory struct {
	// Hosts are in the order of their first mention.
	Hosts []*Host
	// Settings lists every definition of a variable.
	Settings []*sourcetree.Field
	// Skipped says what was not read, and why.
	Skipped cluster.Problems

	dir                 string // where group_vars and host_vars are
	hosts               map[string]*Host
	groups              map[string]*group
	groupOrder          []*group
	links, files, bytes int
}

// A Host is one machine in the inventory, which need not be a Kubernetes node.
type Host struct {
	sourcetree.Place
	Name string

	direct    []*group
	own       []variables // later definitions override earlier ones
	inherited *membership
}

type variables map[string]*sourcetree.Field

type group struct {
	sourcetree.Place
	name             string
	parents          []*group
	priority, depth  int
	inline, fromFile variables
	declared         bool // false if the group is only named under :children or in a :vars header
}

func newInventory(path string) *Inventory {
	inv := &Inventory{hosts: map[string]*Host{}, groups: map[string]*group{}}
	for _, name := range []string{"all", "ungrouped"} {
		inv.group(name, sourcetree.Start(path)).declared = true
	}
	return inv
}

func (inv *Inventory) group(name string, at sourcetree.Place) *group {
	if inv.groups[name] == nil {
		inv.groups[name] = &group{Place: at, name: name, priority: 1}
		inv.groupOrder = append(inv.groupOrder, inv.groups[name])
	}
	return inv.groups[name]
}

// addLinks counts links between hosts, groups and variables, and checks the inventory's size limits.
// Host ranges and nested groups can make many links from a small file.
func (inv *Inventory) addLinks(links int, at sourcetree.Place) error {
	const fix = "Check the host ranges and the :children of groups, or import one cluster at a time."
	switch inv.links += links; {
	case len(inv.hosts) > maxHosts:
		return at.Refuse(fmt.Sprintf("there are more hosts than the limit of %d", maxHosts), fix)
	case len(inv.groups) > maxGroups:
		return at.Refuse(fmt.Sprintf("there are more groups than the limit of %d", maxGroups), fix)
	case inv.links > maxLinks:
		return at.Refuse(fmt.Sprintf("hosts, groups and variables have more links between them than the limit of %d", maxLinks), fix)
	}
	return nil
}

func (inv *Inventory) define(fields []*sourcetree.Field) variables {
	if len(fields) == 0 {
		return nil
	}
	defined := make(variables, len(fields))
	for _, field := range fields {
		defined[field.Key] = field
	}
	inv.Settings = append(inv.Settings, fields...)
	return defined
}

func (inv *Inventory) addHosts(pattern string, at sourcetree.Place, g *group, fields []*sourcetree.Field) error {
	names, err := expandHostPattern(pattern, at)
	if err != nil {
		return err
	}
	own := inv.define(fields)
	for _, name := range names {
		host := inv.hosts[name]
		if host == nil {
			host = &Host{Place: at, Name: name}
			inv.hosts[name], inv.Hosts = host, append(inv.Hosts, host)
		}
		if host.direct = append(host.direct, g); own != nil {
			host.own = append(host.own, own)
		}
	}
	return inv.addLinks(len(names)*(1+len(fields)), at)
}

func (inv *Inventory) setVariable(g *group, field *sourcetree.Field) (err error) {
	if field.Key == "ansible_group_priority" {
		if g.priority, err = strconv.Atoi(field.Value.String()); err != nil {
			return field.Refuse("ansible_group_priority is not a whole number", "Write digits only.")
		}
		return nil
	}
	if g.inline == nil {
		g.inline = variables{}
	}
	g.inline[field.Key], inv.Settings = field, append(inv.Settings, field)
	return inv.addLinks(1, field.Place)
}

func (inv *Inventory) addChild(parent, child *group, at sourcetree.Place) error {
	if child.name == "all" {
		return at.Refuse("the group all cannot be a child", "Remove it here.")
	}
	child.parents = append(child.parents, parent)
	return inv.addLinks(1, at)
}

// computeDepth sets the group's depth to the length of its longest path to the group "all".
func (g *group) computeDepth(below []*group) error {
	if g.depth > 0 || g.name == "all" {
		return nil
	}
	if slices.Contains(below, g) {
		return g.Refuse(fmt.Sprintf("the group %s is among its own children, in a loop", strictyaml.Quote(g.name)), "Remove one of the children that make the loop.")
	}
	depth := 1
	for i := 0; i < len(g.parents) && len(below) <= maxGroupDepth; i++ {
		if err := g.parents[i].computeDepth(append(below, g)); err != nil {
			return err
		}
		depth = max(depth, g.parents[i].depth+1)
	}
	if g.depth = depth; depth+len(below) > maxGroupDepth {
		return g.Refuse(fmt.Sprintf("groups are nested more than the limit of %d deep", maxGroupDepth), "Flatten the children of this group.")
	}
	return nil
}
