package fakecluster

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// BootAll boots every config in outDir/nodes, in the order of their names.
func (c *Cluster) BootAll(outDir string) {
	c.t.Helper()
	dir := filepath.Join(outDir, "nodes")
	entries, err := os.ReadDir(dir)
	require.NoError(c.t, err)
	require.NotEmpty(c.t, entries, "no config in %s", dir)
	for _, entry := range entries {
		config, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(c.t, err)
		c.Boot(config)
	}
}

// Boot installs a machine from a rendered config, in place of any with the same name or address.
// The machine bootstraps a cluster, joins one, or waits, as a real one would. While it waits, its status port says why.
func (c *Cluster) Boot(config []byte) *Machine {
	c.t.Helper()
	parsed, image, err := parseConfig(config)
	require.NoError(c.t, err)
	defer c.locked(c.settle)
	return c.boot(parsed, image)
}

// AddWorkers adds live workers that have no config and no address. Thousands are cheap.
func (c *Cluster) AddWorkers(names []string, version string) {
	c.t.Helper()
	for _, name := range names {
		c.boot(nodeConfig{name: name, version: kube.Release(version), runsKubelet: true}, unpack.Machine{})
	}
	c.runControllers() // once, because each run visits every Node
}

func (c *Cluster) boot(config nodeConfig, image unpack.Machine) *Machine {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	m := &Machine{cluster: c, config: config, listeners: map[int]*listener{}, etcdVersion: etcdVersionFor(config)}
	if config.raw != nil {
		m.installFiles(image)
	}
	c.everyMachine = append(c.everyMachine, m)
	m.serial = len(c.everyMachine)
	c.plugIn(m)
	c.advanceBoots()
	return m
}

// initialize creates the objects that `kubeadm init` and the first API server create.
func (m *Machine) initialize() {
	etcd := m.etcd
	etcd.initialized = true
	system := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}
	}
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		etcd.store.ensureNamespace(name)
	}
	m.storeKubeadmConfig()
	for _, name := range []string{"system:node-bootstrapper", "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", "kubeadm:get-nodes"} {
		etcd.store.put(clusterRoles, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, name := range []string{"kubeadm:nodes-kubeadm-config", "kubeadm:kubelet-config"} {
		etcd.store.put(roles, &rbacv1.Role{ObjectMeta: system(name)})
	}
	m.publishCAs()
}

// storedVersion returns the Kubernetes version in kubeadm's stored config.
func (e *etcdCluster) storedVersion() string {
	return kube.StoredVersion([]byte(dataOf(e.store.get(configMaps, metav1.NamespaceSystem, "kubeadm-config"))["ClusterConfiguration"]))
}

// follow stands in for `control-plane.sh follow`: once all control planes have a newer version, so does the stored config.
func (m *Machine) follow() {
	if !m.apiServerWorks() || m.followed == m.config.version {
		return
	}
	for _, o := range m.etcd.store.all(nodes) {
		if _, isControlPlane := o.GetLabels()[controlPlaneLabel]; isControlPlane && o.(*corev1.Node).Status.NodeInfo.KubeletVersion != "v"+m.config.version {
			return
		}
	}
	if m.followed = m.config.version; kube.CompareVersions(m.etcd.storedVersion(), m.config.version) < 0 {
		m.storeKubeadmConfig()
	}
}

func (m *Machine) storeKubeadmConfig() {
	m.etcd.store.put(configMaps, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"},
		Data:       map[string]string{"ClusterConfiguration": m.config.clusterConfiguration},
	})
}

// dataOf returns the data of a ConfigMap, which may be nil.
func dataOf(o object) map[string]string {
	if configMap, ok := o.(*corev1.ConfigMap); ok {
		return configMap.Data
	}
	return nil
}
