package cluster

import (
	"cmp"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
)

// checkSelector checks and records the selector of an entry in a top-level list, and returns its nodes and pools.
func (c *checker) checkSelector(here strictyaml.Path, selector *Selector) selection {
	c.checkSelectedNames(here.At("nodes"), "node", selector.Nodes, c.index.nodes)
	c.checkSelectedNames(here.At("pools"), "pool", selector.Pools, c.index.pools)
	for i := range selector.Groups {
		c.checkGroupName(here.At("groups", i), &selector.Groups[i])
	}
	// A key with no entries would otherwise turn "none" into "all".
	for _, key := range []string{"roles", "nodes", "pools", "groups"} {
		if selector.selectsAll() && c.document.Has(here.At(key)) {
			c.fail(here.At(key), here.String()+" has an empty list of "+key,
				"Name some. To apply the entry to no node, comment out all of it; to apply it to every node, remove the key.")
		}
	}
	nodes := c.index.resolve(*selector)
	c.selectors.add(here[0], *selector, nodes)
	return nodes
}

// A suggestion compares one name with all others, so in a large cluster only the first few mistakes get one.
const maxComparisons = 2 * maxNodes

func (c *checker) checkSelectedNames(here strictyaml.Path, kind string, names []string, known nameIndex) {
	for i := range names {
		if names[i] = strings.ToLower(names[i]); known.members[names[i]] != nil || len(c.problems) >= strictyaml.MaxFindings {
			continue
		}
		fix := "Use a name from " + kind + "s."
		if c.comparisons < maxComparisons {
			c.comparisons += len(known.names)
			fix = cmp.Or(strictyaml.Suggest(names[i], known.names), fix)
		}
		c.fail(here.At(i), "no "+kind+" is named "+quote(names[i]), fix)
	}
}
