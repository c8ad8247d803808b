package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
)

func (a *app) upgradeCommand() *cobra.Command {
	var options ops.UpgradeOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Upgrade to the Kubernetes version and OS image in cluster.yaml, one machine at a time",
		Long: "Check the version skew, and list the machines that still have to be replaced, in order.\n" +
			"With --next, drain the first of those machines and write its new config. Then\n" +
			"reprovision it, run `bootsmith wait`, and repeat. You can stop at any point.",
		Example: "  bootsmith upgrade\n  bootsmith upgrade --next",
		Args:    cobra.NoArgs,
		RunE: runE(func(ctx context.Context, _ []string) error {
			switch result, err := ops.Upgrade(ctx, a.folder, options); {
			case err != nil:
				return err
			case result.Taken:
				a.printUpgradeStep(result.Plan.NextStep, result.Rendered)
			case asJSON:
				a.stdout.json(result.Plan)
			default:
				a.printUpgradePlan(result.Plan)
			}
			return nil
		}),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	drainFlags(cmd, &options.Options, "with --next, upgrade the node even though it is not drained, or its pool has shrunk")
	cmd.Flags().BoolVar(&options.Next, "next", false, "drain the next machine and write its new config")
	cmd.Flags().BoolVar(&options.Offline, "offline", false, "do not contact the cluster, and plan from the state alone")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print {kubernetes, live, steps, addons, next, done}")
	cmd.MarkFlagsMutuallyExclusive("next", "offline")
	cmd.MarkFlagsMutuallyExclusive("next", "json")
	return cmd
}

func (a *app) printUpgradeStep(step plan.Step, r project.Rendered) {
	if step.Pool == "" {
		a.printSteps([]string{"Power off " + step.Node + ", and wipe or replace it."}, a.bootSteps(r, "the new "+step.Node, "."), []string{a.command("wait"), a.command("upgrade --next")})
		return
	}
	a.printSteps(a.publishSteps(r), []string{
		"Give the pool " + step.Pool + " the new config in its instance template, if you have not yet.",
		"Delete the machine " + step.Node + ", and wait until the pool's new machine has joined.", a.command("upgrade --next"),
	})
}

func (a *app) printUpgradePlan(upgrade plan.Upgrade) {
	rows, addonsRow := [][]string{{"NODE", "ROLES", "RUNS", "UPGRADE"}}, 1
	for _, step := range upgrade.Steps {
		roles := joinRoles(step.Roles)
		if step.Pool != "" {
			roles += " (pool " + step.Pool + ")"
		}
		if rows = append(rows, []string{step.Node, roles, step.Runs, strings.TrimSuffix(string(step.Status)+": "+step.Reason, ": ")}); step.Tier < plan.WorkerTier {
			addonsRow++
		}
	}
	if status := "follow the last control plane"; upgrade.HasAddons {
		if upgrade.Live && !upgrade.AddonsBehind {
			status = string(plan.Done)
		}
		rows = slices.Insert(rows, addonsRow, []string{"-", "kube-proxy, CoreDNS", cmp.Or(upgrade.Addons, "unknown"), status})
	}
	switch a.stdout.table(rows); {
	case upgrade.Done:
		a.stdout.printf("\nNothing is left to upgrade: %s is at Kubernetes %s.\n", upgrade.ClusterName, upgrade.Kubernetes)
	case len(upgrade.Blocked) > 0:
		a.stdout.printf("\n%s\n", a.describe(upgrade.Blocked[0]))
	default:
		a.printSteps([]string{a.command("backup"), a.command("upgrade --next")})
	}
}
