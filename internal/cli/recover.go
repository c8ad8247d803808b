package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/internal/unpack"
)

func (a *app) recoverCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "recover PATH...",
		Short: "Rebuild a lost state from a control plane's config or files",
		Long: "Each PATH is a rendered config, a folder of them, or a copy of a node's /etc or /etc/kubernetes/pki; one must be a\n" +
			"control plane's. Nodes whose configs are given keep them byte for byte. The cluster is recorded as founded.",
		Example: "  bootsmith recover out\n  bootsmith recover ./cp1-etc",
		Args:    cobra.MinimumNArgs(1),
		RunE: work(func(_ *cobra.Command, paths []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.recover(c, paths) })
		}),
	}
}

func (a *app) recover(c *cluster.Cluster, paths []string) error {
	unlocked := *c
	unlocked.Lock.CA = ""
	if state, err := keyring.Open(a.statePath(), &unlocked); err != nil || state.Fingerprint() != "" {
		return fmt.Errorf("%s is not empty, and nothing in it is ever overwritten\n  If it is damaged, move it away first", a.statePath())
	}
	t, nodes := topology.Of(c), map[string]keyring.Credentials{}
	for _, path := range paths {
		err := eachNodeIn(path, func(files unpack.Files) {
			held := files.Credentials(t)
			if known, ok := nodes[files.Node()]; !ok || held.Generation > known.Generation {
				nodes[files.Node()] = held
			}
		})
		if err != nil {
			return err
		}
	}
	state, err := keyring.Recover(c, nodes)
	if err != nil {
		return err
	}
	if err := a.saveTakenKeys(c, state); err != nil {
		return err
	}
	a.stdout.printf("Rebuilt the state of %s in %s, as already founded, from the keys of %s.\n", c.Name, a.statePath(), plural(len(nodes), "node"))
	if others := slices.DeleteFunc(nodeNames(c), func(name string) bool { return nodes[name].Generation > 0 }); len(others) > 0 {
		a.stdout.printf("The configs of %s will differ from those they booted. Running machines need nothing.\n", plural(len(others), "node"))
	}
	a.printSteps([]string{a.command("wait") + "   # learns from the cluster which configs were revoked", a.command("render")})
	return nil
}

func eachNodeIn(path string, take func(unpack.Files)) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	read := func(path string) (unpack.Files, error) {
		machine, err := unpack.ConfigFile(path)
		return machine.Files, err
	}
	if info.IsDir() {
		read = unpack.Disk
	}
	switch files, err := read(path); {
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case files != nil && files.Node() == "":
		return fmt.Errorf("%s is not from a node that bootsmith made\n  For a cluster that kubeadm made, use `bootsmith adopt`", path)
	case files != nil:
		take(files)
		return nil
	}
	entries, err := os.ReadDir(path)
	isConfigDir := func(entry os.DirEntry) bool {
		return entry.Name() == output.NodesDir || entry.Name() == output.PoolsDir
	}
	isOutput := slices.ContainsFunc(entries, isConfigDir)
	for _, entry := range entries {
		if err == nil && (isConfigDir(entry) || !isOutput && !entry.IsDir() && entry.Name()[0] != '.') {
			err = eachNodeIn(filepath.Join(path, entry.Name()), take)
		}
	}
	return err
}
