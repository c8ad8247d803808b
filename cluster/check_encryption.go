package cluster

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
)

// EncryptionTPM2 is the Encryption with which each machine's TPM 2.0 opens its disks.
const EncryptionTPM2 = "tpm2"

// checkEncryption refuses what would leave a node unable to boot, or its keys or data in the clear.
func (c *checker) checkEncryption() {
	if c.Encryption != EncryptionTPM2 {
		return
	}
	if profile.Platforms()[c.Platform].UserDataLimit > 0 {
		c.fail(at("encryption"), c.Platform+" keeps each machine's user data, so its disks' key could not be erased",
			"Remove encryption, and use the cloud's own disk encryption.")
		return
	}
	for i, pool := range c.Pools {
		c.fail(at("pools", i), "the machines of "+quote(pool.Name)+" share one config, so each could open the others' disks",
			"List them under nodes, or remove encryption.")
	}
	c.checkEncryptedSystems()
	for i, node := range c.Nodes {
		if c.RunsFromRAM(node) && profile.OSes()[node.OS].Encryption != nil {
			c.fail(at("nodes", i), node.Name+" has a mac and no disk, so it runs from RAM, and has no root to encrypt",
				"Give it a disk to install the OS on, or remove encryption.")
		}
	}
	for i, patch := range c.Patches {
		if patch.Butane != nil {
			c.checkEncryptedStorage(at("patches", i, "butane"), decodeFields[rootFields](patch.Butane))
		}
	}
}

func (c *checker) checkEncryptedSystems() {
	seen := map[string]bool{}
	for _, node := range c.Nodes {
		os, known := profile.OSes()[node.OS]
		if known && os.Encryption == nil && !seen[node.OS] {
			c.fail(at("encryption"), fmt.Sprintf("%s runs %s, whose root bootsmith cannot encrypt", node.Name, node.OS),
				"Use fcos or flatcar on every node, or remove encryption.")
		}
		if os.Encryption != nil && !seen[node.OS] && isOlder(c.PinnedImage(node), os.Encryption.Since) {
			c.fail(at("versions", node.OS), fmt.Sprintf("%s %s cannot open its root with a TPM", node.OS, c.PinnedImage(node)),
				"Use "+os.Encryption.Since+" or later, or remove encryption.")
		}
		seen[node.OS] = true
	}
}

// isOlder is false unless both are versions.
func isOlder(have, needed string) bool {
	a, errA := version.ParseGeneric(have)
	b, errB := version.ParseGeneric(needed)
	return errA == nil && errB == nil && a.LessThan(b)
}

// rootFields are the parts of a Butane patch that can undo the encryption of the root.
type rootFields struct {
	BootDevice struct{ Luks, Mirror *struct{} } `json:"boot_device"`
	Storage    struct {
		Luks        []struct{ Name, Device string }
		Filesystems []butaneFilesystem
	}
}

// keyDirs hold a node's recovery key, or its other keys.
var keyDirs = []string{"/etc/bootsmith", "/etc/kubernetes/pki", "/var/lib/bootsmith"}

func (c *checker) checkEncryptedStorage(here strictyaml.Path, patch rootFields) {
	setsUpRoot := func(path ...any) {
		c.fail(here.At(path...), "this sets up the root, and so does encryption", "Remove one of the two.")
	}
	if patch.BootDevice.Luks != nil {
		setsUpRoot("boot_device", "luks")
	}
	if patch.BootDevice.Mirror != nil {
		setsUpRoot("boot_device", "mirror")
	}
	for i, volume := range patch.Storage.Luks {
		if isRoot(volume.Device) || isRoot("/dev/mapper/"+volume.Name) {
			setsUpRoot("storage", "luks", i)
		}
	}
	for i, fs := range patch.Storage.Filesystems {
		entry := here.At("storage", "filesystems", i)
		holdsKeys := path.IsAbs(fs.Path) && slices.ContainsFunc(keyDirs, func(dir string) bool {
			return isUnderAny(dir, path.Clean(fs.Path))
		})
		switch {
		case isRoot(fs.Device) || strings.EqualFold(fs.Label, "root"):
			setsUpRoot("storage", "filesystems", i)
		case fs.Format == "none" || strings.HasPrefix(fs.Device, "/dev/mapper/") || strings.Contains(fs.Device, "/dm-name-"):
		case holdsKeys:
			c.refuse("encryption:keys", entry, "the node's keys would lie on this filesystem, which is not encrypted",
				"Remove it, and give /var/lib/containerd or your data a disk under disks.")
		case !strings.EqualFold(fs.Label, "OEM"):
			c.doubt("encryption:filesystem", entry, "encryption does not cover a filesystem that a patch makes",
				"Move it to disks.")
		}
	}
}

// isRoot reports whether a device is the root's partition or volume on any OS.
func isRoot(device string) bool {
	for _, os := range profile.OSes() {
		root := os.Encryption
		if root != nil && slices.Contains([]string{root.Device, "/dev/mapper/" + root.Volume, "/dev/disk/by-label/" + root.Label}, device) {
			return true
		}
	}
	return false
}
