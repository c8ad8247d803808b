package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/ops/support"
)

func (a *app) logsCommand() *cobra.Command {
	var options ops.LogsOptions
	cmd := &cobra.Command{
		Use: "logs NODE [NAME]", Short: "Print the log of a unit or a control plane component on a node",
		Long: "NAME is a systemd unit; etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kube-proxy or kube-vip;\n" +
			"bootsmith, for the first boot and for apply; audit, for a control plane's audit log; or kernel. The default is kubelet. The log is not masked.",
		Example: "  bootsmith logs w1\n  bootsmith logs cp1 etcd --follow",
		Args:    cobra.RangeArgs(1, 2), ValidArgsFunction: a.completeNodes,
		PreRunE: func(*cobra.Command, []string) error {
			if options.Lines < 0 {
				return errors.New("--lines must be 0 or more")
			}
			return nil
		},
		RunE: runE(cancelOnSignal(func(ctx context.Context, args []string) error {
			options.Node, options.Name = args[0], append(args, "kubelet")[1]
			return ops.Logs(ctx, a.folder, options, a.stdout)
		})),
	}
	a.serverFlag(cmd)
	makeRoomFlag(cmd, &options.MakeRoom)
	cmd.Flags().IntVar(&options.Lines, "lines", 200, "how many of the last lines to print")
	cmd.Flags().BoolVar(&options.Follow, "follow", false, "keep printing new lines, for up to 30 minutes")
	return cmd
}

func (a *app) supportCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use: "support", Short: "Save one archive of the status, logs and masked configs", Args: cobra.NoArgs,
		Example: "  bootsmith support --to support.tar.gz",
		RunE: runE(cancelOnSignal(func(ctx context.Context, _ []string) error {
			path, err := support.Write(ctx, a.folder, to)
			if err == nil {
				a.stdout.printf("Wrote %s. What looks like a secret is masked, but read it before you share it.\n", path)
			}
			return err
		})),
	}
	a.serverFlag(cmd)
	cmd.Flags().StringVar(&to, "to", "", "the `FILE` to write (default: NAME-support-TIME.tar.gz)")
	return cmd
}
