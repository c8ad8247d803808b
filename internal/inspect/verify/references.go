package verify

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
)

const (
	etcDir          = "/etc/bootsmith/"
	kubeVIPManifest = etcDir + "kube-vip.yaml"
)

var (
	// These match the paths and units that a config must provide itself. The literal prefix of the first makes
	// the search many times faster.
	bootsmithPath = regexp.MustCompile(`/etc/(?:bootsmith|kubernetes/pki)/[\w./-]+\.(?:sh|env|conf|yaml|crt|key)\b`)
	bootsmithUnit = regexp.MustCompile(`\bbootsmith[\w@-]*\.(?:service|timer|socket)\b`)
)

// filesByRole lists the files that a node's scripts open and that no unit or other file refers to. The empty
// role means every node.
var filesByRole = map[cluster.Role][]string{
	"":                       {"lib.sh", "prepare.sh", "install.sh", "hosts.sh"},
	cluster.RoleControlPlane: {"control-plane.sh", "quorum.sh", "kubeadm.yaml", "rbac.yaml"},
	cluster.RoleEtcd:         {"etcd.sh", "quorum.sh", "etcd.yaml", "kubelet-standalone.yaml"},
}

func (n node) neededFiles() (names []string) {
	for role, files := range filesByRole {
		if role == "" || n.Has(role) {
			names = append(names, files...)
		}
	}
	if n.runsKubeadmJoin() {
		names = append(names, "join.sh", "kubeadm.yaml", "enrol.conf")
	}
	if n.Setting("ADDRESS") == "" {
		names = append(names, "name.sh")
	}
	if n.hasFile(etcDir+"watch.sh") && strings.Contains(n.Setting("API_TARGETS"), "@live") {
		names = append(names, "failover.sh")
	}
	if n.Setting("ENCRYPTION") != "" {
		names = append(names, "encryption.sh", "luks.sh", "erase.sh", "recovery.key")
	}
	if n.Setting("HELM") != "" {
		names = append(names, "charts.sh", "charts/list")
	}
	if n.Setting("FOUNDER_ADDRESSES") != "" {
		names = append(names, "founders.sh")
	}
	if n.Setting("SNAPSHOT_URL") != "" {
		names = append(names, "restore.sh", "etcd-restore.yaml")
	}
	return names
}

func (n node) runsKubeadmJoin() bool {
	return n.Has(cluster.RoleWorker) && !n.Has(cluster.RoleControlPlane)
}

// isIssuedByKubeadm reports whether kubeadm issues the certificate at boot, because it did not fit in the user data.
func (n node) isIssuedByKubeadm(name string) bool {
	return slices.Contains(strings.Fields(n.Setting("LEAVES")), name)
}

func (n node) hasFile(file string) bool {
	_, held := n.Files[file]
	return held || n.isIssuedByKubeadm(strings.TrimSuffix(strings.TrimPrefix(file, kube.PKIDir), path.Ext(file)))
}

func (r *verifier) checkReferences(n node) {
	for _, name := range n.neededFiles() {
		if !n.hasFile(etcDir + name) {
			r.fail(n.name, "its scripts need %s, which its config lacks", etcDir+name)
		}
	}
	for _, unit := range []string{"bootsmith.service", "kubelet.service", "containerd.service"} {
		if n.Units[unit] != "enabled" {
			r.fail(n.name, "%s is not enabled", unit)
		}
	}
	for unit, state := range n.Units {
		if state == "enabled" && !n.hasFile(nodefiles.UnitDir+unit) && bootsmithUnit.MatchString(unit) {
			r.fail(n.name, "%s is enabled, but its config lacks it", unit)
		}
	}
	for file, text := range n.Files {
		unit, isUnit := strings.CutPrefix(file, nodefiles.UnitDir)
		if isUnit {
			r.checkUnit(n, unit, text)
		} else if path.Dir(file)+"/" != etcDir && !strings.HasPrefix(file, "/etc/kubernetes/kubelet.conf.d/") || path.Ext(file) == ".sh" {
			continue
		}
		for _, match := range bootsmithPath.FindAllStringIndex(text, -1) {
			// systemd treats a path with a leading dash as optional.
			named, optional := text[match[0]:match[1]], strings.HasSuffix(text[:match[0]], "-")
			// On a control plane, kubeadm creates the rest of the PKI directory, and users' flags may refer to those files.
			if !optional && !n.hasFile(named) && (strings.HasPrefix(named, etcDir) || !n.Has(cluster.RoleControlPlane)) {
				r.fail(n.name, "%s names %s, which its config lacks", file, named)
			}
		}
	}
}

func (r *verifier) checkUnit(n node, unit, text string) {
	named, _ := r.namedUnits.Get(text, func() ([]string, error) { return bootsmithUnit.FindAllString(text, -1), nil })
	wanted := slices.Clone(named)
	if name, kind := strings.TrimSuffix(unit, path.Ext(unit)), path.Ext(unit); kind == ".timer" && bootsmithUnit.MatchString(unit) {
		wanted = append(wanted, name+".service")
	} else if kind == ".socket" && bootsmithUnit.MatchString(unit) {
		wanted = append(wanted, name+"@.service")
	}
	for _, other := range wanted {
		if !n.hasFile(nodefiles.UnitDir + other) {
			r.fail(n.name, "%s needs %s, which its config lacks", unit, other)
		}
	}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		for other := range strings.FieldsSeq(value) {
			if (key == "Requires" || key == "BindsTo" || key == "Requisite") && n.Units[other] == "masked" {
				r.fail(n.name, "%s requires %s, which is masked", unit, other)
			}
		}
	}
}
