package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
)

const maxGroups = 1000

// applyGroups gives each node and pool the settings of its group, other than labels and taints.
func (c *checker) applyGroups() {
	if len(c.Groups) > maxGroups {
		c.fail(at("groups"), fmt.Sprintf("there are %d groups; the limit is %d", len(c.Groups), maxGroups), "Give the nodes of the smallest groups their own settings.")
		c.Groups = c.Groups[:maxGroups]
	}
	c.groupIndex = map[string]int{}
	names, sizes := map[string]strictyaml.Path{}, make([]int, len(c.Groups))
	for i := range c.Groups {
		group, here := &c.Groups[i], at("groups", i)
		if group.Name = strings.ToLower(group.Name); !dnsLabel.MatchString(group.Name) {
			c.fail(here.At("name"), "the group's name "+quote(group.Name)+" is not a DNS label", nameFix(group.Name))
		}
		c.requireUnique(names, group.Name, here.At("name"), "the name")
		c.checkLabels(here.At("labels"), group.Labels)
		c.checkTaints(here.At("taints"), group.Taints)
		c.checkSharedInterfaces(here.At("interfaces"), group.Interfaces)
		c.groupIndex[group.Name], sizes[i] = i, group.size()
	}
	inherited := 0
	groupOf := func(here strictyaml.Path, name *string) Group {
		if *name == "" || !c.checkGroupName(here, name) {
			return Group{}
		}
		if inherited += sizes[c.groupIndex[*name]]; inherited > strictyaml.MaxValues {
			c.fail(at("groups"), fmt.Sprintf("the groups give their nodes more than %d values in all", strictyaml.MaxValues), "Give the groups fewer labels, taints and interfaces.")
			*name = ""
			return Group{}
		}
		return c.Groups[c.groupIndex[*name]]
	}
	for i := range c.Nodes {
		if node := &c.Nodes[i]; node.Group != "" {
			group := groupOf(at("nodes", i, "group"), &node.Group)
			if node.Disk == "" && group.Disk != "" {
				c.refuseBlank(at("nodes", i, "disk"), "an install would overwrite "+quote(group.Disk)+", the group's disk",
					"Name a disk, or remove the key to use the group's. To run from RAM, use a group that has no disk.")
			}
			node.OS, node.Arch, node.Disk = cmp.Or(node.OS, group.OS), cmp.Or(node.Arch, group.Arch), cmp.Or(node.Disk, group.Disk)
			node.Roles, node.Interfaces = ownOr(node.Roles, group.Roles), mergeInterfaces(node.Interfaces, group.Interfaces)
		}
	}
	for i := range c.Pools {
		pool, here := &c.Pools[i], at("pools", i, "group")
		group := groupOf(here, &pool.Group)
		pool.OS, pool.Arch = cmp.Or(pool.OS, group.OS), cmp.Or(pool.Arch, group.Arch)
		if group.Disk != "" || len(group.Interfaces) > 0 || slices.ContainsFunc(group.Roles, func(role Role) bool { return role != RoleWorker }) {
			c.fail(here, "the group "+group.Name+" sets a disk, interfaces or a role other than worker, which a pool cannot have", "Give the pool a group of its own.")
		}
	}
}

// size counts the values that each node of the group gets a copy of.
func (g Group) size() int {
	size := len(g.Roles) + len(g.Labels) + len(g.Taints)
	for _, link := range (Node{Interfaces: g.Interfaces}).links() {
		size += 1 + len(link.Addresses) + len(link.Subnets) + len(link.Gateways) + len(link.DNS) + len(link.Routes)
	}
	return size
}

func (c *checker) checkGroupName(here strictyaml.Path, name *string) bool {
	*name = strings.ToLower(*name)
	_, known := c.groupIndex[*name]
	if !known && len(c.problems) < strictyaml.MaxFindings {
		fix := cmp.Or(strictyaml.Suggest(*name, slices.Sorted(maps.Keys(c.groupIndex))), "Use a name from groups.")
		c.fail(here, "no group is named "+quote(*name), fix)
	}
	return known
}

// checkSharedInterfaces refuses, and drops, what only one machine can have.
func (c *checker) checkSharedInterfaces(list strictyaml.Path, interfaces []Interface) {
	dropAddresses := func(here strictyaml.Path, link *Link) {
		if len(link.Addresses) > 0 {
			c.fail(here.At("addresses"), "every node of the group would get this address", "List the network under subnets, as in 10.0.0.0/24, and give each node its address.")
			*link = Link{MTU: link.MTU}
		}
	}
	for i := range interfaces {
		iface, here := &interfaces[i], list.At(i)
		if iface.MAC != "" || iface.Bond != nil && len(iface.Bond.MACs) > 0 {
			c.fail(here, "every node of the group would get this MAC address", "Give each node its own mac or, for a bond, macs.")
			if iface.MAC = ""; iface.Bond != nil {
				iface.Bond.MACs = nil
			}
		}
		dropAddresses(here, &iface.Link)
		for j := range iface.VLANs {
			dropAddresses(here.At("vlans", j), &iface.VLANs[j].Link)
		}
	}
}

// ownOr returns a node's own list or, if that is empty, a copy of its group's.
func ownOr[T any](own, shared []T) []T {
	if len(own) > 0 || len(shared) == 0 {
		return own
	}
	return slices.Clone(shared)
}

func mergeInterfaces(own, shared []Interface) []Interface {
	for i, from := range shared {
		if i == len(own) {
			own = append(own, Interface{})
		}
		iface := &own[i]
		iface.Name, iface.Link = cmp.Or(iface.Name, from.Name), mergeLinks(iface.Link, from.Link)
		if from.Bond != nil {
			bond := cmp.Or(iface.Bond, &Bond{})
			iface.Bond = &Bond{MACs: bond.MACs, Mode: cmp.Or(bond.Mode, from.Bond.Mode), HashPolicy: cmp.Or(bond.HashPolicy, from.Bond.HashPolicy)}
		}
		ownVLANs := map[int]int{}
		for j, vlan := range iface.VLANs {
			ownVLANs[vlan.ID] = j
		}
		for _, vlan := range from.VLANs {
			j, has := ownVLANs[vlan.ID]
			if !has {
				j, iface.VLANs = len(iface.VLANs), append(iface.VLANs, VLAN{ID: vlan.ID})
			}
			iface.VLANs[j].Link = mergeLinks(iface.VLANs[j].Link, vlan.Link)
		}
	}
	return own
}

func mergeLinks(own, shared Link) Link {
	if len(own.Addresses) == 0 {
		own.Subnets = ownOr(own.Subnets, shared.Subnets)
	}
	own.Gateways, own.DNS, own.Routes = ownOr(own.Gateways, shared.Gateways), ownOr(own.DNS, shared.DNS), ownOr(own.Routes, shared.Routes)
	own.MTU, own.DHCP = cmp.Or(own.MTU, shared.MTU), own.DHCP || shared.DHCP
	return own
}

// applyNodeMACs makes the node's macs the members of its first bond that lists none.
func (c *checker) applyNodeMACs(here strictyaml.Path, node *Node) {
	if len(node.MACs) == 0 {
		return
	}
	i := slices.IndexFunc(node.Interfaces, func(iface Interface) bool { return iface.Bond != nil && len(iface.Bond.MACs) == 0 })
	if i < 0 {
		c.fail(here.At("macs"), "this node has no bond that lacks members", "Describe the bond in the interfaces of its group, or give one address as mac.")
		return
	}
	node.Interfaces[i].Bond.MACs, node.MAC = node.MACs, cmp.Or(node.MAC, node.MACs[0])
}

// applySubnets turns a link's subnets into the node's addresses in them.
func (c *checker) applySubnets(here strictyaml.Path, link *Link, node *Node) {
	for i, text := range link.Subnets {
		subnet, err := netip.ParsePrefix(text)
		own := []netip.Addr{parseIP(node.Address), parseIP(node.SecondAddress)}
		if found := slices.IndexFunc(own, subnet.Contains); err != nil || subnet != subnet.Masked() {
			c.fail(here.At("subnets", i), quote(text)+" is not a network's CIDR", "Write it as in 10.0.0.0/24.")
		} else if found < 0 {
			c.fail(here.At("subnets", i), node.Name+" has no address in "+text, "Set the node's address, or list its addresses for this interface or VLAN under the node's own interfaces.")
		} else {
			link.Addresses = append(link.Addresses, netip.PrefixFrom(own[found], subnet.Bits()).String())
			continue
		}
		link.Gateways, link.Routes = nil, nil // they cannot be judged without the address
	}
	link.Subnets = nil
}

// addGroupLabelsAndTaints runs once those of the nodes and the groups have each been checked in their own place.
func (c *checker) addGroupLabelsAndTaints() {
	add := func(name string, labels *map[string]string, taints *[]string) {
		i, known := c.groupIndex[name]
		if !known {
			return
		}
		merged := map[string]string{}
		maps.Copy(merged, c.Groups[i].Labels)
		maps.Copy(merged, *labels)
		*labels = merged
		own := map[kube.Taint]bool{}
		for _, text := range *taints {
			own[taintWithoutValue(text)] = true
		}
		for _, text := range c.Groups[i].Taints {
			if !own[taintWithoutValue(text)] {
				*taints = append(*taints, text)
			}
		}
	}
	for i := range c.Nodes {
		add(c.Nodes[i].Group, &c.Nodes[i].Labels, &c.Nodes[i].Taints)
	}
	for i := range c.Pools {
		add(c.Pools[i].Group, &c.Pools[i].Labels, &c.Pools[i].Taints)
	}
}

func taintWithoutValue(text string) kube.Taint {
	taint, _ := kube.ParseTaint(text) // a bad one has been reported
	taint.Value = ""
	return taint
}

// checkGroupSelections bounds the work that selectors cause, as each group stands for all of its nodes.
func (c *checker) checkGroupSelections() bool {
	selected := 0
	count := func(selector Selector) {
		for _, name := range selector.Groups {
			selected += len(c.index.byGroup[strings.ToLower(name)])
		}
	}
	for _, entry := range c.textEntries() {
		count(entry.selector)
	}
	for _, patch := range c.Patches {
		count(patch.Selector)
	}
	for _, disk := range c.Disks {
		count(disk.Selector)
	}
	if selected > strictyaml.MaxValues {
		c.fail(at("groups"), fmt.Sprintf("the entries that select groups pick more than %d nodes in all", strictyaml.MaxValues), "Select by roles, or merge entries.")
	}
	return selected <= strictyaml.MaxValues
}

// whereWritten maps the path of a node's value to the place that gave it, which may be its group or its macs.
func (c *Cluster) whereWritten(path strictyaml.Path) strictyaml.Path {
	if len(path) < 3 || path[0] != "nodes" || c.document.Has(path) {
		return path
	}
	i, _ := strconv.Atoi(path[1]) // an index
	if last := len(path) - 1; path[last-1] == "macs" {
		return at("nodes", i, "macs", path[last])
	} else if path[2] == "mac" && len(c.Nodes[i].MACs) > 0 {
		return at("nodes", i, "macs", 0)
	}
	group, known := c.groupIndex[c.Nodes[i].Group]
	if shared := append(at("groups", group), path[2:]...); known && c.document.Has(shared) {
		return shared
	}
	return path
}
