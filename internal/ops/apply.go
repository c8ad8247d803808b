package ops

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/ops/apply"
)

// ApplyOptions configures Apply.
type ApplyOptions struct {
	DrainOptions
	// Nodes lists the nodes, pools and pool machines to change. If it is empty, all are changed, and so are the cluster-wide components.
	Nodes       []string
	DryRun, Yes bool
	// MaxUnavailable is how many workers change at once, after the first.
	MaxUnavailable int
	// HealthTimeout is how long a node waits for each of its components before it rolls back.
	HealthTimeout time.Duration
	// Provision, if it is not nil, makes a machine boot from its config. It returns without waiting for that.
	Provision func(ctx context.Context, machine Provisioning) error
	// Show is given the plan before anything changes.
	Show func(apply.Plan)
}

// A rollout of thousands of nodes can take this long.
const rolloutLifetime = 7 * 24 * time.Hour

// Apply brings the running cluster to cluster.yaml. It keeps no progress of its own: each run plans from the live cluster.
func Apply(ctx context.Context, p *Project, options ApplyOptions) (apply.Plan, error) {
	s, err := p.open(access{exclusive: !options.DryRun, state: true, current: true})
	if err != nil {
		return apply.Plan{}, err
	}
	defer s.close()
	r := &rollout{session: s, options: options}
	ctx, survey, finish, err := s.beginRollout(ctx, !options.DryRun)
	if err != nil {
		return apply.Plan{}, err
	}
	defer finish()
	if err := r.makePlan(ctx, survey); err != nil {
		return r.plan, s.withoutSecrets(err)
	}
	if options.Show(r.plan); options.DryRun {
		return r.plan, nil
	} else if r.plan.IsEmpty() {
		return r.plan, s.withoutSecrets(r.saveChangedRecipients(ctx, survey))
	}
	if !options.Yes && (s.Confirm == nil || !s.Confirm(ctx, "Apply these changes?")) {
		return r.plan, refuse(NotConfirmed, "", "the plan was not confirmed")
	}
	return r.plan, s.withoutSecrets(whyItEnded(ctx, r.run(ctx, survey)))
}

// beginRollout connects and surveys. If exclusive, it also keeps other operators out until finish is called.
func (s *session) beginRollout(ctx context.Context, exclusive bool) (_ context.Context, survey live.Survey, finish func(), err error) {
	// Several nodes report at once.
	if report := s.Report; report != nil {
		var mutex sync.Mutex
		project := *s.Project
		project.Report = func(event Event) {
			mutex.Lock()
			defer mutex.Unlock()
			report(event)
		}
		s.Project = &project
	}
	finish = func() {}
	if err = s.connect(rolloutLifetime); err == nil {
		survey, err = s.surveyForChange(ctx, APIUnreachable)
	}
	if err != nil || !exclusive {
		return ctx, survey, finish, err
	}
	machine, _ := os.Hostname() // only for a message
	locked, unlock, err := s.client.LockRollout(ctx, fmt.Sprintf("process %d on %s, since %s", os.Getpid(), machine, s.now.UTC().Format(time.RFC3339)))
	if err != nil {
		return ctx, survey, finish, whyItEnded(ctx, err)
	}
	if err = s.client.DeleteHelperPods(locked); err != nil {
		unlock()
	}
	s.unlockRollout = func() {} // the caller unlocks
	return locked, survey, unlock, err
}

// whyItEnded turns the loss of the rollout lock, or the failure to get it, into a refusal.
func whyItEnded(ctx context.Context, err error) error {
	if locked, lost := errors.AsType[*live.LockedError](errors.Join(context.Cause(ctx), err)); lost && err != nil {
		return refuse(RolloutLocked, "", "%v", locked)
	} else if ctx.Err() != nil && err != nil {
		return ctx.Err()
	}
	return err
}

func (r *rollout) saveStateAndConfigs(ctx context.Context, survey live.Survey) error {
	if err := r.learnFromCluster(ctx, survey); err != nil {
		return err
	}
	_, err := r.writeConfigs(r.allRendered())
	return err
}

// saveChangedRecipients applies an edit of secrets.recipients, which changes no node and so is in no plan.
func (r *rollout) saveChangedRecipients(ctx context.Context, survey live.Survey) error {
	wanted := r.cluster.Secrets.Recipients
	if agefile.Same(r.state.Recipients(), wanted) {
		return nil
	}
	err := r.saveStateAndConfigs(ctx, survey)
	if err == nil {
		r.changed("Encrypted the state to %s.", words.Plural(len(wanted), "recipient"))
	}
	return err
}

func (r *rollout) run(ctx context.Context, survey live.Survey) error {
	// The state is saved, with any certificate that the plan has issued, before a node gets anything.
	if err := r.saveStateAndConfigs(ctx, survey); err != nil {
		return err
	}
	if r.plan.Backup != "" {
		backup, err := r.backup(ctx, BackupOptions{})
		if err != nil {
			return fmt.Errorf("taking a backup first: %w", err)
		}
		r.changed("Saved a backup in %s", backup.Path)
	}
	if err := r.applyClusterWide(ctx, true); err != nil {
		return err
	}
	var alone, workers []apply.NodePlan
	var leftOut Refusals
	for _, plan := range r.plan.Nodes {
		switch provisioned := (plan.Cost == apply.New || plan.Cost == apply.Replacement) && plan.Pool == "" && r.options.Provision != nil; {
		case plan.Cost == apply.Unchanged:
		case !plan.Cost.InPlace() && !provisioned:
			leftOut = append(leftOut, refuseLeftOut(plan)...)
		case tierOf(plan.Node) < workerTier:
			alone = append(alone, plan)
		default:
			workers = append(workers, plan)
		}
	}
	for _, plan := range alone {
		if err := r.change(ctx, plan); err != nil {
			return err
		}
	}
	if err := r.checkControlPlanesAreUpgraded(ctx, len(workers) > 0); err != nil {
		return slices.Concat(leftOut, err)
	}
	if err := r.applyClusterWide(ctx, false); err != nil {
		return err
	}
	if err := r.changeWorkers(ctx, workers); err != nil {
		return err
	}
	r.warnOfPoolTemplates()
	if survey, err := r.survey(ctx); err == nil && recordLiveCluster(r.life(), survey) {
		if err := r.saveState(); err != nil {
			return err
		}
	}
	if len(leftOut) > 0 {
		return leftOut[:min(len(leftOut), 20)]
	}
	return nil
}

func refuseLeftOut(plan apply.NodePlan) Refusals {
	switch {
	case plan.Cost == apply.Unreachable:
		return refuse(NodeUnreachable, plan.Name, "%s was not changed: %s", plan.Name, plan.Reason)
	case plan.Pool != "":
		return refuse(PoolMachineOutdated, plan.Pool, "%s must be replaced: %s", plan.Name, plan.Reason)
	}
	return refuse(NotApplied, plan.Name, "%s must be provisioned: %s", plan.Name, plan.Reason)
}

// checkControlPlanesAreUpgraded keeps the add-ons and the workers from getting ahead of any API server.
func (r *rollout) checkControlPlanesAreUpgraded(ctx context.Context, hasWorkers bool) Refusals {
	if r.life().Adopted() || !hasWorkers && !slices.Contains(r.plan.Cluster, apply.Version) {
		return nil
	}
	target := r.cluster.Kubernetes.Version
	for name, machine := range r.machines {
		if !machine.IsControlPlane() || kube.Release(machine.Version) == target {
			continue
		}
		waiting, cancel := context.WithTimeout(ctx, 20*time.Second)
		err := r.client.AwaitNode(waiting, machine, func(now live.Node) error {
			if kube.Release(now.Version) != target {
				return fmt.Errorf("it runs %s", now.Version)
			}
			return nil
		})
		cancel()
		if err != nil {
			return refuse(RolloutStopped, name, "the control plane %s must have Kubernetes %s before the add-ons and the workers do: %v", name, target, err)
		}
	}
	return nil
}

// changeWorkers takes the first as a canary, and each that runs etcd alone. After a failure, those under way finish.
func (r *rollout) changeWorkers(ctx context.Context, plans []apply.NodePlan) error {
	var together []apply.NodePlan
	for i, plan := range plans {
		// Provisioning writes the state.
		if i > 0 && !plan.Node.Has(cluster.RoleEtcd) && plan.Cost.InPlace() {
			together = append(together, plan)
		} else if err := r.change(ctx, plan); err != nil {
			return err
		}
	}
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(r.options.MaxUnavailable)
	for _, plan := range together {
		group.Go(func() error {
			if failed.Err() != nil {
				return ctx.Err()
			}
			return r.change(ctx, plan)
		})
	}
	return group.Wait()
}

// applyClusterWide applies RBAC before any node changes, and the other components once the control planes have.
func (r *rollout) applyClusterWide(ctx context.Context, beforeNodes bool) error {
	names := slices.DeleteFunc(slices.Clone(r.plan.Cluster), func(name string) bool { return (name == apply.RBAC) != beforeNodes })
	if r.leader == "" || r.recorded && len(names) == 0 {
		return nil
	}
	host := r.host(r.leader)
	defer host.Close()
	if !r.recorded {
		if err := r.record.ListObjects(ctx, host); err != nil && ctx.Err() == nil {
			r.warn("some objects of the earlier manifests could not be listed, so they will never be pruned: %v", err)
		}
		if err := r.client.WriteApplied(ctx, r.record); err != nil {
			return err
		}
		r.recorded = true
	}
	t, err := r.target(r.machines[r.leader])
	if err != nil {
		return err
	}
	applier := apply.ClusterApplier{Host: host, Target: t, Record: &r.record, Deadline: r.options.Timeout, Changed: r.changed, Warn: r.warn}
	for _, name := range names {
		r.progress("Applying %s, for up to %s.", name, r.options.Timeout)
		if name == apply.Charts && slices.Contains(names, apply.Manifests) {
			_ = applier.Apply(ctx, apply.Manifests) // a chart may need them; one that needs a chart's CRD gets its turn next
		}
		if err := errors.Join(applier.Apply(ctx, name), r.client.WriteApplied(ctx, r.record)); err != nil {
			return refuse(RolloutStopped, "", "cannot apply %s: %v", name, err)
		}
		r.changed("%s: applied", name)
	}
	return nil
}

func (r *rollout) warnOfPoolTemplates() {
	var pools []string
	for _, plan := range r.plan.Nodes {
		if plan.Pool != "" && plan.Cost != apply.Unchanged && !plan.Modified && !slices.Contains(pools, plan.Pool) {
			pools = append(pools, plan.Pool)
		}
	}
	if len(pools) > 0 {
		r.warn("put the new config in the instance template of %s, or new machines boot with the old one.", words.Some(pools))
	}
}

// change brings one machine up to date.
func (r *rollout) change(ctx context.Context, plan apply.NodePlan) error {
	start := time.Now()
	r.progress("%s: starting (%s).", plan.Name, strings.Join(append([]string{string(plan.Cost)}, plan.Restarts...), " "))
	var err error
	if plan.Cost.InPlace() {
		err = r.changeInPlace(ctx, plan.Name)
	} else {
		err = r.provision(ctx, plan)
	}
	_, refused := errors.AsType[Refusals](err)
	switch rollback, rolledBack := errors.AsType[*apply.RollbackError](err); {
	case err == nil:
		r.changed("%s: up to date, after %s", plan.Name, time.Since(start).Round(100*time.Millisecond))
	case rolledBack && rollback.Unhealthy:
		return refuse(RolloutStopped, plan.Name, "%s has gone back to its previous files, but is not healthy: %v", plan.Name, err)
	case rolledBack:
		return refuse(RolledBack, plan.Name, "%s has rolled back: %v", plan.Name, err)
	case !refused:
		return refuse(RolloutStopped, plan.Name, "%s: %v", plan.Name, err)
	}
	return err
}
