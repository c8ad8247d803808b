// Package nodespec describes what a node should have: its settings, downloads, files and units, and what it takes
// for a change to each file to come into effect. Package render encodes a Spec, and package plan compares one with a node.
package nodespec

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/topology"
)

const (
	EtcDir       = "/etc/bootsmith/"
	VarDir       = "/var/lib/bootsmith/"
	ManifestsDir = "/etc/kubernetes/manifests/"
	KubeletDir   = "/var/lib/kubelet/"

	NodeEnv           = EtcDir + "node.env"
	ProxyEnv          = EtcDir + "proxy.env"
	KubeadmConfig     = EtcDir + "kubeadm.yaml"
	EtcdTemplate      = EtcDir + "etcd.yaml"
	VIPTemplate       = EtcDir + "kube-vip.yaml"
	RBACManifest      = EtcDir + "rbac.yaml"
	PoliciesManifest  = EtcDir + "policies.yaml"
	reservations      = EtcDir + "reserved.yaml"
	DiskList          = EtcDir + "disks"
	standaloneKubelet = EtcDir + "kubelet-standalone.yaml"
	KubeletDropIn     = "/etc/kubernetes/kubelet.conf.d/50-bootsmith.conf"
	ContainerdConfig  = "/etc/containerd/config.toml"

	ClusterCA          = kube.PKIDir + "ca.crt"
	KubeletKubeconfig  = "/etc/kubernetes/kubelet.conf"
	KubeletCertificate = KubeletDir + "pki/kubelet-client-current.pem"
	// ServingCertificate is the one that a kubelet has requested, with its key.
	ServingCertificate = KubeletDir + "pki/kubelet-server-current.pem"
)

// A Spec is what a fresh boot gives one node, or each machine of a pool.
type Spec struct {
	Node     cluster.Node
	Topology *topology.Topology
	Settings
	// NotAfter is when the first of its certificates expires.
	NotAfter time.Time
	// Own has the files that differ from node to node.
	Own    []nodefiles.File
	Shared *Shared

	describer *Describer
}

// Shared is the part of a Spec that many nodes have in common.
type Shared struct {
	// Key is the same for nodes that have the same Shared.
	Key string
	nodefiles.Plan
	Inventory nodefiles.Inventory
	// UsersPaths has the paths in the Plan that cluster.yaml gives.
	UsersPaths map[string]bool
	// firstBoot has the paths, units' too, that only a first boot writes: the network's, and those of patches.
	firstBoot map[string]bool
}

type Files map[string]nodefiles.File

func (f Files) Has(path string) bool { return f[path].Path != "" }

// IsFirstBootOnly reports whether a running node is never given the file, and never loses it.
func (s Spec) IsFirstBootOnly(path string) bool {
	// A machine that has joined needs no enrolment key, and a pool's would let it enrol others.
	return s.Shared.firstBoot[path] || path == reservations || strings.HasPrefix(path, kube.PKIDir+"enrol.")
}

// Files returns the files, units' too, that are kept up to date on a running node.
func (s Spec) Files() Files {
	files := Files{}
	all := slices.Concat(s.Shared.Files, s.Own)
	for _, unit := range s.Shared.Units {
		if unit.Content != "" {
			all = append(all, nodefiles.File{Path: nodefiles.UnitDir + unit.Name, Mode: 0o644, Content: unit.Content})
		}
	}
	for _, file := range all {
		if !s.IsFirstBootOnly(file.Path) {
			files[file.Path] = file
		}
	}
	return files
}

// Units returns the units that are kept nodefiles.Enabled or nodefiles.Masked, by name.
func (s Spec) Units() map[string]string {
	units := map[string]string{}
	for _, unit := range s.Shared.Units {
		if state := unitState(unit); state != "" && !s.IsFirstBootOnly(nodefiles.UnitDir+unit.Name) {
			units[unit.Name] = state
		}
	}
	return units
}

var firstBootSettings = []string{"VALID_", "FOUNDERS=", "FOUND_UNTIL", "FOUNDING_ID", "SNAPSHOT_"}

// isFirstBootLine reports whether report.sh leaves a line out of node.env and etcd.yaml.
func isFirstBootLine(line string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(line, prefix) }
	matches := slices.ContainsFunc(firstBootSettings, starts) || strings.Contains(line, "initial-cluster-token")
	return matches && strings.HasSuffix(line, "\n")
}

// WithoutFirstBootLines returns the part of a file's text that matters to a running node.
func WithoutFirstBootLines(path, text string) string {
	if path == NodeEnv || path == EtcdTemplate || path == ManifestsDir+"etcd.yaml" {
		return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), isFirstBootLine), "")
	}
	return text
}

// Digest returns what report.sh reports on a node that has this Spec.
func (s Spec) Digest() string { return s.Files().digest(s.Shared.Inventory.Paths) }

func (f Files) digest(paths []string) string {
	hash := sha256.New()
	for _, path := range paths {
		_, _ = fmt.Fprintf(hash, "%o\n%s", uint32(f[path].Mode), WithoutFirstBootLines(path, f[path].Content))
	}
	return fmt.Sprintf("%x", hash.Sum(nil))[:16]
}

// hostDigest covers what cluster.yaml decides about a host that only runs etcd, which reports no digest of its own.
// It leaves out bootsmith's scripts and units, and the lists of peers, for which no machine is worth replacing.
func hostDigest(settings Settings, inventory nodefiles.Inventory, files Files) string {
	matters := func(file string) bool {
		if path.Dir(file)+"/" == EtcDir {
			return file == EtcdTemplate || file == DiskList || file == standaloneKubelet
		}
		return !ownUnitFile.MatchString(file)
	}
	paths := slices.DeleteFunc(slices.Clone(inventory.Paths), func(file string) bool { return !matters(file) })
	digest := shortDigest(fmt.Appendln(nil, files.digest(paths), paths, inventory.Units, inventory.FirstBoot,
		settings.MachineDigest, settings.Address, settings.SecondAddress))
	return digest + hostSettings(settings, inventory)
}

var ownUnitFile = regexp.MustCompile(`^/etc/systemd/system/(bootsmith[^/]*|(kubelet|containerd)\.service(\.d/\d+-bootsmith.*)?)$`)

// HostDigest returns the Spec's hostDigest, or "" unless the node only runs etcd.
func (s Spec) HostDigest() string {
	if !s.Node.OnlyRunsEtcd() {
		return ""
	}
	return hostDigest(s.Settings, s.Shared.Inventory, s.Files())
}
