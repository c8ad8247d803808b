package exports

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/deliver/export"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/ops/boot"
	"example.com/bootsmith/internal/ops/downloads"
	"example.com/bootsmith/internal/project"
)

type NetbootOptions struct {
	// To is the directory to write, and BaseURL is where machines will reach that directory.
	To, BaseURL string
	// BundleDir overrides the default directory, which is bundle next to cluster.yaml.
	BundleDir string
	// Layout is export.Matchbox or export.IPXE.
	Layout func(nodes []export.Node, baseURL string) (export.Tree, error)
}

// Netboot writes the files from which another server can network-boot the nodes.
func Netboot(f *project.Folder, options NetbootOptions) error {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return err
	}
	defer p.Close()
	c := p.Cluster
	withMAC := slices.DeleteFunc(slices.Clone(c.Nodes), func(n cluster.Node) bool { return n.MAC == "" })
	owner, err := cleanExport(p, withMAC, options.To, export.CleanTree)
	if err != nil {
		return err
	}
	listed, configs, err := currentConfigs(p)
	if err != nil {
		return err
	}
	rack, err := netboot.OpenRack(p.OutDir())
	if err != nil {
		return err
	}
	var nodes []export.Node
	var machines []pxe.Machine
	var without []string
	for _, node := range listed {
		if m, hasMAC := rack.Named(node.Name); hasMAC {
			nodes = append(nodes, export.Node{Machine: m, Data: configs[node.Name].Data, Withdrawn: owner.Withdrawn[node.Name]})
			machines = append(machines, m)
		} else if node.MAC != "" {
			without = append(without, node.Name+" has no disk, so on "+c.Platform+" it boots its own image, and is left out.")
		} else {
			without = append(without, node.Name+" has no mac, so it is left out.")
		}
	}
	if len(nodes) == 0 {
		return cluster.Problems{c.ProblemAt("no node has a mac that it network-boots from",
			"Give each node the mac of its boot interface and, on any platform but metal, a disk.", "nodes")}
	}
	if err := boot.CheckPinned(machines); err != nil {
		return err
	}
	tree, err := options.Layout(nodes, options.BaseURL)
	if err == nil {
		err = tree.Write(options.To)
	}
	if err == nil {
		err = copyAssets(p, options.BundleDir, options.To)
	}
	if err != nil {
		return err
	}
	p.Tell(project.Warning, without...)
	boot.WarnOfDataInRAM(f, machines)
	warnOfExportedKeys(p, nodes)
	p.Warn("every network boot of a node with a disk overwrites that disk, unless bootsmith has already installed the node on it.")
	p.Changed("Wrote %s for %s. Its files are readable only by you: make the server's user their owner.", options.To, words.Plural(len(nodes), "node"))
	return nil
}

// warnOfExportedKeys says whose keys the export holds, and how to get the cluster's own out of it.
func warnOfExportedKeys(p *project.Project, nodes []export.Node) {
	var withdrawn, awaited, inRAM []string
	for _, n := range nodes {
		switch {
		case n.Withdrawn:
			withdrawn = append(withdrawn, n.Name)
		case !n.KeepsData():
		case p.Record().Joined(n.Name) || n.Boots() && !n.Installs():
			inRAM = append(inRAM, n.Name)
		default:
			awaited = append(awaited, n.Name)
		}
	}
	if len(withdrawn) > 0 {
		p.Progress("Left out the configs of the control planes and etcd members that have joined: %s. "+
			"To reinstall one, run `bootsmith replace NODE` and export again.", words.Some(withdrawn))
	}
	if len(withdrawn) < len(nodes) {
		p.Warn("these files hold each node's keys. Once they are served, anyone who reaches the server can\n" +
			"  read them, at any time and over plain HTTP. `bootsmith serve` hands out each config only once.")
	}
	if len(awaited) > 0 {
		p.Warn("the cluster's own keys are in the configs of %s. After `bootsmith wait`, render and export again to withdraw those.",
			words.Some(awaited))
	}
	if len(inRAM) > 0 {
		p.Warn("the cluster's own keys stay in the configs of %s, because a machine that runs from RAM needs its config at every boot.\n"+
			"  Give each a disk and replace it, or boot it with `bootsmith serve`.", words.Some(inRAM))
	}
}

// copyAssets copies the boot assets from the bundle, and warns of any that are missing. An export never uses the network.
func copyAssets(p *project.Project, bundleDir, to string) error {
	dir, lacking := downloads.OpenBundle(p, bundleDir), []string{}
	for _, asset := range download.Netboot(p.Cluster) {
		path := filepath.Join(to, export.AssetsDir, filepath.FromSlash(asset.Path))
		if !dir.Has(asset) {
			lacking = append(lacking, fmt.Sprintf("%s is missing: run `bootsmith bundle` and export again, or put %s there.", path, asset.URL))
		} else if err := copyFile(dir.File(asset), path); err != nil {
			return err
		}
	}
	p.Tell(project.Warning, lacking...)
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	part := to + ".part"
	target, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, safefile.Secret)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err := errors.Join(err, target.Close()); err != nil {
		return errors.Join(err, os.Remove(part))
	}
	return os.Rename(part, to)
}
