// Package kubeadm writes the documents that kubeadm and the kubelet read.
package kubeadm

import (
	"encoding/json"
	"errors"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/topology"
)

const (
	EnrolKubeconfig  = "/etc/bootsmith/enrol.conf"
	EncryptionConfig = kube.PKIDir + "encryption.yaml" // a directory that the API server mounts anyway

	criSocket = "unix:///run/containerd/containerd.sock"
	// The default is under /usr, which CoreOS cannot write.
	volumePluginDir = "/var/lib/kubelet/volumeplugins"
)

const defaultValidity = 365 * 24 * time.Hour // kubeadm's, for certificates

// Init returns a control plane's configuration for `kubeadm init`.
func Init(t *topology.Topology, node cluster.Node) (Config, error) {
	config := initConfiguration{
		typeMeta: kubeadmKind("InitConfiguration"),
		// kubeadm always makes a token, which no node uses.
		BootstrapTokens:  []bootstrapToken{{TTL: "1s"}},
		LocalAPIEndpoint: apiEndpoint{node.Address, kube.APIPort},
		// /var/lib/etcd may already contain lost+found, on a dedicated disk, or this member's data.
		NodeRegistration: registration(t, node, "DirAvailable--var-lib-etcd"),
	}
	if !topology.IsIP(node.Address) {
		// The node fills in its address at boot. Until then, a placeholder of the right IP family keeps the document valid.
		config.LocalAPIEndpoint.AdvertiseAddress = placeholderAddress(t)
	}
	if t.Cloud.ExternalProvider {
		config.Patches.Directory = path.Dir(CoreDNSPatchFile)
	}
	proxy := kubeProxyConfiguration{
		typeMeta: typeMeta{"kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration"},
		Mode:     "iptables", ClusterCIDR: strings.Join(t.Network.Pods, ","),
	}
	if t.ExposeMetrics {
		proxy.MetricsBindAddress = net.JoinHostPort(everyAddress(t), "10249")
	}
	proxyPatches := t.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.KubeProxy })
	var c Config
	var errs [4]error
	c.Node, errs[0] = patched(config, patch.AppendLists, kubeadmPatches(t, node, "init"))
	c.Cluster, errs[1] = patched(clusterConfig(t), patch.AppendLists, kubeadmPatches(t, node, "cluster"))
	keepNodeRestriction(&c.Cluster)
	c.Kubelet, errs[2] = patched(sharedKubeletConfig(t), patch.ReplaceLists, sharedKubeletPatches(t))
	c.Proxy, errs[3] = patched(proxy, patch.ReplaceLists, proxyPatches)
	return c, errors.Join(errs[:]...)
}

func placeholderAddress(t *topology.Topology) string {
	return map[bool]string{false: "192.0.2.1", true: "2001:db8::1"}[t.IPv6First()]
}

// ImageListConfig returns a configuration that makes `kubeadm config images list` print every image that nodes
// pull, including etcd, on any machine.
func ImageListConfig(t *topology.Topology) (string, error) {
	start, err := patch.Documents(initConfiguration{
		typeMeta: kubeadmKind("InitConfiguration"), LocalAPIEndpoint: apiEndpoint{placeholderAddress(t), kube.APIPort}, NodeRegistration: nodeRegistration{Name: "any", CRISocket: criSocket},
	})
	if err != nil {
		return "", err
	}
	config := clusterConfig(t)
	config.Etcd = etcd{Local: &localEtcd{DataDir: "/var/lib/etcd", ImageTag: t.EtcdTag}}
	text, err := patch.YAML(config, patch.AppendLists, kubeadmPatches(t, t.ControlPlanes[0], "cluster")...)
	return start + "---\n" + text, err
}

// Join returns a worker's configuration for `kubeadm join`. It omits the node's name, so that many workers can share it.
func Join(t *topology.Topology, node cluster.Node) (Document, error) {
	config := joinConfiguration{
		typeMeta: kubeadmKind("JoinConfiguration"),
		// The config brings the CA, and an earlier try may have left the rest.
		NodeRegistration: registration(t, node,
			"FileAvailable--etc-kubernetes-pki-ca.crt", "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
			"Port-10250", "DirAvailable--etc-kubernetes-manifests"),
	}
	config.Discovery.File.KubeConfigPath = EnrolKubeconfig
	return patched(config, patch.AppendLists, kubeadmPatches(t, node, "join"))
}

// KubeletOnly returns a configuration from which `kubeadm init phase kubelet-start` writes the files that `kubeadm join`
// writes on a worker. name is that of the worker's Node.
func KubeletOnly(t *topology.Topology, node cluster.Node, name string) (Config, error) {
	config := initConfiguration{
		typeMeta: kubeadmKind("InitConfiguration"), LocalAPIEndpoint: apiEndpoint{placeholderAddress(t), kube.APIPort}, NodeRegistration: registration(t, node),
	}
	registration := &config.NodeRegistration
	registration.Name = name
	// Only `kubeadm join` adds this flag by itself.
	var texts []string
	for _, taint := range registration.Taints {
		texts = append(texts, taint.String())
	}
	if len(texts) > 0 {
		registration.KubeletExtraArgs = append(registration.KubeletExtraArgs, kube.Arg{Name: "register-with-taints", Value: strings.Join(texts, ",")})
	}
	shared := clusterConfig(t)
	shared.APIServer, shared.Etcd = component{}, etcd{}
	var c Config
	var errs [3]error
	c.Node, errs[0] = patched(config, patch.AppendLists, kubeadmPatches(t, node, "join"))
	c.Cluster, errs[1] = patched(shared, patch.ReplaceLists, nil)
	c.Kubelet, errs[2] = patched(sharedKubeletConfig(t), patch.ReplaceLists, sharedKubeletPatches(t))
	return c, errors.Join(errs[:]...)
}

// Named adds a node's name to a configuration from Join. It adds none for a pool, whose machines find their names at boot.
func Named(join string, node cluster.Node) string {
	const section = "\nnodeRegistration:\n"
	if node.Pool {
		return join
	}
	return strings.Replace(join, section, section+"  name: "+strconv.Quote(node.Name)+"\n", 1)
}

func kubeadmPatches(t *topology.Topology, node cluster.Node, document string) []json.RawMessage {
	return t.PatchesFor(node, func(p cluster.Patch) json.RawMessage {
		if p.Kubeadm == nil {
			return nil
		}
		var documents map[string]json.RawMessage
		_ = json.Unmarshal(p.Kubeadm, &documents) // it fits its schema
		return documents[document]
	})
}

func registration(t *topology.Topology, node cluster.Node, ignore ...string) nodeRegistration {
	if kube.Minor(t.Kubernetes.Version) == 31 {
		// Fedora CoreOS has no conntrack binary, and kube-proxy's image includes its own.
		ignore = append(ignore, "FileExisting-conntrack")
	}
	r := nodeRegistration{CRISocket: criSocket, Taints: Taints(node), IgnorePreflightErrors: ignore}
	if node.Has(cluster.RoleControlPlane) {
		r.Name = node.Name
	}
	if own, _ := Labels(node); len(own) > 0 {
		r.KubeletExtraArgs = []kube.Arg{{Name: "node-labels", Value: strings.Join(own, ",")}}
	}
	r.KubeletExtraArgs = append(r.KubeletExtraArgs, providerArgs(t)...)
	return r
}

// Labels splits a node's labels, as KEY=VALUE, into those that its kubelet may set and those that need admin permissions.
func Labels(node cluster.Node) (own, admin []string) {
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if label := key + "=" + node.Labels[key]; kube.KubeletMaySet(key) {
			own = append(own, label)
		} else {
			admin = append(admin, label)
		}
	}
	return own, admin
}

func Taints(node cluster.Node) []kube.Taint {
	list := []kube.Taint{}
	for _, text := range node.Taints {
		taint, _ := kube.ParseTaint(text) // Load has checked it
		list = append(list, taint)
	}
	reserved := kube.Taint{Key: kube.ControlPlaneRole, Effect: "NoSchedule"}
	listed := slices.ContainsFunc(list, func(t kube.Taint) bool { return t.Key == reserved.Key && t.Effect == reserved.Effect })
	if !node.Has(cluster.RoleWorker) && !listed {
		list = append(list, reserved)
	}
	return list
}

func clusterConfig(t *topology.Topology) clusterConfiguration {
	// Every control plane's names, so that all upload the same document.
	sans := t.SharedAPINames()
	for _, node := range t.ControlPlanes {
		sans = topology.Distinct(sans, topology.Names(node))
	}
	validity := ""
	if t.PKI.ControlPlaneLifetime != defaultValidity {
		validity = t.PKI.ControlPlaneLifetime.String()
	}
	return clusterConfiguration{
		typeMeta:             kubeadmKind("ClusterConfiguration"),
		ClusterName:          t.Name,
		KubernetesVersion:    "v" + t.Kubernetes.Version,
		ControlPlaneEndpoint: net.JoinHostPort(t.APIName, strconv.Itoa(t.Endpoint.Port)),
		EncryptionAlgorithm:  t.PKI.KeyAlgorithm,
		CertificateValidity:  validity,
		Networking:           networking{strings.Join(t.Network.Pods, ","), strings.Join(t.Network.Services, ","), t.Network.DNSDomain},
		Etcd:                 etcdConfig(t),
		APIServer:            apiServer(t, sans),
		Proxy:                addon{!*t.Network.KubeProxy},
		ControllerManager:    controllerManager(t),
		Scheduler:            scheduler(t),
	}
}

func signerArgs(t *topology.Topology) []kube.Arg {
	if !t.HasOverlappingCAs {
		return nil
	}
	return []kube.Arg{{Name: "cluster-signing-cert-file", Value: kube.PKIDir + kube.SignerCertificate}}
}

func nodeMaskArgs(t *topology.Topology) []kube.Arg {
	v4, v6 := strconv.Itoa(t.Network.NodeMask), strconv.Itoa(t.Network.NodeMaskIPv6)
	switch {
	case len(t.Network.Pods) == 2:
		return []kube.Arg{{Name: "node-cidr-mask-size-ipv4", Value: v4}, {Name: "node-cidr-mask-size-ipv6", Value: v6}}
	case t.IPv6First():
		return []kube.Arg{{Name: "node-cidr-mask-size", Value: v6}}
	}
	return []kube.Arg{{Name: "node-cidr-mask-size", Value: v4}}
}

func etcdConfig(t *topology.Topology) etcd {
	if t.Stacked() {
		// `kubeadm upgrade` rewrites etcd's static pod as a one-member cluster. This flag stops that pod from
		// bootstrapping a new cluster.
		return etcd{Local: &localEtcd{DataDir: "/var/lib/etcd", ExtraArgs: []kube.Arg{{Name: "initial-cluster-state", Value: "existing"}}}}
	}
	external := &externalEtcd{
		CAFile: kube.PKIDir + "etcd/ca.crt", CertFile: kube.PKIDir + "apiserver-etcd-client.crt", KeyFile: kube.PKIDir + "apiserver-etcd-client.key",
	}
	for _, member := range t.EtcdMembers {
		external.Endpoints = append(external.Endpoints, topology.URL(member.Address, 2379))
	}
	return etcd{External: external}
}
