package ops

import (
	"context"
	"fmt"
	"io"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

// Reboot drains, reboots and waits for each of the machines in turn.
func Reboot(ctx context.Context, f *project.Folder, names []string, options rollout.Options) error {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return err
	}
	defer p.Close()
	machines, _, err := reachableMachines(ctx, p, names...)
	if err != nil {
		return err
	}
	var actions []rollout.Action
	for _, machine := range machines {
		actions = append(actions, rollout.Reboot{Machine: machine})
	}
	return rollout.Run(ctx, p, options, actions...)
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
	machines, client, err := reachableMachines(ctx, p, options.Node)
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

// reachableMachines finds machines on which a helper pod can run.
func reachableMachines(ctx context.Context, p *project.Project, names ...string) (machines []live.Node, _ *live.Client, _ error) {
	client, survey, err := p.Survey(ctx)
	if err != nil {
		return nil, nil, err
	} else if !survey.API.Ready {
		return nil, nil, refusal.NoAPIServer(survey.API.Error)
	}
	for _, name := range names {
		machine, found := survey.Node(strings.ToLower(name))
		switch {
		case !found:
			return nil, nil, unknownMachine(survey, name)
		case nodespec.OnlyRunsEtcd(cluster.Node{Roles: machine.Roles}):
			return nil, nil, refusal.HostOnlyRunsEtcd.For(machine.Name, "%s only runs etcd, so it has no Node through which to reach it", machine.Name)
		case !machine.MayRunPods():
			return nil, nil, refusal.NodeUnreachable.For(machine.Name, "cannot reach %s: %s", machine.Name, machine.Reason)
		}
		machines = append(machines, machine)
	}
	return machines, client, nil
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
