package cluster

import (
	"iter"
	"slices"
)

// A perNode collects items with the nodes that they apply to, for the checks that must see all of a node's items
// together. Its cost depends on the selectors, and not on the number of nodes. The zero value is empty.
type perNode[T any] struct {
	items []T
	// byClass and byName hold indexes into items. classes and named list their keys, for a stable order.
	byClass map[*nodeClass][]int
	byName  map[*member][]int
	classes []*nodeClass
	named   []*member
}

func (p *perNode[T]) add(item T, nodes selection) {
	if p.items == nil {
		p.byClass, p.byName = map[*nodeClass][]int{}, map[*member][]int{}
	}
	for _, class := range nodes.whole {
		if p.byClass[class] = append(p.byClass[class], len(p.items)); len(p.byClass[class]) == 1 {
			p.classes = append(p.classes, class)
		}
	}
	for _, m := range nodes.byName {
		if p.byName[m] = append(p.byName[m], len(p.items)); len(p.byName[m]) == 1 {
			p.named = append(p.named, m)
		}
	}
	p.items = append(p.items, item)
}

func (p *perNode[T]) has(m *member) bool { return len(p.byClass[m.class])+len(p.byName[m]) > 0 }

// indexesOf returns where the items of one node are in items, in ascending order.
func (p *perNode[T]) indexesOf(m *member) []int {
	indexes := slices.Concat(p.byClass[m.class], p.byName[m])
	slices.Sort(indexes)
	return indexes
}

// of returns the items of one node, in the order in which they were added.
func (p *perNode[T]) of(m *member) (items []T) {
	for _, i := range p.indexesOf(m) {
		items = append(items, p.items[i])
	}
	return items
}

// combinations yields the items of each node that an item names, and of one other node in each class.
func (p *perNode[T]) combinations() iter.Seq2[*member, []T] {
	return func(yield func(*member, []T) bool) {
		var samples []*member
		for _, class := range p.classes {
			if i := slices.IndexFunc(class.members, func(m *member) bool { return p.byName[m] == nil }); i >= 0 {
				samples = append(samples, class.members[i])
			}
		}
		for _, m := range append(samples, p.named...) {
			if !yield(m, p.of(m)) {
				return
			}
		}
	}
}

// standsFor returns the nodes that have the same items as one that combinations yields.
func (p *perNode[T]) standsFor(sample *member) []*member {
	if p.byName[sample] != nil {
		return []*member{sample}
	}
	return slices.DeleteFunc(slices.Clone(sample.class.members), func(m *member) bool { return p.byName[m] != nil })
}

// A perKey has a perNode for each name, path or device. The zero value is empty.
type perKey[T any] struct {
	keys  []string
	byKey map[string]*perNode[T]
}

func (p *perKey[T]) add(key string, item T, nodes selection) {
	if p.byKey == nil {
		p.byKey = map[string]*perNode[T]{}
	}
	if p.byKey[key] == nil {
		p.keys, p.byKey[key] = append(p.keys, key), &perNode[T]{}
	}
	p.byKey[key].add(item, nodes)
}

func (p *perKey[T]) of(key string, m *member) []T {
	if p.byKey[key] == nil {
		return nil
	}
	return p.byKey[key].of(m)
}
