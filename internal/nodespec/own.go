package nodespec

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
	"example.com/bootsmith/internal/spec/patch"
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
func (d *Describer) ownFiles(node cluster.Node, settings Settings, credentials pki.Credentials) ([]nodefiles.File, error) {
	t := d.topology
	var files fileList
	files.Add(NodeEnv, 0o600, d.nodeEnvironment(node, settings, credentials))
	files.Files = append(files.Files, pxe.NetworkFiles(node)...)
	if t.Encryption != "" {
		if credentials.RecoveryKey == "" {
			return nil, fmt.Errorf("the state has no recovery key for %s; call Update first", node.Name)
		}
		files.Add(nodefiles.RecoveryKeyPath, 0o600, credentials.RecoveryKey)
	}
	if t.Proxy.HTTP != "" {
		files.Add(EtcDir+"proxy.env", 0o600, d.proxyEnvironment(node))
	}
	if node.Has(cluster.RoleEtcd) {
		files.addSecret(standaloneKubelet)(kubeadm.StandaloneKubelet(t, node))
		files.addSecret(EtcdTemplate)(manifests.Etcd(t, node, d.clusterToken(credentials)))
	}
	if d.uploads(node) {
		files.Add(EtcDir+"upload.env", 0o600, d.uploadEnvironment(node))
	}
	d.addRestore(&files, node, credentials)
	if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleWorker) {
		files.Add(KubeletDropIn, 0o600, settings.Kubelet.Text)
	}
	if node.Has(cluster.RoleControlPlane) {
		files.Add(KubeadmConfig, 0o600, settings.Kubeadm.Text())
		d.addControlPlane(&files, node)
		files.addSecret(kubeadm.EncryptionConfig)(kubeadm.Encryption(credentials.EncryptionKeys))
	} else if node.Has(cluster.RoleWorker) {
		files.Add(KubeadmConfig, 0o600, kubeadm.Named(settings.Kubeadm.Node.Text, node))
		files.addSecret(kubeadm.EnrolKubeconfig)(d.texts.Get(kubeadm.EnrolKubeconfig, func() (string, error) { return d.kubeconfig("enrol") }))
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

func (d *Describer) addControlPlane(files *fileList, node cluster.Node) {
	t := d.topology
	files.addSecret(RBACManifest)(d.texts.Get(RBACManifest, manifests.RBAC))
	files.addSecret(PoliciesManifest)(d.texts.Get(PoliciesManifest, manifests.PoliciesManifest))
	files.addSecret(reservations)(d.texts.Get(reservations, d.firstReservations))
	if t.Cloud.ExternalProvider {
		files.addSecret(kubeadm.CoreDNSPatchFile)(kubeadm.CoreDNSPatch())
	}
	if t.Endpoint.VIP != "" {
		files.addSecret(VIPTemplate)(manifests.KubeVIP(t, node))
		files.addSecret(manifests.KubeVIPKubeconfig)(d.kubeconfig("kube-vip"))
	}
	if t.Endpoint.VIP != "" && t.Endpoint.Interface == "" {
		addScript(&files.Plan, "vip")
		// The node works without the VIP, so a failure must not stop the kubelet.
		files.Add(nodefiles.UnitDir+"kubelet.service.d/40-bootsmith.conf", 0o644, "[Service]\nExecStartPre=-/bin/sh "+EtcDir+"vip.sh "+t.Endpoint.VIP+"\n")
	}
	if cni, ok := download.CNI(t.Cluster); ok {
		files.addSecret(EtcDir + "addons/" + cni.Artifact + "/kustomization.yaml")(manifests.Kustomization(t))
	}
	for i, manifest := range t.Manifests {
		if manifest.URL == "" {
			files.Add(EtcDir+"addons/"+manifestName(i)+"/manifest.yaml", 0o600, secretOr(manifest.Secret, manifest.Content))
		}
	}
	if t.HasOverlappingCAs {
		addScript(&files.Plan, "overlap")
	}
	charts, err := helm.Files(t)
	files.Files, files.err = append(files.Files, charts...), errors.Join(files.err, err)
	d.addAPIServerConfigs(files)
}

func (d *Describer) addAPIServerConfigs(files *fileList) {
	t := d.topology
	authentication, err := kubeadm.Authentication(t)
	if files.err = errors.Join(files.err, err); authentication != "" {
		files.Add(kube.AuthenticationConfig, 0o644, authentication)
	}
	if admission := kubeadm.Admission(t); admission != "" {
		files.Add(kube.AdmissionConfig, 0o644, admission)
	}
	if t.Audit != nil {
		files.Add(kube.AuditPolicyFile, 0o644, t.Audit.Policy.Content)
	}
}

// firstReservations returns the names and addresses that a new cluster reserves before any worker can join. Only a pool
// could take a worker's name. Without one, and once `wait` has taken over, the workers are left out, so that adding
// one changes no other config.
func (d *Describer) firstReservations() (string, error) {
	var nodes []cluster.Node
	if len(d.topology.Pools) > 0 && !lifecycle.Of(d.state).Running() {
		nodes = d.topology.Nodes
	}
	return patch.Documents(manifests.Reserve(d.topology, nodes).Policy())
}

func (d *Describer) hasCharts() bool {
	return len(d.topology.Charts)+len(d.topology.BuiltInCharts()) > 0
}

func secretOr(secret *cluster.Secret, content string) string {
	if secret != nil {
		return secret.Value
	}
	return content
}

func manifestName(index int) string { return fmt.Sprintf("manifest-%d", index+1) }

// kubeconfig returns a kubeconfig that authenticates with one of the node's own certificates.
func (d *Describer) kubeconfig(certificate string) (string, error) {
	t := d.topology
	return kubeadm.Kubeconfig(t.Name, certificate,
		kubeadm.Server{URL: topology.URL(t.APIName, t.Endpoint.Port), CAFile: kube.PKIDir + "ca.crt"},
		kubeadm.User{CertificateFile: kube.PKIDir + certificate + ".crt", KeyFile: kube.PKIDir + certificate + ".key"})
}

func (d *Describer) clusterToken(credentials pki.Credentials) string {
	return "bootsmith-" + d.foundingID(credentials)
}

// foundingID identifies one attempt to bootstrap etcd. It stops founding members from forming a cluster with
// members of another attempt, or with a member that can only join.
func (d *Describer) foundingID(credentials pki.Credentials) string {
	sum := sha256.Sum256(fmt.Append(nil, lifecycle.Of(d.state).ID(), credentials.FoundUntil.Unix(), topology.Addresses(d.topology.EtcdMembers)))
	return fmt.Sprintf("%x", sum[:6])
}
