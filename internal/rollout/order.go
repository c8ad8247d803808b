package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/topology"
)

// Actions turns a plan into its actions, in order. leftOut has a refusal for each machine that none of them changes.
func (r *Rollout) Actions(p *plan.Plan) (actions []Action, leftOut refusal.Refusals) {
	var givenUp, controlPlanes, workers []Action
	together, members := inParallel{}, topology.Of(r.p.Cluster).EtcdMembers
	tried, hasWiped := sets.New[string](), false
	for i, n := range p.Nodes {
		var steps []Action
		// Each control plane is its own canary, and so is the first worker that gets each kind of change.
		isCanary := n.Cost.InPlace() && (n.Tier() < plan.WorkerTier || !tried.Has(n.TrialKey()))
		switch provisions := n.Pool == "" && r.options.Provision != nil; {
		case n.Cost.InPlace():
			steps = []Action{update{shown: n, canary: isCanary}}
		case n.Cost == plan.Replacement && len(members) == 1 && members[0].Name == n.Name:
			leftOut = append(leftOut, refusal.SoleEtcdMemberUpgrade.For(n.Name,
				"%s is the only etcd member, so it takes a backup and a restore to replace it: %s", n.Name, n.Reason)...)
		case provisions && (n.Cost == plan.New || n.AwaitsBoot):
			steps = []Action{provision{node: n.Source, premise: machineIsEmpty}}
		case provisions && n.Cost == plan.Replacement:
			if !hasWiped {
				steps, hasWiped = proveNewest(p.Nodes, i), true
			}
			steps = append(steps, &Replace{Node: n.Source, inPlan: true}, provision{node: n.Source})
		case n.Cost != plan.Unchanged:
			leftOut = append(leftOut, LeftOut(n)...)
		}
		switch {
		// The gate counts its member as down, so no other member can change before it. A worker cannot get ahead of an upgrade.
		case n.GivenUp && n.Member.ID != "" && (n.Tier() < plan.WorkerTier || p.Version == nil):
			givenUp = append(givenUp, steps...)
		// One that becomes a worker must not be left as the only API server of the old version.
		case n.Tier() < plan.WorkerTier, n.Live.IsControlPlane():
			controlPlanes = append(controlPlanes, steps...)
		case isCanary:
			tried.Insert(n.TrialKey())
			workers, together.canaries = append(workers, steps...), append(together.canaries, n.Live)
		case n.Cost.InPlace() && reachOf(n.Live) == oneWorker && n.Member.ID == "":
			together.updates = append(together.updates, update{shown: n})
		default:
			workers = append(workers, steps...)
		}
	}
	for _, uncompared := range p.Uncompared {
		leftOut = append(leftOut, refusal.Unfinished.For("", "%s", uncompared)...)
	}
	if changes := only(p.Objects, nodespec.RBAC, plan.Create, plan.Update); len(changes) > 0 {
		actions = append(actions, applyRBAC{changes: changes})
	}
	if len(p.Certify) > 0 {
		actions = append(actions, certifyKubelets{names: p.Certify})
	}
	actions = slices.Concat(actions, givenUp, imagePinActions(p), controlPlanes)
	if !r.p.Record().Adopted() && (len(workers) > 0 || p.Version != nil) {
		actions = append(actions, awaitControlPlanes{})
	}
	if slices.ContainsFunc(p.Cluster, func(name string) bool { return name != nodespec.RBAC }) {
		actions = append(actions, applyComponents{p})
	}
	return append(append(actions, workers...), together), leftOut
}

// LeftOut says why a machine is not changed in place.
func LeftOut(n plan.Node) refusal.Refusals {
	switch {
	case n.Cost == plan.Unknown:
		return whyUnknown(n).For(n.Name, "%s was not changed: %s", n.Name, n.Reason)
	case n.Pool != "":
		return refusal.PoolMachineOutdated.For(n.Pool, "%s must be replaced: %s", n.Name, n.Reason)
	}
	return refusal.NotApplied.For(n.Name, "%s must be provisioned: %s", n.Name, n.Reason)
}

func whyUnknown(n plan.Node) refusal.Reason {
	switch {
	case n.HasUnverifiedKubelet():
		return refusal.KubeletUnverified
	case n.Live.Registered() || n.Live.Bootstrap != nil:
		return refusal.NodeUnreachable
	case n.Tier() == plan.EtcdTier:
		return refusal.MachineInUse
	}
	return refusal.NodeMissing
}

// inParallel runs up to MaxUnavailable of its updates at once, each through the gate. After a failure, those under way finish.
type inParallel struct {
	updates []update
	// canaries have had the same changes, which may take longer to break a node than it was watched for.
	canaries []live.Node
}

// If this many more have no pod network either, the cluster has none.
const extraCanaries = 2

func (inParallel) impact() impact { return impact{reach: filesOnly} }

func (a inParallel) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	// A canary whose pod network was already broken has proven nothing of that, so the next worker is one too.
	var rest []update
	tries := map[string]int{}
	for _, next := range a.updates {
		key := next.shown.TrialKey()
		if _, unproven := r.unproven.Load(key); !unproven || tries[key] == extraCanaries {
			rest = append(rest, next)
			continue
		}
		tries[key]++
		if err := r.Run(ctx, update{shown: next.shown, canary: true}); err != nil {
			return err
		}
	}
	group := r.newNodeGroup(ctx)
	for i, action := range rest {
		group.start(ctx, func() error {
			// One canary for each action keeps this cheap when there are many of both.
			if err := r.checkCanary(ctx, a.canaries[i%len(a.canaries)]); err != nil {
				return err
			}
			return r.Run(ctx, action)
		})
	}
	return group.wait()
}

func (r *Rollout) checkCanary(ctx context.Context, before live.Node) error {
	// The gate tells of an API server that does not answer.
	if now, err := r.Live.Refresh(ctx, before); err == nil && before.ReportsReady() && !now.ReportsReady() {
		return refusal.RolloutStopped.For(before.Name, "%s has had the change, and is no longer Ready", before.Name)
	}
	return nil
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
	stored, err := r.Live.StoredVersion(ctx)
	if err != nil {
		return err
	}
	for _, machine := range survey.Nodes {
		mayServe := slices.Contains(machine.Roles, cluster.RoleControlPlane) && !r.p.Record().IsYetToCome(machine.Name)
		if stored != target && mayServe && !machine.Registered() {
			return refusal.NodeMissing.For(machine.Name,
				"the control plane %s has no Node, so nothing shows that it has Kubernetes %s, as it must before the workers do", machine.Name, target)
		}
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

// Save writes the state and the configs. It is an Action, because the files must not go ahead of a lost Lease.
type Save struct{ additive }

func (Save) run(_ context.Context, r *Rollout, _ live.Survey) error {
	_, err := r.p.WriteConfigs(r.p.AllRendered(), project.None)
	return err
}
