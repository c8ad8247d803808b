package plan

import (
	"cmp"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
)

// Of lists the cluster's machines in the order of a rollout, with the verdicts that a survey is enough for.
// A machine whose files must be looked at has no Cost yet.
func Of(c *cluster.Cluster, record *lifecycle.Record, survey live.Survey) Plan {
	sources := map[string]cluster.Node{}
	for _, node := range c.Configured() {
		sources[node.Name] = node
	}
	p := Plan{Nodes: []Node{}, Cluster: []string{}, Objects: []ObjectChange{}, Unlisted: survey.Unlisted(c)}
	for _, machine := range survey.Nodes {
		n := Node{Name: machine.Name, Live: machine}
		if !machine.Listed {
			n.Pool = machine.Pool
		}
		source, known := sources[cmp.Or(n.Pool, n.Name)]
		// Any kubelet can set the pool label, so that must never lead to a node's config.
		if !known || source.Pool == machine.Listed || !record.Renders(source) {
			continue
		}
		n.Source = source
		n.Member, _ = survey.Etcd.Member(n.Name)
		n.LacksMember = source.Has(cluster.RoleEtcd) && survey.Etcd.HasQuorum && n.Member.ID == ""
		n.GivenUp = record.Superseded(n.Name, n.Member.ID)
		n.AwaitsBoot = n.GivenUp && !machine.Registered() && machine.Bootstrap == nil && !record.IsFormerMember(n.Name, n.Source.Roles, n.Member.ID)
		n.Cost, n.Reason = n.presence(c, record, survey.Etcd)
		p.Nodes = append(p.Nodes, n)
	}
	slices.SortStableFunc(p.Nodes, func(a, b Node) int { return cmp.Compare(a.Tier(), b.Tier()) })
	return p
}

// presence tells a machine that has never joined from one that only says nothing.
func (n Node) presence(c *cluster.Cluster, record *lifecycle.Record, etcd live.Etcd) (Cost, string) {
	switch {
	case record.IsFormerMember(n.Name, n.Source.Roles, n.Member.ID):
		return Replacement, "etcd still has the member of its old machine"
	case n.Live.Registered() && n.Live.MayRunPods() && n.Tier() == EtcdTier:
		return Replacement, rolesChange
	case n.Live.Registered() && n.Live.MayRunPods():
		return "", ""
	case n.Live.Registered():
		return Unknown, cmp.Or(n.Live.Reason, "its kubelet does not report")
	case n.AwaitsBoot:
		return Replacement, awaitsBoot
	case n.Tier() == EtcdTier && n.Member.Healthy:
		if reason := n.outdatedRelease(c, record); reason != "" {
			return Replacement, onlyRunsEtcd + reason
		}
		return "", ""
	case n.Live.Bootstrap != nil:
		return Unknown, unfinishedBoot
	case n.Member.Healthy && record.BootedAsEtcdHost(n.Name):
		return Replacement, rolesChange
	case n.Member.ID != "" && n.Tier() != EtcdTier:
		return Unknown, "it is a member of etcd, but has no Node"
	case n.Member.ID != "", n.Source.Has(cluster.RoleEtcd) && !etcd.HasQuorum:
		return Unknown, "its etcd member does not answer"
	case record.NeverSeen(n.Name):
		return New, "it is not in the cluster"
	}
	return Unknown, "it has no Node, but its machine may still be in use"
}

const (
	awaitsBoot     = "its machine has yet to boot the new config"
	unfinishedBoot = "it has not finished its first boot"
	rolesChange    = "its roles change"
	onlyRunsEtcd   = "it only runs etcd, and "
)

// HostVerdict is for a host that only runs etcd. It has no Node to run a pod on, so what it has is known only from the
// digest of the config that it booted, which may be "".
func HostVerdict(spec nodespec.Spec, booted string) Verdict {
	switch setting, differs := nodespec.CompareHostDigests(booted, spec.HostDigest()); {
	case booted == lifecycle.HostWithKubelet:
		return Verdict{Cost: Replacement, Reason: rolesChange}
	case booted == "" || !differs:
		return Verdict{Cost: Unchanged}
	case setting != "":
		return Verdict{Cost: Replacement, Reason: onlyRunsEtcd + "its " + setting + " setting changes"}
	}
	return Verdict{Cost: Replacement, Reason: onlyRunsEtcd + "its settings change"}
}

// The states of a node's config. They are part of `status --json`.
const (
	ConfigCurrent  = "current"
	ConfigOutdated = "outdated"
	ConfigModified = "modified"
	ConfigUnknown  = "unknown"
)

// Reported compares what a node reports of its files with its Spec.
func (n Node) Reported(spec nodespec.Spec) string {
	written, now := n.Live.ReportedFiles()
	switch {
	case now == "":
		return ConfigUnknown
	case now == spec.Digest():
		return ConfigCurrent
	case n.Tier() == ControlPlaneTier:
		if lean, err := spec.WithoutLeaves(); err == nil && now == lean.Digest() {
			return ConfigCurrent
		}
	}
	if now != written {
		return ConfigModified
	}
	return ConfigOutdated
}

// ReportsCurrent reports whether a worker says that it has its config, and its Node shows nothing else to do.
func (n Node) ReportsCurrent(spec nodespec.Spec) bool {
	if n.Tier() < WorkerTier || n.LacksMember || n.Reported(spec) != ConfigCurrent || n.Live.CordonedForRollout() {
		return false
	}
	if notes := n.Live.Object().Annotations; notes[givenAnnotation]+notes[live.SwitchAnnotation] != "" {
		return false
	}
	return len(n.Live.MissingLabels(n.Source)) == 0 && osUpdate(spec.Topology.PinnedImage(n.Source), n.Live.Image()) == ""
}
