package nodespec

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
)

// bootSettings returns what nodes of one class share, and no running node can change.
func (d *Describer) bootSettings(node cluster.Node) nodefiles.BootSettings {
	return nodefiles.BootSettings{
		OS: node.OS, Platform: d.topology.Platform, Binaries: node.Binaries,
		Patches: shortDigest(fmt.Appendf(nil, "%q", d.FormatPatches(node))),
	}
}

// FormatPatches lists the node's Butane or cloud-init patches, whichever it reads.
func (s Spec) FormatPatches() []json.RawMessage { return s.describer.FormatPatches(s.Node) }

// FirstBootDigest returns an inventory's FirstBoot. Nodes and states store it, so how it is made must never change.
func FirstBootDigest(boot nodefiles.BootSettings, sshKeys []string, patches []json.RawMessage) string {
	return shortDigest(fmt.Appendf(nil, "%s %s %s %q %q", boot.OS, boot.Platform, boot.Binaries, sshKeys, patches))
}

// MachineDigest covers a node's install disk and static networking. It is "" for a node that has neither.
func MachineDigest(node cluster.Node) string {
	if node.Disk == "" && len(node.Interfaces) == 0 {
		return ""
	}
	interfaces, _ := json.Marshal(node.Interfaces) // they came from JSON
	// With no empty values, a key that cluster.yaml gains later changes no node's digest.
	return shortDigest(append(emptyValue.ReplaceAll(interfaces, nil), node.Disk...))
}

var emptyValue = regexp.MustCompile(`,"\w+":(""|null|false|0\b)`)

// hostSettings returns the words that follow a hostDigest, as NAME=DIGEST. They only serve to name what has changed.
func hostSettings(settings Settings, inventory nodefiles.Inventory) string {
	if inventory.Boot.OS == "" {
		return ""
	}
	var words strings.Builder
	add := func(name string, values ...any) {
		fmt.Fprintf(&words, " %s=%.6s", name, shortDigest(fmt.Appendln(nil, values...)))
	}
	// A setting comes before those that change with it.
	add("os", inventory.Boot.OS)
	add("platform", inventory.Boot.Platform)
	add("binaries", inventory.Boot.Binaries)
	add("patches", inventory.Boot.Patches)
	add("address", settings.Address, settings.SecondAddress)
	add("disk", settings.InstallDisk)
	add("interfaces", settings.MachineDigest)
	add("disks", settings.Disks)
	add("sshKeys", inventory.SSHKeys)
	add("encryption", settings.Encryption)
	return words.String()
}

// CompareHostDigests reports whether two HostDigests differ, and names the first setting that does if both list it.
func CompareHostDigests(booted, wanted string) (setting string, differ bool) {
	had, want := strings.Split(booted, " "), strings.Split(wanted, " ")
	if had[0] == want[0] {
		return "", false
	}
	for i := 1; i < min(len(had), len(want)); i++ {
		if had[i] != want[i] {
			setting, _, _ = strings.Cut(want[i], "=")
			break
		}
	}
	return setting, true
}
