package ops

import (
	"context"
	"slices"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

type RotateOptions struct {
	rollout.Options
	// Keys lists some of lifecycle.RotatableKeys. If it is empty, a new rotation takes all, and one under way goes on.
	Keys []string
	// Yes skips the pause before the drop.
	Yes bool
	// Abandon turns back to the old keys.
	Abandon bool
	// RestartPods restarts every pod that may know only the old CA, and not just the add-ons.
	RestartPods bool
}

// An Outcome says how far RotateKeys got.
type Outcome int

const (
	unfinished Outcome = iota
	Paused
	Rotated
	Abandoned
)

// A rotation is one run of RotateKeys.
type rotation struct {
	*project.Project
	options RotateOptions
	// rollout is that of the present pass. Each needs a connection of its own, as the admin's certificates change.
	rollout       *rollout.Rollout
	tokensChecked bool
}

// RotateKeys replaces the cluster's keys in three passes. The state says which pass the configs are of, and a rollout
// brings the nodes to those. A pass ends only when a fresh plan finds nothing left to do, so any run resumes.
func RotateKeys(ctx context.Context, f *project.Folder, options RotateOptions) (outcome Outcome, err error) {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return outcome, err
	}
	defer p.Close()
	r := &rotation{Project: p, options: options}
	if err = r.checkRequest(); err == nil {
		err = r.catchUpWithCluster(ctx)
	}
	for outcome == unfinished && err == nil {
		if r.rollout, err = rollout.New(p, options.Options); err == nil {
			outcome, err = r.step(ctx)
			r.rollout.Close()
		}
	}
	return outcome, err
}

func (r *rotation) current() *lifecycle.Rotation { return r.Record().History.Rotation }

func (r *rotation) checkRequest() error {
	given := r.options.Keys
	asked := slices.DeleteFunc(lifecycle.RotatableKeys(), func(name string) bool { return len(given) > 0 && !slices.Contains(given, name) })
	r.options.Keys = asked
	switch under, members := r.current(), topology.Of(r.Cluster).EtcdMembers; {
	case r.Record().Adopted():
		return refusal.AdoptedCluster.For("", "this cluster was adopted, so bootsmith cannot change its control planes")
	case under == nil && r.options.Abandon:
		return refusal.NoRotation.For("", "no rotation is under way")
	case r.options.Abandon && under.UsesNewKeys() && slices.ContainsFunc(lifecycle.CAs(), r.hasExpiredStandby):
		return refusal.RotationUnderWay.For("", "an old CA has expired, so it is too late to go back")
	case under != nil && len(given) > 0 && !slices.Equal(asked, under.Keys):
		return refusal.RotationUnderWay.For("", "%s is not finished", under)
	case under == nil && slices.Contains(asked, lifecycle.EtcdCA) && len(members) == 1 && members[0].OnlyRunsEtcd():
		return refusal.SoleEtcdMember.For(members[0].Name,
			"%s only runs etcd, so it must be replaced to get a new etcd CA, and it is the only member", members[0].Name)
	}
	return nil
}

func (r *rotation) hasExpiredStandby(ca string) bool {
	standby := kube.FirstCertificate(r.Record().Keyring().Standby(ca))
	return standby != nil && !r.Now.Before(standby.NotAfter)
}

// catchUpWithCluster lets a copy of the state from an earlier pass go on, as it has all the keys. Once the old
// keys are being dropped, only the standby keys of such a copy reach the cluster.
func (r *rotation) catchUpWithCluster(ctx context.Context) error {
	if r.current() == nil || r.current().Pass == lifecycle.Drop {
		return nil
	}
	history, err := r.readKeyHistory(ctx, r.State)
	if err != nil {
		swapped, openErr := pki.Open(r.StateDir(), r.Cluster)
		if openErr != nil || lifecycle.Of(swapped).Keyring().SwapStandby() != nil {
			return openErr
		}
		history, _ = r.readKeyHistory(ctx, swapped) // the first step says why the cluster does not answer
	}
	moved, err := r.Record().CatchUpWithRotation(history)
	if moved && err == nil {
		r.Progress("The cluster is further than this copy of the state, which now follows it.")
		_, err = r.WriteConfigs(r.AllRendered(), project.None)
	}
	return err
}

func (r *rotation) readKeyHistory(ctx context.Context, state *pki.State) (lifecycle.KeyHistory, error) {
	client, err := live.New(r.Cluster, state, r.Connection(0))
	if err == nil {
		err = client.Connect(ctx)
	}
	if err != nil {
		return lifecycle.KeyHistory{}, err
	}
	return client.ReadKeyHistory(ctx)
}

// step takes the rotation to its next pass.
func (r *rotation) step(ctx context.Context) (Outcome, error) {
	pass := r.current()
	switch {
	case pass == nil:
		return unfinished, r.begin(ctx)
	case r.options.Abandon && !pass.Abandoned && pass.Pass == lifecycle.Drop:
		return unfinished, refusal.RotationUnderWay.For("", "some nodes may have dropped the old keys, so it is too late to go back")
	case r.options.Abandon && !pass.Abandoned:
		return unfinished, r.rollout.Run(ctx, rollout.EnterPass{Move: (*lifecycle.Record).AbandonRotation})
	}
	// Again, in case the last run was interrupted just after it had saved the state.
	if err := r.rollout.Run(ctx, rollout.EnterPass{}); err != nil {
		return unfinished, err
	}
	r.Changed("Going on with %s.", pass)
	nodes, err := r.converge(ctx)
	switch {
	case err != nil:
	case pass.Pass == lifecycle.Trust:
		err = r.finishTrust(ctx)
	case pass.Pass == lifecycle.Issue:
		err = r.finishIssue(ctx, nodes)
	case pass.Abandoned:
		return Abandoned, r.rollout.Run(ctx, rollout.EndRotation{Plan: nodes})
	default:
		return Rotated, r.rollout.Run(ctx, rollout.EndRotation{Plan: nodes})
	}
	if err != nil {
		return unfinished, err
	}
	if pass.Pass == lifecycle.Issue && !pass.Abandoned && !r.options.Yes {
		if r.Confirm == nil || !r.Confirm(ctx, "Drop the old keys now?") {
			return Paused, ctx.Err()
		}
		r.options.Yes = true
		return unfinished, nil // the nodes are looked at once more, as the answer may have taken hours
	}
	return unfinished, r.rollout.Run(ctx, rollout.EnterPass{Move: (*lifecycle.Record).NextPass})
}

// begin generates the new keys, once every node is there and has nothing else to change.
func (r *rotation) begin(ctx context.Context) error {
	if err := r.rollout.Lock(ctx); err != nil {
		return err
	}
	if pending, err := r.plan(ctx); err != nil {
		return err
	} else if !pending.IsEmpty() {
		return refusal.ChangesPending.For("", "the cluster differs from %s, and a rotation would apply that difference too", r.File)
	}
	if err := backupFirst(ctx, r.Project, r.rollout.Live); err != nil {
		return err
	}
	err := r.rollout.Run(ctx, rollout.EnterPass{Move: func(record *lifecycle.Record) error {
		return record.BeginRotation(r.options.Keys, r.Cluster.PKI.KeyAlgorithm, r.Now)
	}})
	if err == nil {
		r.Changed("Generated the new keys. Commit or back up %s and %s now: with those, anyone can finish this rotation.", r.StateDir(), r.Cluster.Lock.Path)
	}
	return err
}

// plan inspects every machine, and refuses if one cannot take part.
func (r *rotation) plan(ctx context.Context) (plan.Plan, error) {
	pending, err := r.rollout.Plan(ctx, rollout.Scope{ForRotation: true})
	var refusals refusal.Refusals
	for _, n := range pending.Nodes {
		reason := refusal.NodeMissesRotation
		if n.Pool != "" {
			reason = refusal.PoolMachineMissesRotation
		}
		switch provisions := n.Pool == "" && r.options.Provision != nil && r.current() != nil; {
		case n.Cost == plan.Replacement && !provisions:
			refusals = append(refusals, rollout.LeftOut(n)...)
		case n.Cost == plan.Unknown, n.Cost == plan.New && !provisions:
			refusals = append(refusals, reason.For(n.Name, "%s cannot get the new keys: %s", n.Name, n.Reason)...)
		}
	}
	if err == nil && len(refusals) > 0 {
		err = refusals[:min(len(refusals), maxRefusals)]
	}
	return pending, err
}

// A machine of a pool may join meanwhile, and a kubelet may renew its certificate.
const maxRounds = 4

// converge brings every machine to the current pass, and returns the plan that found nothing left to do.
func (r *rotation) converge(ctx context.Context) (plan.Plan, error) {
	for round := 1; ; round++ {
		pending, err := r.plan(ctx)
		if err != nil || pending.IsEmpty() {
			return pending, err
		}
		outdated := slices.IndexFunc(pending.Nodes, func(n plan.Node) bool { return n.Cost != plan.Unchanged })
		drains := slices.ContainsFunc(pending.Nodes, func(n plan.Node) bool { return n.Cost.Drains() })
		switch {
		// The controller manager's flags are the only cluster-wide setting that a rotation changes.
		case drains || slices.ContainsFunc(pending.Cluster, func(name string) bool { return name != nodespec.StoredKubeadm }):
			return pending, refusal.ChangesPending.For("", "%s has changes that are no part of the rotation", r.File)
		case round >= maxRounds && outdated >= 0:
			name := pending.Nodes[outdated].Name
			return pending, refusal.RolloutStopped.For(name, "%s keeps differing from its config; `bootsmith apply --dry-run` shows how", name)
		}
		if err := carryOut(ctx, r.Project, r.rollout, pending); err != nil {
			return pending, err
		}
	}
}
