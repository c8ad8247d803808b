package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodespec"
)

func diskAt(disks []nodespec.Disk, dir string) (nodespec.Disk, bool) {
	if i := slices.IndexFunc(disks, func(disk nodespec.Disk) bool { return disk.Path == dir }); i >= 0 {
		return disks[i], true
	}
	return nodespec.Disk{}, false
}

// disksOnlyIn returns the disks whose mount points the others lack.
func disksOnlyIn(disks, others []nodespec.Disk) []nodespec.Disk {
	return slices.DeleteFunc(slices.Clone(disks), func(disk nodespec.Disk) bool {
		_, shared := diskAt(others, disk.Path)
		return shared
	})
}

func (c *Comparison) addedDisks() []nodespec.Disk { return disksOnlyIn(c.Spec.Disks, c.had.Disks) }

func (c *Comparison) removedDisks() []nodespec.Disk { return disksOnlyIn(c.had.Disks, c.Spec.Disks) }

func isWithin(dir, parent string) bool {
	return strings.HasPrefix(path.Clean(dir)+"/", path.Clean(parent)+"/")
}

// kubernetesUses reports whether a mount point is, holds or lies in a directory that a running node depends on.
func (c *Comparison) kubernetesUses(dir string) bool {
	used := []string{"/var/lib/etcd", nodespec.KubeletDir, "/var/lib/cni", "/var/log/pods", "/var/log/containers", "/opt/cni"}
	for _, storage := range []string{c.had.Containerd.Root, c.Spec.Containerd.Root} {
		used = append(used, cmp.Or(storage, "/var/lib/containerd"))
	}
	used = append(used, c.had.Containerd.State, c.Spec.Containerd.State)
	return slices.ContainsFunc(used, func(own string) bool {
		return own != "" && (isWithin(dir, own) || isWithin(own, dir))
	})
}

// diskReasons says which edits of the data disks a running node cannot take.
func (c *Comparison) diskReasons() (reasons []string) {
	for _, disk := range c.Spec.Disks {
		if reason := c.obstacleTo(disk); reason != "" {
			reasons = append(reasons, reason)
		}
	}
	for _, disk := range c.removedDisks() {
		if c.kubernetesUses(disk.Path) {
			reasons = append(reasons, "it loses its disk at "+disk.Path+", which Kubernetes uses")
		}
	}
	return reasons
}

func (c *Comparison) obstacleTo(disk nodespec.Disk) string {
	old, isMounted := diskAt(c.had.Disks, disk.Path)
	switch {
	case isMounted && old.Device != disk.Device:
		return "the device of its disk at " + disk.Path + " changed"
	case isMounted && old.Filesystem != disk.Filesystem:
		return "the filesystem of its disk at " + disk.Path + " changed"
	case isMounted:
		return ""
	case c.kubernetesUses(disk.Path):
		return "its new disk is for " + disk.Path + ", which Kubernetes uses"
	}
	for _, other := range c.had.Disks {
		if other.Device == disk.Device {
			return "the path of its disk " + disk.Device + " changed"
		}
		if isWithin(other.Path, disk.Path) {
			return "its new disk at " + disk.Path + " would hide the one at " + other.Path
		}
	}
	if slices.Contains(c.occupied, disk.Path) {
		return "its new disk is for " + disk.Path + ", which already holds files or a mount"
	}
	return ""
}

// diskReboot returns why the data disks need a reboot, or "".
func (c *Comparison) diskReboot() string {
	for _, old := range c.had.Disks {
		disk, stays := diskAt(c.Spec.Disks, old.Path)
		if !stays {
			// umount would leave the disk mounted in every container that has it.
			return "its disk at " + old.Path + " is unmounted, and pods may be using it"
		}
		if disk.Options != old.Options {
			return "a disk's mount options take effect at boot"
		}
	}
	return ""
}

// erasedDevices lists the new disks that may be formatted whatever they hold.
func (c *Comparison) erasedDevices() (devices []string) {
	for _, disk := range c.addedDisks() {
		if disk.Wipe {
			devices = append(devices, disk.Device)
		}
	}
	return devices
}

func (c *Comparison) describeDisks() (changes []explain.Change) {
	for _, disk := range c.addedDisks() {
		summary := fmt.Sprintf("%s, and mounted at %s", formatting(disk), disk.Path)
		changes = append(changes, explain.NewChange(disk.Device, summary))
	}
	for _, disk := range c.removedDisks() {
		changes = append(changes, explain.NewChange(disk.Device, "unmounted from "+disk.Path+"; its data stays"))
	}
	return changes
}

// formatting puts the rules of disks.sh in words.
func formatting(disk nodespec.Disk) string {
	formatted := "formatted as " + disk.Filesystem
	switch {
	case disk.Wipe && disk.Keep:
		return "erased (wipe: true) and " + formatted + " unless bootsmith made that filesystem on it"
	case disk.Wipe:
		return "erased (wipe: true), " + formatted
	case disk.Keep:
		return formatted + " if it is blank"
	}
	return formatted + " if it is blank or has bootsmith's earlier filesystem for this path (keep: false)"
}

// setDisks sets what new-disks.sh reads.
func (c *Comparison) setDisks(env *nodefiles.Environment) {
	var words []string
	for _, disk := range c.addedDisks() {
		words = append(words, disk.Path, nodespec.DiskLabel(disk.Path))
	}
	env.Set("NEW_DISKS", words...)
}
