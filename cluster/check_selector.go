package cluster

import (
	"slices"
	"strings"

	"example.com/bootsmith/internal/strict"
)

// selected checks a selector and returns its nodes and pools.
func (c *checker) selected(here strict.Path, selector *Selector) []Node {
	all := c.Configured()
	c.selectedNames(here.At("nodes"), "node", selector.Nodes, all[:len(c.Nodes)])
	c.selectedNames(here.At("pools"), "pool", selector.Pools, all[len(c.Nodes):])
	// An empty list would otherwise turn "none" into "all".
	if len(selector.Roles)+len(selector.Nodes)+len(selector.Pools) == 0 && (selector.Roles != nil || selector.Nodes != nil || selector.Pools != nil) {
		c.fail(here, here.String()+" has an empty list of roles or nodes or pools", "Name some, or remove the key to apply it to every node.")
	}
	return slices.DeleteFunc(slices.Clone(all), func(n Node) bool { return !selector.Selects(n) })
}

func (c *checker) selectedNames(here strict.Path, kind string, names []string, among []Node) {
	if len(names) == 0 {
		return
	}
	known, found := make([]string, len(among)), map[string]bool{}
	for i, node := range among {
		known[i], found[node.Name] = node.Name, true
	}
	for i := range names {
		if names[i] = strings.ToLower(names[i]); found[names[i]] {
			continue
		}
		fix := "Use a name from " + kind + "s."
		if meant := strict.Nearest(names[i], known); meant != "" {
			fix = "Did you mean " + quote(meant) + "?"
		}
		c.fail(here.At(i), "no "+kind+" is named "+quote(names[i]), fix)
	}
}
