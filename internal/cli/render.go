package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/lockfile"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/strict"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

type renderOptions struct {
	out     string
	running bool
}

func (a *app) renderCommand() *cobra.Command {
	var options renderOptions
	cmd := &cobra.Command{
		Use:   "render [NODE...]",
		Short: "Write each node's Ignition or cloud-init config",
		Long: "Write the config of every node and pool, or of those named. The first run makes the cluster's keys.\n" +
			"It never uses the network, and changes no file whose input has not changed.",
		ValidArgsFunction: a.completeNodes,
		RunE: work(func(_ *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.render(c, names, options) })
		}),
	}
	outFlag(cmd, &options.out)
	cmd.Flags().BoolVar(&options.running, "running", false, "record that the cluster is running, so that changed etcd members join it")
	return cmd
}

func (a *app) render(c *cluster.Cluster, names []string, options renderOptions) error {
	state, err := pki.Open(a.statePath(), c)
	if err != nil {
		return err
	}
	nodes, err := a.pickRendered(c, state, names)
	if err != nil {
		return err
	}
	if state.Adopted() && len(names) == 0 {
		a.stderr.printf("%s is an adopted cluster, so its control planes and etcd members get no config.\n", c.Name)
	}
	if options.running && state.Fingerprint() == "" {
		return fmt.Errorf("no cluster can be running, as there is no state in %s yet\n  Leave out --running, or point --state at the cluster's", a.statePath())
	} else if options.running {
		state.MarkRunning()
	}
	r, err := a.writeConfigs(c, state, nodes, options.out)
	if err == nil {
		a.report(r)
	}
	return err
}

func (a *app) openOutput(flag string, state *pki.State) (*output.Dir, error) {
	dir := a.beside(flag, "out")
	if err := separate(a.statePath(), dir); err != nil {
		return nil, err
	}
	return output.Open(dir, state.Fingerprint())
}

// writeConfigs writes nothing until all is made, and then the state before anything that depends on it.
func (a *app) writeConfigs(c *cluster.Cluster, state *pki.State, nodes []cluster.Node, outFlag string) (report, error) {
	r := report{Cluster: c, state: state, rendered: nodes, outDir: a.beside(outFlag, "out"), first: state.Fingerprint() == ""}
	out, err := a.openOutput(outFlag, state)
	if err != nil {
		return r, err
	}
	reissued, err := state.Update(c, a.now)
	if err != nil {
		return r, err
	}
	configs, err := renderNodes(c, state, nodes)
	if err != nil {
		return r, err
	}
	r.expiries = map[string]time.Time{}
	for name, config := range configs {
		r.expiries[name] = config.NotAfter
	}

	if err := state.Save(a.statePath()); err != nil {
		return r, err
	}
	if _, err := lockfile.Save(c.Lock, state.Fingerprint(), download.All(c)); err != nil {
		return r, err
	}
	a.stderr.list("", reissued)
	listed := map[string]bool{}
	for _, node := range c.Configured() {
		listed[node.Name] = true
	}
	r.Changes, err = out.Write(output.Render{Cluster: c, CA: state.Fingerprint(), Configs: configs, Kept: func(node string) bool { return listed[node] }})
	return r, err
}

// dryRender makes all that a render would, from a copy of the state that is never saved.
func (a *app) dryRender(c *cluster.Cluster) (*pki.State, map[string]render.Config, error) {
	state, err := pki.Open(a.statePath(), c)
	if err != nil {
		return nil, nil, err
	}
	if _, err := state.Update(c, a.now); err != nil {
		return nil, nil, err
	}
	configs, err := renderNodes(c, state, rendered(state, c.Configured()))
	return state, configs, err
}

func outFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVarP(dir, "out", "o", "", "the `DIR` for the configs (default: out, beside the file)")
	_ = cmd.MarkFlagDirname("out") // the flag exists
}

// separate keeps the state out of a directory that people serve, copy and delete.
func separate(stateDir, outDir string) error {
	state, err := filepath.Abs(stateDir)
	if err != nil {
		return err
	}
	out, err := filepath.Abs(outDir)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(out, state); err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("the state, %s, would be inside the output, %s\n  Give each a directory of its own", stateDir, outDir)
	}
	return nil
}

// renderNodes reports the problems of all nodes together, each once.
func renderNodes(c *cluster.Cluster, state *pki.State, nodes []cluster.Node) (map[string]render.Config, error) {
	renderer, err := render.New(c, state)
	if err != nil {
		return nil, err
	}
	configs, errs := make([]render.Config, len(nodes)), make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, node := range nodes {
		group.Go(func() error {
			configs[i], errs[i] = renderer.Node(node)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs

	byName, seen := map[string]render.Config{}, map[cluster.Problem]bool{}
	var all cluster.Problems
	for i, node := range nodes {
		problems, ok := errors.AsType[cluster.Problems](errs[i])
		if errs[i] != nil && !ok {
			return nil, fmt.Errorf("rendering %s: %w", node.Name, errs[i])
		}
		for _, problem := range problems {
			if !seen[problem] && len(all) < strict.MaxFindings {
				all, seen[problem] = append(all, problem), true
			}
		}
		byName[node.Name] = configs[i]
	}
	if len(all) > 0 {
		return nil, all
	}
	return byName, nil
}
