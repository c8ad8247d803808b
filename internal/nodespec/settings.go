package nodespec

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/nodeconfig/containerd"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/spec/profile"
)

// Settings are the values, among those in a node's files, on which a plan depends.
type Settings struct {
	Name                   string
	Roles                  []cluster.Role
	Address, SecondAddress string
	Generation             int
	// MachineDigest covers the install disk and static networking.
	MachineDigest string
	// InstallDisk is "" in the files of an older release.
	InstallDisk string
	// Encryption is as in cluster.yaml.
	Encryption string

	Kubernetes, BinDir string
	Downloads          []Download
	Disks              []Disk
	Containerd         containerd.Storage
	// Kubelet is the node's own drop-in.
	Kubelet kubeadm.Document
	Kubeadm kubeadm.Config

	// EtcdTag is "" for the tag that kubeadm names, and on a worker.
	EtcdTag string

	// The rest is set only on a control plane.

	// Addons are the CNI's manifest and the user's.
	Addons   []Download
	Releases []helm.Release
	// AdminLabels are those that a kubelet may not set, as `kubectl label` takes them.
	AdminLabels []string
	// IssuesLeaves means that kubeadm issues the leaf certificates on the node.
	IssuesLeaves bool
}

// A Download is a file that a node fetches.
type Download struct{ Name, SHA256, URL string }

// Inline is the SHA256 of an add-on that is among the node's files, and so is not fetched.
const Inline = "-"

// Words returns downloads as the scripts read them.
func Words(downloads ...Download) (words []string) {
	for _, d := range downloads {
		words = append(words, d.Name, d.SHA256, d.URL)
	}
	return words
}

func downloadOf(file download.File) Download {
	return Download{file.Artifact, strings.TrimPrefix(file.Digest, "sha256:"), file.URL}
}

type Disk struct {
	Device, Path, Filesystem, Options string
	Keep, Wipe                        bool
}

func (d *Describer) settings(node cluster.Node) (s Settings, err error) {
	t := d.topology
	s = Settings{
		Name: node.Name, Roles: node.Roles, Address: node.Address, SecondAddress: node.SecondAddress,
		MachineDigest: MachineDigest(node),
		InstallDisk:   node.Disk,
		Encryption:    t.Encryption,
		Kubernetes:    t.Kubernetes.Version,
		BinDir:        profile.OSes()[node.OS].BinDir,
		Downloads:     d.binaries(node),
		Containerd:    containerd.StorageOf(t.ContainerdPatches(node)),
	}
	for _, disk := range d.disksOf(node) {
		s.Disks = append(s.Disks, Disk{disk.Device, disk.Path, disk.Filesystem, mountOptions(disk), *disk.Keep, disk.Wipe})
	}
	if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleEtcd) {
		s.EtcdTag = t.EtcdTag
	}
	switch {
	case node.Has(cluster.RoleControlPlane):
		s.Addons, s.Releases, s.AdminLabels = d.addons(), helm.Releases(t), adminLabels(node)
		s.Kubeadm, err = kubeadm.Init(t, node)
	case node.Has(cluster.RoleWorker):
		s.Kubeadm.Node, err = d.joinConfig(node)
	default:
		return s, nil
	}
	if err == nil {
		s.Kubelet, err = d.kubeletConfig(node)
	}
	return s, err
}

func (d *Describer) binaries(node cluster.Node) []Download {
	list, _ := d.downloads.Get(node.OS+" "+node.Arch+" "+node.Binaries, func() (list []Download, _ error) {
		for _, file := range download.Binaries(d.topology.Cluster, node) {
			list = append(list, downloadOf(file))
		}
		return list, nil
	})
	return list
}

func (d *Describer) addons() (addons []Download) {
	if cni, ok := download.CNI(d.topology.Cluster); ok {
		addons = append(addons, downloadOf(cni))
	}
	for i, manifest := range d.topology.Manifests {
		file := url.PathEscape(filepath.Base(cmp.Or(manifest.File, "inline"))) // only for messages
		addons = append(addons, Download{manifestName(i), cmp.Or(manifest.SHA256, Inline), cmp.Or(manifest.URL, file)})
	}
	return addons
}

func adminLabels(node cluster.Node) []string {
	const excluded = "node.kubernetes.io/exclude-from-external-load-balancers"
	_, labels := kubeadm.Labels(node)
	if _, wanted := node.Labels[excluded]; !wanted && node.Has(cluster.RoleWorker) {
		labels = append(labels, excluded+"-") // kubeadm sets it, and this removes it
	}
	return labels
}

// kubeletConfig returns the node's kubelet drop-in. Nodes with the same inputs share a cached copy.
func (d *Describer) kubeletConfig(node cluster.Node) (kubeadm.Document, error) {
	patches := d.patchesNaming(node, func(p *cluster.Patch) bool { return p.Kubelet != nil })
	key := fmt.Sprintf("kubelet %s %v %t %t %v %q", node.OS, node.Roles, node.Pool, kubeadm.HasKnownAddress(node), patches, node.Taints)
	return d.documents.Get(key, func() (kubeadm.Document, error) { return kubeadm.Kubelet(d.topology, node) })
}

// joinConfig returns the node's JoinConfiguration. Nodes with the same inputs share a cached copy.
func (d *Describer) joinConfig(node cluster.Node) (kubeadm.Document, error) {
	patches := d.patchesNaming(node, func(p *cluster.Patch) bool { return p.Kubeadm != nil })
	key := fmt.Sprintf("join %v %v %q %q", node.Roles, patches, node.Labels, node.Taints)
	return d.documents.Get(key, func() (kubeadm.Document, error) { return kubeadm.Join(d.topology, node) })
}
