package fakecluster

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
)

// A Truth is how the cluster really is at one moment, whatever a command could see of it.
type Truth struct {
	// Machines is in the order of their names.
	Machines []MachineTruth
	// Etcd is the last cluster that was bootstrapped, unless only an earlier one has a quorum.
	Etcd EtcdTruth
}

// An EtcdTruth describes an etcd cluster and its content.
type EtcdTruth struct {
	// Number counts the clusters that have been bootstrapped. It is 0 before the first.
	Number int
	// UID is that of the Namespace kube-system, or "" before a control plane has started.
	UID string
	// Voters names the voting members, whether or not their machines still exist.
	Voters    []string
	HasQuorum bool
	IsFull    bool
	// Nodes names the Node objects.
	Nodes []string
	// Revoked has each node's newest revoked generation.
	Revoked map[string]int
	// ShutOut names the removed nodes whose kubelets cannot register.
	ShutOut []string
	// Data names the volume claims and Helm releases.
	Data []string
	// SecretsKeys names the keys under which Secrets are stored.
	SecretsKeys []string
}

// A MachineTruth describes a machine that is on the network, although it may be off.
type MachineTruth struct {
	Machine                       *Machine
	Name, Address                 string
	Generation, KeyEpoch          int
	Version                       string
	Off, InRAM, Slow, Partitioned bool
	// HasBooted means that its first boot has finished, and Retired that it has since deleted its keys.
	HasBooted, Retired bool
	// These are the roles in its config.
	IsControlPlane, RunsEtcd, RunsKubelet bool

	// The rest is about the etcd cluster in Truth.

	// IsMember means that it is a voter, and Votes that it now counts towards the quorum.
	IsMember, Votes bool
	// Serves means that its API server works. Dials names the machines in its --etcd-servers.
	Serves bool
	Dials  []string
	// Reports means that its kubelet renews its Lease, and Ready that its Node says so.
	Reports, Ready bool
	Cordoned       bool
	// Switching means that a change awaits its confirmation, and Harmed that one of its files is poisoned.
	Switching, Harmed bool
}

// Truth looks at everything.
func (c *Cluster) Truth() (truth Truth) {
	c.locked(func() { truth = c.truth() })
	return truth
}

// Machine returns the zero MachineTruth if there is no machine of this name.
func (t Truth) Machine(name string) MachineTruth {
	for _, m := range t.Machines {
		if m.Name == name {
			return m
		}
	}
	return MachineTruth{}
}

func (c *Cluster) truth() Truth {
	etcd, machines := c.newest(), c.sortedMachines()
	truth := Truth{Etcd: etcd.truth()}
	for _, m := range machines {
		is := MachineTruth{
			Machine: m, Name: m.config.name, Address: m.config.address,
			Generation: m.config.generation, KeyEpoch: m.config.keyEpoch, Version: m.config.version,
			Off: m.off || m.rebooting, InRAM: m.netboot != nil,
			Slow: m.delay > 0, Partitioned: len(m.partitioned) > 0, HasBooted: m.hasBooted, Retired: m.retired,
			IsControlPlane: m.config.runsAPIServer, RunsEtcd: m.config.runsEtcd, RunsKubelet: m.config.runsKubelet,
			Switching: m.previous != nil, Harmed: m.suffers(BreaksPodNetwork) || m.suffers(BreaksHelperPods) || m.suffers(FailsOwnChecks),
		}
		if m.etcd == etcd {
			is.IsMember = m.isMember()
			is.Votes = is.IsMember && m.member.runs() && !m.rebooting
			is.Serves = m.config.runsAPIServer && m.apiServerReady() && !m.rebooting
		}
		for _, host := range machines {
			if m.config.runsAPIServer && m.dials(host) {
				is.Dials = append(is.Dials, host.config.name)
			}
		}
		if node := m.node(); node != nil && m.registeredIn == etcd {
			is.Reports, is.Ready, is.Cordoned = m.kubeletReports(), readyCondition(node).Status == corev1.ConditionTrue, node.Spec.Unschedulable
		}
		truth.Machines = append(truth.Machines, is)
	}
	return truth
}

func (e *etcdCluster) truth() EtcdTruth {
	truth := EtcdTruth{Number: e.number, HasQuorum: e.hasQuorum(), IsFull: e.isFull, Revoked: map[string]int{}}
	if system := e.store.get(namespaces, "", metav1.NamespaceSystem); system != nil {
		truth.UID = string(system.GetUID())
	}
	for _, m := range e.members {
		if !m.isLearner() {
			truth.Voters = append(truth.Voters, m.machine.config.name)
		}
	}
	truth.Nodes = slices.Sorted(maps.Keys(e.store.collections[nodes].objects))
	for _, o := range e.store.collections[configMaps].objects {
		if name, generation, ok := kube.ParseRevocation(o.GetName()); ok {
			truth.Revoked[name] = max(truth.Revoked[name], generation)
		}
	}
	for _, o := range e.store.collections[roleBindings].objects {
		if o.GetNamespace() == kube.RemovalNamespace {
			truth.ShutOut = append(truth.ShutOut, o.GetName())
		}
	}
	for _, claim := range e.store.all(volumeClaims) {
		truth.Data = append(truth.Data, "volume claim "+keyOf(claim))
	}
	for _, secret := range e.store.all(secrets) {
		if labels := secret.GetLabels(); labels["owner"] == "helm" && strings.HasSuffix(secret.GetName(), ".v1") {
			truth.Data = append(truth.Data, "release "+secret.GetNamespace()+"/"+labels["name"])
		}
	}
	truth.SecretsKeys = slices.Compact(slices.Sorted(maps.Values(e.store.encryptedWith)))
	return truth
}
