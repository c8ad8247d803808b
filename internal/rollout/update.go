package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout/internal/change"
	"example.com/bootsmith/internal/spec/component"
)

// As the controller manager grants. The kubelet renews it by itself.
const kubeletCertificateLifetime = 365 * 24 * time.Hour

// update changes a machine in place, as its plan has shown.
type update struct{ shown plan.Node }

func (a update) impact() impact {
	i := impact{reach: reachOf(a.shown.Live), node: a.shown.Name}
	if a.shown.Cost == plan.Reboot {
		i.outage = reboot
	} else if a.shown.Cost == plan.Drain || len(a.shown.Restarts) > 0 {
		i.outage = restart
	}
	if a.shown.Cost.Drains() {
		i.drains = live.Node.Registered
	}
	return i
}

func (a update) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	name, start := a.shown.Name, time.Now()
	r.p.Progress("%s: starting (%s).", name, strings.Join(append([]string{string(a.shown.Cost)}, a.shown.Restarts...), " "))
	err := a.change(ctx, r, survey)
	switch rollback, rolledBack := errors.AsType[*change.RollbackError](err); {
	case err == nil:
		r.p.Changed("%s: up to date, after %s", name, time.Since(start).Round(100*time.Millisecond))
	case rolledBack && rollback.Unhealthy:
		return refusal.RolloutStopped.For(name, "%s has gone back to its previous files, but is not healthy: %v", name, err)
	case rolledBack:
		return refusal.RolledBack.For(name, "%s has rolled back: %v", name, err)
	}
	return stopped(name, err)
}

func (a update) change(ctx context.Context, r *Rollout, survey live.Survey) error {
	host := r.host(a.shown.Live)
	defer host.Close()
	comparison, err := a.stage(ctx, r, host)
	if err != nil {
		return err
	}
	n := comparison.Node()
	if survey, err = r.takeDown(ctx, update{n}.impact(), survey); err != nil {
		return err
	}
	if slices.Contains(n.Restarts, component.Etcd) {
		r.moveEtcdLeader(ctx, survey, n.Name)
	}
	err = r.switchOver(ctx, host, comparison, n)
	host.Close()
	if rollback, rolledBack := errors.AsType[*change.RollbackError](err); err != nil && (!rolledBack || rollback.Unhealthy) {
		return err
	}
	if err == nil && n.Cost == plan.Reboot {
		if err := r.reboot(ctx, n.Live, comparison.OSUpdate()); err != nil {
			return err
		}
	}
	if n.Cost.Drains() || n.Live.CordonedForRollout() {
		err = errors.Join(err, r.cluster.Uncordon(ctx, n.Name))
	}
	return err
}

// stage looks at the machine again, as the plan may be hours old, and goes on only with what that plan has shown.
func (a update) stage(ctx context.Context, r *Rollout, host change.Host) (*plan.Comparison, error) {
	comparison, err := r.compare(ctx, host, a.shown)
	if err != nil {
		return nil, err
	}
	if n := comparison.Node(); n.Cost.InPlace() {
		if err := host.Stage(ctx, comparison); err != nil {
			return nil, err
		}
	}
	if n := comparison.Node(); n.Exceeds(a.shown.Verdict) || !n.Cost.InPlace() && n.Cost != plan.Unchanged {
		return nil, fmt.Errorf("it has changed since the plan was made: it now %s", n.Text())
	}
	return comparison, nil
}

func (r *Rollout) switchOver(ctx context.Context, host change.Host, comparison *plan.Comparison, n plan.Node) error {
	if n.Pool != "" {
		if err := r.renewPoolProof(ctx, n.Live, n.Pool); err != nil {
			return err
		}
	}
	// Before the files, which are the only record of the labels and taints that the node was given.
	if metadata := comparison.Metadata(); metadata != nil {
		if err := r.cluster.UpdateNode(ctx, n.Name, metadata.ApplyTo); err != nil {
			return err
		}
	}
	var kubeletPair string
	if comparison.NeedsKubeletCertificate() {
		issued, err := r.p.State.User(r.p.Cluster, time.Now(), kubeletCertificateLifetime, "system:node:"+n.Name, []string{"system:nodes"})
		if err != nil {
			return err
		}
		kubeletPair = issued.Files["user.crt"] + issued.Files["user.key"]
	}
	input := comparison.SwitchInput(kubeletPair, plan.Trial{HealthTimeout: r.options.HealthTimeout}, time.Now())
	if input == nil {
		return nil
	}
	if err := host.StartSwitch(ctx, input); err != nil {
		return err
	}
	return r.awaitSwitch(ctx, host, n.Name)
}

func (r *Rollout) awaitSwitch(ctx context.Context, host change.Host, name string) error {
	var told string
	return host.AwaitSwitch(ctx, r.options.HealthTimeout, func(what string) {
		if what != told && what != "" {
			told = what
			r.p.Progress("%s: waiting for %s. It rolls back if a component is not healthy within %s.", name, what, r.options.HealthTimeout)
		}
	})
}
