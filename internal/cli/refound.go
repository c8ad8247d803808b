package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
)

func (a *app) refoundCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "refound",
		Short: "Declare that no cluster exists, so that today's etcd members may found one",
		Long: "Use this when the etcd members changed before the first boot, or the time to found has run out.\n" +
			"Never use it while the cluster, or any of its etcd data, still exists.",
		Args: cobra.NoArgs,
		RunE: work(func(*cobra.Command, []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.refound(c, force) })
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "go on although the cluster was recorded as running")
	return cmd
}

func (a *app) refound(c *cluster.Cluster, force bool) error {
	state, err := a.existingState(c)
	if err != nil {
		return err
	}
	if state.RestoredFrom() != nil && !state.Running() && !force {
		return errors.New("this cluster is being restored, and founding it again would leave it empty\n  Run `" + a.command("restore") + "` again instead, or add --force")
	} else if state.Running() && !force && !state.Adopted() {
		return errors.New("this cluster was recorded as running, and founding again would make a second, empty one\n  If it is gone for good, add --force")
	}
	if err := state.Refound(c, a.now); err != nil {
		return err
	}
	if err := state.Save(a.statePath()); err != nil {
		return err
	}
	a.stdout.printf("Today's etcd members may found a cluster until %s.\nRun `%s`, and provision again any machine that has booted an older config.\n",
		date(state.FoundingDeadline()), a.command("render"))
	return nil
}
