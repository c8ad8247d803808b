package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout/internal/change"
	"example.com/bootsmith/internal/topology"
)

// Actions turns a plan into its actions, in order. leftOut has a refusal for each machine that none of them changes.
func (r *Rollout) Actions(p *plan.Plan) (actions []Action, leftOut refusal.Refusals) {
	var controlPlanes, workers []Action
	together, members := inParallel{}, topology.Of(r.p.Cluster).EtcdMembers
	for _, n := range p.Nodes {
		var steps []Action
		switch provisions := n.Pool == "" && r.options.Provision != nil; {
		case n.Cost.InPlace():
			steps = []Action{update{n}}
		case n.Cost == plan.Replacement && len(members) == 1 && members[0].Name == n.Name:
			leftOut = append(leftOut, refusal.SoleEtcdMemberUpgrade.For(n.Name,
				"%s is the only etcd member, so it takes a backup and a restore to replace it: %s", n.Name, n.Reason)...)
		case provisions && (n.Cost == plan.New || n.AwaitsBoot):
			steps = []Action{provision{node: n.Source, premise: machineIsEmpty}}
		case provisions && n.Cost == plan.Replacement:
			steps = []Action{&Replace{Node: n.Source, inPlan: true}, provision{node: n.Source}}
		case n.Cost != plan.Unchanged:
			leftOut = append(leftOut, LeftOut(n)...)
		}
		switch {
		case n.Tier() < plan.WorkerTier:
			controlPlanes = append(controlPlanes, steps...)
		// The first worker is the canary.
		case len(workers) > 0 && n.Cost.InPlace() && reachOf(n.Live) == oneWorker && n.Member.ID == "":
			together = append(together, steps...)
		default:
			workers = append(workers, steps...)
		}
	}
	isRBAC := func(name string) bool { return name == nodespec.RBAC }
	others := slices.DeleteFunc(slices.Clone(p.Cluster), isRBAC)
	// Even with no component to apply, the record must be made while the control plane has the files that it is made from.
	if p.Leader != nil && (len(others) < len(p.Cluster) || p.Applied.Objects == nil) {
		actions = append(actions, applyComponents{plan: p, names: p.Cluster[:len(p.Cluster)-len(others)]})
	}
	actions = append(actions, controlPlanes...)
	if !r.p.Record().Adopted() && (len(workers) > 0 || slices.Contains(others, nodespec.Version)) {
		actions = append(actions, awaitControlPlanes{})
	}
	if len(others) > 0 {
		actions = append(actions, applyComponents{plan: p, names: others})
	}
	return append(append(actions, workers...), together), leftOut
}

// LeftOut says why a machine is not changed in place.
func LeftOut(n plan.Node) refusal.Refusals {
	switch {
	case n.Cost == plan.Unknown && !n.Live.Registered() && n.Live.Bootstrap == nil:
		return refusal.MachineInUse.For(n.Name, "%s was not changed: %s", n.Name, n.Reason)
	case n.Cost == plan.Unknown:
		return refusal.NodeUnreachable.For(n.Name, "%s was not changed: %s", n.Name, n.Reason)
	case n.Pool != "":
		return refusal.PoolMachineOutdated.For(n.Pool, "%s must be replaced: %s", n.Name, n.Reason)
	}
	return refusal.NotApplied.For(n.Name, "%s must be provisioned: %s", n.Name, n.Reason)
}

// inParallel runs up to MaxUnavailable of its actions at once, each through the gate. After a failure, those under way finish.
type inParallel []Action

func (inParallel) impact() impact { return impact{reach: filesOnly} }

func (actions inParallel) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(r.options.MaxUnavailable)
	for _, action := range actions {
		group.Go(func() error {
			if failed.Err() != nil {
				return ctx.Err()
			}
			return r.Run(ctx, action)
		})
	}
	return group.Wait()
}

// awaitControlPlanes keeps the add-ons and the workers from getting ahead of any API server.
type awaitControlPlanes struct{ routine }

func (awaitControlPlanes) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	target := r.p.Cluster.Kubernetes.Version
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	isUpgraded := func(machine live.Node) error {
		if machine.IsControlPlane() && kube.Release(machine.Version) != target {
			return fmt.Errorf("it runs %s", machine.Version)
		}
		return nil
	}
	for _, machine := range survey.Nodes {
		if isUpgraded(machine) == nil {
			continue
		}
		if err := r.Live.AwaitNode(ctx, machine, isUpgraded); err != nil {
			return refusal.RolloutStopped.For(machine.Name,
				"the control plane %s must have Kubernetes %s before the add-ons and the workers do: %v", machine.Name, target, err)
		}
	}
	return nil
}

// applyComponents brings cluster-wide components up to date, through the plan's leader.
type applyComponents struct {
	routine
	plan  *plan.Plan
	names []string
}

func (a applyComponents) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	host, applied := r.host(a.plan.Leader.Live), &a.plan.Applied
	defer host.Close()
	if applied.Objects == nil {
		if err := host.ListObjects(ctx, applied); err != nil && ctx.Err() == nil {
			r.p.Warn("some objects of the earlier manifests could not be listed, so they will never be pruned: %v", err)
		}
		if err := r.cluster.WriteRecord(ctx, live.AppliedRecord, applied); err != nil {
			return err
		}
	}
	spec, err := r.describer.Spec(a.plan.Leader.Source)
	if err != nil {
		return err
	}
	applier := change.Applier{Host: host, Spec: spec, Record: applied, Deadline: r.options.Timeout, Changed: r.p.Changed, Warn: r.p.Warn}
	for _, name := range a.names {
		if err := r.checkLease(ctx, wholeCluster); err != nil {
			return err
		}
		r.p.Progress("Applying %s, for up to %s.", name, r.options.Timeout)
		if name == nodespec.Charts && slices.Contains(a.names, nodespec.Manifests) {
			_ = applier.Apply(ctx, nodespec.Manifests) // a chart may need them; one that needs a chart's CRD gets its turn next
		}
		if err := errors.Join(applier.Apply(ctx, name), r.cluster.WriteRecord(ctx, live.AppliedRecord, applied)); err != nil {
			return refusal.RolloutStopped.For("", "cannot apply %s: %v", name, err)
		}
		r.p.Changed("%s: applied", name)
	}
	return nil
}

// Save writes the state and the configs. It is an Action, because the files must not go ahead of a lost Lease.
type Save struct{ additive }

func (Save) run(_ context.Context, r *Rollout, _ live.Survey) error {
	_, err := r.p.WriteConfigs(r.p.AllRendered(), project.None)
	return err
}
