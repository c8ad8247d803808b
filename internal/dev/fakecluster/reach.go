package fakecluster

import (
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

// This file says which machine can use which other. A machine trusts another if it has that one's active CA.

// Isolate cuts the machine off from every other. The operator still reaches it, unless it is partitioned too.
func (m *Machine) Isolate() { m.cluster.locked(func() { m.isolated = true }) }

func (m *Machine) reaches(other *Machine) bool {
	return !other.off && (m == other || !m.isolated && !other.isolated)
}

func (m *Machine) trusts(other *Machine, bundle string) bool {
	active, _, _ := strings.Cut(other.config.pki[bundle], "-----END")
	return strings.Contains(m.config.pki[bundle], active)
}

func (m *Machine) sharesEtcdCA(other *Machine) bool {
	return m.trusts(other, "etcd/ca.crt") && other.trusts(m, "etcd/ca.crt")
}

// hasQuorum reports whether the machine's member can read and write.
func (m *Machine) hasQuorum() bool { return m.member != nil && m.member.runs() && m.etcd.hasQuorum() }

func (m *Machine) canUseEtcdOf(host *Machine) bool {
	return m.reaches(host) && host.hasQuorum() && m.sharesEtcdCA(host)
}

// dials reports whether the host is in the --etcd-servers of the machine's API server.
func (m *Machine) dials(host *Machine) bool {
	if m.config.localEtcd {
		return m == host
	}
	return slices.Contains(m.config.etcdServers, topology.URL(host.config.address, etcdPort))
}

// reachesEtcd reports whether the machine's API server can read and write.
func (m *Machine) reachesEtcd() bool { return m.canUse(m.etcd) }

func (m *Machine) canUse(etcd *etcdCluster) bool {
	return slices.ContainsFunc(etcd.members, func(peer *member) bool {
		return !peer.isLearner() && m.dials(peer.machine) && m.canUseEtcdOf(peer.machine)
	})
}

// followEtcd moves an API server to the cluster that now answers at its members' addresses.
func (m *Machine) followEtcd() {
	if newest := m.cluster.newest(); m.member == nil && m.etcd != newest && !m.reachesEtcd() && m.canUse(newest) {
		if m.etcd = newest; !newest.initialized {
			m.initialize()
		}
	}
}

func (m *Machine) apiServerWorks() bool { return m.accepts(kube.APIPort) && m.reachesEtcd() }

func (m *Machine) apiServerReady() bool { return m.apiServerWorks() && !m.services.readyzFails }

// apiServer returns the control plane through which the machine's kubelet reports, or nil if none works for it.
func (m *Machine) apiServer() *Machine {
	servers := m.cluster.apiServers
	if m.config.localAPIServer {
		servers = []*Machine{m}
	}
	for _, server := range servers {
		if m.reaches(server) && server.apiServerWorks() && server.trusts(m, "ca.crt") {
			return server
		}
	}
	return nil
}
