package ansible

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/importer/sourcetree"
)

// A membership holds the groups and group variables that are common to hosts with the same direct groups.
type membership struct {
	groups []*group // every group except "all", in rising precedence
	vars   variables
}

func names(groups []*group) []string {
	list := make([]string, len(groups))
	for i, g := range groups {
		list[i] = g.name
	}
	return list
}

// Resolve reads group_vars and host_vars, and computes each host's groups and variables.
// For each of a host's groups, implied returns further groups to put the host in, as a
// playbook's group_by would do.
func (inv *Inventory) Resolve(implied func(group string) []string) error {
	for _, g := range slices.Clone(inv.groupOrder) {
		for _, name := range implied(g.name) {
			inv.group(name, g.Place)
		}
	}
	for _, g := range inv.groupOrder {
		if err := g.computeDepth(nil); err != nil {
			return err
		}
	}
	err := inv.readVarsDir("group_vars", names(inv.groupOrder), func(name string, vars variables) {
		inv.groups[name].fromFile = vars
	})
	if err != nil {
		return err
	}
	hostNames, memberships := make([]string, len(inv.Hosts)), map[string]*membership{}
	for i, host := range inv.Hosts {
		hostNames[i] = host.Name
		key := strings.Join(names(host.direct), "\x00")
		if memberships[key] == nil {
			if memberships[key], err = inv.membership(host, implied); err != nil {
				return err
			}
		}
		host.inherited = memberships[key]
	}
	return inv.readVarsDir("host_vars", hostNames, func(name string, vars variables) { inv.hosts[name].own = append(inv.hosts[name].own, vars) })
}

func (inv *Inventory) membership(host *Host, implied func(string) []string) (*membership, error) {
	all, ungrouped := inv.groups["all"], inv.groups["ungrouped"]
	m, seen, work := &membership{vars: variables{}}, map[*group]bool{all: true, ungrouped: true}, 0
	for queue := slices.Clone(host.direct); len(queue) > 0; queue, work = queue[1:], work+1 {
		if g := queue[0]; !seen[g] {
			seen[g], m.groups, queue = true, append(m.groups, g), append(queue, g.parents...)
			for _, name := range implied(g.name) {
				queue = append(queue, inv.groups[name])
			}
		}
	}
	if len(m.groups) == 0 {
		m.groups = []*group{ungrouped}
	}
	slices.SortFunc(m.groups, func(a, b *group) int {
		return cmp.Or(a.depth-b.depth, cmp.Compare(a.priority, b.priority), cmp.Compare(a.name, b.name))
	})
	// In Ansible, every group_vars file overrides every group variable in the inventory itself.
	order := append([]*group{all}, m.groups...)
	for _, g := range order {
		maps.Copy(m.vars, g.inline)
		work += len(g.inline) + len(g.fromFile)
	}
	for _, g := range order {
		maps.Copy(m.vars, g.fromFile)
	}
	return m, inv.addLinks(work, host.Place)
}

// In reports whether the host is, directly or indirectly, in a group whose name matches. Call Resolve first.
func (h *Host) In(matches func(group string) bool) bool {
	return slices.ContainsFunc(h.inherited.groups, func(g *group) bool { return matches(g.name) })
}

// Variable returns the host's definition of a variable with the highest precedence, or nil. Call Resolve first.
func (h *Host) Variable(name string) *sourcetree.Field {
	for _, own := range slices.Backward(h.own) {
		if field := own[name]; field != nil {
			return field
		}
	}
	return h.inherited.vars[name]
}
