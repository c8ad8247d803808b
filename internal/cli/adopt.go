package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/ops"
)

func (a *app) adoptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt DIR",
		Short: "Import the CA of an existing kubeadm cluster, so that bootsmith can add workers to it",
		Long: "Create the state from DIR, a copy of a control plane's /etc/kubernetes/pki. This does not use the network.\n" +
			"In cluster.yaml, list the existing control planes as they are, and the workers to add. Only workers get configs.",
		Example: "  bootsmith adopt ./pki\n  bootsmith enrol\n  bootsmith render",
		Args:    cobra.ExactArgs(1),
		RunE: runE(func(_ context.Context, dirs []string) error {
			err := ops.Adopt(a.folder, dirs[0])
			if err == nil {
				a.printSteps([]string{a.command("enrol"), a.command("render")})
			}
			return err
		}),
	}
}

func (a *app) enrolCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "enrol", Aliases: []string{"enroll"},
		Short: "Let rendered workers join an adopted cluster",
		Long: "Check that the workers in cluster.yaml can join the adopted cluster, and add five RBAC\n" +
			"bindings for their certificates. Nothing else in the cluster changes.",
		Example: "  bootsmith enrol --server api.example.com",
		Args:    cobra.NoArgs,
		RunE:    runE(func(ctx context.Context, _ []string) error { return ops.Enrol(ctx, a.folder) }),
	}
	a.serverFlag(cmd)
	return cmd
}
