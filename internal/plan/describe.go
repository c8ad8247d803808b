package plan

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodespec"
)

// The subjects of changes that are not one file.
const (
	nodeSubject     = "its Node"
	settingsSubject = "its settings"
)

// summaryOf returns the subject under which a plan sums up one of bootsmith's own files, or "" if the file's lines are
// worth reading. What these files do is elsewhere in the plan.
func summaryOf(file string) string {
	switch {
	case !strings.HasPrefix(file, nodespec.EtcDir):
		return ""
	case strings.HasPrefix(file, nodespec.EtcDir+"addons/"), strings.HasPrefix(file, helm.Dir), file == nodespec.RBACManifest:
		return "its copy of the CNI, manifests and charts"
	case path.Ext(file) == ".sh":
		return "bootsmith's scripts"
	}
	return ""
}

// subjects has the names that operators know for bootsmith's own files.
var subjects = map[string]string{
	nodespec.KubeadmConfig: "kubeadm's settings",
	nodespec.KubeletDropIn: "the kubelet's settings",
	nodespec.EtcdTemplate:  "etcd's settings",
	nodespec.VIPTemplate:   "kube-vip's settings",
	nodespec.ProxyEnv:      "proxy",
	nodespec.DiskList:      "disks",
}

// settingOf has, for the variables of node.env, the keys of cluster.yaml that they come from.
var settingOf = map[string]string{
	"KUBERNETES_VERSION": "kubernetes.version", "DOWNLOADS": "versions or mirrors.files", "ETCD_TAG": "versions.etcd",
	"API_NAME": "endpoint", "API_TARGETS": "the API servers that it uses", "API_ENDPOINTS": "the API servers that it uses",
	"ETCD_MEMBERS": "the etcd members", "FOUNDER_ADDRESSES": "the etcd members", "FOUNDERS_UNTIL": "the etcd members",
	"TRUST_COMMAND": "trustedCAs", "TIME_UNITS": "ntp", "ADMIN_LABELS": "labels", "CERTIFICATE_LIFETIME": "pki",
	"CA_DIGEST": "the cluster's keys", "KEY_EPOCH": "the cluster's keys", "REVOCATION_KEY": "the cluster's keys",
	"ADDONS": "where the CNI and the manifests come from", "HELM": "where Helm comes from",
}

// describe lists the changes with their secrets masked.
func (c *Comparison) describe(d difference) (changes []explain.Change) {
	for _, file := range d.downloads {
		changes = append(changes, explain.NewChange(file.Name, "downloaded"))
	}
	paths := d.paths()
	for _, file := range paths {
		repeatsOthers := strings.HasPrefix(file, nodespec.VarDir) || file == nodefiles.InventoryPath
		switch summary := summaryOf(file); {
		case repeatsOthers && len(paths) > 1:
		case summary != "":
			changes = append(changes, explain.NewChange(summary, "changed"))
		case file == nodespec.NodeEnv:
			changes = append(changes, c.describeSettings())
		default:
			changes = append(changes, c.describeFile(d, file))
		}
	}
	for summary, units := range map[string][]string{"enabled": d.enable, "disabled": d.disable, "masked": d.mask, "unmasked": d.unmask} {
		for _, unit := range units {
			changes = append(changes, explain.NewChange(unit, summary))
		}
	}
	if metadata := c.Metadata(); metadata != nil {
		changes = append(changes, explain.Change{Subject: nodeSubject, Summary: "changed", Lines: metadata.lines()})
	}
	changes = c.withChangesOutsideFiles(changes, d)
	slices.SortFunc(changes, func(a, b explain.Change) int { return strings.Compare(a.Subject+a.Summary, b.Subject+b.Summary) })
	return slices.CompactFunc(changes, func(a, b explain.Change) bool { return a.Subject == b.Subject && a.Summary == b.Summary })
}

// describeSettings names the settings behind a change to node.env.
func (c *Comparison) describeSettings() explain.Change {
	lines := func(text string) []string {
		return strings.Split(nodespec.WithoutFirstBootLines(nodespec.NodeEnv, text), "\n")
	}
	had, wanted := lines(c.text[nodespec.NodeEnv]), lines(c.want[nodespec.NodeEnv].Content)
	named := map[string]bool{}
	for _, line := range slices.Concat(had, wanted) {
		if variable, _, _ := strings.Cut(line, "="); !slices.Contains(had, line) || !slices.Contains(wanted, line) {
			named[cmp.Or(settingOf[variable], "what bootsmith's scripts read")] = true
		}
	}
	if c.had.Kubernetes != c.Spec.Kubernetes {
		delete(named, settingOf["KUBERNETES_VERSION"])
		named["kubernetes.version: "+c.Spec.Kubernetes+", was "+explain.Printable(c.had.Kubernetes)] = true
	}
	change := explain.NewChange(settingsSubject, "changed")
	change.Lines = append(change.Lines, slices.Sorted(maps.Keys(named))...)
	return change
}

func (c *Comparison) describeFile(d difference, file string) explain.Change {
	switch {
	case slices.Contains(d.rekey.rewritten, file):
		return explain.NewChange(file, "brought to the new CA on the node")
	case d.reissue && strings.Contains(file, "/pki/apiserver."):
		return explain.NewChange(file, "issued again on the node")
	}
	before, after := nodefiles.File{Path: file, Mode: c.files[file].mode, Content: "\xff"}, d.put[file] // not text, so withheld
	if text, read := c.text[file]; read {
		before.Content = renewedLabel.ReplaceAllString(text, "")
	} else if !c.has(file) && after.Path != "" {
		before = nodefiles.File{}
	}
	if c.derived.Has(file) {
		// kubeadm's modes are not secrets' modes, and what is in these files was shown in kubeadm.yaml.
		before.Mode, after.Mode = 0o644, 0o644
	}
	change := explain.CompareFile(before, after)
	change.Subject = cmp.Or(subjects[file], change.Subject)
	return change
}
