package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/topology"
)

type replaceOptions struct {
	out            string
	offline, force bool
}

func (a *app) replaceCommand() *cobra.Command {
	var options replaceOptions
	cmd := &cobra.Command{
		Use:   "replace NODE",
		Short: "Give a dead node new keys and a config that can only join",
		Long: "Write a new config for a node, and revoke its old one. If the new machine has another address or MAC,\n" +
			"put that in cluster.yaml first. What the old machine kept in local volumes is lost.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: work(func(cmd *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.replace(cmd.Context(), c, names[0], options) })
		}),
	}
	a.serverFlag(cmd)
	outFlag(cmd, &options.out)
	cmd.Flags().BoolVar(&options.offline, "offline", false, "do not ask the cluster; wait revokes the old config later")
	cmd.Flags().BoolVar(&options.force, "force", false, "go on although the node is healthy, or etcd would lose its quorum")
	return cmd
}

func (a *app) replace(ctx context.Context, c *cluster.Cluster, name string, options replaceOptions) error {
	picked, err := a.pick(c, []string{name})
	if err != nil {
		return err
	}
	node := picked[0]
	state, client, err := a.connect(c, 0)
	if err != nil {
		return err
	}
	if node.Pool {
		return fmt.Errorf("%s is a pool, whose machines the cloud replaces\n  For a new config, run `%s`", node.Name, a.command("rotate "+node.Name))
	} else if !state.Renders(node) {
		return notOurs(node.Name)
	}
	if state.Generations()[node.Name] == 0 {
		return a.neverRendered(node.Name)
	}
	if node.Has(cluster.RoleEtcd) && len(topology.Of(c).EtcdMembers) == 1 {
		return soleMember(node.Name)
	}
	var survey live.Survey
	if !options.offline {
		survey = client.Survey(ctx)
		if err := a.checkReplaceable(survey, node.Name, options.force); err != nil {
			return err
		}
	}
	r, err := a.reissue(ctx, c, state, client, survey, node.Name, options.out)
	if err != nil {
		return err
	}
	a.warnOfVersion(r)
	a.stderr.printf("warning: what %s kept in local volumes is lost with its disk.\n", node.Name)
	if options.offline {
		a.stdout.printf("Left undone: nothing checked that %s is dead or that etcd keeps its quorum, its Node was not deleted,\n"+
			"and its old config still works until `%s` reaches the API.\n", node.Name, a.command("wait"))
	}
	a.printSteps(append([]string{"Power off the old " + node.Name + ", if it still runs."},
		append(r.bootSteps("the new "+node.Name, "."), a.command("wait"))...))
	return nil
}

// reissue gives a node its next config and, if the survey has an API, shuts the last one out.
func (a *app) reissue(ctx context.Context, c *cluster.Cluster, state *keyring.State, client *live.Client, survey live.Survey, name, out string) (report, error) {
	if survey.API.Ready {
		if err := a.catchUp(ctx, state, client); err != nil {
			return report{}, err
		}
	}
	markSeen(state, survey)
	member, _ := survey.Etcd.Member(name)
	state.Supersede(name, member.ID)
	r, err := a.writeConfigs(c, state, rendered(state, c.Configured()), out)
	if err != nil {
		return r, err
	}
	if a.reportFiles(r); survey.API.Ready {
		if err := a.clearWay(ctx, client, state.Generations(), survey, name); err != nil {
			return r, fmt.Errorf("%w\n  The new config is good, and `%s` revokes the old one", err, a.command("wait"))
		}
	}
	return r, nil
}

func soleMember(name string) error {
	return fmt.Errorf("%s is the only etcd member, so the cluster's data would go with it\n"+
		"  While it runs, add two members first. If it is dead, run `bootsmith restore` on a backup, or start again with `bootsmith refound --force`", name)
}

func (a *app) checkReplaceable(survey live.Survey, name string, force bool) error {
	if !survey.API.Ready {
		return fmt.Errorf("no API server is ready: %s\n  Give --server, or go on unchecked with --offline. If no cluster ever formed, use `%s` instead",
			survey.API.Error, a.command("refound"))
	}
	if err := checkEtcdWithout(survey, []string{name}, false, force); err != nil {
		return err
	}
	if node, _ := survey.Node(name); node.Ready && !force {
		return fmt.Errorf("%s is healthy\n  Check the name. To replace it anyway, drain it and add --force", name)
	}
	return nil
}

// mayHave allows that a node which cluster.yaml no longer lists had any role.
func mayHave(survey live.Survey, name string, role cluster.Role) bool {
	node, _ := survey.Node(name)
	return !node.Listed && !survey.Etcd.Foreign || slices.Contains(node.Roles, role)
}

// checkEtcdWithout refuses to cost etcd its quorum. A node that is replaced
// stays a voting member until its successor comes; one that is removed does not.
func checkEtcdWithout(survey live.Survey, names []string, removed, force bool) error {
	voters, healthy := survey.Etcd.Voters(names...)
	all, _ := survey.Etcd.Voters()
	needed := survey.Etcd.Quorum
	if removed {
		needed = voters/2 + 1
	}
	switch {
	case all == 1 && voters == 0:
		return soleMember(names[0])
	case force:
	case !survey.Etcd.HasQuorum && mayHave(survey, names[0], cluster.RoleEtcd):
		return errors.New("cannot tell whether etcd keeps its quorum, as no member answers through one\n  Run this where port 2379 can be reached, or add --force")
	case voters < all && healthy < needed:
		return fmt.Errorf("without %s, etcd would have %s and need %d\n  Mend the others first (`bootsmith status` shows them), or add --force",
			strings.Join(names, " and "), plural(healthy, "healthy member"), needed)
	}
	return nil
}

// clearWay shuts the old machine out, and removes what would hold up another.
func (a *app) clearWay(ctx context.Context, client *live.Client, generations map[string]int, survey live.Survey, name string) error {
	revoked, err := client.Revoke(ctx, generations)
	a.stdout.list("", revoked)
	if err != nil {
		return err
	}
	if err := client.DeleteNode(ctx, name); err != nil || !survey.Etcd.HasQuorum {
		return err
	}
	return client.DropAbandonedLearners(ctx)
}
