package nodespec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
)

// disksOf returns a node's data disks, each after any that it is mounted inside.
func (d *Describer) disksOf(node cluster.Node) (disks []cluster.Disk) {
	for _, i := range d.topology.Selecting(node).Disks {
		disks = append(disks, d.topology.Disks[i])
	}
	slices.SortFunc(disks, func(a, b cluster.Disk) int { return strings.Compare(a.Path, b.Path) })
	return disks
}

// addDisks adds the list that disks.sh reads. Its unit must come before those that wait for it, as cloud-init starts units in order.
func (d *Describer) addDisks(p *nodefiles.Plan, node cluster.Node) {
	var list strings.Builder
	for _, disk := range d.disksOf(node) {
		label := DiskLabel(disk.Path)
		fmt.Fprintln(&list, disk.Device, disk.Path, disk.Filesystem, label, *disk.Keep, disk.Wipe, mountOptions(disk))
	}
	if list.Len() > 0 {
		p.Add(DiskList, 0o644, list.String())
		p.Units = append(p.Units, enabledUnit("bootsmith-disks.service"))
	}
}

// DiskLabel tells bootsmith's own filesystem for a mount point from any other. XFS allows 12 characters.
func DiskLabel(path string) string { return "bs-" + shortDigest([]byte(path))[:9] }

func (d *Describer) hasEtcdDisk(node cluster.Node) bool {
	return node.Has(cluster.RoleEtcd) && slices.ContainsFunc(d.disksOf(node), func(d cluster.Disk) bool { return d.Path == "/var/lib/etcd" })
}

func mountOptions(disk cluster.Disk) string {
	return cmp.Or(strings.Join(disk.Options, ","), "defaults")
}
