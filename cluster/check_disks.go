package cluster

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
)

const maxDisks = 1000

var (
	mountPoint  = regexp.MustCompile(`^[\w@+./-]+$`)
	mountOption = regexp.MustCompile(`^[a-z][\w.:=/-]*$`)
)

// neededBeforeDisks are in use, or hold the config's own files, by the time that a data disk is mounted.
var neededBeforeDisks = []string{"/boot", "/opt/bin", "/usr/local/bin", "/usr/share", "/var/lib/bootsmith", "/var/lib/cloud", "/var/log/journal"}

func (x *extrasChecker) addDisks() {
	if len(x.Disks) > maxDisks {
		x.fail(at("disks"), fmt.Sprintf("there are %d disks; the limit is %d", len(x.Disks), maxDisks), "Let one entry serve a group of nodes.")
		return
	}
	for i := range x.Disks {
		disk, here := &x.Disks[i], at("disks", i)
		nodes := x.checkSelector(here, &disk.Selector)
		disk.Filesystem = cmp.Or(disk.Filesystem, "ext4")
		kubelet := isUnderAny("/var/lib/kubelet/pki", disk.Path)
		disk.Keep = cmp.Or(disk.Keep, new(!kubelet && disk.Path != "/var/lib/containerd"))
		for j, option := range disk.Options {
			if !mountOption.MatchString(option) {
				x.fail(here.At("options", j), quote(option)+" is not a mount option", "Give one for each item, as in [noatime, discard].")
			}
		}
		if !x.checkDevice(here.At("device"), disk.Device) || !x.checkMountPoint(here.At("path"), disk.Path, nodes) {
			continue
		}
		if kubelet && *disk.Keep {
			x.fail(here.At("keep"), "a reinstalled node would find the kubelet certificate and the pods of the node before it", "Remove keep.")
		}
		x.dataDisks.add(i, nodes)
	}
}

func (c *checker) checkDevice(here strictyaml.Path, device string) bool {
	valid := diskPath.MatchString(device) && path.Clean(device) == device
	if !valid {
		c.fail(here, quote(device)+" is not a device path", "Write it as in /dev/sda or /dev/disk/by-id/NAME.")
	}
	return valid
}

func (x *extrasChecker) checkMountPoint(here strictyaml.Path, dir string, nodes selection) bool {
	before := len(x.problems)
	hidden := slices.IndexFunc(neededBeforeDisks, func(needed string) bool { return isUnderAny(needed, dir) })
	switch {
	case !mountPoint.MatchString(dir):
		x.fail(here, quote(dir)+" cannot be a mount point", "Use letters, digits and @ + . _ - in an absolute path.")
	case hidden >= 0 || isUnderAny(dir, "/etc", "/run"):
		x.fail(here, "a disk at "+dir+" would hide files that the node needs before its disks are mounted", "Choose a directory such as /var/lib/containerd, /var/lib/etcd or /var/mnt/data.")
	default:
		x.checkNodePath(here, dir, nodes.systems())
	}
	return len(x.problems) == before && path.IsAbs(dir)
}

// checkDataDisks finds, node by node, the disks that clash with each other, with the OS or with a file.
func (x *extrasChecker) checkDataDisks() {
	if len(x.dataDisks.items) == 0 {
		return
	}
	filesUnder := map[string][]string{}
	for _, disk := range x.Disks {
		filesUnder[disk.Path] = nil
	}
	// written also has each file's directory, as if on every node.
	isDir := map[string]bool{}
	for _, file := range x.written.keys {
		isDir[path.Dir(file)] = true
	}
	for _, file := range x.written.keys {
		for dir := path.Dir(file); len(dir) > 1 && !isDir[file]; dir = path.Dir(dir) {
			if _, mounted := filesUnder[dir]; mounted {
				filesUnder[dir] = append(filesUnder[dir], file)
			}
		}
	}
	for _, node := range x.Configured() {
		m := x.index.memberFor(node)
		if m == nil {
			continue
		}
		used := map[string]int{}
		for _, i := range x.dataDisks.of(m) {
			disk := x.Disks[i]
			report := func(key, message, fix string) {
				if here := at("disks", i, key); x.firstReport("data disk", here) {
					x.fail(here, message, fix)
				}
			}
			if isSystemDisk(disk.Device, node) {
				report("device", fmt.Sprintf("%s holds the OS of %s", disk.Device, node.Name), "Use another disk. To use the rest of the install disk, add a partition in a Butane patch, and name it under /dev/disk/by-partlabel.")
			}
			for key, value := range map[string]string{"device": disk.Device, "path": disk.Path} {
				if first, taken := used[value]; taken {
					report(key, fmt.Sprintf("on %s, disks[%d] has the %s %s too", node.Name, first, key, value), "Change one of the two, or the nodes that it selects.")
				}
				used[value] = i
			}
			if slices.ContainsFunc(x.deviceUses.of(disk.Device, m), func(use deviceUse) bool { return use.kind == takesDevice }) || len(x.mounts.of(disk.Path, m)) > 0 {
				report("device", "on "+node.Name+", a patch or a unit also formats or mounts this device or this path", "Remove one of the two.")
			}
			if j := slices.IndexFunc(filesUnder[disk.Path], func(file string) bool { return x.written.byKey[file].has(m) }); j >= 0 {
				report("path", fmt.Sprintf("this disk is mounted after %s is written, and would hide it", quote(filesUnder[disk.Path][j])), "Put the file elsewhere, or copy it there from a unit.")
			}
		}
	}
}

// isSystemDisk reports whether a device is, as far as its name tells, the node's install disk or a partition of it.
func isSystemDisk(device string, node Node) bool {
	return slices.ContainsFunc([]string{node.Disk, profile.Layouts()[node.OS].BootDisk}, func(disk string) bool {
		number, _ := strconv.Atoi(device[len(strings.TrimRight(device, "0123456789")):]) // 0 if it ends in none
		return disk != "" && (device == disk || device == partitionDevice(disk, number))
	})
}
