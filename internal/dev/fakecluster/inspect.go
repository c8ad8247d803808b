package fakecluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The methods in this file act on the newest etcd cluster, whatever its health, and return copies.

// Node returns the Node of this name, or nil.
func (c *Cluster) Node(name string) *corev1.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	node, _ := c.newest().store.get(nodes, "", name).(*corev1.Node)
	return node.DeepCopy()
}

// UpdateNode edits a Node, for instance to set its OS image or a taint. The function must not call the Cluster.
func (c *Cluster) UpdateNode(name string, edit func(*corev1.Node)) {
	c.locked(func() {
		store := c.newest().store
		node, ok := store.get(nodes, "", name).(*corev1.Node)
		if !ok {
			c.t.Errorf("fakecluster: there is no Node %s", name)
			return
		}
		node = node.DeepCopy()
		edit(node)
		store.put(nodes, node)
	})
}

// DeleteNode deletes a Node with its Lease and pods. Its kubelet registers again only at PowerOn.
func (c *Cluster) DeleteNode(name string) { c.locked(func() { c.newest().store.deleteNode(name) }) }

// DeleteLease deletes a Lease, as its holder does when it has finished.
func (c *Cluster) DeleteLease(namespace, name string) {
	c.locked(func() { c.newest().store.remove(leases, namespace, name) })
}

// Pods lists a node's pods, terminating ones too, as namespace/name in order.
func (c *Cluster) Pods(node string) (keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pod := range c.newest().store.podsOn(node) {
		keys = append(keys, keyOf(pod))
	}
	return keys
}

// Evicted lists the evictions that were granted, as namespace/name, oldest first.
// Evicting a pod that is already terminating adds nothing.
func (c *Cluster) Evicted() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.newest().store.evicted)
}

// ConfigMaps lists the names of a namespace's ConfigMaps in order.
func (c *Cluster) ConfigMaps(namespace string) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.newest().store.all(configMaps) {
		if o.GetNamespace() == namespace {
			names = append(names, o.GetName())
		}
	}
	return names
}

// ConfigMap returns the ConfigMap of this name, or nil.
func (c *Cluster) ConfigMap(namespace, name string) *corev1.ConfigMap {
	c.mu.Lock()
	defer c.mu.Unlock()
	configMap, _ := c.newest().store.get(configMaps, namespace, name).(*corev1.ConfigMap)
	return configMap.DeepCopy()
}

// SetConfigMap creates or replaces a ConfigMap, and makes its namespace if need be.
func (c *Cluster) SetConfigMap(namespace, name string, data map[string]string) {
	c.locked(func() {
		store := c.newest().store
		store.ensureNamespace(namespace)
		store.put(configMaps, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: maps.Clone(data)})
	})
}

// A Member describes one etcd member.
type Member struct {
	// Name is empty for a learner, which has not started.
	Name    string
	PeerURL string
	Learner bool
	Leader  bool
}

// Members lists etcd's members by name. The first to boot leads, until it is down or hands over.
func (c *Cluster) Members() (members []Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	etcd := c.newest()
	leader := etcd.ensureLeader()
	for _, m := range etcd.members {
		listed := Member{PeerURL: m.peerURL, Learner: m.isLearner(), Leader: m == leader}
		if m.machine != nil {
			listed.Name = m.machine.config.name
		}
		members = append(members, listed)
	}
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}
