package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/strict"
)

type removeOptions struct {
	out     string
	force   bool
	timeout time.Duration
}

func (a *app) removeCommand() *cobra.Command {
	var options removeOptions
	cmd := &cobra.Command{
		Use:   "remove NODE",
		Short: "Drain a node, take it out of etcd and the cluster, and revoke its config",
		Long:  "Retire a node for good. cluster.yaml may still list it, or not. If this stops halfway, run it again.",
		Args:  cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: work(func(cmd *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.remove(cmd.Context(), c, strings.ToLower(names[0]), options) })
		}),
	}
	a.serverFlag(cmd)
	outFlag(cmd, &options.out)
	cmd.Flags().BoolVar(&options.force, "force", false, "go on although pods are not drained, or etcd would lose its quorum")
	cmd.Flags().DurationVar(&options.timeout, "timeout", 10*time.Minute, "how long to wait for pods to leave")
	return cmd
}

func (a *app) remove(ctx context.Context, c *cluster.Cluster, name string, options removeOptions) error {
	state, client, err := a.connect(c, options.timeout)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.Nodes, func(n cluster.Node) bool { return n.Name == name && !state.Renders(n) }) {
		return notOurs(name)
	}
	if slices.ContainsFunc(c.Pools, func(p cluster.Pool) bool { return p.Name == name }) {
		return fmt.Errorf("%s is a pool\n  Scale it to nothing, delete it from %s, and run `%s`", name, a.file, a.command("revoke "+name))
	}
	if state.Generations()[name] == 0 {
		return fmt.Errorf("%s has never had a config in this cluster\n  `%s` lists the nodes", strict.Quote(name), a.command("status"))
	}
	out, err := a.openOutput(options.out, state)
	if err != nil {
		return err
	}
	survey := client.Survey(ctx)
	if err := checkRemovable(survey, name, options.force); err != nil {
		return err
	}
	if err := a.catchUp(ctx, state, client); err != nil {
		return err
	}
	node, _ := survey.Node(name)
	if err := a.drain(ctx, client, node, options); err != nil {
		return err
	}

	state.MarkRunning()
	state.Retire(name)
	if err := state.Save(a.statePath()); err != nil {
		return err
	}
	batch := out.Begin()
	defer batch.Discard()
	changes, err := batch.Commit(c, state.Fingerprint(), func(node string) bool { return node != name })
	if err != nil {
		return err
	}
	a.reportFiles(report{outDir: a.beside(options.out, "out"), Changes: changes})
	if err := a.expel(ctx, client, state.Generations(), survey, name); err != nil {
		return fmt.Errorf("%w\n  Run this again to finish", err)
	}
	steps := []string{"Wipe or destroy the machine: it still has its keys, and could register again."}
	if node.Listed {
		steps = append(steps, "Delete "+name+" from "+a.file+".")
	}
	a.printSteps(append(steps, a.command("render")))
	return nil
}

func checkRemovable(survey live.Survey, name string, force bool) error {
	if !survey.API.Ready {
		return fmt.Errorf("no API server is ready: %s\n  Mend that first, or give --server", survey.API.Error)
	}
	if mayHave(survey, name, cluster.RoleControlPlane) && !otherControlPlane(survey, name, force) {
		return errors.New("no control plane other than " + name + " is Ready\n  Add or mend one first")
	}
	return checkEtcdWithout(survey, []string{name}, true, force)
}

func otherControlPlane(survey live.Survey, name string, evenDown bool) bool {
	return slices.ContainsFunc(survey.Nodes, func(n live.Node) bool {
		return n.Name != name && slices.Contains(n.Roles, cluster.RoleControlPlane) && (n.Ready || evenDown)
	})
}

func (a *app) drain(ctx context.Context, client *live.Client, node live.Node, options removeOptions) error {
	ctx, cancel := context.WithTimeout(ctx, options.timeout)
	defer cancel()
	a.stderr.printf("Draining %s. What its pods keep in local volumes is lost.\n", node.Name)
	err := client.Drain(ctx, node)
	if err != nil && !options.force {
		return fmt.Errorf("%s is cordoned, but not drained: %w\n  Make room for those pods and run this again, or add --force", node.Name, err)
	} else if err != nil {
		a.stderr.printf("warning: %v\n", err)
	}
	return nil
}

// expel leaves etcd last, as that may stop the API server in use.
func (a *app) expel(ctx context.Context, client *live.Client, generations map[string]int, survey live.Survey, name string) error {
	if err := a.clearWay(ctx, client, generations, survey, name); err != nil {
		return err
	}
	a.stdout.printf("%s: deleted its Node\n", name)
	switch _, isMember := survey.Etcd.Member(name); {
	case !survey.Etcd.HasQuorum && mayHave(survey, name, cluster.RoleEtcd):
		a.stderr.printf("warning: etcd does not answer from here, so if %s is a member, it still is.\n", name)
	case survey.Etcd.HasQuorum && isMember:
		if err := client.LeaveEtcd(ctx, name); err != nil {
			return err
		}
		a.stdout.printf("%s: left etcd\n", name)
	}
	return nil
}
