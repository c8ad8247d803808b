package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
)

// A kubelet may be this many minor versions behind the API server.
const kubeletSkew = 3

// osUpdate returns the pinned OS version if the running one is older, and otherwise "".
func osUpdate(pinned, running string) string {
	wanted, wantedErr := version.ParseGeneric(pinned)
	had, hadErr := version.ParseGeneric(running)
	if wantedErr == nil && (running == lifecycle.NoImage || hadErr == nil && had.LessThan(wanted)) {
		return pinned
	}
	return ""
}

// outdatedRelease says which of Kubernetes, the OS and etcd the machine has in another version than it should, or "".
// For a machine with no Node, it goes by what its config was issued for.
func (n Node) outdatedRelease(c *cluster.Cluster, record *lifecycle.Record) string {
	etcd, target := kube.EtcdVersion(record.EtcdTag(c)), c.Kubernetes.Version
	issued, current := record.IssuedFor(c, n.Source, n.Member.Version != "")
	if issued == "" {
		// An older state has no version for each node, so the control planes' version stands in.
		issued, _ = record.Versions()
		current = issued == target
	}
	switch runs := n.Member.Version; {
	case runs != "" && !record.Superseded(n.Name, n.Member.ID) && (etcd != "" && runs != etcd || !kube.EtcdFor(target).Includes(runs)):
		return "its etcd changes from " + runs
	case !n.Live.Registered() && !current:
		return "it changes from Kubernetes " + issued
	case n.Live.Registered() && kube.Release(n.Live.Version) != target:
		return "it changes from Kubernetes " + kube.Release(n.Live.Version)
	case osUpdate(c.PinnedImage(n.Source), n.Live.Image()) != "":
		return "its OS changes from " + n.Live.Image()
	}
	return ""
}

// CheckSkew refuses a target version that some part of the running cluster is not compatible with.
// inPlace means that etcd's members keep their data directories.
func CheckSkew(c *cluster.Cluster, record *lifecycle.Record, survey live.Survey, inPlace bool) error {
	target := c.Kubernetes.Version
	refuse := func(fix, format string, args ...any) error {
		return cluster.Problems{c.ProblemAt(fmt.Sprintf(format, args...), fix, "kubernetes", "version")}
	}
	oldest, newest := record.Versions()
	if record.Adopted() {
		if oldest != "" && kube.Minor(target) > kube.Minor(oldest) {
			return refuse("Upgrade the control planes first, with the tool that created them.",
				"version skew: the control planes run Kubernetes %s, so no worker may run %s", oldest, target)
		}
		return nil
	}
	if problem, fix := kube.CheckUpgrade(oldest, newest, target); problem != "" && oldest != "" {
		return refuse(fix, "%s", problem)
	}
	for _, node := range survey.Nodes {
		if runs := kube.Release(node.Version); runs != "" && kube.Minor(runs) < kube.Minor(target)-kubeletSkew {
			return refuse("Upgrade that node to "+newest+" first.",
				"%s runs Kubernetes %s, more than %d minor versions behind %s", node.Name, runs, kubeletSkew, target)
		}
	}
	series, members := kube.EtcdFor(target), survey.Etcd.Members
	begun := slices.ContainsFunc(members, func(m live.Member) bool { return series.Includes(m.Version) })
	// A snapshot of any version of the series before can be restored.
	throughSnapshot := !inPlace && len(members) == 1
	for _, m := range members {
		switch {
		case m.Version == "" || series.Includes(m.Version):
		case inPlace && kube.CompareVersions(m.Version, series.Oldest) > 0:
			return refuse("Finish the upgrade, or restore a backup.",
				"%s runs etcd %s, which cannot go back to %s", m.Name, m.Version, series.Name)
		case !begun && !throughSnapshot && series.UpgradesFrom != "" && kube.CompareVersions(m.Version, series.UpgradesFrom) < 0:
			const fix = "Upgrade etcd first: keep Kubernetes %s, set versions.etcd to %s, and run `bootsmith apply`."
			return refuse(fmt.Sprintf(fix, oldest, kube.EtcdFor(oldest).DefaultTag),
				"%s runs etcd %s, and only %s or later can upgrade to etcd %s, which Kubernetes %s uses",
				m.Name, m.Version, series.UpgradesFrom, series.Name, target)
		}
	}
	return nil
}

// PlanBackup plans a backup before a step that cannot be taken back.
func (p *Plan) PlanBackup(target string) {
	series := kube.EtcdFor(target)
	for _, n := range p.Nodes {
		switch {
		case !n.Cost.InPlace():
		case n.Member.Version != "" && !series.Includes(n.Member.Version):
			p.Backup = "etcd moves to " + series.Name + ", and cannot go back. A node that fails rolls back everything but its etcd"
		case n.Tier() == ControlPlaneTier && kube.Minor(n.Live.Version) != kube.Minor(target):
			p.Backup = cmp.Or(p.Backup, "Kubernetes cannot go back a minor version once the upgrade is done")
		}
	}
}
