package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/internal/upgrade"
)

type upgradeOptions struct {
	removeOptions
	next, offline, asJSON bool
}

// upgradePlan is the JSON of `upgrade --json`.
type upgradePlan struct {
	Kubernetes string `json:"kubernetes"`
	// Live is false if the plan comes from the state alone.
	Live  bool           `json:"live"`
	Steps []upgrade.Step `json:"steps"`
	// Addons is the release that kube-proxy, CoreDNS and kubeadm's stored config are for.
	Addons string `json:"addons,omitempty"`
	Next   string `json:"next,omitempty"`
	Done   bool   `json:"done"`
}

func (a *app) upgradeCommand() *cobra.Command {
	var options upgradeOptions
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Take the cluster to cluster.yaml's Kubernetes and OS image, one machine at a time",
		Long: "Check the skew, and show which machines are still to be replaced, in order. With --next, drain the first of\n" +
			"them and write its new config; provision it again, run wait, and repeat. You may stop at any point.",
		Args: cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.upgrade(cmd.Context(), c, options) })
		}),
	}
	a.serverFlag(cmd)
	outFlag(cmd, &options.out)
	cmd.Flags().BoolVar(&options.next, "next", false, "take the next step")
	cmd.Flags().BoolVar(&options.force, "force", false, "with --next, go on although pods are not drained")
	cmd.Flags().DurationVar(&options.timeout, "timeout", 10*time.Minute, "how long to wait for pods to leave")
	cmd.Flags().BoolVar(&options.offline, "offline", false, "do not ask the cluster, and plan from the state alone")
	cmd.Flags().BoolVar(&options.asJSON, "json", false, "print {kubernetes, live, steps, addons, next, done}")
	cmd.MarkFlagsMutuallyExclusive("next", "offline")
	cmd.MarkFlagsMutuallyExclusive("next", "json")
	return cmd
}

func (a *app) upgrade(ctx context.Context, c *cluster.Cluster, options upgradeOptions) error {
	state, client, err := a.connect(c, options.timeout)
	if err != nil {
		return err
	}
	var survey live.Survey
	if !options.offline {
		survey = client.Survey(ctx)
	}
	plan := upgradePlan{Kubernetes: c.Kubernetes.Version, Live: survey.API.Ready}
	switch {
	case plan.Live:
		if plan.Addons, err = a.learn(ctx, state, client, survey); err != nil {
			return err
		}
	case options.next:
		return fmt.Errorf("no API server is ready: %s\n  Mend that first, or give --server", survey.API.Error)
	case !options.offline:
		a.stderr.printf("warning: no API server is ready, so this plan comes from the state alone: %s\n", survey.API.Error)
	}
	if err := upgrade.CheckSkew(c, state, survey); err != nil {
		return err
	}
	plan.Steps = upgrade.Plan(c, state, survey)
	step, pending := upgrade.Next(plan.Steps)
	plan.Next, plan.Done = step.Node, !pending && !plan.addonsLag(state)
	if options.next && !plan.Done {
		return a.upgradeNext(ctx, c, state, client, survey, plan, options)
	}
	a.warn(download.Unpinned(c))
	if options.asJSON {
		a.stdout.json(plan)
	} else {
		a.printUpgrade(c, state, plan)
	}
	return nil
}

func (p upgradePlan) addonsLag(state *keyring.State) bool {
	return p.Live && !state.Adopted() && kube.CompareVersions(p.Addons, p.Kubernetes) < 0
}

// learn records what the cluster runs, even if the upgrade is then refused.
func (a *app) learn(ctx context.Context, state *keyring.State, client *live.Client, survey live.Survey) (addons string, err error) {
	markSeen(state, survey)
	if err := state.Save(a.statePath()); err != nil {
		return "", err
	}
	return client.StoredVersion(ctx)
}

func (a *app) printUpgrade(c *cluster.Cluster, state *keyring.State, plan upgradePlan) {
	rows := [][]string{{"NODE", "ROLES", "RUNS", "UPGRADE"}}
	add := func(steps []upgrade.Step) {
		for _, step := range steps {
			roles, status := joinRoles(step.Roles), string(step.Status)
			if step.Pool != "" {
				roles += " (pool " + step.Pool + ")"
			}
			if step.Reason != "" {
				status += ": " + step.Reason
			}
			rows = append(rows, []string{step.Node, roles, step.Runs, status})
		}
	}
	leading := len(slices.DeleteFunc(slices.Clone(plan.Steps), func(s upgrade.Step) bool { return !s.Leads() }))
	if add(plan.Steps[:leading]); !state.Adopted() {
		status := "follow the last control plane"
		if plan.Live && !plan.addonsLag(state) {
			status = string(upgrade.Done)
		}
		rows = append(rows, []string{"-", "kube-proxy, CoreDNS", cmp.Or(plan.Addons, "unknown"), status})
	}
	add(plan.Steps[leading:])
	a.stdout.table(rows)
	switch step, _ := upgrade.Next(plan.Steps); {
	case plan.Done:
		a.stdout.printf("\nNothing is left to upgrade: %s is at Kubernetes %s.\n", c.Name, plan.Kubernetes)
	case step.Status == upgrade.Waiting:
		a.printSteps([]string{"Provision " + step.Node + " from its new config, if you have not.", a.command("wait"), a.command("upgrade --next")})
	case isSoleMember(c, step):
		a.stdout.printf("\n%v\n", a.soleMemberUpgrade(step.Node))
	default:
		a.printSteps([]string{a.command("backup"), a.command("upgrade --next")})
	}
}

func isSoleMember(c *cluster.Cluster, step upgrade.Step) bool {
	return slices.Contains(step.Roles, cluster.RoleEtcd) && len(topology.Of(c).EtcdMembers) == 1
}

func (a *app) soleMemberUpgrade(name string) error {
	return errors.New(name + " is the only etcd member, so it goes through a backup, and the API is down meanwhile\n" +
		"  Run `" + a.command("backup") + "`, then `" + a.command("restore FILE --force --url URL") + "`, and go on here")
}
