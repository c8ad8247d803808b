package cluster

import (
	"slices"
	"strings"
)

// Entries holds indexes into a cluster's Files, Units, Patches and Disks, in ascending order.
type Entries struct{ Files, Units, Patches, Disks []int }

// Selecting returns the entries that apply to the node.
func (c *Cluster) Selecting(node Node) Entries {
	m := c.index.memberFor(node)
	return c.entries(func(list *perNode[Selector]) (indexes []int) {
		if m != nil {
			return list.indexesOf(m)
		}
		// A node with no name stands for all that have its roles, and is not in the index.
		for i, selector := range list.items {
			if selector.Selects(node) {
				indexes = append(indexes, i)
			}
		}
		return indexes
	})
}

// Naming returns the entries that apply to the node only because of its name or its group. Nodes with the same roles
// differ only in these entries.
func (c *Cluster) Naming(node Node) Entries {
	m := c.index.memberFor(node)
	return c.entries(func(list *perNode[Selector]) []int { return slices.Clone(list.byName[m]) })
}

func (c *Cluster) entries(pick func(*perNode[Selector]) []int) Entries {
	in := func(key string) []int {
		if list := c.selectors.byKey[key]; list != nil {
			return pick(list)
		}
		return nil
	}
	return Entries{in("files"), in("units"), in("patches"), in("disks")}
}

// A nodeIndex resolves a selector in time that depends on the selector, and not on the number of nodes.
type nodeIndex struct {
	classes      []*nodeClass
	nodes, pools nameIndex
	byGroup      map[string][]*member
}

// A nodeClass is the nodes and pools with the same OS and roles. There are only a few.
type nodeClass struct {
	// prototype has the class's OS and roles, and no name.
	prototype Node
	members   []*member
}

// A member is one node or pool.
type member struct {
	name  string
	class *nodeClass
	pool  bool
}

type nameIndex struct {
	names   []string
	members map[string]*member
}

func indexNodes(all []Node) nodeIndex {
	index := nodeIndex{nodes: nameIndex{members: map[string]*member{}}, pools: nameIndex{members: map[string]*member{}}}
	index.byGroup = map[string][]*member{}
	for _, node := range all {
		byName := &index.nodes
		if node.Pool {
			byName = &index.pools
		}
		if byName.members[node.Name] != nil {
			continue // a repeated name is reported elsewhere
		}
		i := slices.IndexFunc(index.classes, func(k *nodeClass) bool {
			return k.prototype.OS == node.OS && slices.Equal(k.prototype.Roles, node.Roles)
		})
		if i < 0 {
			i, index.classes = len(index.classes), append(index.classes, &nodeClass{prototype: Node{OS: node.OS, Roles: node.Roles}})
		}
		m := &member{node.Name, index.classes[i], node.Pool}
		m.class.members = append(m.class.members, m)
		byName.names, byName.members[node.Name] = append(byName.names, node.Name), m
		if node.Group != "" {
			index.byGroup[node.Group] = append(index.byGroup[node.Group], m)
		}
	}
	return index
}

// memberFor returns nil for a node that cluster.yaml does not list.
func (index nodeIndex) memberFor(node Node) *member {
	if node.Pool {
		return index.pools.members[node.Name]
	}
	return index.nodes.members[node.Name]
}

// A selection is what a selector picks: whole classes by their roles, and members of the other classes by name.
type selection struct {
	classes []*nodeClass
	// counts holds the number of selected members in each class, whether selected by role or by name.
	counts map[*nodeClass]int
	whole  []*nodeClass
	named  map[*member]bool
	// byName lists the members in named, in the selector's order.
	byName []*member
}

func (index nodeIndex) resolve(selector Selector) selection {
	s := selection{classes: index.classes, counts: map[*nodeClass]int{}, named: map[*member]bool{}}
	for _, class := range index.classes {
		if selector.selectsAll() || slices.ContainsFunc(selector.Roles, class.prototype.Has) {
			s.whole, s.counts[class] = append(s.whole, class), len(class.members)
		}
	}
	pick := func(members ...*member) {
		for _, m := range members {
			if m != nil && !s.has(m) {
				s.named[m], s.byName = true, append(s.byName, m)
				s.counts[m.class]++
			}
		}
	}
	for _, name := range selector.Nodes {
		pick(index.nodes.members[strings.ToLower(name)])
	}
	for _, name := range selector.Pools {
		pick(index.pools.members[strings.ToLower(name)])
	}
	for _, name := range selector.Groups {
		pick(index.byGroup[strings.ToLower(name)]...)
	}
	return s
}

func (s selection) has(m *member) bool { return s.named[m] || slices.Contains(s.whole, m.class) }

func (s selection) only(keep func(Node) bool) selection {
	kept := selection{classes: s.classes, counts: map[*nodeClass]int{}, named: map[*member]bool{}}
	for _, class := range s.whole {
		if keep(class.prototype) {
			kept.whole, kept.counts[class] = append(kept.whole, class), len(class.members)
		}
	}
	for _, m := range s.byName {
		if keep(m.class.prototype) {
			kept.named[m], kept.byName = true, append(kept.byName, m)
			kept.counts[m.class]++
		}
	}
	return kept
}

// severalMachines reports whether the selection has more than one node, or a pool.
func (s selection) severalMachines() bool {
	count := 0
	for _, selected := range s.counts {
		count += selected
	}
	isPool := func(m *member) bool { return m.pool }
	return count > 1 || slices.ContainsFunc(s.byName, isPool) || slices.ContainsFunc(s.whole, func(k *nodeClass) bool { return isPool(k.members[0]) })
}

// systems lists the operating systems of the picked nodes, each once.
func (s selection) systems() (systems []string) {
	for _, class := range s.classes {
		if s.counts[class] > 0 && !slices.Contains(systems, class.prototype.OS) {
			systems = append(systems, class.prototype.OS)
		}
	}
	return systems
}

func (s selection) omitsAny(needed func(Node) bool) bool {
	return slices.ContainsFunc(s.classes, func(k *nodeClass) bool { return needed(k.prototype) && s.counts[k] < len(k.members) })
}
