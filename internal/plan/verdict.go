package plan

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/profile"
)

// Node returns the plan for the machine.
func (c *Comparison) Node() Node {
	n := c.node
	reasons := c.replacementReasons()
	switch {
	case c.had.Name == n.Name && c.had.Generation > c.Spec.Generation:
		n.Verdict = Verdict{Cost: Unknown, Reason: "it has a newer config than the state knows of; pull the newest state"}
	case len(reasons) > 0:
		n.Verdict = Verdict{Cost: Replacement, Reason: strings.Join(reasons, ", and ")}
	case c.bootstrapping:
		n.Verdict = Verdict{Cost: Unknown, Reason: unfinishedBoot}
	case n.LacksMember:
		n.Verdict = Verdict{Cost: Replacement, Reason: "its member was removed from etcd"}
	case c.switching:
		n.Verdict = Verdict{Cost: Restart, Reason: "an earlier change is still under way"}
	default:
		d := c.difference()
		n.Changes, n.Modified = c.describe(d), c.isModified(d)
		n.Verdict = c.verdictInPlace(d, len(n.Changes) > 0)
		n.Erases, n.Cautions = c.erasedDevices(), c.cautions()
		n.beginsVerifying, n.hasServingCertificate = c.beginsVerifying(), c.has(nodespec.ServingCertificate)
	}
	return n
}

// OSUpdate returns the OS version that the machine must be updated to, or "".
func (c *Comparison) OSUpdate() string {
	return osUpdate(c.Spec.Topology.PinnedImage(c.Spec.Node), c.image)
}

func (c *Comparison) verdictInPlace(d difference, changes bool) Verdict {
	e := c.effect(d)
	v := Verdict{Cost: Unchanged, estimated: c.derived == nil}
	// No workload depends on bootsmith's own services.
	v.Restarts = slices.DeleteFunc(sets.List(e.Restarts), func(name string) bool { return strings.HasPrefix(name, "bootsmith") })
	switch {
	case c.OSUpdate() != "":
		v.Cost, v.Reason = Reboot, "its OS changes to "+c.Spec.Node.OS+" "+c.OSUpdate()
		if profile.Releases()[c.Spec.Node.OS].GraphURL != "" {
			v.Reason += ", with one more reboot for each update barrier"
		}
	case c.rebootRequired:
		v.Cost, v.Reason = Reboot, "an earlier change waits for a reboot"
	case e.Reboot != "":
		v.Cost, v.Reason = Reboot, e.Reboot
	case e.Drain != "":
		v.Cost, v.Reason = Drain, e.Drain
	case len(v.Restarts) > 0:
		v.Cost = Restart
	case changes:
		v.Cost = Nothing
	case c.node.Live.CordonedForRollout():
		v.Cost, v.Reason = Nothing, "an earlier rollout left it cordoned"
	}
	return v
}

// replacementReasons says what differs that only a first boot can change.
func (c *Comparison) replacementReasons() (reasons []string) {
	if !c.has(nodespec.NodeEnv) {
		return []string{"it was not provisioned by bootsmith"}
	}
	add := func(differs bool, reason string) {
		if differs {
			reasons = append(reasons, reason)
		}
	}
	had, want, node := c.had, c.Spec, c.Spec.Node
	add(had.Name != want.Name, "it booted from the config of another node or pool")
	add(!slices.Equal(had.Roles, want.Roles), "its roles changed")
	add(had.Address != want.Address || had.SecondAddress != want.SecondAddress, "its address changed")
	add(had.Generation != want.Generation && !node.Pool, "its config has been replaced")
	add(c.arch != "" && c.arch != node.Arch, "its architecture changed")
	reasons = slices.Concat(reasons, c.firstBootReasons(), c.machineReasons(), c.encryptionReasons(), c.diskReasons())
	// With another os, arch or source of binaries, it follows that the image differs.
	if len(reasons) == 0 {
		add(node.Binaries == "preinstalled" && had.Kubernetes != want.Kubernetes, "its image has the binaries of another Kubernetes version")
		add(node.Binaries == "sysext" && len(c.neededDownloads()) > 0, "its sysext image changed")
		add(c.OSUpdate() != "" && c.RunsFromRAM(), "it runs its OS from RAM, and that changes to "+c.OSUpdate())
	}
	if c.hasRotatedKeys() {
		add(!c.sharesACA(), "it trusts none of the state's CAs")
		return reasons
	}
	for _, name := range []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "etcd/ca.crt", "sa.key", "encryption.yaml"} {
		file := kube.PKIDir + name
		differs := c.want.Has(file) && c.has(file) && c.files[file].digest != digestOf(c.want[file].Content)
		add(differs && !want.Topology.Adopted, "its "+name+" is not the state's")
	}
	return reasons
}

// isModified tells a hand edit from an edit of cluster.yaml.
func (c *Comparison) isModified(d difference) bool {
	written, now := c.node.Live.ReportedFiles()
	isRenewal := len(d.downloads) == 0 && len(d.paths()) > 0 && !slices.ContainsFunc(d.paths(), func(file string) bool {
		return !slices.Contains([]string{".crt", ".key", ".pem"}, path.Ext(file)) && !slices.Contains(d.rekey.rewritten, file)
	})
	hasCurrentConfig := strings.TrimSpace(c.text[writtenDigest]) == c.Spec.Digest()
	return !d.isEmpty() && (written != now || hasCurrentConfig && !isRenewal)
}
