package nodespec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/spec/profile"
)

// hostTraits are the OS settings that can differ between nodes of one class.
type hostTraits struct {
	swap           bool // the kubelet allows swap, so it is left as the image has it
	kubeletSysctls bool // the kubelet may only check its sysctls, and not set them
	pinned         bool // the OS must not update itself
	installed      bool // bootsmith's installer writes its disk, as on metal
}

// traitsKey returns a cache key that nodes of one class share if they have the same hostTraits.
func (d *Describer) traitsKey(node cluster.Node) string {
	patches := d.patchesNaming(node, func(p *cluster.Patch) bool { return p.Kubelet != nil || p.Kubeadm != nil })
	inputs := fmt.Sprintf("traits %v %t %v %t %t", node.Roles, node.Pool, patches, d.topology.PinnedImage(node) != "", node.Disk != "")
	key, _ := d.texts.Get(inputs, func() (string, error) { return fmt.Sprint(d.hostTraits(node)), nil })
	return key
}

func (d *Describer) hostTraits(node cluster.Node) hostTraits {
	t := d.topology
	var merged struct {
		FailSwapOn            *bool `json:"failSwapOn"`
		ProtectKernelDefaults bool  `json:"protectKernelDefaults"`
	}
	for _, patch := range t.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.Kubelet }) {
		_ = json.Unmarshal(patch, &merged) // it fits its schema
	}
	// Any other kubelet sets the same sysctls itself, so a doubt costs nothing. An adopted
	// cluster's stored kubelet config is unknown, and Kubespray's protects the kernel's defaults.
	sysctls := merged.ProtectKernelDefaults || t.Adopted || t.Hardening == cluster.HardeningCIS
	for _, patch := range t.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.Kubeadm }) {
		sysctls = sysctls || bytes.Contains(patch, []byte("protect-kernel-defaults"))
	}
	return hostTraits{
		swap: merged.FailSwapOn != nil && !*merged.FailSwapOn, kubeletSysctls: sysctls,
		pinned: t.PinnedImage(node) != "", installed: node.Disk != "",
	}
}

// defaultFiles returns the node's files that the user may replace, by path.
func (d *Describer) defaultFiles(node cluster.Node, traits hostTraits) map[string]string {
	t, os := d.topology, profile.OSes()[node.OS]
	files := map[string]string{}
	maps.Copy(files, os.Files)
	maps.Copy(files, os.FilesOnPlatform[t.Platform])
	if traits.installed {
		maps.Copy(files, os.FilesOnPlatform["metal"])
	}
	if t.Network.CNI == "cilium" {
		maps.Copy(files, os.FilesWithCilium)
	}
	if traits.pinned {
		maps.Copy(files, os.FilesWhenPinned)
	}
	if !traits.swap {
		maps.Copy(files, os.FilesWithoutSwap)
	}
	// bootsmith's own unit has these limits.
	if usesImagesContainerd(node) {
		files[nodefiles.UnitDir+"containerd.service.d/00-bootsmith.conf"] = assets.Read("units/containerd-limits.conf")
	}
	for _, daemon := range os.NTP {
		if daemon.Replaceable && len(t.NTP) > 0 {
			files[daemon.File] = timeConfig(daemon, t.NTP)
		}
	}
	return files
}
