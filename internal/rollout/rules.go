package rollout

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/topology"
)

// objections applies the rules that are a matter of facts. The Lease is in gate.go, and the cluster's identity in identity.go.
func (f facts) objections() refusal.Refusals {
	if f.freesSpace && f.survey.Etcd.IsFull() {
		return nil
	}
	if f.premise == firstBoot && len(f.survey.Etcd.Members) == 0 {
		return f.firstBootRule()
	}
	if other := f.otherEtcdRule(); len(other) > 0 {
		return other
	}
	if lost := f.dataRule(); len(lost) > 0 {
		return slices.Concat(lost, f.barePodsRule()) // etcd's quorum goes with its data
	}
	return slices.Concat(f.unlistedRule(), f.quorumRule(), f.etcdServersRule(), f.ownEtcdServersRule(), f.evidenceRule(),
		f.forEachTarget(facts.apiServersRule), f.barePodsRule(), f.pruneRule(), f.unseenRule())
}

// forEachTarget applies a rule about one machine to each that goes down.
func (f facts) forEachTarget(rule func(facts) refusal.Refusals) refusal.Refusals {
	refusals := rule(f)
	for _, f.node = range f.alongside {
		f.machine, _ = f.survey.Node(f.node)
		refusals = append(refusals, rule(f)...)
	}
	return refusals
}

// firstBootRule is all that applies while there is no etcd to protect. Only an operator who asks for a reinstall, as after
// `refound`, may cut the power of a machine that is already on its way.
func (f facts) firstBootRule() refusal.Refusals {
	if f.outage != powerCycle || f.reinstalls && !f.survey.API.Ready {
		return nil
	}
	refusals := f.forEachTarget(facts.signsOfUse)
	for i, one := range refusals {
		if one.Reason == refusal.MachineInUse && !f.survey.API.Ready {
			refusals[i].Reason = refusal.AlreadyBooted // `replace` needs the API
		}
	}
	return refusals
}

// otherEtcdRule takes nothing down while the API is served from an etcd that the state does not describe.
func (f facts) otherEtcdRule() refusal.Refusals {
	if f.outage == noOutage || !f.survey.API.Ready || f.record.Restoring() {
		return nil
	}
	if f.survey.Etcd.HasOtherCA() {
		return refusal.OtherEtcdCA(f.survey.Etcd.OtherCA)
	}
	// The API has shown the state's cluster, so that cluster's data is where its only API server keeps it.
	serving, _ := f.survey.OtherAPIServers(f.node)
	if f.outage >= arming && len(serving) == 0 && slices.Contains(f.survey.Etcd.Alone, f.node) {
		return refusal.SplitEtcd.For(f.node, "%s has the only copy of the cluster's data, and the other members form another etcd cluster", f.node)
	}
	return nil
}

func (f facts) targets() []string { return append([]string{f.node}, f.alongside...) }

// down adds the members that no action may count on: those that are armed, and those whose machines were given up.
func (f facts) down() []string {
	names := slices.Concat(f.targets(), f.armed)
	for _, member := range f.survey.Etcd.Members {
		if f.record.Superseded(member.Name, member.ID) {
			names = append(names, member.Name)
		}
	}
	return topology.Distinct(names)
}

// mayHaveRole counts a node that cluster.yaml no longer lists as having every role, except in an adopted cluster.
func (f facts) mayHaveRole(role cluster.Role) bool {
	return !f.machine.Listed && f.machine.Pool == "" && !f.survey.Etcd.Foreign || slices.Contains(f.machine.Roles, role)
}

// isControlPlane goes by cluster.yaml and by the Node, as an edit may have changed the role.
func (f facts) isControlPlane() bool {
	return slices.Contains(f.machine.Roles, cluster.RoleControlPlane) || f.machine.IsControlPlane()
}

// isSoleMember goes by etcd's own list and by cluster.yaml, as either may be all that is known.
func (f facts) isSoleMember() bool {
	listed := topology.Of(f.cluster).EtcdMembers
	all, _ := f.survey.Etcd.Voters()
	others, _ := f.survey.Etcd.Voters(f.node)
	return all == 1 && others == 0 || len(listed) == 1 && listed[0].Name == f.node && others == 0
}

// dataRule keeps the only copy of etcd's data.
func (f facts) dataRule() refusal.Refusals {
	// An edit may list members that do not exist, and only the state knows better while etcd does not answer.
	wasSoleMember := f.outage >= wipe && len(f.survey.Etcd.Members) == 0 && f.record != nil && f.record.Running() &&
		slices.Equal(f.record.EtcdMembers(), []string{f.node})
	if f.outage < reboot || !f.isSoleMember() && !wasSoleMember {
		return nil
	}
	lost := refusal.SoleEtcdMember.For(f.node, "%s is the only etcd member, so the cluster's data would be lost with it", f.node)
	inRAM := slices.ContainsFunc(f.cluster.Nodes, func(n cluster.Node) bool { return n.Name == f.node && f.cluster.EtcdDataInRAM(n) })
	switch {
	case f.outage == arming:
		return lost.Unless(refusal.EtcdDataLoss)
	case f.outage > arming:
		return lost
	case inRAM || f.record.Nodes[f.node].InRAM:
		return refusal.EtcdInRAM.For(f.node, "%s is the only etcd member and runs from RAM, so a reboot loses the cluster's data", f.node).
			Unless(refusal.EtcdDataLoss)
	}
	return nil
}

func (f facts) barePodsRule() refusal.Refusals {
	if bare := live.BarePods(f.toEvict); len(bare) > 0 {
		return refusal.BarePods.For(f.node, "these pods have no controller, so nothing would create them again: %s", words.Some(bare)).
			Unless(refusal.EvictBarePods)
	}
	return nil
}

func (f facts) pruneRule() refusal.Refusals {
	if len(f.destroys) > 0 {
		return refusal.HoldsData.For("", "this would delete what may hold data: %s", words.Some(f.destroys)).Unless(refusal.Prune)
	}
	return nil
}

func (f facts) unseenRule() refusal.Refusals {
	if f.unseen != nil {
		return refusal.AppliedElsewhere.For("", "this checkout has not seen the last apply, by %s, and may revert it", f.unseen).
			Unless(refusal.Revert)
	}
	return nil
}

// unlistedRule stops everything while a control plane or an etcd member would be left out of it.
func (f facts) unlistedRule() (refusals refusal.Refusals) {
	mustAccount := f.reach == wholeCluster || f.reach == oneWorker || f.outage == powerCycle
	if !mustAccount || f.mends || f.record.Adopted() {
		return nil
	}
	for _, name := range slices.Concat(f.survey.Unlisted(f.cluster), f.unaskedMembers()) {
		node, _ := f.survey.Node(name)
		switch _, isMember := f.survey.Etcd.Member(name); {
		case !isMember && !node.IsControlPlane() && node.Registered():
		case f.record.Removed(name):
			refusals = append(refusals, refusal.RemovalUnfinished.For(name, "%s was removed, but is still in the cluster", name)...)
		default:
			refusals = append(refusals, refusal.Unlisted.For(name,
				"%s is a control plane or an etcd member of the cluster, but cluster.yaml does not list it", name)...)
		}
	}
	return refusals
}

// unaskedMembers names the recorded etcd members that cluster.yaml has dropped, if no member that it lists answers.
func (f facts) unaskedMembers() []string {
	if len(f.survey.Etcd.Members) > 0 || !f.record.Running() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.record.EtcdMembers()), func(name string) bool {
		_, isSurveyed := f.survey.Node(name)
		return isSurveyed || f.record.Removed(name)
	})
}

// quorumRule refuses an outage after which etcd would, or might, have no quorum. A sole member has no others to wait for.
func (f facts) quorumRule() refusal.Refusals {
	if f.outage == noOutage || f.reach == filesOnly || f.isSoleMember() {
		return nil
	}
	etcd := f.survey.Etcd
	all, _ := etcd.Voters()
	voters, _ := etcd.Voters(f.targets()...)
	_, healthy := etcd.Voters(f.down()...)
	needed := etcd.Quorum
	if f.outage == removal {
		needed = voters/2 + 1
	}
	reason, about := refusal.QuorumLost, f.node
	if former := f.formerMember(); former != "" {
		reason, about = refusal.FormerMember, former
	}
	switch {
	case !etcd.HasQuorum && f.mayHaveRole(cluster.RoleEtcd):
		return refusal.QuorumUnknown.For(f.node, "cannot tell whether etcd keeps its quorum: %s", etcd.Reach()).Unless(refusal.QuorumLoss)
	case voters == all || healthy >= needed:
		return nil
	case voters < needed && len(f.alongside) == 0 && about == f.node:
		reason = refusal.TooFewEtcdMembers // fixing the others would not help
	}
	return reason.For(about, "without %s, etcd would have %s and need %d",
		strings.Join(f.down(), " and "), words.Plural(healthy, "healthy member"), needed).Unless(refusal.QuorumLoss)
}

// formerMember returns a node that was replaced by one with no etcd, and whose member no successor will therefore remove.
func (f facts) formerMember() string {
	for _, member := range f.survey.Etcd.Members {
		node, _ := f.survey.Node(member.Name)
		if node.Listed && f.record.IsFormerMember(node.Name, node.Roles, member.ID) && node.Name != f.node {
			return node.Name
		}
	}
	return ""
}

// ownEtcdServersRule keeps a control plane on every member that it dials, while nothing shows which of them exist.
func (f facts) ownEtcdServersRule() refusal.Refusals {
	dropped := sets.New(slices.DeleteFunc(slices.Clone(f.ownEtcdServers), loopbackURL.MatchString)...)
	for _, member := range topology.Of(f.cluster).EtcdMembers {
		dropped.Delete(topology.URL(member.Address, 2379))
	}
	if len(dropped) == 0 {
		return nil
	}
	return refusal.EtcdMoved.For(f.node, "the API server on %s uses etcd at %s, and no member answers at the addresses in cluster.yaml",
		f.node, words.Some(sets.List(dropped)))
}

// etcdServersRule leaves every API server a live member that it dials. One that has none cannot be reached to be changed.
func (f facts) etcdServersRule() (refusals refusal.Refusals) {
	for _, name := range slices.Sorted(maps.Keys(f.etcdServers)) {
		servers := f.etcdServers[name]
		node, _ := f.survey.Node(name)
		dials := func(m live.Member) bool {
			isLocal := m.Name == name && (len(servers) == 0 || slices.ContainsFunc(servers, loopbackURL.MatchString))
			return m.Healthy && !slices.Contains(f.down(), m.Name) && (isLocal || slices.Contains(servers, m.ClientURL))
		}
		if !f.survey.APIServerDown(node) && f.survey.Etcd.HasQuorum && !slices.ContainsFunc(f.survey.Etcd.Members, dials) {
			refusals = append(refusals, refusal.OnlyKnownMember.For(name,
				"without %s, the API server on %s would know no healthy etcd member", f.node, name)...)
		}
	}
	if f.outage == removal {
		return refusals
	}
	return refusals.Unless(refusal.APIOutage)
}

var loopbackURL = regexp.MustCompile(`^https://(localhost|127\.0\.0\.1|\[::1\]):`)

// apiServersRule refuses to take down a working API server while another is down.
func (f facts) apiServersRule() refusal.Refusals {
	if f.outage == noOutage || f.outage == arming || !f.survey.API.Ready {
		return nil
	}
	serving, down := f.survey.OtherAPIServers(f.node)
	// A control plane that is yet to be added was never one to count on.
	down = slices.DeleteFunc(down, func(name string) bool { return f.record.IsYetToCome(name) || f.record.BootedAsEtcdHost(name) })
	isDownAlready := f.survey.APIServerDown(f.machine) && !f.survey.APIServerAnswers(f.machine)
	remaining := "the cluster would have no API"
	switch {
	case f.outage == removal && f.mayHaveRole(cluster.RoleControlPlane) && len(serving) == 0:
		return refusal.LastControlPlane.For(f.node, "there is no working control plane other than %s", f.node)
	case !f.isControlPlane(), isDownAlready, len(down) == 0, f.outage == removal:
		return nil
	case len(serving) > 0:
		remaining = "only " + words.Some(serving) + " would serve the API"
	}
	return refusal.OtherAPIServerDown.For(f.node, "the API server is down on %s, so without %s %s", words.Some(down), f.node, remaining).
		Unless(refusal.APIOutage)
}

// evidenceRule checks the premise. Silence proves none.
func (f facts) evidenceRule() refusal.Refusals {
	if f.outage == powerCycle {
		return append(f.forEachTarget(facts.signsOfUse), f.silenceOfCluster().Unless(refusal.Force)...)
	}
	switch f.premise {
	case nodeIsDead:
		return f.signsOfLife().Unless(refusal.Force)
	case machineIsEmpty:
		return f.signsOfUse()
	case clusterIsDead:
		return f.signsOfCluster().Unless(refusal.Force)
	case clusterNeverRan:
		return f.recordOfCluster().Unless(refusal.Force)
	}
	return nil
}

func (f facts) signsOfLife() refusal.Refusals {
	node := f.machine
	switch member, _ := f.survey.Etcd.Member(f.node); {
	case node.Ready:
		return refusal.NodeAlive.For(f.node, "%s is healthy", f.node)
	case node.Alive():
		return refusal.NodeAlive.For(f.node, "%s is alive: its Node is Ready and its kubelet renews its Lease, although %s", f.node, node.Reason)
	case member.Healthy && !node.Registered() && node.Bootstrap == nil:
		return refusal.NodeAlive.For(f.node, "%s is alive: its etcd member is healthy, although %s", f.node, node.Reason)
	}
	return nil
}

// signsOfUse has no override: `replace` and `remove` are how an operator gives a machine up.
func (f facts) signsOfUse() refusal.Refusals {
	// A restore gives up every control plane and etcd member. Their Nodes are the old cluster's, or the snapshot's.
	isRestored := f.record.Restoring() && !slices.Equal(f.machine.Roles, []cluster.Role{cluster.RoleWorker})
	givenUp := f.record.Replacing(f.node) || isRestored
	if former := f.formerName(); former != "" && !givenUp {
		return refusal.Unlisted.For(former, "%s may be the machine of %s, which has not been removed", f.node, former)
	}
	member, isMember := f.survey.Etcd.Member(f.node)
	// The machine that was given up may be stuck in its own first boot.
	isBooting := f.machine.BootsNewestConfig() || f.machine.Bootstrap != nil && !givenUp
	hasKubelet := !isRestored && (f.machine.Registered() || f.kubeletAnswers[f.node])
	if isBooting || hasKubelet || isMember && !f.record.Superseded(f.node, member.ID) || !givenUp && !f.record.NeverSeen(f.node) {
		return refusal.MachineInUse.For(f.node, "%s would be wiped, but its machine may be in use", f.node)
	}
	return nil
}

// silenceOfCluster finds that no Node can be seen. A machine that the state has as given up may have a successor by now.
func (f facts) silenceOfCluster() refusal.Refusals {
	if f.survey.API.Ready || f.premise == firstBoot {
		return nil
	}
	return refusal.APIUnreachable.For(f.node, "no API server is ready, so nothing shows whether %s is in use: %s",
		words.Some(f.targets()), f.survey.API.Error)
}

// formerName returns a node that may be this one under the name that it had before an edit of cluster.yaml, or "".
func (f facts) formerName() string {
	for _, node := range f.survey.Nodes {
		if !node.Listed && node.Address == f.machine.Address {
			return node.Name
		}
	}
	listed := sets.New(project.NodeNames(f.cluster)...)
	for _, name := range f.record.RenderedNodes() {
		if !listed.Has(name) && !f.record.IsPool(name) && !f.record.NeverSeen(name) {
			return name
		}
	}
	return ""
}

func (f facts) signsOfCluster() refusal.Refusals {
	etcd := f.survey.Etcd
	if f.survey.API.Ready || etcd.HasQuorum {
		return refusal.ClusterAnswers.For("", "the cluster is running, and a restore would lose everything that it has stored since the snapshot")
	}
	if answering := slices.Concat(etcd.Answering, etcd.OtherCA); len(answering) > 0 {
		reason := refusal.MemberAnswers
		if f.etcdCAExpired {
			reason = refusal.ExpiredMemberAnswers
		}
		return reason.For("", "etcd still answers on %s, and may have newer data than the snapshot", words.Some(answering))
	}
	return nil
}

func (f facts) recordOfCluster() refusal.Refusals {
	if f.record.Restoring() {
		return refusal.RestoreAbandoned.For("", "this cluster is being restored, and refound would bootstrap an empty cluster instead")
	}
	if f.record.Running() && !f.record.Adopted() {
		return refusal.ClusterRecordedRunning.For("", "this cluster is recorded as running, and refound would bootstrap a second, empty cluster")
	}
	return nil
}
