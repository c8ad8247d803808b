package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/rollout/internal/change"
)

// A baseline is what worked before a change, and so must work after it. What was already broken is not held against
// the change, which may be its repair.
type baseline struct {
	// machine is where a new helper pod must start.
	machine live.Node
	// podNetwork has the nodes whose new pods reached a Service and each other.
	podNetwork []live.Node
	// apiServer means that the machine's own API server answered the operator.
	apiServer bool
}

const baselineTimeout = 30 * time.Second

// takeBaseline tries the pod network of a machine, and of one other, as a change may cut either off from the other.
func (r *Rollout) takeBaseline(ctx context.Context, machine live.Node, survey live.Survey) baseline {
	b := baseline{machine: machine}
	probing, cancel := context.WithTimeout(ctx, min(baselineTimeout, r.options.HealthTimeout))
	defer cancel()
	var asking sync.WaitGroup
	asking.Go(func() { b.apiServer = r.Live.AskOwnAPIServer(probing, machine) == nil })
	if machine.ReportsReady() {
		b.podNetwork = r.workingPodNetwork(ctx, append([]live.Node{machine}, r.peerOf(machine, survey)...))
	} else {
		r.p.Warn(alreadyFails, machine.Name+" is not Ready")
	}
	asking.Wait()
	return b
}

const alreadyFails = "this already fails, so it is not held against the change: %v"

// workingPodNetwork returns those of one or two nodes whose pod network works.
func (r *Rollout) workingPodNetwork(ctx context.Context, nodes []live.Node) []live.Node {
	probing, cancel := context.WithTimeout(ctx, min(baselineTimeout, r.options.HealthTimeout))
	defer cancel()
	working, err := r.cluster.ProbePodNetwork(probing, nodes)
	if err != nil && ctx.Err() == nil {
		r.p.Warn(alreadyFails, r.p.WithoutSecrets(err))
	}
	return working
}

// peerOf returns another working node, if there is one. It prefers one of the other kind, control plane or worker.
// A Node that cluster.yaml does not list gets no change, and a rotation of keys is meant to cut it off.
func (r *Rollout) peerOf(machine live.Node, survey live.Survey) (peer []live.Node) {
	unlisted := survey.Unlisted(r.p.Cluster)
	for _, other := range survey.Nodes {
		if other.Name != machine.Name && other.Alive() && !slices.Contains(unlisted, other.Name) {
			if peer = []live.Node{other}; other.IsControlPlane() != machine.IsControlPlane() {
				break
			}
		}
	}
	return peer
}

// prove tries for some time whether a new helper pod starts, and all else in the baseline works.
// witness then has that pod.
func (r *Rollout) prove(ctx context.Context, witness change.Host, b baseline, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var network error
	var probing sync.WaitGroup
	probing.Go(func() { _, network = r.cluster.ProbePodNetwork(ctx, b.podNetwork) })
	err := witness.Renew(ctx)
	if err == nil && b.apiServer {
		err = r.Live.Await(ctx, "the API server of "+b.machine.Name, func() error { return r.Live.AskOwnAPIServer(ctx, b.machine) })
	}
	if probing.Wait(); err != nil || network != nil {
		return cmp.Or(err, network)
	}
	now, err := r.Live.Refresh(ctx, b.machine)
	for _, pressure := range now.Pressures() {
		if !slices.Contains(b.machine.Pressures(), pressure) {
			return fmt.Errorf("its kubelet now reports %s, and so evicts pods", pressure)
		}
	}
	return err
}

// awaitSwitch follows a node's switch to its end, and answers when the node asks for a confirmation. The node waits for
// that answer for proofTimeout. The change may cut the connection, so this keeps trying for as long as the node may need.
func (r *Rollout) awaitSwitch(ctx context.Context, host change.Host, b baseline, proofTimeout time.Duration) error {
	name, patience := b.machine.Name, max(3*r.options.HealthTimeout, rebootTimeout)
	var told string
	var rejection error
	for heard, confirm := time.Now(), false; ctx.Err() == nil; {
		waitsFor, err := host.FollowSwitch(ctx, confirm)
		_, silent := errors.AsType[change.SilenceError](err)
		switch rollback, rolledBack := errors.AsType[*change.RollbackError](err); {
		case rolledBack && rejection != nil:
			rollback.Reason += ": " + rejection.Error()
			return err
		case silent && time.Since(heard) > patience:
			return fmt.Errorf("it has not answered for %s, and undoes the change by itself: %w", patience, err)
		// A kubelet that restarts drops the connection for a moment.
		case silent && time.Since(heard) < 5*time.Second:
			waitsFor = told
		case silent:
			waitsFor = "it to answer again: " + err.Error()
		case err != nil || waitsFor == "":
			return err
		default:
			heard = time.Now()
		}
		if waitsFor != told && waitsFor != change.Confirmation {
			told = waitsFor
			r.p.Progress("%s: waiting for %s", name, r.p.Masked(waitsFor))
		}
		if confirm = false; silent || waitsFor == change.Confirmation {
			confirm, err = r.answer(ctx, host, b, proofTimeout/2)
			rejection = cmp.Or(rejection, err)
		}
	}
	return ctx.Err()
}

// answer looks for the proof, if the node asks for it. It returns whether to confirm, or why it has rejected.
func (r *Rollout) answer(ctx context.Context, host change.Host, b baseline, patience time.Duration) (confirm bool, rejection error) {
	request := r.cluster.SwitchRequest(ctx, b.machine)
	if !request.IsOpen() {
		return false, nil
	}
	// A command that takes over from an interrupted one has no baseline of its own.
	if len(b.podNetwork) == 0 && request.NeedsPodNetwork() {
		b.podNetwork = []live.Node{b.machine}
	}
	if len(b.podNetwork) > 0 && r.Live.DNSLacksANode(ctx) {
		_ = r.cluster.Uncordon(ctx, b.machine.Name) // otherwise the probe says what is missing
	}
	if rejection = r.prove(ctx, host, b, patience); rejection == nil || ctx.Err() != nil {
		return rejection == nil, rejection
	}
	r.p.Progress("%s: rejecting its files: %v", b.machine.Name, r.p.WithoutSecrets(rejection))
	_ = r.cluster.RejectSwitch(ctx, b.machine.Name, request) // with no answer, the node goes back too
	return false, rejection
}
