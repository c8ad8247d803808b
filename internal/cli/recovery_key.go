package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/ops"
)

func (a *app) recoveryKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "recovery-key NODE",
		Short: "Print the passphrase that opens a node's encrypted disks without its TPM",
		Long: "Print the recovery key that the state holds for a node, also for one that was removed.\n" +
			"Type it on the node's console after a new mainboard, or give it to cryptsetup on any machine.",
		Example:           "  bootsmith recovery-key w1 | sudo cryptsetup open /dev/sdb rescued",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeNodes,
		RunE: runE(func(_ context.Context, names []string) error {
			key, err := ops.RecoveryKey(a.folder, names[0])
			if err == nil {
				a.stdout.printf("%s\n", key)
			}
			return err
		}),
	}
}
