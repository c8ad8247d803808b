package cli

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/explain"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/unpack"
	"example.com/bootsmith/render"
)

func (a *app) diffCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show what a render would change, and which machines must be provisioned again",
		Long:  "Compare the rendered configs with those that cluster.yaml would give now. Secrets are masked, and nothing is written.",
		Args:  cobra.NoArgs,
		RunE:  work(func(*cobra.Command, []string) error { return a.diff(out) }),
	}
	outFlag(cmd, &out)
	return cmd
}

// differences groups the nodes by what is said of them, so that a change to all workers is said once.
type differences struct {
	texts                                []string
	nodes                                map[string][]string
	added, removed, provision, untouched []string
}

func (a *app) diff(out string) error {
	c, err := a.load()
	if err != nil {
		return err
	}
	state, err := a.draftState(c)
	if err != nil {
		return err
	}
	configs, err := renderNodes(c, state, rendered(state, c.Configured()))
	if err != nil {
		return err
	}
	current, err := a.openOutput(out, state)
	if err != nil {
		return err
	}
	dir := a.beside(out, "out")
	manifest, err := output.ReadManifest(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d := differences{nodes: map[string][]string{}}
	for _, entry := range manifest.Configs() {
		config, kept := configs[entry.Node]
		if delete(configs, entry.Node); !kept {
			d.removed = append(d.removed, entry.Node)
		} else if !current.Holds(entry.Node, config) {
			change, err := a.compare(dir, entry, config)
			if err != nil {
				return err
			}
			d.add(entry.Node, change)
		}
	}
	d.added = slices.Sorted(maps.Keys(configs))
	a.printDifferences(d, dir)
	return nil
}

func (a *app) compare(dir string, entry output.Entry, config render.Config) (explain.Change, error) {
	before, err := a.readConfig(dir, entry)
	if err != nil {
		return explain.Change{}, err
	}
	after, err := unpack.Config(config.Data)
	if err != nil {
		return explain.Change{}, err
	}
	const network = "cloud-init's network-config"
	old, _ := os.ReadFile(filepath.Join(dir, output.NetworkDir, entry.Node)) // most nodes have none
	if !bytes.Equal(old, config.NetworkConfig) {
		before.Files[network], after.Files[network] = string(old), string(config.NetworkConfig)
		before.Modes[network], after.Modes[network] = 0o644, 0o644
	}
	change := explain.Compare(before, after)
	if len(change.Lines) == 0 {
		change.Lines = []string{"only how its config reaches it: the user data, or what it network-boots"}
	}
	return change, nil
}

func (d *differences) add(node string, change explain.Change) {
	text := "  " + strings.Join(change.Lines, "\n  ")
	if d.nodes[text] == nil {
		d.texts = append(d.texts, text)
	}
	if d.nodes[text] = append(d.nodes[text], node); change.Provision {
		d.provision = append(d.provision, node)
	} else {
		d.untouched = append(d.untouched, node)
	}
}

func (a *app) printDifferences(d differences, dir string) {
	if len(d.texts)+len(d.added)+len(d.removed) == 0 {
		a.stdout.printf("A render would change nothing in %s.\n", dir)
	}
	for _, text := range d.texts {
		a.stdout.printf("%s:\n%s\n\n", strings.Join(d.nodes[text], ", "), text)
	}
	for _, group := range []struct {
		verdict string
		nodes   []string
	}{
		{"New, to be provisioned", d.added},
		{"No longer listed, to be retired with `bootsmith remove`", d.removed},
		{"Must be provisioned again to get this", d.provision},
		{"Changed only for their next first boot, so running machines need nothing", d.untouched},
	} {
		if len(group.nodes) > 0 {
			a.stdout.printf("%s: %s\n", group.verdict, strings.Join(group.nodes, ", "))
		}
	}
}
