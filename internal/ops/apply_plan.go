package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/ops/apply"
	"example.com/bootsmith/internal/ops/upgrade"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/render"
)

const (
	// In a larger cluster, a worker that reports the right files is taken at its word.
	maxInspectedNodes   = 50
	parallelInspections = 16
	// As the controller manager grants. The kubelet renews it by itself.
	kubeletCertificateLifetime = 365 * 24 * time.Hour
)

// A wantedConfig is the config that a node or pool should have.
type wantedConfig struct {
	node   cluster.Node
	digest string
	data   []byte // nil unless it was asked for
}

// configName returns the name of the node or pool whose config a machine has.
func configName(machine live.Node) string {
	if machine.Listed {
		return machine.Name
	}
	return machine.Pool
}

// wantedConfigs renders every config in memory, and keeps the data of those for which keep returns true.
func (s *session) wantedConfigs(keep func(node cluster.Node, digest string) bool) (map[string]wantedConfig, error) {
	if _, err := s.state.Update(s.cluster, s.now); err != nil {
		return nil, err
	}
	var mutex sync.Mutex
	nodes, wanted := s.allRendered(), map[string]wantedConfig{}
	err := eachConfig(s.cluster, s.state, nodes, func(i int, config render.Config) error {
		machine, err := unpack.Config(config.Data)
		if err != nil {
			return err
		}
		w := wantedConfig{node: nodes[i], digest: apply.Digest(machine)}
		if keep(w.node, w.digest) {
			w.data = config.Data
		}
		mutex.Lock()
		defer mutex.Unlock()
		wanted[w.node.Name] = w
		return nil
	})
	return wanted, err
}

// A rollout is one run of Apply.
type rollout struct {
	*session
	options  ApplyOptions
	topology *topology.Topology
	machines map[string]live.Node
	wanted   map[string]wantedConfig
	plan     apply.Plan
	// inspectsAll takes no node at its word, however many there are.
	inspectsAll bool

	// knownBefore has the nodes that had a config before this run.
	knownBefore map[string]bool

	record apply.Record
	// leader is the control plane through which cluster-wide components are applied.
	leader   string
	recorded bool
}

func (r *rollout) target(machine live.Node) (apply.Target, error) {
	wanted := r.wanted[configName(machine)]
	config, err := unpack.Config(wanted.data)
	return apply.Target{Topology: r.topology, Node: wanted.node, Live: machine, Config: config, IssueKubeletCertificate: func() (string, error) {
		issued, err := r.state.User(r.cluster, time.Now(), kubeletCertificateLifetime, "system:node:"+machine.Name, []string{"system:nodes"})
		return issued.Files["user.crt"] + issued.Files["user.key"], err
	}}, err
}

// observe reads a machine's Node and files.
func (r *rollout) observe(ctx context.Context, host apply.Host, name string) (t apply.Target, o apply.Observation, err error) {
	machine, err := r.client.Refresh(ctx, r.machines[name])
	if err == nil {
		t, err = r.target(machine)
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, r.options.HealthTimeout)
		defer cancel()
		o, err = apply.Observe(ctx, host, t)
	}
	// Any kubelet can set the pool label, and would then be sent the pool's files.
	if err == nil && t.Node.Pool && !o.HoldsPoolKey(r.life().Keyring().PoolKeys(t.Node.Name)) && !r.client.ProvesPool(machine, t.Node) {
		err = fmt.Errorf("it has no proof of the latest config of the pool %s", t.Node.Name)
	}
	return t, o, err
}

func (r *rollout) host(name string) *live.Host {
	return r.client.Host(r.machines[name])
}

// makePlan inspects the machines. It changes nothing but for its helper pods.
func (r *rollout) makePlan(ctx context.Context, survey live.Survey) error {
	survey = r.awaitControlPlaneKubelets(ctx, survey)
	recordLiveCluster(r.life(), survey)
	if err := r.checkKeysAreCurrent(ctx); err != nil {
		return err
	}
	if err := upgrade.CheckSkew(r.cluster, r.life(), survey); err != nil {
		return err
	}
	if unknown, err := r.unknownRevocations(ctx); err != nil {
		return err
	} else if len(unknown) > 0 {
		return refuse(KeysRotatedElsewhere, "", "the cluster has revoked configs that this state takes for valid")
	}
	r.machines, r.knownBefore = map[string]live.Node{}, map[string]bool{}
	for _, machine := range survey.Nodes {
		r.knownBefore[machine.Name] = r.life().RenderedDigest(machine.Name) != ""
		r.machines[machine.Name] = machine
	}
	names, err := r.pickMachines(survey)
	if err != nil {
		return err
	}
	inspectsAll := r.inspectsAll || len(names) <= maxInspectedNodes
	r.wanted, err = r.wantedConfigs(func(node cluster.Node, digest string) bool {
		return inspectsAll || node.Pool || !r.reportsCurrent(node, r.machines[node.Name], digest)
	})
	if err != nil {
		return err
	}
	r.topology = r.life().Topology(r.cluster)

	r.plan = apply.Plan{Nodes: make([]apply.NodePlan, len(names)), Cluster: []string{}}
	firstRecords := make([]apply.Record, len(names))
	var group errgroup.Group
	group.SetLimit(parallelInspections)
	for i, name := range names {
		wanted := r.wanted[configName(r.machines[name])]
		if plan, decided := r.planWithoutInspection(ctx, survey, name, !inspectsAll); decided {
			r.plan.Nodes[i] = plan
			continue
		}
		group.Go(func() error {
			host := r.host(name)
			defer host.Close()
			t, observed, err := r.observe(ctx, host, name)
			if err != nil {
				r.plan.Nodes[i] = apply.NodePlan{Name: name, Pool: r.machines[name].Pool, Node: wanted.node, Cost: apply.Unreachable, Reason: err.Error()}
			} else if r.plan.Nodes[i] = observed.Plan(t); wanted.node.Has(cluster.RoleControlPlane) && r.plan.Nodes[i].Cost != apply.Replacement {
				firstRecords[i] = observed.FirstRecord()
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if i := slices.IndexFunc(firstRecords, func(record apply.Record) bool { return record.Digests != nil }); i >= 0 {
		r.leader, r.record = names[i], firstRecords[i]
		if err := r.planClusterWide(ctx); err != nil {
			return err
		}
	}
	return r.planEtcd(survey)
}

// A kubelet reports every ten seconds.
const kubeletPatience = 30 * time.Second

// awaitControlPlaneKubelets surveys again while a control plane's kubelet looks dead, unless its etcd member is down too.
// That kubelet reports through its own API server, so a restart of that can leave its Node NotReady for a moment.
func (s *session) awaitControlPlaneKubelets(ctx context.Context, survey live.Survey) live.Survey {
	lags := func(machine live.Node) bool {
		member, isMember := survey.Etcd.Member(machine.Name)
		return machine.IsControlPlane() && !machine.MayRunPods() && (member.Healthy || !isMember)
	}
	for start := time.Now(); slices.ContainsFunc(survey.Nodes, lags) && time.Since(start) < kubeletPatience && parallel.Sleep(ctx, time.Second) == nil; {
		if later, err := s.surveyForChange(ctx, APIUnreachable); err == nil {
			survey = later
		}
	}
	return survey
}

// pickMachines lists the machines of the named nodes and pools, or of all, in the order of the rollout.
func (r *rollout) pickMachines(survey live.Survey) (names []string, err error) {
	var configured []string
	for _, name := range r.options.Nodes {
		if machine := r.machines[strings.ToLower(name)]; machine.Pool == "" || machine.Listed {
			configured = append(configured, name)
		}
	}
	picked, err := r.pickRendered(configured...)
	all, wanted := map[string]cluster.Node{}, map[string]bool{}
	for _, node := range r.allRendered() {
		all[node.Name] = node
	}
	for _, node := range picked {
		wanted[node.Name] = len(configured) > 0 || len(r.options.Nodes) == 0
	}
	for _, machine := range survey.Nodes {
		named := slices.ContainsFunc(r.options.Nodes, func(name string) bool { return strings.EqualFold(name, machine.Name) })
		if node, known := all[configName(machine)]; known && node.Pool != machine.Listed && (wanted[node.Name] || named) && !r.life().Removed(node.Name) {
			names = append(names, machine.Name)
		}
	}
	slices.SortStableFunc(names, func(a, b string) int {
		return tierOf(all[configName(r.machines[a])]) - tierOf(all[configName(r.machines[b])])
	})
	return names, err
}

// etcd is changed before the API servers that use it, and those before any worker's kubelet.
const (
	etcdTier = iota
	controlPlaneTier
	workerTier
	poolTier
)

func tierOf(node cluster.Node) int {
	switch {
	case node.Pool:
		return poolTier
	case node.Has(cluster.RoleControlPlane):
		return controlPlaneTier
	case node.Has(cluster.RoleEtcd) && !node.Has(cluster.RoleWorker):
		return etcdTier
	}
	return workerTier
}

// reportsCurrent reports whether a worker says that it has its config, and its Node shows nothing else to do.
func (r *rollout) reportsCurrent(node cluster.Node, machine live.Node, digest string) bool {
	if node.Has(cluster.RoleControlPlane) || apply.ReportedState(machine, digest) != apply.Current || machine.CordonedForRollout() || apply.OSUpdate(r.cluster, node, machine) != "" {
		return false
	}
	for key, value := range node.Labels {
		if had, has := machine.Object().Labels[key]; !has || had != value {
			return false
		}
	}
	return true
}

func (r *rollout) planWithoutInspection(ctx context.Context, survey live.Survey, name string, trustsReports bool) (plan apply.NodePlan, decided bool) {
	machine := r.machines[name]
	wanted := r.wanted[configName(machine)]
	plan = apply.NodePlan{Name: name, Pool: map[bool]string{true: wanted.node.Name}[wanted.node.Pool], Node: wanted.node}
	member, isMember := live.Member{}, false
	if wanted.node.Has(cluster.RoleEtcd) {
		member, isMember = survey.Etcd.Member(name)
	}
	switch etcd := kube.EtcdVersion(r.topology.EtcdTag); {
	case tierOf(wanted.node) == etcdTier && isMember && !r.life().Superseded(name, member.ID):
		// Such a host has no Node to run a pod on, so only what its etcd shows is known.
		plan.Cost = apply.Unchanged
		if member.Version != "" && (etcd != "" && member.Version != etcd || !kube.EtcdFor(r.cluster.Kubernetes.Version).Includes(member.Version)) {
			plan.Cost, plan.Reason = apply.Replacement, "it only runs etcd, whose version changes from "+member.Version
		} else if r.life().History.Rotation.Has(lifecycle.EtcdCA) {
			plan.Cost, plan.Reason = r.compareEtcdCAs(ctx, wanted.node)
		}
	case !machine.Registered() && machine.Bootstrap != nil:
		plan.Cost, plan.Reason = apply.Unreachable, "it has not finished its first boot"
	case !machine.Registered():
		plan.Cost, plan.Reason = apply.New, "it is not in the cluster"
	case trustsReports && r.reportsCurrent(wanted.node, machine, wanted.digest):
		plan.Cost = apply.Unchanged
	case !machine.MayRunPods():
		plan.Cost, plan.Reason = apply.Unreachable, cmp.Or(machine.Reason, "its kubelet does not report")
	default:
		return plan, false
	}
	return plan, true
}

func (r *rollout) compareEtcdCAs(ctx context.Context, host cluster.Node) (apply.Cost, string) {
	credentials, err := r.state.Credentials(host)
	var current bool
	if err == nil {
		current, err = r.client.HasEtcdCAs(ctx, host.Address, credentials.Files["etcd/ca.crt"])
	}
	switch {
	case err != nil:
		return apply.Unreachable, "its etcd does not answer: " + err.Error()
	case !current:
		return apply.Replacement, "it only runs etcd, whose CAs change"
	}
	return apply.Unchanged, ""
}

func (r *rollout) planClusterWide(ctx context.Context) error {
	var stored apply.Record
	found, err := r.client.ReadApplied(ctx, &stored)
	if err != nil {
		return err
	}
	if r.recorded = found && stored.Digests != nil && stored.Objects != nil; r.recorded {
		r.record = stored
	}
	version, err := r.client.StoredVersion(ctx)
	if err != nil {
		return err
	}
	t, err := r.target(r.machines[r.leader])
	if r.plan.Cluster = r.record.Outdated(t, version); len(r.options.Nodes) > 0 {
		// A control plane's new certificates may need it.
		r.plan.Cluster = slices.DeleteFunc(r.plan.Cluster, func(name string) bool { return name != apply.RBAC })
	}
	return err
}

// planEtcd refuses a step that etcd cannot take, and plans a backup before one that it cannot take back.
func (r *rollout) planEtcd(survey live.Survey) error {
	version := r.cluster.Kubernetes.Version
	series := kube.EtcdFor(version)
	for _, plan := range r.plan.Nodes {
		member, _ := survey.Etcd.Member(plan.Name)
		refuse := func(problem, fix string) error {
			return cluster.Problems{r.cluster.ProblemAt(fmt.Sprintf("%s runs etcd %s, %s", plan.Name, member.Version, problem), fix, "kubernetes", "version")}
		}
		switch {
		case !plan.EtcdOneWay:
			if plan.Node.Has(cluster.RoleControlPlane) && plan.Cost.InPlace() && kube.Minor(r.machines[plan.Name].Version) != kube.Minor(version) {
				r.plan.Backup = cmp.Or(r.plan.Backup, "Kubernetes cannot go back a minor version once the upgrade is done")
			}
		case kube.CompareVersions(member.Version, series.Oldest) > 0 && !series.Includes(member.Version):
			return refuse("which cannot go back to "+series.Name, "Finish the upgrade, or restore a backup.")
		case member.Version != "" && kube.CompareVersions(member.Version, series.UpgradesFrom) < 0:
			return refuse(fmt.Sprintf("and only %s or later can upgrade in place to etcd %s", series.UpgradesFrom, series.Name),
				fmt.Sprintf("Keep the Kubernetes version, set versions.etcd to %s, and run `bootsmith apply` first.", kube.EtcdFor(r.machines[plan.Name].Version).DefaultTag))
		default:
			r.plan.Backup = "etcd moves to " + series.Name + ", and cannot go back. A node that fails rolls back everything but its etcd"
		}
	}
	return nil
}
