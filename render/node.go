package render

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// A fileList collects generated files, and the errors from generating them.
type fileList struct {
	nodefiles.Plan
	err error
}

// addSecret returns a function that takes a generator's results and adds them as a file that only root can read.
func (l *fileList) addSecret(path string) func(string, error) {
	return func(content string, err error) {
		l.Add(path, 0o600, content)
		l.err = errors.Join(l.err, err)
	}
}

// ownFiles returns the files that differ from node to node.
func (r *Renderer) ownFiles(node cluster.Node, credentials pki.Credentials) ([]nodefiles.File, error) {
	t := r.topology
	var files fileList
	files.Add(etcDir+"node.env", 0o600, r.nodeEnvironment(node, credentials))
	files.Files = append(files.Files, pxe.NetworkFiles(node)...)
	if t.Proxy.HTTP != "" {
		files.Add(etcDir+"proxy.env", 0o600, r.proxyEnvironment(node))
	}
	if node.Has(cluster.RoleEtcd) {
		files.addSecret(etcDir + "kubelet-standalone.yaml")(kubeadm.StandaloneKubelet(t, node))
		files.addSecret(etcDir + "etcd.yaml")(manifests.Etcd(t, node, r.clusterToken(credentials)))
	}
	r.addRestore(&files, node, credentials)
	if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleWorker) {
		files.addSecret("/etc/kubernetes/kubelet.conf.d/50-bootsmith.conf")(r.kubeletConfig(node))
	}
	if node.Has(cluster.RoleControlPlane) {
		r.addControlPlane(&files, node)
		files.addSecret(kubeadm.EncryptionConfig)(kubeadm.Encryption(credentials.EncryptionKeys))
	} else if node.Has(cluster.RoleWorker) {
		join, err := r.joinConfig(node)
		files.addSecret(etcDir+"kubeadm.yaml")(kubeadm.Named(join, node), err)
		files.addSecret(kubeadm.EnrolKubeconfig)(r.documents.get(kubeadm.EnrolKubeconfig, func() (string, error) { return r.kubeconfig("enrol") }))
	}
	for _, name := range slices.Sorted(maps.Keys(credentials.Files)) {
		mode := fs.FileMode(0o644)
		if strings.HasSuffix(name, ".key") {
			mode = 0o600
		}
		files.Add(kube.PKIDir+name, mode, credentials.Files[name])
	}
	return files.Files, files.err
}

// kubeletConfig returns the node's kubelet drop-in. Nodes with the same inputs share a cached copy.
func (r *Renderer) kubeletConfig(node cluster.Node) (string, error) {
	patches := r.patchesNaming(node, func(p *cluster.Patch) bool { return p.Kubelet != nil })
	key := fmt.Sprintf("kubelet %s %v %t %v %q", node.OS, node.Roles, node.Pool, patches, node.Taints)
	return r.documents.get(key, func() (string, error) { return kubeadm.Kubelet(r.topology, node) })
}

// joinConfig returns the node's JoinConfiguration. Nodes with the same inputs share a cached copy.
func (r *Renderer) joinConfig(node cluster.Node) (string, error) {
	patches := r.patchesNaming(node, func(p *cluster.Patch) bool { return p.Kubeadm != nil })
	key := fmt.Sprintf("join %v %v %q %q", node.Roles, patches, node.Labels, node.Taints)
	return r.documents.get(key, func() (string, error) { return kubeadm.Join(r.topology, node) })
}

func (r *Renderer) addControlPlane(files *fileList, node cluster.Node) {
	t := r.topology
	files.addSecret(etcDir + "kubeadm.yaml")(kubeadm.Init(t, node))
	files.addSecret(etcDir + "rbac.yaml")(manifests.RBAC())
	if t.Cloud.ExternalProvider {
		files.addSecret(kubeadm.CoreDNSPatchFile)(kubeadm.CoreDNSPatch())
	}
	if t.Endpoint.VIP != "" {
		files.addSecret(etcDir + "kube-vip.yaml")(manifests.KubeVIP(t, node))
		files.addSecret(manifests.KubeVIPKubeconfig)(r.kubeconfig("kube-vip"))
	}
	if t.Endpoint.VIP != "" && t.Endpoint.Interface == "" {
		addScript(&files.Plan, "vip")
		// The node works without the VIP, so a failure must not stop the kubelet.
		files.Add(nodefiles.UnitDir+"kubelet.service.d/40-bootsmith.conf", 0o644, "[Service]\nExecStartPre=-/bin/sh "+etcDir+"vip.sh "+t.Endpoint.VIP+"\n")
	}
	if cni, ok := download.CNI(t.Cluster); ok {
		files.addSecret(etcDir + "addons/" + cni.Artifact + "/kustomization.yaml")(manifests.Kustomization(t))
	}
	for i, manifest := range t.Manifests {
		if manifest.URL == "" {
			files.Add(etcDir+"addons/"+manifestName(i)+"/manifest.yaml", 0o600, secretOr(manifest.Secret, manifest.Content))
		}
	}
	if t.HasOverlappingCAs {
		addScript(&files.Plan, "overlap")
	}
	charts, err := helm.Files(t)
	files.Files, files.err = append(files.Files, charts...), errors.Join(files.err, err)
	if t.OIDC != nil {
		config, err := kubeadm.Authentication(t)
		files.Add(kube.AuthenticationConfig, 0o644, config)
		files.err = errors.Join(files.err, err)
	}
	if t.Audit != nil {
		files.Add(kube.AuditPolicyFile, 0o644, t.Audit.Policy.Content)
	}
}

func (r *Renderer) hasCharts() bool {
	return len(r.topology.Charts) > 0 || r.topology.Network.CNI == "cilium"
}

func secretOr(secret *cluster.Secret, content string) string {
	if secret != nil {
		return secret.Value
	}
	return content
}

func manifestName(index int) string { return fmt.Sprintf("manifest-%d", index+1) }

// kubeconfig returns a kubeconfig that authenticates with one of the node's own certificates.
func (r *Renderer) kubeconfig(certificate string) (string, error) {
	t := r.topology
	return kubeadm.Kubeconfig(t.Name, certificate,
		kubeadm.Server{URL: topology.URL(t.APIName, t.Endpoint.Port), CAFile: kube.PKIDir + "ca.crt"},
		kubeadm.User{CertificateFile: kube.PKIDir + certificate + ".crt", KeyFile: kube.PKIDir + certificate + ".key"})
}

func (r *Renderer) clusterToken(credentials pki.Credentials) string {
	return "bootsmith-" + r.foundingID(credentials)
}

// foundingID identifies one attempt to bootstrap etcd. It stops founding members from forming a cluster with
// members of another attempt, or with a member that can only join.
func (r *Renderer) foundingID(credentials pki.Credentials) string {
	sum := sha256.Sum256(fmt.Append(nil, lifecycle.Of(r.state).ID(), credentials.FoundUntil.Unix(), topology.Addresses(r.topology.EtcdMembers)))
	return fmt.Sprintf("%x", sum[:6])
}
