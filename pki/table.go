package pki

import (
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/topology"
)

const (
	day          = 24 * time.Hour
	year         = 365 * day
	caLifetime   = 10 * year
	backdate     = kube.Backdate
	adminGroup   = "kubeadm:cluster-admins"
	tokenGroup   = "system:bootstrappers:kubeadm:default-node-token"
	clusterCA    = "ca"
	etcdCA       = "etcd/ca"
	frontProxyCA = "front-proxy-ca"
)

// An authority is a CA. Only control planes get its key.
type authority struct {
	name, file, commonName string
	trustedBy              func(cluster.Node) bool
}

var authorities = []authority{
	{lifecycle.ClusterCA, clusterCA, "kubernetes", func(cluster.Node) bool { return true }},
	{lifecycle.FrontProxyCA, frontProxyCA, "front-proxy-ca", isControlPlane},
	{lifecycle.EtcdCA, etcdCA, "etcd-ca", func(n cluster.Node) bool { return isControlPlane(n) || n.Has(cluster.RoleEtcd) }},
}

func isControlPlane(n cluster.Node) bool { return n.Has(cluster.RoleControlPlane) }

type usage string

const (
	server usage = "server"
	client usage = "client"
	peer   usage = "peer" // both
)

// A leaf is one certificate that a node needs.
type leaf struct {
	file       string // under /etc/kubernetes/pki, without .crt or .key
	issuer     string
	usage      usage
	commonName string
	groups     []string
	hosts      []string
	lifetime   time.Duration // capped at the issuer's expiry
}

// leaves is the table of certificates, filled in for one node.
func leaves(t *topology.Topology, node cluster.Node, generation int) []leaf {
	controlPlane, etcd, worker := isControlPlane(node), node.Has(cluster.RoleEtcd), node.Has(cluster.RoleWorker)
	own, identity := topology.Names(node), "system:node:"+node.Name
	etcdHosts := topology.Distinct(own, []string{"localhost", "127.0.0.1", "::1"})
	// kubeadm can renew etcd's certificates only where the CA's key is.
	renewed, etcdLifetime := t.PKI.ControlPlaneLifetime, caLifetime
	if controlPlane {
		etcdLifetime = renewed
	}
	enrolGroups := []string{"bootsmith:enrol", kube.EnrolGroup(node.Name, generation)}
	if node.Pool {
		// The bootstrap token group may request any node's certificate. This one
		// lasts as long as the CA, because a pool can scale at any time.
		return []leaf{{"enrol", clusterCA, client, kube.PoolUserPrefix + node.Name, append(enrolGroups, tokenGroup), nil, caLifetime}}
	}

	var wanted []leaf
	for _, row := range []struct {
		held bool
		leaf
	}{
		{controlPlane, leaf{"apiserver", clusterCA, server, "kube-apiserver", nil, topology.Distinct(own, t.SharedAPINames()), renewed}},
		{controlPlane, leaf{"apiserver-kubelet-client", clusterCA, client, "kube-apiserver-kubelet-client", kubeletClientGroups(t.Kubernetes.Version), nil, renewed}},
		{controlPlane, leaf{"apiserver-etcd-client", etcdCA, client, "kube-apiserver-etcd-client", nil, nil, renewed}},
		{controlPlane, leaf{"front-proxy-client", frontProxyCA, client, "front-proxy-client", nil, nil, renewed}},
		// etcd's JSON gateway dials etcd with the server certificate.
		{etcd, leaf{"etcd/server", etcdCA, peer, node.Name, nil, etcdHosts, etcdLifetime}},
		{etcd, leaf{"etcd/peer", etcdCA, peer, node.Name, nil, etcdHosts, etcdLifetime}},
		{etcd, leaf{"etcd/healthcheck-client", etcdCA, client, "kube-etcd-healthcheck-client", nil, nil, etcdLifetime}},
		{controlPlane || worker, leaf{"kubelet-server", clusterCA, server, identity, []string{"system:nodes"}, kubeletHosts(t, node), caLifetime}},
		// Not in system:nodes: all it can do is ask for this node's kubelet certificate.
		{worker && !controlPlane, leaf{"enrol", clusterCA, client, identity, enrolGroups, nil, t.PKI.EnrolmentLifetime}},
		{controlPlane && t.Endpoint.VIP != "", leaf{"kube-vip", clusterCA, client, "bootsmith:kube-vip", nil, nil, caLifetime}},
	} {
		if row.held {
			wanted = append(wanted, row.leaf)
		}
	}
	return wanted
}

// kubeletHosts leaves out any name with which a worker could pose as the API server.
func kubeletHosts(t *topology.Topology, node cluster.Node) []string {
	if isControlPlane(node) {
		return topology.Names(node)
	}
	shared := t.SharedAPINames()
	return slices.DeleteFunc(topology.Names(node), func(name string) bool { return slices.Contains(shared, name) })
}

// kubeletClientGroups follows kubeadm, which took this certificate out of the
// admin group in these patch versions and gave it a separate binding.
func kubeletClientGroups(version string) []string {
	minor := kube.Minor(version)
	if since, ok := map[int]int{33: 12, 34: 8, 35: 5, 36: 1}[minor]; minor > 36 || ok && kube.Patch(version) >= since {
		return nil
	}
	return []string{adminGroup}
}
