package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
)

func (a *app) rotateCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use: "rotate POOL", Short: "Give a pool a new config; the old one works until it is revoked",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: work(func(_ *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.rotate(c, names[0], out) })
		}),
	}
	outFlag(cmd, &out)
	return cmd
}

func (a *app) pickPool(c *cluster.Cluster, name string) (cluster.Node, error) {
	picked, err := a.pick(c, []string{name})
	if err != nil {
		return cluster.Node{}, err
	} else if !picked[0].Pool {
		return cluster.Node{}, fmt.Errorf("%s is a node, not a pool\n  `bootsmith replace` gives a node a new config, and revokes its old one", picked[0].Name)
	}
	return picked[0], nil
}

func (a *app) rotate(c *cluster.Cluster, name, out string) error {
	pool, err := a.pickPool(c, name)
	if err != nil {
		return err
	}
	state, err := a.existingState(c)
	if err != nil {
		return err
	}
	if state.Newest(pool.Name) == 0 {
		return a.neverRendered(pool.Name)
	}
	state.Rotate(pool.Name)
	r, err := a.writeConfigs(c, state, []cluster.Node{pool}, out)
	if err != nil {
		return err
	}
	a.reportFiles(r)
	a.stdout.printf("The old config of %s still works, and machines that have joined need nothing.\n", pool.Name)
	a.printSteps(append(r.publishSteps(), "Put the new config in the pool's template.", a.command("revoke "+pool.Name)))
	return nil
}

func (a *app) neverRendered(name string) error {
	return fmt.Errorf("%s has never had a config\n  To add it, run `%s`", name, a.command("render"))
}

func (a *app) revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke POOL", Short: "Make the cluster refuse a pool's older configs",
		Long: "Revoke every config of a pool but its newest; for a pool that cluster.yaml no longer lists, all of them.\n" +
			"Machines that have joined keep working.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: work(func(cmd *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.revoke(cmd.Context(), c, strings.ToLower(names[0])) })
		}),
	}
	a.serverFlag(cmd)
	return cmd
}

func (a *app) revoke(ctx context.Context, c *cluster.Cluster, name string) error {
	state, client, err := a.connect(c, 0)
	if err != nil {
		return err
	}
	listed, newest := slices.Contains(nodeNames(c), name), state.Newest(name)
	if listed || newest == 0 {
		if _, err := a.pickPool(c, name); err != nil {
			return err
		}
	}
	if newest == 0 {
		return a.neverRendered(name)
	} else if listed && newest == 1 {
		return fmt.Errorf("%s has no config but the one in use\n  Run `%s` first. To shut the pool out for good, delete it from %s and run this again",
			name, a.command("rotate "+name), a.file)
	}
	if err := client.Connect(ctx); err != nil {
		return fmt.Errorf("no API server is ready, so nothing was revoked: %w\n  Mend that first, or give --server", err)
	}
	if listed {
		newest--
	}
	state.MarkRunning()
	state.RetireThrough(name, newest)
	if err := state.Save(a.statePath()); err != nil {
		return err
	}
	revoked, err := client.Revoke(ctx, state.Generations())
	a.stdout.list("", revoked)
	if err != nil {
		return fmt.Errorf("%w\n  Run `%s` to finish", err, a.command("wait"))
	} else if len(revoked) == 0 {
		a.stdout.printf("The older configs of %s were revoked already.\n", name)
	}
	return nil
}
