package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

func (a *app) applyCommand() *cobra.Command {
	var options ops.ApplyOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "apply [NODE...]",
		Short: "Bring the running cluster to cluster.yaml, in place",
		Long: "Compare the nodes and the cluster-wide objects with cluster.yaml, show the plan, ask, and roll it out: control planes\n" +
			"one at a time, the cluster-wide objects, one worker as a canary, then the others. What is not proven healthy is rolled back.\n" +
			"If the command stops halfway, run it again.",
		Example:           "  bootsmith apply --dry-run\n  bootsmith apply --yes --max-unavailable 5",
		ValidArgsFunction: a.completeNodes,
		PreRunE:           func(*cobra.Command, []string) error { return checkRolloutFlags(options.Options) },
		RunE: runE(cancelOnSignal(func(ctx context.Context, names []string) error {
			options.Nodes, options.Show = names, func(shown plan.Plan) { a.stdout.printf("%s", shown.Text()) }
			if asJSON {
				// The plan is then all that goes to standard output.
				stdout := a.stdout
				a.stdout, options.Show = a.stderr, func(shown plan.Plan) { stdout.json(shown) }
				defer func() { a.stdout = stdout }()
			}
			shown, err := ops.Apply(ctx, a.folder, options)
			if err == nil && !options.DryRun && !shown.IsEmpty() {
				a.stdout.printf("Applied.\n")
			}
			return err
		})),
	}
	a.rolloutFlags(cmd, &options.Options)
	moreOverrideFlags(cmd, &options.Options, refusal.Prune, refusal.Revert)
	cmd.Flags().BoolVar(&options.Yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only show the plan")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "make-room")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the plan as {nodes, cluster, objects, ...}")
	return cmd
}

// rolloutFlags adds the flags of the commands that change nodes in place.
func (a *app) rolloutFlags(cmd *cobra.Command, options *rollout.Options) {
	a.serverFlag(cmd)
	a.outFlag(cmd)
	drainFlags(cmd, options, "go on even though a node is not drained", refusal.QuorumLoss, refusal.EtcdDataLoss)
	makeRoomFlag(cmd, &options.MakeRoom)
	flags := cmd.Flags()
	options.MaxUnavailable = intstr.FromInt32(1)
	flags.Var(share{&options.MaxUnavailable}, "max-unavailable", "how many workers to change at once after the canary, as in 5 or 10%")
	flags.DurationVar(&options.HealthTimeout, "health-timeout", 5*time.Minute, "how long a node waits for each of its components before it rolls back")
	flags.Func("provision", "a shell `COMMAND` that makes the machine $BOOTSMITH_NODE boot from $BOOTSMITH_CONFIG", func(command string) error {
		if options.Provision = nil; command != "" {
			options.Provision = a.provisioner(command)
		}
		return nil
	})
}

func checkRolloutFlags(options rollout.Options) error {
	if options.HealthTimeout < 10*time.Second {
		return errors.New("--health-timeout must be 10s or more")
	}
	return nil
}

const rolloutVariable = "BOOTSMITH_ROLLOUT"

// provisioner runs the operator's command. The machine's details reach it only through its environment.
func (a *app) provisioner(command string) func(context.Context, rollout.Machine) error {
	return func(ctx context.Context, machine rollout.Machine) error {
		cmd := exec.CommandContext(ctx, "sh", "-c", command)
		// The command may have to clean up, as `arm --boot` ejects its image.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		if runtime.GOOS == "windows" {
			cmd = exec.CommandContext(ctx, "cmd", "/c", command)
		}
		cmd.WaitDelay = time.Minute
		node := machine.Node
		cmd.Env = append(os.Environ(), "BOOTSMITH_NODE="+node.Name, "BOOTSMITH_ROLES="+joinRoles(node.Roles), "BOOTSMITH_ADDRESS="+node.Address,
			"BOOTSMITH_SECOND_ADDRESS="+node.SecondAddress, "BOOTSMITH_MAC="+node.MAC, "BOOTSMITH_CONFIG="+machine.Config, "BOOTSMITH_USER_DATA="+machine.UserData,
			rolloutVariable+"="+machine.Rollout)
		cmd.Stdout, cmd.Stderr = a.stderr, a.stderr
		if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) { // that is a success, with a process left in the background
			return err
		}
		return nil
	}
}
