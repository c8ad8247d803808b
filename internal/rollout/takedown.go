package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/refusal"
)

// takeDown is the one way to take a node out of service. It drains the node if the impact says so, passes the gate again
// because a drain may take minutes, and moves etcd's leadership away. It returns the latest survey.
func (r *Rollout) takeDown(ctx context.Context, i impact, survey live.Survey) (_ live.Survey, err error) {
	node, _ := survey.Node(i.node)
	if i.drains != nil && i.drains(node) {
		if err := r.drain(ctx, node, i.outage); err != nil {
			return survey, err
		}
		if i.outage >= wipe {
			r.waitForWorkersToLearnAPIServers(ctx, survey, node)
		}
	}
	i.drains = nil
	if survey, err = r.admit(ctx, i); err != nil || i.reach == oneWorker {
		return survey, err
	}
	r.hasDisturbed = true
	if i.outage > restart {
		r.moveEtcdLeader(ctx, survey, i.node)
	}
	return survey, nil
}

func (r *Rollout) drain(ctx context.Context, node live.Node, outage outage) error {
	if err := r.cluster.Cordon(ctx, node.Name, outage < wipe); err != nil {
		return fmt.Errorf("cordoning %s: %w", node.Name, err)
	}
	r.cordoned.Store(node.Name, true)
	if outage < wipe {
		r.p.Progress("%s: draining, for up to %s.", node.Name, r.options.Timeout)
	} else {
		r.p.Progress("Draining %s. Data in its local volumes is lost.", node.Name)
	}
	// A pod may have arrived before the cordon.
	pods, err := r.Live.PodsToEvict(ctx, node.Name)
	if err := cmp.Or(err, r.Enforce(facts{impact: impact{node: node.Name}, toEvict: pods}.barePodsRule())); err != nil {
		return err
	}
	draining, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	if err = r.cluster.Drain(draining, node, pods); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return r.Enforce(refusal.DrainIncomplete.For(node.Name, "%s is cordoned, but not drained: %v", node.Name, err).Unless(refusal.Force))
}

func (r *Rollout) uncordon(ctx context.Context, name string) error {
	err := r.cluster.Uncordon(ctx, name)
	if err == nil {
		r.cordoned.Delete(name)
	}
	return err
}

// warnOfCordon says what a failed or interrupted action has left.
func (r *Rollout) warnOfCordon(name string) {
	if _, left := r.cordoned.LoadAndDelete(name); left {
		r.p.Warn("%s stays cordoned. Run this command again to go on, or `kubectl uncordon %[1]s` to use the node as it is.", name)
	}
}

// Workers list the API servers twice a minute.
const timeToLearnAPIServers = time.Minute

// waitForWorkersToLearnAPIServers waits if all the other control planes have only just joined. With no load
// balancer, a worker that knew only the leaving one would never find the cluster again.
func (r *Rollout) waitForWorkersToLearnAPIServers(ctx context.Context, survey live.Survey, leaving live.Node) {
	serving, _ := survey.OtherAPIServers(leaving.Name)
	if r.p.Cluster.Endpoint.Host != "" || !leaving.IsControlPlane() || len(serving) == 0 {
		return
	}
	left := timeToLearnAPIServers
	for _, name := range serving {
		other, _ := survey.Node(name)
		left = min(left, timeToLearnAPIServers-r.Live.Age(other))
	}
	if left > 0 {
		r.p.Progress("Waiting %s, so that every worker learns of %s.", left.Round(time.Second), words.Some(serving))
		_ = parallel.Sleep(ctx, left) // the gate notices an interruption
	}
}

// moveEtcdLeader transfers leadership away from the node, so that etcd needs no election when the node stops.
func (r *Rollout) moveEtcdLeader(ctx context.Context, survey live.Survey, name string) {
	if err := r.cluster.MoveLeader(ctx, survey.Etcd, name); err != nil {
		r.p.Warn("%s is still the etcd leader, so etcd will pause for an election when it stops: %v", name, err)
	}
}

// reachOf spares a plain worker's change the survey of the whole cluster.
func reachOf(machine live.Node) reach {
	if slices.Equal(machine.Roles, []cluster.Role{cluster.RoleWorker}) && !machine.IsControlPlane() {
		return oneWorker
	}
	return wholeCluster
}

// Reboot drains a machine, reboots it, and waits until it is Ready.
type Reboot struct{ Machine live.Node }

func (a Reboot) impact() impact {
	return impact{reach: reachOf(a.Machine), node: a.Machine.Name, outage: reboot, drains: live.Node.Registered}
}

func (a Reboot) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	_, err := r.takeDown(ctx, a.impact(), survey)
	if err == nil {
		err = r.reboot(ctx, a.Machine, "", false)
	}
	if err == nil {
		err = r.uncordon(ctx, a.Machine.Name)
	}
	if err == nil {
		r.p.Changed("%s: rebooted, and Ready", a.Machine.Name)
	}
	return stopped(a.Machine.Name, err)
}

const rebootTimeout = 20 * time.Minute

// reboot reboots a drained machine. If image is not "", the machine must come back with that OS version.
// With hasRebooted, it only waits for that.
func (r *Rollout) reboot(ctx context.Context, machine live.Node, image string, hasRebooted bool) (err error) {
	if !hasRebooted {
		if machine, err = r.Live.Refresh(ctx, machine); err != nil {
			return err
		}
		host := r.host(machine)
		err = host.Reboot(ctx)
		if host.Close(); err != nil {
			return err
		}
		r.p.Progress("%s: rebooting, for up to %s.", machine.Name, rebootTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, rebootTimeout)
	defer cancel()
	var running string
	err = r.Live.AwaitNode(ctx, machine, func(now live.Node) error {
		running = now.Image()
		if bootID(now) == bootID(machine) {
			return errors.New("its Node still shows the boot before")
		} else if !now.ReportsReady() {
			return errors.New("its Node is not Ready")
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("it is not back %s after its reboot: %w", rebootTimeout, err)
	} else if image != "" && running != image {
		return fmt.Errorf("it came back with the OS version %s, not %s, and stays cordoned", running, image)
	}
	return nil
}

func bootID(machine live.Node) string { return machine.Object().Status.NodeInfo.BootID }

func (r *Rollout) hasRebooted(ctx context.Context, before live.Node) bool {
	now, err := r.Live.Refresh(ctx, before)
	return err == nil && bootID(now) != bootID(before)
}
