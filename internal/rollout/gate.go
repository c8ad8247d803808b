package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/refusal"
)

// An impact is what an Action does, as far as the safety rules are concerned. The zero impact stops nothing.
type impact struct {
	reach reach
	// node goes down, together with those in alongside. Those in armed may go down at any time.
	node             string
	alongside, armed []string
	outage           outage
	// drains, if it is not nil, says whether the node's pods are evicted first.
	drains  func(live.Node) bool
	premise premise
	// destroys names what is deleted or erased, and may hold data.
	destroys []string
	// unseen is an apply that the action may revert, and that the operator does not know of.
	unseen *live.LastApply
	// freesSpace means that the action is the way out for a full etcd, which has no service left to protect.
	freesSpace bool
	// reinstalls means that the operator has asked to overwrite disks that hold this cluster.
	reinstalls bool
	// mends means that the action is a way out for a cluster that has unlisted control planes or etcd members.
	mends bool
}

// A reach is what must answer before an Action runs.
type reach int

const (
	wholeCluster reach = iota // an API server, the Lease, and files that are as new as the cluster's record
	addsOnly                  // an API server and the Lease; an outdated state can do no harm
	oneWorker                 // the Lease, and a node on which no other depends
	whatAnswers               // nothing, but the gate looks, and takes the Lease if it can
	filesOnly                 // the cluster is not contacted
)

// An outage is how far a node goes down.
type outage int

const (
	noOutage outage = iota
	restart
	reboot
	arming     // it is wiped if it boots from the network
	powerCycle // its BMC cuts its power, with no drain, and boots the installer
	wipe       // its etcd member goes on counting as a voter until its successor joins
	removal    // it leaves etcd too
)

// A premise is a claim about the machines on which an Action rests.
type premise int

const (
	noPremise premise = iota
	nodeIsDead
	machineIsEmpty
	clusterIsDead
	clusterNeverRan
	firstBoot // no cluster is recorded, and the machines would start over, or are to be booted
)

// facts is what the rules judge an impact by.
type facts struct {
	impact
	survey  live.Survey
	cluster *cluster.Cluster
	record  *lifecycle.Record
	machine live.Node
	// toEvict has the pods that a drain would evict.
	toEvict []*core.Pod
	// etcdServers has the --etcd-servers of each other control plane's API server.
	etcdServers map[string][]string
	// ownEtcdServers has those of the node itself, if its etcd is external and no listed member answers.
	ownEtcdServers []string
	// kubeletAnswers is by node, for those whose machines must be empty.
	kubeletAnswers map[string]bool
	// etcdCAExpired means that no member can send a snapshot.
	etcdCAExpired bool
}

// routine is embedded in the Actions that stop nothing.
type routine struct{}

func (routine) impact() impact { return impact{} }

// An API server or an etcd member that was restarted may take this long to catch up.
const patience = 30 * time.Second

// admit is the gate. It returns the survey on which it has admitted an impact.
func (r *Rollout) admit(ctx context.Context, i impact) (live.Survey, error) {
	// This needs no cluster, and says more than that the API is down.
	if offline := (facts{impact: i, cluster: r.p.Cluster}); i.outage >= wipe && offline.isSoleMember() {
		return live.Survey{}, offline.dataRule()
	}
	if err := r.checkLease(ctx, i.reach); err != nil {
		return live.Survey{}, err
	}
	var f facts
	var waived refusal.Refusals
	judge := func() (err error) {
		if f, err = r.gather(ctx, i); err != nil {
			return err
		}
		var standing refusal.Refusals
		if standing, waived = r.options.Overrides.Split(f.objections()); len(standing) > 0 {
			return standing
		}
		return nil
	}
	err := judge()
	if err != nil && r.hasDisturbed && i.reach == wholeCluster {
		err = cmp.Or(parallel.RetryFor(ctx, patience, judge), r.checkLease(ctx, i.reach))
	}
	if err == nil {
		r.warnOfWaived(waived)
	}
	return f.survey, err
}

// checkLease takes the Lease, or proves that it is still held. A laptop may have slept since the last action.
func (r *Rollout) checkLease(ctx context.Context, reach reach) error {
	switch {
	case reach == filesOnly, reach == whatAnswers && r.Live.Connect(ctx) != nil:
		return nil
	case r.lease == nil:
		err := r.Lock(ctx)
		// No other command can hold the Lease then, or change anything.
		if refusals, refused := errors.AsType[refusal.Refusals](err); refused && refusals[0].Reason == refusal.EtcdFull && reach == whatAnswers {
			return nil
		}
		return err
	}
	// A load balancer may have yet to notice a restarted API server.
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.lease.Lost, cancel)()
	if err := parallel.RetryFor(waiting, patience, func() error { return r.lease.Renew(ctx) }); err != nil {
		return cmp.Or(context.Cause(r.lease.Lost), refusal.NoAPIServer(err.Error()))
	}
	return nil
}

func (r *Rollout) gather(ctx context.Context, i impact) (f facts, err error) {
	f = facts{impact: i, cluster: r.p.Cluster, etcdServers: map[string][]string{}}
	if r.p.State != nil {
		f.record = r.p.Record()
		f.etcdCAExpired = f.record.CheckCAs(r.p.Now, lifecycle.EtcdCA) != nil
	}
	switch i.reach {
	case filesOnly:
	case whatAnswers:
		f.survey = r.Live.Survey(ctx)
		// A restore is the cure for a cluster that is not the state's.
		if f.survey.API.Ready && i.outage != noOutage && f.record.Running() {
			err = r.checkIdentity(ctx, f.survey.ClusterUID)
		}
	case addsOnly:
		err = r.checkClusterUID(ctx)
	case oneWorker:
		// Surveying thousands of nodes for each of them would take hours.
		if _, isMember := r.latest.Etcd.Member(i.node); r.latest.API.Ready && !isMember {
			f.survey, err = r.latest, r.checkClusterUID(ctx)
			break
		}
		fallthrough
	case wholeCluster:
		f.survey, err = r.Survey(ctx)
	}
	f.machine, _ = f.survey.Node(i.node)
	if err != nil || !f.survey.API.Ready {
		return f, cmp.Or(ctx.Err(), err)
	}
	if i.drains != nil && i.drains(f.machine) {
		if f.toEvict, err = r.Live.PodsToEvict(ctx, i.node); err != nil {
			return f, fmt.Errorf("listing the pods of %s: %w", i.node, err)
		}
	}
	if i.premise == machineIsEmpty || i.outage == powerCycle {
		f.kubeletAnswers = r.askKubelets(ctx, f.survey, f.targets())
	}
	etcdIsSilent := len(f.survey.Etcd.Answering) == 0 && !f.survey.Etcd.Foreign
	if f.isControlPlane() && etcdIsSilent && i.outage != noOutage && i.outage != removal {
		// `replace` has deleted its pod together with its Node.
		if f.ownEtcdServers, err = r.Live.EtcdServers(ctx, i.node); len(f.ownEtcdServers) == 0 && f.record.Replacing(i.node) {
			f.ownEtcdServers = f.record.Fixed.EtcdServers
		}
	}
	if _, isMember := f.survey.Etcd.Member(i.node); isMember && i.outage >= reboot && !f.isSoleMember() {
		for _, other := range f.survey.Nodes {
			if err == nil && other.IsControlPlane() && !slices.Contains(f.down(), other.Name) {
				f.etcdServers[other.Name], err = r.Live.EtcdServers(ctx, other.Name)
			}
		}
	}
	return f, err
}

// askKubelets finds out on which of the nodes' machines a kubelet answers. Each that is off takes a timeout.
func (r *Rollout) askKubelets(ctx context.Context, survey live.Survey, names []string) map[string]bool {
	const probesAtOnce = 256
	answers := map[string]bool{}
	var mutex sync.Mutex
	var probes errgroup.Group
	probes.SetLimit(probesAtOnce)
	for _, name := range names {
		machine, _ := survey.Node(name)
		issued, _ := r.p.State.Credentials(cluster.Node{Name: name, Roles: machine.Roles}) // a host that only runs etcd has none
		probes.Go(func() error {
			answer := r.Live.KubeletAnswers(ctx, machine, issued.Files["kubelet-server.crt"])
			mutex.Lock()
			defer mutex.Unlock()
			answers[name] = answer
			return nil
		})
	}
	_ = probes.Wait() // none fails
	return answers
}

// Enforce returns the refusals, unless the operator has overridden them all.
func (r *Rollout) Enforce(refusals refusal.Refusals) error {
	standing, waived := r.options.Overrides.Split(refusals)
	if len(standing) > 0 {
		return standing
	}
	r.warnOfWaived(waived)
	return nil
}

func (r *Rollout) warnOfWaived(waived refusal.Refusals) {
	for _, one := range waived {
		if _, told := r.waived.LoadOrStore(one, true); !told {
			r.p.Warn("--%s overrides: %s.", one.Override, one.Problem)
		}
	}
}
