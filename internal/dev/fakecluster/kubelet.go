package fakecluster

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
)

const (
	kubeletReady  = "kubelet is posting ready status"
	kubeletSilent = "Kubelet stopped posting node status."
)

func renewInterval(leaseSeconds int) time.Duration {
	return time.Duration(leaseSeconds) * time.Second / 4
}

// SetLeaseDuration changes leaseDurationSeconds from 4. Kubelets renew four times in that period.
func (c *Cluster) SetLeaseDuration(seconds int) {
	c.locked(func() {
		c.leaseSeconds = seconds
		c.renewal.Reset(renewInterval(seconds))
		// A Lease that kept a shorter duration would lapse before its next renewal.
		for _, m := range c.machines {
			m.renewLease()
		}
	})
}

// register makes a Node, or takes over the one that has the machine's name, as soon as an API server answers.
func (m *Machine) register() {
	server := m.apiServer()
	if m.mustRegister = server == nil && !m.retired; server == nil || m.retired {
		return
	}
	m.registeredIn = server.etcd
	name, node := m.config.name, m.node().DeepCopy()
	// As join.sh and control-plane.sh do, with a config that is not revoked.
	if !m.hasBooted {
		server.etcd.store.remove(roleBindings, kube.RemovalNamespace, name)
	}
	if node == nil && server.etcd.store.get(roleBindings, kube.RemovalNamespace, name) != nil {
		return
	}
	if node == nil {
		node = &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
			Spec:       corev1.NodeSpec{Taints: slices.Clone(m.config.taints)},
		}
		node.CreationTimestamp = metav1.NewTime(time.Now().Add(-cmp.Or(m.cluster.nodeAge, time.Hour))).Rfc3339Copy()
	}
	if node.UID == "" || !m.hasBooted {
		maps.Copy(node.Labels, m.config.labels)
	}
	if !m.hasBooted {
		maps.Copy(node.Labels, m.config.adminLabels)
	}
	m.postStatus(node)
	m.writeLease()
}

func (m *Machine) postStatus(node *corev1.Node) {
	info := &node.Status.NodeInfo
	info.KubeletVersion, info.OperatingSystem, info.Architecture = "v"+m.config.version, "linux", "amd64"
	info.BootID = m.bootID()
	m.reportOS(info)
	node.Status.Addresses = nil
	if net.ParseIP(m.config.address) != nil {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.config.address}}
	}
	node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: m.config.name})
	setReadyCondition(node, corev1.ConditionTrue, "KubeletReady", kubeletReady, m.now())
	m.registeredIn.store.put(nodes, node)
}

func (m *Machine) bootID() string { return strconv.Itoa(m.serial) + "-" + strconv.Itoa(m.boots) }

// node returns nil once the Node is deleted: a kubelet registers only when it starts.
func (m *Machine) node() *corev1.Node {
	if m.registeredIn == nil {
		return nil
	}
	node, _ := m.registeredIn.store.get(nodes, "", m.config.name).(*corev1.Node)
	return node
}

// kubeletReports reports whether the kubelet can write.
func (m *Machine) kubeletReports() bool {
	if m.off || m.retired || m.node() == nil {
		return false
	}
	server := m.apiServer()
	return server != nil && server.etcd == m.registeredIn
}

// renewLease also follows the API servers to a restored cluster, and corrects a Node that has another's status.
func (m *Machine) renewLease() {
	if m.off || m.registeredIn == nil {
		return
	}
	if server := m.apiServer(); server != nil {
		m.registeredIn = server.etcd
	}
	if !m.kubeletReports() {
		return
	}
	m.writeLease()
	node := m.node()
	info := node.Status.NodeInfo
	if readyCondition(node).Status == corev1.ConditionUnknown || info.BootID != m.bootID() || m.postsVersion {
		m.postsVersion = false
		m.postStatus(node.DeepCopy())
	}
}

// nodeMonitorGrace is the default of the controller manager's --node-monitor-grace-period.
const nodeMonitorGrace = 50 * time.Second

// markSilentNodes stands in for the node controller, which runs beside a working API server.
func (c *Cluster) markSilentNodes() {
	etcd := c.newest()
	if !slices.ContainsFunc(c.apiServers, func(m *Machine) bool { return m.etcd == etcd && m.apiServerWorks() }) {
		clear(etcd.heardAt)
		return
	}
	for name, o := range etcd.store.collections[nodes].objects {
		node := o.(*corev1.Node)
		switch heardAt, watched := etcd.heardAt[name]; {
		case !watched:
			etcd.heardAt[name] = time.Now()
		case time.Since(heardAt) > nodeMonitorGrace && readyCondition(node).Status != corev1.ConditionUnknown:
			node = node.DeepCopy()
			setReadyCondition(node, corev1.ConditionUnknown, "NodeStatusUnknown", kubeletSilent, time.Now())
			etcd.store.put(nodes, node)
		}
	}
}

func (m *Machine) writeLease() {
	m.registeredIn.heardAt[m.config.name] = time.Now()
	m.registeredIn.store.put(leases, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       corev1.NamespaceNodeLease,
			Name:            m.config.name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: m.config.name, UID: m.node().UID}},
			ManagedFields: []metav1.ManagedFieldsEntry{{
				Manager:    "kubelet",
				Operation:  metav1.ManagedFieldsOperationUpdate,
				APIVersion: leases.version.String(),
				Time:       new(metav1.NewTime(m.apiServer().now())),
			}},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &m.config.name,
			LeaseDurationSeconds: new(int32(m.cluster.leaseSeconds)),
			RenewTime:            new(metav1.NewMicroTime(m.now())),
		},
	})
}

// AgeLease moves a Lease's times back, as if its kubelet had stopped that much earlier.
func (c *Cluster) AgeLease(name string, d time.Duration) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	store := c.newest().store
	lease, ok := store.get(leases, corev1.NamespaceNodeLease, name).(*coordinationv1.Lease)
	if !ok {
		c.t.Errorf("fakecluster: %s has no Lease", name)
		return
	}
	lease = lease.DeepCopy()
	lease.Spec.RenewTime.Time = lease.Spec.RenewTime.Add(-d)
	lease.ManagedFields[0].Time.Time = lease.ManagedFields[0].Time.Add(-d)
	store.put(leases, lease)
}

// MarkNotReady sets the Node's Ready condition to Unknown, as the node controller does when a kubelet falls silent.
func (m *Machine) MarkNotReady() {
	m.cluster.locked(func() {
		m.reportReady(corev1.ConditionUnknown, "NodeStatusUnknown", kubeletSilent)
	})
}

// SetNodeReady has the kubelet report its Ready condition. Its Lease is still renewed.
func (m *Machine) SetNodeReady(ready bool, message string) {
	status, reason := corev1.ConditionFalse, "KubeletNotReady"
	if ready {
		status, reason = corev1.ConditionTrue, "KubeletReady"
	}
	m.cluster.locked(func() { m.reportReady(status, reason, message) })
}

func (m *Machine) reportReady(status corev1.ConditionStatus, reason, message string) {
	if node := m.node().DeepCopy(); node != nil {
		setReadyCondition(node, status, reason, message, m.now())
		m.registeredIn.store.put(nodes, node)
	}
}

func setReadyCondition(node *corev1.Node, status corev1.ConditionStatus, reason, message string, now time.Time) {
	at := metav1.NewTime(now)
	// Ready is not the first condition of a real Node either.
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", LastHeartbeatTime: at, LastTransitionTime: at},
		{Type: corev1.NodeReady, Status: status, Reason: reason, Message: message, LastHeartbeatTime: at, LastTransitionTime: at},
	}
}

func readyCondition(node *corev1.Node) corev1.NodeCondition {
	return node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })]
}

// deleteNode also does at once what the garbage collectors do within a minute.
func (s *store) deleteNode(name string) {
	s.remove(nodes, "", name)
	s.remove(leases, corev1.NamespaceNodeLease, name)
	for _, pod := range s.podsOn(name) {
		s.remove(pods, pod.Namespace, pod.Name)
	}
}

// SetNodeAge makes the Nodes that register from now on look this old. By default they look an hour old.
func (c *Cluster) SetNodeAge(age time.Duration) { c.locked(func() { c.nodeAge = age }) }
