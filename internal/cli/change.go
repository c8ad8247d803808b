package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

func (a *app) replaceCommand() *cobra.Command {
	var options rollout.Options
	var offline bool
	cmd := &cobra.Command{
		Use:   "replace NODE",
		Short: "Give a dead node new keys and a new config, so that a replacement machine can join",
		Long: "Write a new config for a node, and revoke its old config. The new config can only join the running\n" +
			"cluster. If the new machine has another address or MAC, change that in cluster.yaml first.\n" +
			"Data in the old machine's local volumes is lost.",
		Example: "  bootsmith replace cp2",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: runE(cancelOnSignal(func(ctx context.Context, names []string) error {
			replaced, err := ops.Replace(ctx, a.folder, names[0], offline, options)
			if err != nil {
				return err
			} else if offline {
				a.stdout.printf("With --offline, nothing checked that %s is dead or that etcd keeps its quorum, and its Node was not deleted.\n"+
					"Note that its old config still works until `%s` reaches the API server.\n", replaced.Node.Name, a.command("wait"))
			}
			name := replaced.Node.Name
			powerOff := []string{"Power off the old " + name + ", if it still runs."}
			a.printSteps(powerOff, a.bootSteps(replaced.Rendered, "the new "+name, a.orThroughBMC(replaced.Node)), []string{a.command("wait")})
			return nil
		})),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	drainFlags(cmd, &options, "replace the node even though it is alive or not drained", refusal.QuorumLoss)
	cmd.Flags().BoolVar(&offline, "offline", false, "do not contact the cluster; a later wait command revokes the old config")
	return cmd
}

func (a *app) removeCommand() *cobra.Command {
	var options rollout.Options
	cmd := &cobra.Command{
		Use:   "remove NODE",
		Short: "Drain a node, take it out of etcd and the cluster, and revoke its config",
		Long: "Remove a node permanently. You can delete it from cluster.yaml before or\n" +
			"after this command. If the command stops halfway, run it again.",
		Example: "  bootsmith remove w3 --timeout 30m",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: runE(cancelOnSignal(func(ctx context.Context, names []string) error {
			removed, err := ops.Remove(ctx, a.folder, names[0], options)
			if err != nil {
				return err
			}
			steps := []string{"Wipe or destroy the machine: it still has its keys, and could register again."}
			if removed.Stopped {
				steps[0] = "Wipe or destroy the machine. It was told to stop its pods and erase its secrets, " +
					"but its disk still has its data: volumes, logs, and etcd's if it was a member."
			}
			if removed.StillListed {
				steps = append(steps, "Delete "+removed.Node+" from "+a.folder.File+".")
			}
			a.printSteps(append(steps, a.command("render")))
			return nil
		})),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	drainFlags(cmd, &options, "remove the node even though it is not drained", refusal.QuorumLoss)
	makeRoomFlag(cmd, &options.MakeRoom)
	return cmd
}

func (a *app) rotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rotate POOL", Short: "Give a pool a new config; the old one works until it is revoked",
		Example: "  bootsmith rotate general",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: runE(func(_ context.Context, names []string) error {
			rendered, err := ops.RotatePool(a.folder, names[0])
			if err != nil {
				return err
			}
			pool := rendered.Nodes[0].Name
			a.stdout.printf("The old config of %s still works, and machines that have joined need no change.\n", pool)
			a.printSteps(a.publishSteps(rendered), []string{"Put the new config in the pool's instance template.", a.command("revoke " + pool)})
			return nil
		}),
	}
	a.outFlag(cmd)
	return cmd
}

func (a *app) revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke POOL", Short: "Make the cluster refuse a pool's older configs",
		Long: "Revoke every config of a pool except the latest. If cluster.yaml no longer lists the pool,\n" +
			"revoke all of its configs. Machines that have already joined keep working.",
		Example: "  bootsmith revoke general",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: runE(func(ctx context.Context, names []string) error { return ops.RevokePool(ctx, a.folder, names[0]) }),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	return cmd
}
