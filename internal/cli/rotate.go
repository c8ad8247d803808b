package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/ops"
)

func (a *app) rotateKeysCommand() *cobra.Command {
	var options ops.RotateOptions
	cmd := &cobra.Command{
		Use:   "rotate [ca|etcd-ca|front-proxy-ca|service-account|secrets]...",
		Short: "Replace the running cluster's CAs and keys, with no outage",
		Long: "Rotate the named keys, or all five, in three passes over the nodes: trust the old and the new, switch to the new,\n" +
			"and drop the old. Before the drop, it lists what will stop working, and asks; with no terminal it pauses there, and exits with 3.\n" +
			"If the command stops halfway, run it again.",
		Example:   "  bootsmith certs rotate\n  bootsmith certs rotate service-account secrets --yes\n  bootsmith certs rotate --abandon",
		ValidArgs: lifecycle.RotatableKeys(),
		Args:      cobra.OnlyValidArgs,
		PreRunE: func(_ *cobra.Command, names []string) error {
			if options.Abandon && len(names) > 0 {
				return errors.New("--abandon gives up the whole rotation, so it takes no names")
			}
			return checkRolloutFlags(options.Options)
		},
		RunE: runE(cancelOnSignal(func(ctx context.Context, names []string) error {
			options.Keys = names
			outcome, err := ops.RotateKeys(ctx, a.folder, options)
			if err != nil {
				return err
			}
			a.stdout.printf("%s\n", a.withProjectFlags(rotationOutcomes[outcome]))
			if outcome == ops.Paused {
				return errPaused
			}
			return nil
		})),
	}
	a.rolloutFlags(cmd, &options.Options)
	cmd.Flags().BoolVar(&options.Yes, "yes", false, "drop the old keys with no pause")
	cmd.Flags().BoolVar(&options.Abandon, "abandon", false, "go back to the old keys; possible until their drop has begun")
	cmd.Flags().BoolVar(&options.RestartPods, "restart-pods", false, "restart the pods that started before the new CA was trusted, within their disruption budgets")
	return cmd
}

var rotationOutcomes = map[ops.Outcome]string{
	ops.Paused:    "Paused: the old keys still work. Commit the state and cluster.lock. Run `bootsmith certs rotate --yes` to drop them, or `bootsmith certs rotate --abandon` to go back.",
	ops.Rotated:   "Rotated: the old keys no longer work. Commit the state and cluster.lock, hand out the new configs, and run `bootsmith backup`.",
	ops.Abandoned: "Abandoned: the cluster has its old keys again. Commit the state and cluster.lock, and hand out the control planes' new configs.",
}

// printRotation tells of a rotation that is under way, if there is one.
func (a *app) printRotation(rotation *lifecycle.Rotation) {
	if rotation != nil {
		a.stdout.printf("Unfinished: %s. To continue the rotation, run `%s`.\n\n", rotation, a.command("certs rotate"))
	}
}
