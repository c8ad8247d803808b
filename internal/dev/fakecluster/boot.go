package fakecluster

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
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
// It always joins: revocations, founding windows and a lost quorum do not stop it.
// A worker that is booted before any control plane registers when the first one is.
func (c *Cluster) Boot(config []byte) *Machine {
	c.t.Helper()
	parsed, err := parseConfig(config)
	require.NoError(c.t, err)
	defer c.runControllers()
	return c.boot(parsed)
}

// AddWorkers adds live workers that have no config and no address. Thousands are cheap.
func (c *Cluster) AddWorkers(names []string, version string) {
	c.t.Helper()
	for _, name := range names {
		c.boot(nodeConfig{name: name, version: kube.Release(version), runsKubelet: true})
	}
	c.runControllers() // once, because each run visits every Node
}

func (c *Cluster) boot(config nodeConfig) *Machine {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	m := &Machine{cluster: c, config: config, listeners: map[int]*listener{}, etcdVersion: etcdVersionFor(config)}
	for _, earlier := range []*Machine{c.machines[config.name], c.addresses[config.address]} {
		if earlier != nil {
			earlier.destroy()
		}
	}
	c.machines[config.name] = m
	if config.raw != nil {
		require.NoError(c.t, m.installFiles())
	}
	if config.address != "" {
		c.addresses[config.address] = m
	}

	if config.runsEtcd || config.runsAPIServer {
		m.etcd = c.etcdClusterFor(config)
	}
	if config.runsEtcd {
		m.listen(etcdPort).serveHTTPS(m.etcdGateway())
		m.etcd.join(m)
	}
	if config.pki["kubelet-server.crt"] != "" {
		m.listen(kube.KubeletPort).serveHTTPS(http.NotFoundHandler())
	}
	if config.runsAPIServer {
		api := m.listen(kube.APIPort)
		api.serveHTTPS(m.apiHandler(api))
		c.apiServers = append(c.apiServers, m)
		if !m.etcd.initialized {
			c.initialize(m.etcd, config)
			m.publishCAs()
			m.applyManifests()
		}
	}
	m.register()
	return m
}

// etcdClusterFor returns the etcd cluster of the config's etcd CA. It bootstraps a new one for a CA that it has not seen.
func (c *Cluster) etcdClusterFor(config nodeConfig) *etcdCluster {
	ca := config.pki["etcd/ca.crt"]
	if i := slices.IndexFunc(c.etcdClusters, func(e *etcdCluster) bool { return e.ca == ca }); i >= 0 {
		return c.etcdClusters[i]
	}
	created := newEtcdCluster(ca)
	c.etcdClusters = append(c.etcdClusters, created)
	return created
}

// initialize creates the objects that `kubeadm init` and the first API server create, and registers the running workers.
func (c *Cluster) initialize(etcd *etcdCluster, config nodeConfig) {
	etcd.initialized, etcd.clusterCA = true, config.pki["ca.crt"]
	system := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}
	}
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		etcd.store.ensureNamespace(name)
	}
	etcd.store.put(configMaps, &corev1.ConfigMap{
		ObjectMeta: system("kubeadm-config"),
		Data:       map[string]string{"ClusterConfiguration": config.clusterConfiguration},
	})
	for _, name := range []string{"system:node-bootstrapper", "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", "kubeadm:get-nodes"} {
		etcd.store.put(clusterRoles, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, name := range []string{"kubeadm:nodes-kubeadm-config", "kubeadm:kubelet-config"} {
		etcd.store.put(roles, &rbacv1.Role{ObjectMeta: system(name)})
	}
	for _, m := range c.machines {
		if !m.off && !m.config.runsAPIServer {
			m.register()
		}
	}
}
