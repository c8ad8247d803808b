package ops

import (
	"context"
	"fmt"
	"io"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

// Reboot drains, reboots and waits for each of the machines in turn. With no names, it takes those on which an
// OS update waits for a reboot.
func Reboot(ctx context.Context, f *project.Folder, names []string, options rollout.Options) error {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return err
	}
	defer p.Close()
	_, survey, err := surveyWithAPI(ctx, p)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		names = pendingReboots(p, survey)
	}
	machines, err := reachableMachines(survey, names...)
	if err != nil || len(machines) == 0 {
		return err
	}
	var actions []rollout.Action
	for _, machine := range machines {
		actions = append(actions, rollout.Reboot{Machine: machine})
	}
	return rollout.Run(ctx, p, options, actions...)
}

// pendingReboots names the nodes on which an update waits, and tells of those that it cannot speak for.
func pendingReboots(p *project.Project, survey live.Survey) (pending []string) {
	var unknown, cordoned []string
	for _, node := range survey.Nodes {
		switch system := node.ReportedOS(); {
		case system == nil || system.Updates == live.UpdatesUnknown:
			unknown = append(unknown, node.Name)
		case system.RebootRequired:
			pending = append(pending, node.Name)
		case node.CordonedForRollout():
			cordoned = append(cordoned, node.Name)
		}
	}
	if len(unknown) > 0 {
		p.Warn("cannot tell whether an update waits on %s. `bootsmith status` shows what each node reports.", words.Some(unknown))
	}
	if len(cordoned) > 0 {
		p.Warn("an earlier rollout has left %s cordoned. `bootsmith apply` finishes that.", words.Some(cordoned))
	}
	if len(pending) == 0 {
		p.Changed("No node reports an update that waits for a reboot.")
	} else {
		p.Progress("An update waits for a reboot on %s.", words.Some(pending))
	}
	return pending
}

type LogsOptions struct {
	// Name is a systemd unit, a control plane component, "bootsmith" or "kernel".
	Node, Name       string
	Lines            int
	Follow, MakeRoom bool
}

func Logs(ctx context.Context, f *project.Folder, options LogsOptions, to io.Writer) error {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return err
	}
	defer p.Close()
	client, survey, err := surveyWithAPI(ctx, p)
	if err != nil {
		return err
	}
	machines, err := reachableMachines(survey, options.Node)
	if err != nil {
		return err
	}
	logs := client.Logs(machines[0], options.MakeRoom)
	defer logs.Close()
	if _, err := logs.Copy(ctx, to, options.Name, options.Lines, options.Follow); err != nil && (ctx.Err() == nil || !options.Follow) {
		return fmt.Errorf("%s: %w", machines[0].Name, err)
	}
	return nil
}

func surveyWithAPI(ctx context.Context, p *project.Project) (*live.Client, live.Survey, error) {
	client, survey, err := p.Survey(ctx)
	if err == nil && !survey.API.Ready {
		err = refusal.NoAPIServer(survey.API.Error)
	}
	return client, survey, err
}

// reachableMachines finds machines on which a helper pod can run.
func reachableMachines(survey live.Survey, names ...string) (machines []live.Node, _ error) {
	for _, name := range names {
		machine, found := survey.Node(strings.ToLower(name))
		switch {
		case !found:
			return nil, unknownMachine(survey, name)
		case (cluster.Node{Roles: machine.Roles}).OnlyRunsEtcd():
			return nil, refusal.HostOnlyRunsEtcd.For(machine.Name, "%s only runs etcd, so it has no Node through which to reach it", machine.Name)
		case !machine.MayRunPods():
			return nil, refusal.NodeUnreachable.For(machine.Name, "cannot reach %s: %s", machine.Name, machine.Reason)
		}
		machines = append(machines, machine)
	}
	return machines, nil
}

func unknownMachine(survey live.Survey, name string) error {
	var known []string
	for _, node := range survey.Nodes {
		known = append(known, node.Name)
	}
	if meant := strictyaml.Nearest(name, known); meant != "" {
		return refusal.MisspeltNode.For(meant, "the cluster has no node %s", strictyaml.Quote(name))
	}
	return refusal.NeverInCluster.For(name, "the cluster has no node %s", strictyaml.Quote(name))
}
