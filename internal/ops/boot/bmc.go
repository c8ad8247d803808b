package boot

import (
	"context"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/deliver/bmc"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// A bootSource is what a BMC boots its machine from.
type bootSource int

const (
	fromNetwork bootSource = iota
	fromImage
)

// openSystems logs in to each machine's BMC, and checks that it controls that machine and can boot it.
// One that fails stops them all, before anything has changed.
func openSystems(ctx context.Context, p *project.Project, machines []pxe.Machine, source bootSource) ([]*bmc.System, error) {
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	nodes, err := p.Pick(names...)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.BMC == nil }); i >= 0 {
		return nil, refusal.NoBMC.For(names[i], "%s has no bmc", names[i])
	}
	if err := p.Cluster.ReadBMCPasswords(cluster.Secret.Read, names...); err != nil {
		return nil, err
	}
	systems, roots := make([]*bmc.System, len(nodes)), project.TrustedRoots(p.Cluster)
	err = bmc.Each(len(nodes), func(i int) (err error) {
		node := nodes[i]
		systems[i], err = bmc.Open(ctx, bmc.Access{Node: node.Name, BMC: *node.BMC, Roots: roots, Dial: p.Network.Dial})
		if macs := macsOf(node); err == nil && len(macs) > 0 && *node.BMC.CheckMAC {
			err = systems[i].CheckMACs(ctx, macs)
		}
		if err != nil {
			return err
		}
		return systems[i].PrepareBoot(ctx, source == fromImage)
	})
	if err != nil {
		closeSystems(systems)
		return nil, err
	}
	return systems, nil
}

func closeSystems(systems []*bmc.System) {
	_ = bmc.Each(len(systems), func(i int) error { // none fails
		systems[i].Close()
		return nil
	})
}

// macsOf lists all that cluster.yaml gives a node, as any of them identifies the machine, and a BMC may list only some cards.
func macsOf(node cluster.Node) []string {
	macs := []string{node.MAC}
	for _, iface := range node.Interfaces {
		macs = append(macs, iface.MACs()...)
	}
	return slices.DeleteFunc(macs, func(mac string) bool { return mac == "" })
}
