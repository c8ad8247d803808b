package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/topology"
)

// A Trial says how closely a node is checked before it may keep a change.
type Trial struct {
	// HealthTimeout is how long the node waits for each component that it restarts.
	HealthTimeout time.Duration
	// Canary means that no other node has proven this change.
	Canary bool
	// PodNetwork means that pods could reach a Service before the change, and so must afterwards.
	PodNetwork bool
}

// How long a node watches for a crash. systemd's own restarts are seconds apart, and the kubelet looks for pressure every ten.
const (
	canaryUnitWatch    = 30 * time.Second
	canarySettingWatch = 12 * time.Second
	unitWatch          = 10 * time.Second
)

// ProofTimeout returns how long the node waits for each piece of evidence. Unless much has restarted, that is short enough
// for a worker that has lost its API server to be back well before Kubernetes evicts its pods.
func (c *Comparison) ProofTimeout(health time.Duration) time.Duration {
	e := c.effect(c.difference())
	if e.Reboot != "" || c.had.Kubernetes != c.Spec.Kubernetes || e.Restarts.HasAny(nodespec.StaticPods...) {
		return health
	}
	return max(health*2/5, min(health, 30*time.Second))
}

// setProof sets what proof.sh reads.
func (c *Comparison) setProof(env *nodefiles.Environment, d difference, e nodespec.Effect, trial Trial) {
	seconds := func(name string, duration time.Duration) { env.Set(name, strconv.Itoa(int(duration.Seconds()))) }
	units := changedUnits(d, e)
	settings := []string{
		nodespec.KubeletDropIn, nodespec.KubeletDir + "config.yaml", nodespec.KubeletDir + "kubeadm-flags.env",
		nodespec.ContainerdConfig, nodespec.VIPTemplate,
	}
	// A new Kubernetes version rewrites these files too, with no new setting.
	changesSettings := slices.ContainsFunc(settings, d.put.Has) && c.had.Kubernetes == c.Spec.Kubernetes
	var watch time.Duration
	switch {
	case len(units) > 0 && trial.Canary:
		watch = canaryUnitWatch
	case len(units) > 0:
		watch = unitWatch
	case changesSettings && trial.Canary:
		watch = canarySettingWatch
	}
	seconds("WATCH", watch)
	seconds("DEADLINE", trial.HealthTimeout)
	seconds("PROOF_DEADLINE", c.ProofTimeout(trial.HealthTimeout))
	env.Set("UNITS_TO_WATCH", topology.Distinct([]string{"containerd.service", "kubelet.service"}, units)...)
	env.Set("CHECKS", c.checks()...)
	env.Set("POD_NETWORK", strconv.FormatBool(trial.PodNetwork))
	env.SetFlag("MUST_BE_READY", c.node.Live.ReportsReady())
	env.SetFlag("CHANGES_UNITS", len(units) > 0)
	// Only a unit can leave behind what its files' removal does not undo. A machine in RAM would lose its etcd data.
	env.SetFlag("MAY_REBOOT", len(units) > 0 && !c.RunsFromRAM())
}

// RunsFromRAM reports whether the node fetches its OS and its config at every boot.
func (c *Comparison) RunsFromRAM() bool {
	return c.Spec.Topology.RunsFromRAM(c.Spec.Node)
}

// changedUnits lists the units that the change starts or edits, except bootsmith's own.
func changedUnits(d difference, e nodespec.Effect) []string {
	units := sets.New(d.enable...).Union(e.Restarts)
	for path := range d.put {
		if name, isUnit := strings.CutPrefix(path, nodefiles.UnitDir); isUnit && !strings.Contains(name, "bootsmith") {
			unit, _, _ := strings.Cut(name, ".d/")
			units.Insert(unit)
		}
	}
	return slices.DeleteFunc(sets.List(units), func(name string) bool {
		isUnit := strings.Contains(name, ".") && !strings.Contains(name, "/") && !strings.Contains(name, "@.")
		return !isUnit || strings.HasPrefix(name, "bootsmith") || slices.Contains(d.drop, nodefiles.UnitDir+name) || slices.Contains(d.mask, name)
	})
}

// checks lists what must still pass on the node after any change, if it did before.
func (c *Comparison) checks() (names []string) {
	t := c.Spec.Topology
	// A new pod would not show these: the bridge plugin turns them on again.
	v4, v6 := t.PodRanges()
	if v4 != "" {
		names = append(names, "net.ipv4.ip_forward")
	}
	if v6 != "" {
		names = append(names, "net.ipv6.conf.all.forwarding")
	}
	for _, name := range append(slices.Clone(nodespec.StaticPods), nodespec.KubeVIP) {
		if c.Spec.Runs(name) {
			names = append(names, name)
		}
	}
	if c.Spec.Runs(nodespec.KubeVIP) {
		names = append(names, topology.URL(t.Endpoint.VIP, t.Endpoint.Port))
	}
	if c.isControlPlane() {
		names = append(names, "helper-pod-admission", "kubelet-access")
	}
	return names
}

// TrialKey is the same for workers that get the same change, so that one of them can be the canary of the others.
func (n Node) TrialKey() string {
	key := fmt.Sprint(n.Source.OS, n.Source.Arch, n.Cost)
	for _, change := range n.Changes {
		if isOwn := strings.HasPrefix(change.Subject, kube.PKIDir) || change.Subject == nodeSubject; !isOwn {
			key += fmt.Sprintln(change.Subject, change.Summary, change.Lines)
		}
	}
	return key
}
