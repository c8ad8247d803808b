package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

// fixedSettings holds the settings that cannot be changed by reprovisioning a cluster's nodes.
type fixedSettings struct {
	// Network holds the values under network in cluster.yaml, by key. It is nil in a state of an older format.
	Network map[string]string `json:"network,omitempty"`
	// EtcdMembers are the nodes that are known to hold the cluster's data.
	EtcdMembers []string `json:"etcdMembers,omitempty"`
	// EtcdServers are the client URLs at which a quorum has last listed them. It is nil if they may have moved since.
	EtcdServers []string `json:"etcdServers,omitempty"`
	// Endpoint is zero in a state of an older format.
	Endpoint dialledEndpoint `json:"endpoint,omitzero"`
}

// FixedEtcd is the entry of FixedKeys that stands for the set of etcd members.
const FixedEtcd = "etcd"

// FixedKeys returns the keys that AcceptMigration accepts.
func FixedKeys() []string {
	keys := []string{FixedEtcd, fixedEndpoint}
	for key := range fixedNetwork(cluster.Network{}) {
		keys = append(keys, "network."+key)
	}
	slices.Sort(keys)
	return keys
}

func fixedNetwork(n cluster.Network) map[string]string {
	values := map[string]string{
		"pods": strings.Join(n.Pods, ", "), "services": strings.Join(n.Services, ", "), "dnsDomain": n.DNSDomain, "cni": n.CNI,
		"nodeMask": "", "nodeMaskIPv6": "",
	}
	for _, pods := range n.Pods {
		if strings.Contains(pods, ":") {
			values["nodeMaskIPv6"] = strconv.Itoa(n.NodeMaskIPv6)
		} else {
			values["nodeMask"] = strconv.Itoa(n.NodeMask)
		}
	}
	return values
}

// KnowsNetwork reports whether the state records the network with which the cluster was created.
func (r *Record) KnowsNetwork() bool { return r.Fixed.Network != nil || r.Adopted() }

// LearnNetwork records the network settings from a control plane's config, for a state that lacks them.
func (r *Record) LearnNetwork(n cluster.Network) { r.Fixed.Network = fixedNetwork(n) }

// EtcdMembers lists the nodes that are known to hold the cluster's data.
func (r *Record) EtcdMembers() []string { return r.Fixed.EtcdMembers }

// RecordEtcdMembers records the voting members that a quorum has listed.
func (r *Record) RecordEtcdMembers(names []string, servers ...string) {
	r.Fixed.EtcdMembers, r.Fixed.EtcdServers = slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(servers))
}

// AcceptMigration records the value in cluster.yaml for one of the
// FixedKeys, after the operator has changed it in the cluster by hand.
func (r *Record) AcceptMigration(c *cluster.Cluster, key string) {
	if key == FixedEtcd {
		r.RecordEtcdMembers(etcdNames(topology.Of(c)))
		return
	}
	if key == fixedEndpoint {
		r.Fixed.Endpoint = newEndpoint(topology.Of(c))
		return
	}
	if r.Fixed.Network == nil {
		r.Fixed.Network = map[string]string{}
	}
	key = strings.TrimPrefix(key, "network.")
	r.Fixed.Network[key] = fixedNetwork(c.Network)[key]
}

func etcdNames(t *topology.Topology) (names []string) {
	for _, node := range t.EtcdMembers {
		names = append(names, node.Name)
	}
	return names
}

// syncFixedSettings records the fixed settings in cluster.yaml. Once the cluster has data, it refuses a change to them.
func (r *Record) syncFixedSettings(t *topology.Topology) error {
	wanted, members := fixedNetwork(t.Network), etcdNames(t)
	if !r.hasData() {
		r.Fixed = fixedSettings{Network: wanted, EtcdMembers: members, Endpoint: newEndpoint(t)}
		return nil
	}
	dialled := r.dialledEndpoint(t)
	problems := r.checkEndpoint(t, dialled)
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		created, recorded := r.Fixed.Network[key]
		if !recorded {
			created = r.inferNetwork(t, key)
		}
		// A node mask appears or disappears only when the pod CIDRs change, and that change is reported instead.
		if created == "" || wanted[key] == "" || created == wanted[key] {
			continue
		}
		written := key
		if key == "nodeMaskIPv6" && len(t.Network.Pods) == 1 {
			written = "nodeMask"
		}
		problems = append(problems, t.ProblemAt(
			fmt.Sprintf("network.%s cannot change on a running cluster: it was created with %s, and this file gives %s", written, created, wanted[key]),
			fmt.Sprintf("Change it back. If you have migrated the cluster by hand, run `bootsmith render --migrated network.%s`.", key), "network", written))
	}
	holders := r.etcdDataHolders()
	if len(holders) > 0 && !slices.ContainsFunc(holders, func(name string) bool { return slices.Contains(members, name) }) {
		first := slices.IndexFunc(t.Nodes, func(n cluster.Node) bool { return n.Has(cluster.RoleEtcd) })
		problems = append(problems, t.ProblemAt(
			fmt.Sprintf("the cluster's data is on %s, and none of those nodes has the etcd role in this file", strings.Join(holders, ", ")),
			"Keep their etcd role until the new members have joined and `bootsmith wait` has seen them. Once any node lists the etcd role, control planes that run etcd must list it too. "+
				"If you have moved etcd by hand, run `bootsmith render --migrated etcd`.", "nodes", first, "roles"))
	}
	if len(problems) > 0 {
		return problems
	}
	r.Fixed.Network, r.Fixed.EtcdMembers, r.Fixed.Endpoint = wanted, holders, dialled.with(t)
	return nil
}

// etcdDataHolders returns the nodes that hold etcd's data. If the state does not
// record them, it returns the nodes that have an etcd peer certificate.
func (r *Record) etcdDataHolders() (names []string) {
	if r.Fixed.EtcdMembers != nil {
		return r.Fixed.EtcdMembers
	}
	for name := range r.Nodes {
		if r.keys.Holds(name, "etcd/peer") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// inferNetwork describes the original value of a setting that is not recorded, if an API server's
// certificate or cluster.lock shows that it differs from cluster.yaml. Otherwise it returns "".
func (r *Record) inferNetwork(t *topology.Topology, key string) string {
	const servicePrefix = "kubernetes.default.svc."
	var hosts []string
	for _, node := range t.ControlPlanes {
		hosts = append(hosts, r.keys.Hosts(node.Name, "apiserver")...)
	}
	pinned := func(artifact string) bool {
		return slices.ContainsFunc(t.Lock.Downloads, func(pin cluster.Pin) bool { return pin.Artifact == artifact })
	}
	switch key {
	case "dnsDomain":
		i := slices.IndexFunc(hosts, func(host string) bool { return strings.HasPrefix(host, servicePrefix) })
		if i >= 0 && !slices.Contains(hosts, servicePrefix+t.Network.DNSDomain) {
			return strings.TrimPrefix(hosts[i], servicePrefix)
		}
	case "services":
		if len(hosts) > 0 && slices.ContainsFunc(t.Network.Services, func(services string) bool { return !slices.Contains(hosts, kube.APIAddress(services)) }) {
			return "another CIDR, as the API servers' certificates show"
		}
	case "cni":
		for _, cni := range []string{"calico", "flannel", "cilium"} {
			if pinned(cni) && !pinned(t.Network.CNI) {
				return cni
			}
		}
	}
	return ""
}
