package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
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
type update struct {
	shown plan.Node
	// canary means that no other machine has proven this change.
	canary bool
}

func (a update) impact() impact {
	i := impact{reach: reachOf(a.shown.Live), node: a.shown.Name, destroys: a.shown.DisksWithData()}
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
	survey, err := a.passBarriers(ctx, r, host, survey)
	if err != nil {
		return err
	}
	comparison, before, err := a.stage(ctx, r, host, survey)
	if err != nil {
		return err
	}
	n := comparison.Node()
	if survey, err = r.takeDown(ctx, update{shown: n}.impact(), survey); err != nil {
		return err
	}
	if slices.Contains(n.Restarts, component.Etcd) {
		r.moveEtcdLeader(ctx, survey, n.Name)
	}
	err = a.switchOver(ctx, r, host, comparison, before)
	host.Close()
	if err == nil && n.Cost == plan.Reboot {
		err = r.reboot(ctx, n.Live, comparison.OSUpdate(), comparison.SwitchReboots())
	}
	if rollback, rolledBack := errors.AsType[*change.RollbackError](err); err != nil && (!rolledBack || rollback.Unhealthy) {
		return err
	}
	if n.Cost.Drains() || n.Live.CordonedForRollout() {
		err = errors.Join(err, r.uncordon(ctx, n.Name))
	}
	if err == nil && n.Cost == plan.Reboot && comparison.RunsFromRAM() {
		if err = r.checkBootedConfig(ctx, n); err == nil && a.canary {
			err = r.Run(ctx, proveMachine{name: n.Name})
		}
	}
	return err
}

// checkBootedConfig is for a machine that has rebooted into whatever its boot server has.
func (r *Rollout) checkBootedConfig(ctx context.Context, n plan.Node) error {
	host := r.host(n.Live)
	defer host.Close()
	booted, err := r.compare(ctx, host, n)
	if err == nil && !booted.HasConfig() {
		return refusal.BootServerBehind.For(n.Name, "%s runs from RAM, and has rebooted into another config", n.Name)
	}
	return err
}

// stage looks at the machine again, as the plan may be hours old, and goes on only with what that plan has shown.
func (a update) stage(ctx context.Context, r *Rollout, host change.Host, survey live.Survey) (*plan.Comparison, baseline, error) {
	comparison, err := r.compare(ctx, host, a.shown)
	if err != nil {
		return nil, baseline{}, err
	}
	n := comparison.Node()
	before := baseline{machine: n.Live}
	if n.Cost.InPlace() {
		var probing sync.WaitGroup
		if a.canary && comparison.Switches() {
			probing.Go(func() { before = r.takeBaseline(ctx, n.Live, survey) })
		}
		err = host.Stage(ctx, comparison)
		probing.Wait()
	}
	if n := comparison.Node(); err == nil && (n.Exceeds(a.shown.Verdict) || !n.Cost.InPlace() && n.Cost != plan.Unchanged) {
		err = fmt.Errorf("it has changed since the plan was made: it now %s", n.Text())
	}
	return comparison, before, err
}

// switchOver changes the Node's labels and taints last, as the node cannot take those back by itself.
func (a update) switchOver(ctx context.Context, r *Rollout, host change.Host, comparison *plan.Comparison, before baseline) error {
	if a.shown.Pool != "" {
		if err := r.renewPoolProof(ctx, before.machine, a.shown.Pool); err != nil {
			return err
		}
	}
	metadata := comparison.Metadata()
	if metadata == nil {
		return a.switchFiles(ctx, r, host, comparison, before)
	}
	if err := r.cluster.UpdateNode(ctx, a.shown.Name, metadata.Begin); err != nil {
		return err
	}
	err := a.switchFiles(ctx, r, host, comparison, before)
	if _, rolledBack := errors.AsType[*change.RollbackError](err); rolledBack {
		return errors.Join(err, r.cluster.UpdateNode(ctx, a.shown.Name, metadata.Abandon))
	} else if err != nil {
		return err
	}
	return r.cluster.UpdateNode(ctx, a.shown.Name, metadata.ApplyTo)
}

func (a update) switchFiles(ctx context.Context, r *Rollout, host change.Host, comparison *plan.Comparison, before baseline) error {
	name := a.shown.Name
	var kubeletPair string
	if comparison.NeedsKubeletCertificate() {
		issued, err := r.p.State.User(r.p.Cluster, time.Now(), kubeletCertificateLifetime, "system:node:"+name, []string{"system:nodes"})
		if err != nil {
			return err
		}
		kubeletPair = issued.Files["user.crt"] + issued.Files["user.key"]
	}
	trial := plan.Trial{
		HealthTimeout: r.options.HealthTimeout,
		Canary:        a.canary,
		PodNetwork:    slices.ContainsFunc(before.podNetwork, func(node live.Node) bool { return node.Name == name }),
	}
	input := comparison.SwitchInput(kubeletPair, trial, time.Now())
	if input == nil {
		return nil
	}
	if a.canary && trial.PodNetwork {
		r.unproven.Delete(a.shown.TrialKey())
	} else if a.canary {
		r.unproven.Store(a.shown.TrialKey(), true)
	}
	proofTimeout := comparison.ProofTimeout(r.options.HealthTimeout)
	err := host.StartSwitch(ctx, input)
	if err == nil {
		err = r.awaitSwitch(ctx, host, before, proofTimeout)
	}
	if err != nil && ctx.Err() != nil {
		r.p.Warn("%s is in the middle of its change. It goes back by itself, unless this command runs again and confirms the change; "+
			"the node waits %s for that.", name, proofTimeout)
	}
	if errors.Is(err, change.ErrNoSwitch) && comparison.SwitchReboots() && r.hasRebooted(ctx, before.machine) {
		return nil // a machine that runs from RAM forgets the switch, and boots its config
	}
	return err
}
