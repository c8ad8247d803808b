package cluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/spec/systemd"
)

func (x *extrasChecker) addStorageUnit(file unitFile, nodes selection) {
	unitType := systemd.TypeOf(file.Unit)
	if file.DropIn != "" || file.parsed == nil || !slices.Contains([]string{"mount", "automount", "swap"}, unitType) {
		return
	}
	unit := systemd.Load(file.Unit, file.parsed)
	if device := unit.What(); device != "" {
		x.deviceUses.add(device, deviceUse{kind: takesDevice, here: file.here}, nodes)
	}
	if unitType == "swap" {
		x.swap.add(kubeletEntry{here: file.here, report: x.doubt}, nodes)
		return
	}
	where := unit.Where()
	x.mounts.add(where, mount{here: file.here, atBoot: true}, nodes)
	for _, system := range nodes.systems() {
		if target := profile.Layouts()[system].Resolve(where); target != where && x.firstReport("symlink", file.here) {
			x.refuseIfNew("mount:symlink", file.here, fmt.Sprintf("%s leads through a symbolic link on %s, and systemd refuses to mount there", quote(where), system),
				fmt.Sprintf("Mount it at %s, and name the unit %s.", quote(target), systemd.NameFor(target, unitType)))
		}
	}
}

// A mount puts a file system at a mount point while Ignition writes files, at every boot, or both.
type mount struct {
	here                 strictyaml.Path
	provisioning, atBoot bool
}

// ownDirs are where the config puts bootsmith's own files.
var ownDirs = []string{"/etc/bootsmith", "/etc/containerd", "/etc/kubernetes", "/etc/kubernetes/pki", "/etc/kubernetes/kubelet.conf.d", "/etc/systemd", "/etc/systemd/system", "/etc"}

// checkMounts finds the mounts that hide bootsmith's files, because they are there only before or only after those are written.
func (x *extrasChecker) checkMounts() {
	for _, dir := range ownDirs {
		if x.mounts.byKey[dir] == nil {
			continue
		}
		for _, mounts := range x.mounts.byKey[dir].combinations() {
			provisioning := slices.ContainsFunc(mounts, func(m mount) bool { return m.provisioning })
			atBoot := slices.ContainsFunc(mounts, func(m mount) bool { return m.atBoot })
			switch here := mounts[0].here; {
			case provisioning == atBoot || !x.firstReport("mount", here):
			case atBoot:
				x.refuseIfNew("mount:hides-files", here, "this is mounted after bootsmith's files are written to "+dir+", and would hide them",
					"Choose another mount point. With Ignition, a Butane filesystem that has with_mount_unit is mounted in time.")
			default:
				x.refuseIfNew("mount:hides-files", here, "Ignition would write bootsmith's files to this file system, but nothing mounts it at "+dir+" afterwards", "Add with_mount_unit: true.")
			}
		}
	}
}

type deviceUse struct {
	kind deviceUseKind
	here strictyaml.Path
	// partition is the number that a partition table gives to label.
	partition int
	label     string
}

type deviceUseKind int

const (
	takesDevice    deviceUseKind = iota // for a file system, swap, an array or LUKS
	takesPartition                      // for a file system of the user's, if the device is a partition
	wipesTable
	definesPartition
	rebuildsSystem // Ignition saves the OS and puts it back, as for a mirrored boot disk
)

// checkInstallDisks finds second uses of the disk that holds a node's OS.
func (x *extrasChecker) checkInstallDisks() {
	if len(x.deviceUses.keys) == 0 {
		return
	}
	for _, node := range x.Nodes {
		if m := x.index.memberFor(node); m != nil && node.Disk != "" {
			x.checkInstallDisk(node.Disk, m)
		}
	}
	for _, class := range x.index.classes {
		if disk := profile.Layouts()[class.prototype.OS].BootDisk; disk != "" {
			for _, m := range class.members {
				x.checkInstallDisk(disk, m)
			}
		}
	}
}

func (x *extrasChecker) checkInstallDisk(disk string, node *member) {
	uses, system := x.deviceUses.of(disk, node), node.class.prototype.OS
	if slices.ContainsFunc(uses, func(u deviceUse) bool { return u.kind == rebuildsSystem }) {
		return
	}
	report := func(use deviceUse, message, fix string) {
		if x.firstReport("disk", use.here) {
			x.refuseIfNew("storage:install-disk", use.here, message, fix)
		}
	}
	labels := profile.Layouts()[system].Partitions
	checkPartition := func(use deviceUse, number int) {
		if label := labels[number]; label != "" && !strings.EqualFold(label, use.label) {
			report(use, fmt.Sprintf("partition %d of %s is the %s partition of %s's OS", number, disk, label, node.name),
				"Add a partition with a label and no number, and use it as /dev/disk/by-partlabel/LABEL.")
		}
	}
	for _, use := range uses {
		switch use.kind {
		case takesDevice, wipesTable:
			report(use, fmt.Sprintf("%s holds the OS of %s, so it cannot be formatted, wiped or mounted as a whole", disk, node.name),
				"Use another disk, or add a partition to this one and keep its partition table.")
		case definesPartition:
			checkPartition(use, use.partition)
		}
	}
	for number := range labels {
		for _, use := range x.deviceUses.of(partitionDevice(disk, number), node) {
			if use.kind == takesPartition {
				checkPartition(use, number)
			}
		}
	}
}

// partitionDevice names a partition as the kernel and udev do.
func partitionDevice(disk string, number int) string {
	switch last := disk[len(disk)-1]; {
	case strings.HasPrefix(disk, "/dev/disk/"):
		disk += "-part"
	case last >= '0' && last <= '9':
		disk += "p"
	}
	return disk + strconv.Itoa(number)
}
