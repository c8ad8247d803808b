package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
)

var (
	flagName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)
	// bootsmith sets the flags that control etcd's membership, listen addresses and TLS.
	managedEtcdFlag = regexp.MustCompile(`^(name|data-dir|wal-dir|config-file|force-new-cluster|initial-.*|discovery.*|advertise-.*|listen-(client|peer)-urls|(peer-)?(cert-file|key-file|trusted-ca-file|client-cert-auth|auto-tls))$`)
)

// isEtcdTagFor reports whether a Kubernetes version can have this tag of etcd's image. Keeping to kubeadm's
// series means that etcd, like Kubernetes, never skips a minor version or goes back one.
func isEtcdTagFor(kubernetes, tag string) bool {
	series, version := kube.EtcdFor(kubernetes), kube.EtcdVersion(tag)
	inSeries := series.Includes(version) || kube.Minor(kubernetes) > kube.NewestMinor
	return tag == kube.KubeadmEtcd || inSeries && kube.CompareVersions(version, series.Oldest) >= 0
}

func (c *checker) checkEtcdTag() {
	c.Versions.Etcd = strings.ToLower(c.Versions.Etcd)
	tag, series := c.Versions.Etcd, kube.EtcdFor(c.Kubernetes.Version)
	fix := "Use " + series.DefaultTag + ", or remove the key."
	switch {
	case tag == "", isEtcdTagFor(c.Kubernetes.Version, tag):
	case kube.EtcdVersion(tag) == "":
		c.fail(at("versions", "etcd"), quote(tag)+" is not a tag of etcd's image, such as v3.6.12 or 3.6.8-0", fix)
	default:
		c.fail(at("versions", "etcd"), fmt.Sprintf("Kubernetes %s needs etcd %s, from %s on, not %s", c.Kubernetes.Version, series.Name, series.Oldest, tag), fix)
	}
}

func (c *checker) checkEtcd() {
	c.checkEtcdTag()
	c.Etcd.FoundingWindow = cmp.Or(c.Etcd.FoundingWindow, 30*day)
	for _, name := range slices.Sorted(maps.Keys(c.Etcd.ExtraArgs)) {
		if here := at("etcd", "extraArgs", name); managedEtcdFlag.MatchString(name) {
			c.fail(here, "bootsmith sets etcd's --"+name, "Remove it.")
		} else {
			c.checkFlag(here, name, c.Etcd.ExtraArgs[name])
		}
	}
	members := c.countRole(RoleEtcd)
	if members%2 == 1 || members == 0 || !c.rolesKnown() {
		return
	}
	message := fmt.Sprintf("%d etcd members is an even number, which survives no more failures than %d", members, members-1)
	if c.Lock.CA == "" {
		c.fail(at("nodes"), message, "Give 1, 3 or 5 nodes the etcd role. When none lists it, every control plane has it.")
	} else {
		c.warn(at("nodes"), message, "Add or remove a member to return to an odd number once this change is done.")
	}
}

// EtcdDataInRAM reports whether the node is an etcd member that loses its data when it reboots: it network-boots
// with no install disk, and no kept data disk holds /var/lib/etcd.
func (c *Cluster) EtcdDataInRAM(node Node) bool {
	if !node.Has(RoleEtcd) || !c.RunsFromRAM(node) {
		return false
	}
	keepsEtcdData := func(i int) bool { return c.Disks[i].Path == "/var/lib/etcd" && *c.Disks[i].Keep }
	return !slices.ContainsFunc(c.Selecting(node).Disks, keepsEtcdData)
}

// warnOfEtcdInRAM needs the disks' selectors and defaults, so it runs after checkExtras.
func (c *checker) warnOfEtcdInRAM() {
	first := slices.IndexFunc(c.Nodes, c.EtcdDataInRAM)
	keepsData := func(node Node) bool { return node.Has(RoleEtcd) && !c.EtcdDataInRAM(node) }
	if first < 0 || slices.ContainsFunc(c.Nodes, keepsData) {
		return
	}
	c.doubt("etcd:in-ram", at("nodes", first),
		"every etcd member runs from RAM, so the cluster's data is lost when they all restart, as in a power cut",
		"Give each etcd member a disk to install the OS on, or add an entry to disks that keeps /var/lib/etcd.")
}

func (c *checker) checkFlag(here strictyaml.Path, name, value string) {
	if !flagName.MatchString(name) {
		c.fail(here, quote(name)+" is not a valid flag name", "Write it in lower case, with no leading dashes and no =.")
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		c.fail(here, "the value of "+quote(name)+" contains a line break or a control character", "Write it on one line.")
	}
}
