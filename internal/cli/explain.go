package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/explain"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/strict"
	"example.com/bootsmith/internal/unpack"
)

// manifest is for the commands that read what was rendered, and need no state.
func (a *app) manifest(outFlag string) (dir string, m output.Manifest, err error) {
	dir = a.beside(outFlag, "out")
	if m, err = output.ReadManifest(dir); errors.Is(err, fs.ErrNotExist) || err == nil && len(m.Configs()) == 0 {
		err = fmt.Errorf("there are no configs in %s\n  Run `%s` first, or name their folder with -o", dir, a.command("render"))
	}
	return dir, m, err
}

func (a *app) readConfig(dir string, entry output.Entry) (unpack.Machine, error) {
	path := filepath.Join(dir, entry.Path)
	machine, err := unpack.ConfigFile(path)
	if err != nil {
		return machine, fmt.Errorf("%s is missing or damaged\n  Run `%s`", path, a.command("render"))
	}
	return machine, nil
}

func (a *app) explainCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use: "explain NODE", Short: "Say in plain words what a rendered config does, and what its secrets allow",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: work(func(_ *cobra.Command, names []string) error { return a.explain(strings.ToLower(names[0]), out) }),
	}
	outFlag(cmd, &out)
	return cmd
}

func (a *app) explain(name, out string) error {
	dir, manifest, err := a.manifest(out)
	if err != nil {
		return err
	}
	configs := manifest.Configs()
	i := slices.IndexFunc(configs, func(e output.Entry) bool { return e.Node == name })
	if i < 0 {
		return fmt.Errorf("%s has no config of %s\n  `%s` lists the nodes, and `%s` writes their configs", dir, strict.Quote(name), a.command("nodes"), a.command("render"))
	}
	machine, err := a.readConfig(dir, configs[i])
	if err != nil {
		return err
	}
	config := explain.Describe(machine)
	a.stdout.printf("%s\n%s\n", filepath.Join(dir, configs[i].Path), strings.Join(config.Summary, "\n"))
	for _, table := range [][][]string{
		append([][]string{{"UNIT", "WHAT IT IS FOR"}}, config.Units...),
		append([][]string{{"FILE", "WHAT IT IS"}}, config.Files...),
		append([][]string{{"SECRET", "WHAT IT ALLOWS"}}, config.Secrets...),
	} {
		a.stdout.printf("\n")
		a.stdout.table(table)
	}
	return nil
}
