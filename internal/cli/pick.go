package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/strict"
)

func (a *app) completeNodes(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	c, err := cluster.Load(a.file)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return nodeNames(c), cobra.ShellCompDirectiveNoFileComp
}

// nodeNames lists the pools too.
func nodeNames(c *cluster.Cluster) (names []string) {
	for _, node := range c.Configured() {
		names = append(names, node.Name)
	}
	return names
}

// pick finds the named nodes and pools, or all if none is named.
func (a *app) pick(c *cluster.Cluster, names []string) (nodes []cluster.Node, err error) {
	all := c.Configured()
	if len(names) == 0 {
		return all, nil
	}
	known, picked := nodeNames(c), map[int]bool{}
	for _, name := range names {
		i := slices.Index(known, strings.ToLower(name))
		if i < 0 {
			fix := "`" + a.command("nodes") + "` lists them"
			if meant := strict.Nearest(name, known); meant != "" {
				fix = "Did you mean " + meant + "?"
			}
			return nil, fmt.Errorf("%s has no node %s\n  %s", a.file, strict.Quote(name), fix)
		}
		if !picked[i] {
			nodes, picked[i] = append(nodes, all[i]), true
		}
	}
	return nodes, nil
}

// pickRendered is pick for those that get configs.
func (a *app) pickRendered(c *cluster.Cluster, state *keyring.State, names []string) ([]cluster.Node, error) {
	nodes, err := a.pick(c, names)
	if i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return !state.Renders(n) }); i >= 0 && len(names) > 0 {
		return nil, notOurs(nodes[i].Name)
	}
	return rendered(state, nodes), err
}

func rendered(state *keyring.State, nodes []cluster.Node) []cluster.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool { return !state.Renders(n) })
}

func notOurs(name string) error {
	return fmt.Errorf("%s is a control plane or etcd member, and in an adopted cluster bootsmith handles only workers\n  Use the tool that made the cluster", name)
}
