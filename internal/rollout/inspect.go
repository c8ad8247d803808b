package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout/internal/change"
)

const (
	// In a larger cluster, a worker that reports the right files is taken at its word.
	maxInspectedNodes   = 50
	parallelInspections = 16
)

// A Scope says what Plan looks at.
type Scope struct {
	// Nodes lists nodes, pools and pools' machines. If it is empty, all are planned, and so are the cluster-wide components.
	Nodes []string
	// ForRotation takes no node at its word, however many there are. Of a host that only runs etcd, it looks only at the CAs.
	ForRotation bool
}

// Plan gathers the facts from which package plan works out the changes. It changes nothing but for its helper pods.
func (r *Rollout) Plan(ctx context.Context, scope Scope) (plan.Plan, error) {
	p, err := r.plan(ctx, scope)
	if err != nil {
		return p, cmp.Or(ctx.Err(), r.p.WithoutSecrets(err))
	}
	return p, nil
}

func (r *Rollout) plan(ctx context.Context, scope Scope) (p plan.Plan, err error) {
	survey, err := r.settledSurvey(ctx)
	if err == nil {
		err = plan.CheckSkew(r.p.Cluster, r.p.Record(), survey, true)
	}
	// Describing such a node would issue it new keys.
	if i := slices.IndexFunc(r.p.Cluster.Nodes, func(n cluster.Node) bool { return r.p.Record().Removed(n.Name) }); err == nil && i >= 0 {
		name := r.p.Cluster.Nodes[i].Name
		err = refusal.StillListed.For(name, "%s was removed, but %s still lists it", name, r.p.File)
	}
	if err == nil {
		r.describer, err = r.p.Describer()
	}
	if err != nil {
		return p, err
	}
	p = plan.Of(r.p.Cluster, r.p.Record(), survey)
	all := p.Nodes
	if p.Nodes, err = r.pick(slices.Clone(all), scope.Nodes); err != nil {
		return p, err
	}
	trustsReports := !scope.ForRotation && len(p.Nodes) > maxInspectedNodes
	leaders := make([]*plan.Comparison, len(p.Nodes))
	group, inspecting := errgroup.WithContext(ctx)
	group.SetLimit(parallelInspections)
	for i, n := range p.Nodes {
		if scope.ForRotation && n.Tier() == plan.EtcdTier && n.Member.Healthy && !n.AwaitsBoot {
			p.Nodes[i].Verdict = r.compareEtcdCAs(ctx, n.Source)
		}
		group.Go(func() (err error) {
			if leaders[i], err = r.complete(inspecting, &p.Nodes[i], trustsReports); err == nil {
				err = r.listEmptyDirs(inspecting, &p.Nodes[i])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return p, err
	}
	for _, n := range p.Nodes {
		if n.Cost == plan.Unchanged || n.Cost.InPlace() {
			r.p.Record().RecordReplaced(n.Name, r.p.Record().Newest(n.Name))
		}
	}
	if r.describer.Topology().CertifiesKubelets {
		p.PlanCertificates(all)
	}
	p.PlanBackup(r.p.Cluster.Kubernetes.Version)
	if err := r.Live.ReadRecord(ctx, live.AppliedRecord, &p.Applied); err != nil {
		return p, err
	}
	if i := slices.IndexFunc(leaders, func(c *plan.Comparison) bool { return c != nil }); i >= 0 {
		p.Leader = &p.Nodes[i]
		err = r.compareCluster(ctx, &p, slices.DeleteFunc(leaders, func(c *plan.Comparison) bool { return c == nil }), scope)
	} else if len(scope.Nodes) == 0 && !scope.ForRotation && !r.p.Record().Adopted() {
		p.Uncompared = []plan.Uncompared{{Component: plan.AllComponents, Reason: "no control plane can be changed in place"}}
	}
	if last := p.Applied.Last; last != nil && !p.IsEmpty() && last.Serial > r.p.LastApplySeen() && last.Digest != r.p.Digest() {
		p.Unseen = last
	}
	return p, err
}

func (r *Rollout) listEmptyDirs(ctx context.Context, n *plan.Node) error {
	isReplaced := n.Cost == plan.Replacement && n.Pool == "" && r.options.Provision != nil
	if !n.Live.Registered() || !n.Cost.Drains() && !isReplaced {
		return nil
	}
	pods, err := r.Live.PodsToEvict(ctx, n.Name)
	n.EmptyDirs = live.PodsWithEmptyDir(pods)
	return err
}

// settledSurvey surveys again while a control plane's kubelet looks dead, unless its etcd member is down too.
// That kubelet reports through its own API server, so a restart of that can leave its Node NotReady for a moment.
func (r *Rollout) settledSurvey(ctx context.Context) (survey live.Survey, err error) {
	if r.lease == nil {
		survey, err = r.Survey(ctx)
	} else if survey, err = r.admit(ctx, impact{}); err == nil {
		err = r.cluster.DeleteHelperPods(ctx)
	}
	lags := func(machine live.Node) bool {
		member, isMember := r.latest.Etcd.Member(machine.Name)
		return machine.IsControlPlane() && !machine.MayRunPods() && (member.Healthy || !isMember)
	}
	if err != nil || !slices.ContainsFunc(survey.Nodes, lags) {
		return survey, err
	}
	_ = parallel.RetryFor(ctx, patience, func() error { // the plan names a kubelet that stays down
		if _, err := r.Survey(ctx); err != nil || slices.ContainsFunc(r.latest.Nodes, lags) {
			return errors.New("not settled")
		}
		return nil
	})
	return r.latest, nil
}

func (r *Rollout) pick(nodes []plan.Node, names []string) ([]plan.Node, error) {
	picked := sets.New[string]()
	for _, name := range names {
		picked.Insert(strings.ToLower(name))
		if !slices.ContainsFunc(nodes, func(n plan.Node) bool { return strings.EqualFold(n.Name, name) }) {
			if _, err := r.p.PickRendered(name); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(nodes, func(n plan.Node) bool { return len(names) > 0 && !picked.HasAny(n.Name, n.Pool) }), nil
}

// complete gives a verdict to a machine that the survey has left open. It returns the comparison of a control plane that
// can lead the cluster-wide changes.
func (r *Rollout) complete(ctx context.Context, n *plan.Node, trustsReports bool) (leader *plan.Comparison, err error) {
	spec, err := r.describer.Spec(n.Source)
	switch {
	case err != nil || n.Cost != "":
		return nil, err
	case n.Tier() == plan.EtcdTier:
		n.Verdict = r.compareEtcdHost(ctx, spec)
	case trustsReports && n.ReportsCurrent(spec):
		n.Cost = plan.Unchanged
	default:
		host := r.host(n.Live)
		defer host.Close()
		comparison, err := r.compare(ctx, host, *n)
		if err != nil {
			n.Cost, n.Reason = plan.Unknown, r.p.WithoutSecrets(err).Error()
			break
		}
		*n = comparison.Node()
		if n.Tier() == plan.ControlPlaneTier && n.Cost != plan.Replacement {
			leader = comparison
		}
	}
	return leader, ctx.Err()
}

// compareEtcdHost goes by the state's record of a host, if the host serves the certificate that went with that record.
func (r *Rollout) compareEtcdHost(ctx context.Context, spec nodespec.Spec) plan.Verdict {
	if expected := r.p.HostCertificate(spec.Name); expected != "" {
		served, err := r.Live.EtcdCertificate(ctx, spec.Address)
		if err != nil {
			return plan.Verdict{Cost: plan.Unknown, Reason: "its etcd does not answer: " + err.Error()}
		}
		switch lifecycle.Fingerprint(served) {
		case expected:
		case r.p.IssuedEtcdCertificate(spec.Name):
			return plan.Verdict{Cost: plan.Replacement, Reason: "it only runs etcd, and has booted from another config than the state's"}
		default:
			// A colleague may have replaced it, so it is not wiped on a guess.
			return plan.Verdict{Cost: plan.Unknown, Reason: "it has booted from a config that this state does not know; pull the newest state and cluster.lock"}
		}
	}
	return plan.HostVerdict(spec, r.p.Record().Nodes[spec.Name].Host)
}

func (r *Rollout) compareEtcdCAs(ctx context.Context, host cluster.Node) plan.Verdict {
	credentials, err := r.p.State.Credentials(host)
	current := !r.p.Record().History.Rotation.Has(lifecycle.EtcdCA)
	if err == nil && !current {
		current, err = r.Live.HasEtcdCAs(ctx, host.Address, credentials.Files["etcd/ca.crt"])
	}
	if err != nil {
		return plan.Verdict{Cost: plan.Unknown, Reason: "its etcd does not answer: " + err.Error()}
	} else if !current {
		return plan.Verdict{Cost: plan.Replacement, Reason: "it only runs etcd, whose CAs change"}
	}
	return plan.Verdict{Cost: plan.Unchanged}
}

// compare reads a machine's Node and files. Under the Lease, it first lets an earlier change come to its end.
func (r *Rollout) compare(ctx context.Context, host change.Host, n plan.Node) (*plan.Comparison, error) {
	spec, err := r.describer.Spec(n.Source)
	if err == nil {
		n.Live, err = r.Live.Refresh(ctx, n.Live)
	}
	if err != nil {
		return nil, err
	}
	comparison := plan.Compare(spec, n)
	inspecting, cancel := context.WithTimeout(ctx, r.options.HealthTimeout)
	defer cancel()
	if err := host.Inspect(inspecting, comparison); err != nil {
		return nil, err
	}
	// Any kubelet can set the pool label, and would then be sent the pool's files.
	if n.Pool != "" && !comparison.HoldsPoolKey(r.p.Record().Keyring().PoolKeys(n.Pool)) && !r.Live.ProvesPool(n.Live, n.Pool) {
		return nil, fmt.Errorf("it has no proof of a valid config of the pool %s", n.Pool)
	}
	if !comparison.Switching() || r.lease == nil {
		return comparison, nil
	}
	err = r.awaitSwitch(ctx, host, baseline{machine: n.Live}, comparison.ProofTimeout(r.options.HealthTimeout))
	if _, rolledBack := errors.AsType[*change.RollbackError](err); rolledBack {
		r.p.Progress("%s: an earlier change has rolled back.", n.Name)
	} else if err != nil {
		return nil, err
	}
	return r.compare(ctx, host, n)
}
