package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout/internal/change"
)

// applyRBAC comes before the control planes, whose new certificates may need it.
type applyRBAC struct {
	routine
	changes []plan.ObjectChange
}

func (a applyRBAC) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	batch := change.Batch{Cluster: r.cluster}
	if _, err := batch.Apply(ctx, a.changes, false); err != nil {
		return stopped("", err)
	}
	r.reportApplied(a.changes)
	return nil
}

// applyComponents brings the other cluster-wide components to what the plan has shown. Each one is proven, or rolled back.
type applyComponents struct{ plan *plan.Plan }

// Pods need the network before anything else. A chart may need a manifest's Namespace or Secret, and a manifest that
// needs a chart's CustomResourceDefinition gets a second turn.
var componentOrder = []string{
	nodespec.KubeProxy, nodespec.CNI, nodespec.CoreDNS, nodespec.StoredKubeadm, nodespec.StoredKubelet, nodespec.Manifests, nodespec.Charts,
}

func (a applyComponents) impact() impact { return impact{destroys: a.plan.ObjectsWithData()} }

func (a applyComponents) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	machine, _ := survey.Node(a.plan.Leader.Name)
	s := &componentSteps{Rollout: r, plan: a.plan, survey: survey, leader: r.connectLeader(machine), removed: map[kube.Object]bool{}}
	defer s.leader.Close()
	s.before = r.takeBaseline(ctx, machine, survey)

	changes := slices.DeleteFunc(slices.Clone(a.plan.Objects), func(c plan.ObjectChange) bool { return c.Component == nodespec.RBAC })
	if a.plan.Version != nil {
		remaining, err := s.followVersion(ctx)
		if err != nil {
			return err
		}
		changes = append(changes, remaining...)
	}
	var deferred []plan.ObjectChange
	for _, component := range componentOrder {
		mayDefer := component == nodespec.Manifests && slices.Contains(a.plan.Cluster, nodespec.Charts)
		left, err := s.applyObjects(ctx, component, only(changes, component, plan.Create, plan.Update), mayDefer)
		if err != nil {
			return err
		}
		deferred = append(deferred, left...)
		for _, release := range only(changes, component, plan.HelmInstall, plan.HelmUpgrade, plan.HelmDowngrade) {
			if err := s.applyRelease(ctx, release); err != nil {
				return err
			}
		}
	}
	if _, err := s.applyObjects(ctx, nodespec.Manifests, deferred, false); err != nil {
		return err
	}
	if a.plan.MarkJobsCreated() {
		if err := r.cluster.WriteRecord(ctx, live.AppliedRecord, a.plan.Applied); err != nil {
			return err
		}
	}
	// Nothing is deleted before all that takes its place works.
	return s.remove(ctx, only(changes, "", plan.Delete, plan.Disown, plan.HelmUninstall))
}

// only returns the changes of one component, or of all, that have one of these actions and are not Helm's to carry out.
func only(changes []plan.ObjectChange, component string, actions ...plan.Action) []plan.ObjectChange {
	return slices.DeleteFunc(slices.Clone(changes), func(c plan.ObjectChange) bool {
		return component != "" && c.Component != component || !slices.Contains(actions, c.Action) || c.Release != ""
	})
}

// componentSteps holds what the steps of applyComponents share.
type componentSteps struct {
	*Rollout
	plan   *plan.Plan
	survey live.Survey
	leader change.Leader
	before baseline
	// removed has what is already deleted or uninstalled.
	removed map[kube.Object]bool
}

// How long new pods must stay Ready. A new Kubernetes version of kube-proxy or CoreDNS fails as it starts, if at all.
const (
	podWatch        = 10 * time.Second
	podWatchUpgrade = 2 * time.Second
)

// try makes a change under the Lease, and rolls it back unless its pods stay healthy and the baseline still holds.
func (s *componentSteps) try(ctx context.Context, what string, watch time.Duration, do func(*change.Batch) error) error {
	if err := s.checkLease(ctx, wholeCluster); err != nil {
		return err
	}
	alive := map[string]bool{}
	for _, node := range s.survey.Nodes {
		alive[node.Name] = node.MayRunPods()
	}
	health := s.options.HealthTimeout
	batch := &change.Batch{
		Cluster: s.cluster, Timeout: health, Watch: min(watch, health/10), AtOnce: s.maxUnavailable(),
		IsAlive: func(node string) bool { return alive[node] },
	}
	if probed := s.before.podNetwork; len(probed) > 0 {
		batch.Canary = probed[len(probed)-1].Name
	}
	s.p.Progress("Applying %s. It is rolled back unless it is healthy within %s.", what, health)
	prove := func(ctx context.Context) error {
		// The leader's own helper pod stays, as Helm may need it for the way back.
		witness := s.host(s.before.machine)
		defer witness.Close()
		return s.prove(ctx, witness, s.before, max(health/5, min(health, baselineTimeout)))
	}
	err := do(batch)
	if err == nil && watch > 0 {
		err = batch.Settle(ctx, prove)
	}
	if err == nil {
		return nil
	}
	if ctx.Err() == nil {
		s.p.Progress("Rolling back %s: %v", what, s.p.WithoutSecrets(err))
		undoErr := batch.Undo(ctx)
		if undoErr == nil {
			undoErr = prove(ctx)
		}
		if undoErr == nil {
			return refusal.ComponentRolledBack.For("", "%s was rolled back: %v", what, err)
		} else if ctx.Err() == nil {
			return refusal.RolloutStopped.For("", "%s has failed: %v; and its rollback has not mended that: %v", what, err, undoErr)
		}
	}
	s.p.Warn("%s was interrupted, and is not rolled back. Run this command again to finish, or undo the edit and then run it.", what)
	return ctx.Err()
}

func (s *componentSteps) applyObjects(ctx context.Context, component string, changes []plan.ObjectChange, mayDefer bool) (deferred []plan.ObjectChange, err error) {
	if len(changes) == 0 {
		return nil, nil
	}
	watch := podWatch
	if component == nodespec.StoredKubeadm || component == nodespec.StoredKubelet {
		watch = 0 // only a node that joins reads these
	} else if s.plan.Version != nil && component == nodespec.KubeProxy {
		watch = podWatchUpgrade
	}
	err = s.try(ctx, "the change to "+plan.ComponentName(component), watch, func(batch *change.Batch) (err error) {
		deferred, err = batch.Apply(ctx, changes, mayDefer)
		return err
	})
	if err == nil {
		s.reportApplied(slices.DeleteFunc(changes, func(c plan.ObjectChange) bool {
			return slices.ContainsFunc(deferred, func(d plan.ObjectChange) bool { return d.Object == c.Object })
		}))
	}
	return deferred, err
}

func (r *Rollout) reportApplied(changes []plan.ObjectChange) {
	for _, c := range changes {
		r.p.Changed("%s: %s", c.Object, c.Action.Done())
	}
}

// followVersion brings kube-proxy and CoreDNS to the control planes' version, whose kubeadm can only now say what they are.
// It returns what else differs in kubeadm's components.
func (s *componentSteps) followVersion(ctx context.Context) ([]plan.ObjectChange, error) {
	compare := func() (states []plan.ObjectState, changes []plan.ObjectChange, err error) {
		c := clusterComparison{Rollout: s.Rollout, leader: s.leader, plan: new(plan.Plan), listed: s.plan.Applied.Inventory}
		wanted, err := c.wantedObjects(ctx, append(slices.Clone(kubeadmComponents), nodespec.Manifests))
		if len(c.plan.Uncompared) > 0 {
			err = errors.New(c.plan.Uncompared[0].String())
		}
		if err != nil {
			return nil, nil, stopped("", err)
		}
		wanted = slices.DeleteFunc(wanted, func(w plan.WantedObject) bool { return w.Component == nodespec.Manifests })
		states, compared, err := c.observe(ctx, wanted)
		return states, plan.CompareObjects(compared, false), err
	}
	states, changes, err := compare()
	if err != nil {
		return nil, err
	}
	if _, err := s.applyObjects(ctx, nodespec.KubeProxy, only(changes, nodespec.KubeProxy, plan.Create, plan.Update), false); err != nil {
		return nil, err
	}
	err = s.try(ctx, "the change to CoreDNS for Kubernetes "+s.plan.Version.To, podWatchUpgrade, func(batch *change.Batch) error {
		for _, state := range states {
			if state.Component == nodespec.CoreDNS {
				if err := batch.Save(ctx, state.Content); err != nil {
					return err
				}
			}
		}
		return s.leader.FollowVersion(ctx)
	})
	if err != nil {
		return nil, err
	}
	s.p.Changed("kube-proxy, CoreDNS and kubeadm's config: at Kubernetes %s", s.plan.Version.To)
	_, changes, err = compare()
	return changes, err
}

func (s *componentSteps) applyRelease(ctx context.Context, planned plan.ObjectChange) error {
	before, err := s.Live.Release(ctx, planned.Namespace, planned.Name)
	if err == nil && planned.RollsBackFirst && before.Deployed != nil {
		s.p.Progress("Rolling back the interrupted upgrade of the %s.", planned.Object)
		if err = s.leader.RollBack(ctx, planned.Object, before.Deployed); err == nil {
			before, err = s.Live.Release(ctx, planned.Namespace, planned.Name)
		}
	}
	if err == nil && planned.Unpreviewed && before.Deployed != nil {
		err = s.checkNothingElseGoes(ctx, planned, before)
	}
	if err != nil {
		return stopped("", fmt.Errorf("%s: %w", planned.Object, err))
	}
	upgrade := func() error {
		return s.try(ctx, "the change to the "+planned.String(), podWatch, func(batch *change.Batch) error {
			return batch.Upgrade(ctx, s.leader, planned, before, s.options.Timeout)
		})
	}
	err = upgrade()
	// A renamed release may need the objects of the one that it replaces. Only then does that go first.
	if former := only(s.plan.Objects, "", plan.HelmUninstall); err != nil && strings.Contains(err.Error(), "cannot be imported into the current release") {
		former = slices.DeleteFunc(former, func(c plan.ObjectChange) bool {
			return !strings.Contains(err.Error(), `is "`+c.Name+`"`) && !strings.Contains(err.Error(), `is "`+c.Namespace+`"`)
		})
		if len(former) > 0 {
			if err = s.remove(ctx, former); err == nil {
				err = upgrade()
			}
		}
	}
	if err == nil {
		s.reportApplied([]plan.ObjectChange{planned})
	}
	return err
}

// checkNothingElseGoes stops an upgrade that turns out to remove something, as the plan has not shown that.
func (s *componentSteps) checkNothingElseGoes(ctx context.Context, planned plan.ObjectChange, before live.Release) error {
	changes, err := s.previewRelease(ctx, s.leader, planned, before)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.Removes() {
			return fmt.Errorf("it would %s the %s, which the plan could not show yet", c.Action, c.Object)
		}
	}
	return nil
}
