package project

import (
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/refusal"
)

func NodeNames(c *cluster.Cluster) (names []string) {
	for _, node := range c.Configured() {
		names = append(names, node.Name)
	}
	return names
}

// Pick returns the named nodes and pools, or all of them if none is named.
func (p *Project) Pick(names ...string) (nodes []cluster.Node, err error) {
	all := p.Cluster.Configured()
	if len(names) == 0 {
		return all, nil
	}
	known, picked := NodeNames(p.Cluster), map[int]bool{}
	for _, name := range names {
		i := slices.Index(known, strings.ToLower(name))
		if i < 0 {
			return nil, p.unknownNode(name, known)
		}
		if !picked[i] {
			nodes, picked[i] = append(nodes, all[i]), true
		}
	}
	return nodes, nil
}

func (p *Project) unknownNode(name string, known []string) error {
	if meant := strictyaml.Nearest(name, known); meant != "" {
		return refusal.MisspeltNode.For(meant, "%s has no node %s", p.File, strictyaml.Quote(name))
	}
	return refusal.UnknownNode.For(name, "%s has no node %s", p.File, strictyaml.Quote(name))
}

// PickRendered is like Pick, but returns only nodes that get a config. Naming any other node is an error.
func (p *Project) PickRendered(names ...string) ([]cluster.Node, error) {
	nodes, err := p.Pick(names...)
	foreign := func(n cluster.Node) bool { return !p.Record().Renders(n) }
	if i := slices.IndexFunc(nodes, foreign); i >= 0 && len(names) > 0 {
		return nil, refuseAdoptedNode(nodes[i].Name)
	}
	return slices.DeleteFunc(slices.Clone(nodes), foreign), err
}

// AllRendered lists every node and pool that gets a config.
func (p *Project) AllRendered() []cluster.Node {
	nodes, _ := p.PickRendered() // fails only on a name
	return nodes
}

func refuseAdoptedNode(name string) error {
	return refusal.AdoptedCluster.For(name, "%s is a control plane or etcd member, and in an adopted cluster bootsmith handles only workers", name)
}
