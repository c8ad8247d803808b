// Package rollout is the only way to change a cluster, a machine or a backup folder. A command is a list of Actions.
// Each one says what its impact is, and runs only once the gate has judged that impact against fresh facts, under the
// cluster's Lease. docs/guards.md has the gate's rules.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout/internal/change"
)

// Options are what the operator has chosen for a Rollout.
type Options struct {
	Overrides refusal.Overrides
	// Timeout is how long to wait for a node to drain.
	Timeout time.Duration
	// HealthTimeout is how long a node waits for each of its components before it rolls back.
	HealthTimeout time.Duration
	// MaxUnavailable is how many workers change at once after the canary, as a number or a percentage of all.
	MaxUnavailable intstr.IntOrString
	// MakeRoom lets a kubelet evict a pod for the helper pod.
	MakeRoom bool
	// Provision, if it is not nil, makes a machine boot from its config. It returns without waiting for that.
	Provision func(context.Context, Machine) error
}

// An Action is one change.
type Action interface {
	impact() impact
	// run is given the survey on which the gate has admitted the action.
	run(ctx context.Context, r *Rollout, survey live.Survey) error
}

// A Rollout runs the Actions of one command.
type Rollout struct {
	// Live only reads. It is nil if the project has no state.
	Live *live.Client

	p         *project.Project
	options   Options
	cluster   *change.Cluster
	describer *nodespec.Describer
	lease     *change.Lease
	// leader is that of the last plan, with no Host.
	leader change.Leader
	// latest is the last survey.
	latest live.Survey
	// hasDisturbed means that a control plane or an etcd member may still be catching up after an Action.
	hasDisturbed bool
	// waived has the refusals that were overridden, and cordoned the names of the nodes that an Action has drained.
	waived, cordoned sync.Map
	// unproven has the TrialKey of each change whose last canary had no pod network to lose.
	unproven sync.Map
}

// A rollout of thousands of nodes can take this long.
const lifetime = 7 * 24 * time.Hour

// New returns a Rollout, which must be closed. It does not contact the cluster yet.
func New(p *project.Project, options Options) (*Rollout, error) {
	r := &Rollout{p: p, options: options}
	if p.State == nil {
		return r, nil
	}
	return r, r.connect()
}

func (r *Rollout) connect() (err error) {
	options := r.p.Connection(lifetime)
	options.BeforeChange = r.checkLeaseIfHeld
	r.cluster, r.Live, err = change.Connect(r.p.Cluster, r.p.State, options)
	return err
}

// checkLeaseIfHeld precedes each request that changes anything. An Action makes many, and a laptop may sleep between any two.
func (r *Rollout) checkLeaseIfHeld(ctx context.Context) error {
	if r.lease == nil {
		return nil
	}
	return r.lease.Check(ctx)
}

// Run runs actions in a Rollout of their own.
func Run(ctx context.Context, p *project.Project, options Options, actions ...Action) error {
	r, err := New(p, options)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.Run(ctx, actions...)
}

// Lock takes the Lease, unless the Rollout has it. Run does that by itself, but a plan holds only if it was made under it.
func (r *Rollout) Lock(ctx context.Context) (err error) {
	if r.lease != nil {
		return nil
	}
	if err := r.Live.Connect(ctx); err != nil {
		return cmp.Or(ctx.Err(), refusal.NoAPIServer(err.Error()))
	}
	r.lease, err = r.cluster.Lock(ctx, r.p.ParentRollout)
	return err
}

// Close releases the Lease. The next Action would take it again.
func (r *Rollout) Close() {
	if r.lease != nil {
		r.lease.Release()
		r.lease = nil
	}
}

// Run runs the actions in turn, and stops at the first that is refused or fails.
func (r *Rollout) Run(ctx context.Context, actions ...Action) error {
	for _, action := range actions {
		survey, err := r.admit(ctx, action.impact())
		if err == nil {
			err = r.runUnderLease(ctx, action, survey)
		}
		if err != nil {
			r.warnOfCordon(action.impact().node)
			return cmp.Or(ctx.Err(), r.p.WithoutSecrets(err))
		}
		r.cordoned.Delete(action.impact().node)
	}
	return nil
}

// runUnderLease interrupts the action if the Lease is lost.
func (r *Rollout) runUnderLease(ctx context.Context, action Action, survey live.Survey) error {
	if r.lease == nil {
		return action.run(ctx, r, survey)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.lease.Lost, cancel)()
	if err := action.run(ctx, r, survey); err != nil {
		return cmp.Or(context.Cause(r.lease.Lost), err)
	}
	return nil
}

func (r *Rollout) host(machine live.Node) change.Host {
	return r.cluster.Host(machine, r.options.MakeRoom)
}

// maxUnavailable rounds a percentage down, but to no less than one worker.
func (r *Rollout) maxUnavailable() int {
	workers := 0
	for _, node := range r.latest.Nodes {
		if node.Registered() && !node.IsControlPlane() {
			workers++
		}
	}
	count, _ := intstr.GetScaledValueFromIntOrPercent(&r.options.MaxUnavailable, workers, false) // the flag has checked it
	return max(count, 1)
}

// stopped turns an error that is no refusal into one that tells the operator how to go on.
func stopped(node string, err error) error {
	if _, refused := errors.AsType[refusal.Refusals](err); refused || err == nil {
		return err
	}
	return refusal.RolloutStopped.For(node, "%s", strings.TrimPrefix(node+": "+err.Error(), ": "))
}
