package cli

import (
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/lockfile"
	"example.com/bootsmith/internal/output"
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
	state, err := keyring.Open(a.statePath(), c)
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

func (a *app) openOutput(flag string, state *keyring.State) (*output.Dir, error) {
	dir := a.beside(flag, "out")
	if err := separate(a.statePath(), dir); err != nil {
		return nil, err
	}
	return output.Open(dir, state.Fingerprint())
}

// writeConfigs gives no file its name until all are made, and the state before anything that depends on it.
func (a *app) writeConfigs(c *cluster.Cluster, state *keyring.State, nodes []cluster.Node, outFlag string) (report, error) {
	r := report{Cluster: c, state: state, rendered: nodes, outDir: a.beside(outFlag, "out"), first: state.Fingerprint() == ""}
	out, err := a.openOutput(outFlag, state)
	if err != nil {
		return r, err
	}
	var done atomic.Int64
	stopProgress := a.showProgress(len(nodes), &done)
	defer stopProgress()
	reissued, err := state.Update(c, a.now)
	if err != nil {
		return r, err
	}
	batch := out.Begin()
	defer batch.Discard()
	r.expiries = make([]time.Time, len(nodes))
	if err := eachConfig(c, state, nodes, func(i int, config render.Config) error {
		done.Add(1)
		r.expiries[i] = config.NotAfter
		return batch.Add(nodes[i].Name, config)
	}); err != nil {
		return r, err
	}

	if err := state.Save(a.statePath()); err != nil {
		return r, err
	}
	if _, err := lockfile.Save(c.Lock, state.Fingerprint(), download.All(c)); err != nil {
		return r, err
	}
	stopProgress()
	a.stderr.list("", reissued)
	listed := map[string]bool{}
	for _, node := range c.Configured() {
		listed[node.Name] = true
	}
	r.Changes, err = batch.Commit(c, state.Fingerprint(), func(node string) bool { return listed[node] })
	return r, err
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
