package kubeadm

import (
	"cmp"
	"encoding/json"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/topology"
)

var kubeletKind = typeMeta{"kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"}

// sharedKubeletConfig returns the kubelet config that kubeadm stores in the cluster and gives to every node that joins.
// That includes a machine that boots from an older config, such as a pool's instance template.
func sharedKubeletConfig(t *topology.Topology) kubeletConfiguration {
	config := baseKubeletConfig(t)
	config.TLSCipherSuites, config.EnableProfilingHandler = kube.CipherSuites(), new(false)
	if t.CertifiesKubelets {
		config.ServerTLSBootstrap = new(true)
	}
	if t.Hardening == cluster.HardeningCIS {
		config.SeccompDefault, config.PodPidsLimit = true, 4096
	}
	return config
}

// HasKnownAddress reports whether a node's config can bring a serving certificate for its IP address.
func HasKnownAddress(node cluster.Node) bool { return topology.IsIP(node.Address) }

func baseKubeletConfig(t *topology.Topology) kubeletConfiguration {
	return kubeletConfiguration{
		typeMeta:                 kubeletKind,
		CgroupDriver:             "systemd",
		ClusterDNS:               []string{kube.DNSAddress(t.Network.Services[0])},
		ClusterDomain:            t.Network.DNSDomain,
		ContainerRuntimeEndpoint: criSocket,
		VolumePluginDir:          volumePluginDir,
	}
}

func sharedKubeletPatches(t *topology.Topology) []json.RawMessage {
	return kubeletPatches(t, cluster.Node{}) // only a patch for all selects a node with no name or role
}

func kubeletPatches(t *topology.Topology, node cluster.Node) []json.RawMessage {
	return t.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.Kubelet })
}

func resolvConf(node cluster.Node) string {
	return cmp.Or(profile.OSes()[node.OS].ResolvConf, "/var/lib/bootsmith/resolv.conf") // linked by prepare.sh
}

// Kubelet returns the node's kubelet drop-in, which overrides the config that kubeadm writes.
func Kubelet(t *topology.Topology, node cluster.Node) (Document, error) {
	config := kubeletConfiguration{typeMeta: kubeletKind, ResolvConf: resolvConf(node)}
	if node.Has(cluster.RoleControlPlane) {
		// `kubeadm init` would taint the Node only some time after it appears.
		config.RegisterWithTaints = Taints(node)
	}
	if t.Adopted {
		// An adopted cluster's shared config has paths that suit the nodes of the tool that created it.
		config.CgroupDriver, config.ContainerRuntimeEndpoint, config.VolumePluginDir = "systemd", criSocket, volumePluginDir
		config.Authentication.X509.ClientCAFile = kube.PKIDir + "ca.crt"
	}
	// This needs the sysctls of the node's own config, so it is not in the shared one.
	config.ProtectKernelDefaults = t.Hardening == cluster.HardeningCIS
	if t.CertifiesKubelets {
		config.ServerTLSBootstrap = new(!HasKnownAddress(node))
	}
	patches := kubeletPatches(t, node)
	merged, err := patch.Apply(config, patch.ReplaceLists, patches...)
	if err != nil {
		return Document{}, err
	}
	// A kubelet that has both goes on serving the file to whoever dials its IP address. A pool has no file.
	if merged["serverTLSBootstrap"] != true && !node.Pool {
		config.TLSCertFile, config.TLSPrivateKeyFile = kube.PKIDir+"kubelet-server.crt", kube.PKIDir+"kubelet-server.key"
	}
	// The kubelet fills in its defaults before it reads this drop-in, and then refuses both settings together.
	if pulls, _ := merged["maxParallelImagePulls"].(int64); pulls > 1 {
		config.SerializeImagePulls = new(false)
	}
	return patched(config, patch.ReplaceLists, patches)
}

// A standalone kubelet has no API server to authenticate callers, so its server is turned off.
const standalone = `{"enableServer": false, "readOnlyPort": 0, "serverTLSBootstrap": false,
	"authentication": {"anonymous": {"enabled": false}, "webhook": {"enabled": false}},
	"authorization": {"mode": "AlwaysAllow"}}`

// StandaloneKubelet returns the complete config of a kubelet that runs only etcd, without an API server.
func StandaloneKubelet(t *topology.Topology, node cluster.Node) (string, error) {
	config := baseKubeletConfig(t)
	config.StaticPodPath, config.ResolvConf = "/etc/kubernetes/manifests", resolvConf(node)
	return patch.YAML(config, patch.ReplaceLists, slices.Concat(kubeletPatches(t, node), []json.RawMessage{[]byte(standalone)})...)
}
