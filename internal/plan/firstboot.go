package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/profile"
)

// A firstBoot is what a machine was given outside its files.
type firstBoot struct {
	nodefiles.BootSettings
	sshKeys []nodefiles.SSHKey
	// unexplained means that the patches or the keys have changed, and nothing tells which.
	unexplained bool
}

// firstBoot reads the inventory. Older releases wrote one digest of all these settings, or no inventory at all.
func (c *Comparison) firstBoot() firstBoot {
	inventory := c.inventory()
	switch {
	case inventory.Boot.OS != "":
		return firstBoot{BootSettings: inventory.Boot, sshKeys: inventory.SSHKeys}
	case inventory.FirstBoot != "":
		return c.explainDigest(inventory.FirstBoot)
	}
	boot := firstBoot{BootSettings: c.Spec.Shared.Inventory.Boot}
	if lists := c.bootKeyLists(); len(lists) > 0 {
		boot.sshKeys = nodefiles.IdentifySSHKeys(lists[0])
	}
	return boot
}

// explainDigest looks for the settings that give a combined digest. All but the patches have few possible values.
func (c *Comparison) explainDigest(digest string) firstBoot {
	lists := c.bootKeyLists()
	candidates := [][]string{c.Spec.Shared.SSHKeys, nil}
	for _, list := range lists {
		// The keys of patches follow those of sshKeys.
		for i := range list {
			candidates = append(candidates, list[:i+1])
		}
	}
	wanted, patches := c.Spec.Shared.Inventory.Boot, c.Spec.FormatPatches()
	for _, settings := range alternativesTo(wanted) {
		for _, keys := range candidates {
			if nodespec.FirstBootDigest(settings, keys, patches) == digest {
				return firstBoot{BootSettings: settings, sshKeys: nodefiles.IdentifySSHKeys(keys)}
			}
		}
	}
	wanted.Patches = "other"
	return firstBoot{BootSettings: wanted, unexplained: len(lists) == 0}
}

// alternativesTo lists the settings themselves, and then every combination of os, platform and binaries.
func alternativesTo(settings nodefiles.BootSettings) []nodefiles.BootSettings {
	all := []nodefiles.BootSettings{settings}
	for settings.OS = range profile.OSes() {
		for settings.Platform = range profile.Platforms() {
			for _, settings.Binaries = range []string{"download", "sysext", "preinstalled"} {
				all = append(all, settings)
			}
		}
	}
	return all
}

// bootKeyLists returns each list of keys that the first boot has left a trace of.
func (c *Comparison) bootKeyLists() (lists [][]string) {
	for _, source := range slices.Sorted(maps.Keys(c.bootKeys)) {
		lines := c.bootKeys[source]
		if strings.HasPrefix(source, "yaml:") {
			lines = readYAMLList(lines)
		}
		lists = append(lists, lines)
	}
	return lists
}

func readYAMLList(lines []string) (items []string) {
	_ = yaml.Unmarshal([]byte(strings.Join(lines, "\n")), &items) // a damaged list explains no digest
	return items
}

// keysInConfig returns the keys that a config gives to the login user, those of its patches too.
func keysInConfig(config unpack.Machine, loginUser string) (keys []string) {
	// A config lacks one of these two keys, or both.
	_ = json.Unmarshal([]byte(config.Other["ssh_authorized_keys"]), &keys)
	var users []struct {
		Name              string
		SSHAuthorizedKeys []string
	}
	_ = json.Unmarshal([]byte(config.Other["passwd.users"]), &users)
	for _, user := range users {
		if user.Name == loginUser {
			keys = append(keys, user.SSHAuthorizedKeys...)
		}
	}
	return keys
}

// firstBootReasons names each setting that was edited, and none that only follows from another.
func (c *Comparison) firstBootReasons() (reasons []string) {
	had, want := c.firstBoot(), c.Spec.Shared.Inventory.Boot
	if had.OS != want.OS || c.had.BinDir != c.Spec.BinDir {
		return []string{"its os changed"}
	}
	if had.Platform != want.Platform {
		reasons = append(reasons, "its platform changed")
	}
	if had.Binaries != want.Binaries {
		reasons = append(reasons, "its binaries setting changed")
	}
	patches := "its cloud-init patches"
	if nodespec.UsesIgnition(c.Spec.Node) {
		patches = "its Butane patches"
	}
	switch {
	case !slices.Equal(c.had.Roles, c.Spec.Roles): // they select the patches
	case had.unexplained:
		reasons = append(reasons, patches+" or sshKeys changed (the release that booted it did not record which)")
	case had.Patches != want.Patches:
		reasons = append(reasons, patches+" changed")
	case c.lacksUserForKeys(had):
		reasons = append(reasons, "its sshKeys need the image's default user, whom "+patches+" left out")
	}
	return reasons
}

// machineReasons tells a change of the install disk from one of the interfaces. One digest covers both.
func (c *Comparison) machineReasons() []string {
	const disk, interfaces = "its install disk changed", "its interfaces changed"
	if c.inventory().FirstBoot == "" || c.had.MachineDigest == c.Spec.MachineDigest {
		return nil
	}
	withOldDisk, withoutInterfaces := c.Spec.Node, c.Spec.Node
	withOldDisk.Disk, withoutInterfaces.Interfaces = c.had.InstallDisk, nil
	knowsOldDisk := c.inventory().Boot.OS != "" || c.had.MachineDigest == ""
	switch {
	case nodespec.MachineDigest(withOldDisk) == c.had.MachineDigest:
		return []string{disk}
	case nodespec.MachineDigest(withoutInterfaces) == c.had.MachineDigest:
		return []string{interfaces}
	case !knowsOldDisk:
		return []string{"its install disk or interfaces changed (the release that booted it did not record which)"}
	case c.had.InstallDisk == c.Spec.InstallDisk:
		return []string{interfaces}
	}
	return []string{disk, interfaces}
}
