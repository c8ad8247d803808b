// Package netconfig writes a node's static networking for each program that applies it.
package netconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
)

// A device is one of a node's interfaces, bonds or VLANs.
type device struct {
	cluster.Link
	// id names a bond or a VLAN. A physical interface keeps the kernel's name, and is found by mac.
	id, mac string
	bond    *cluster.Bond
	vlanID  int
	master  string   // the bond that it is a member of
	parent  string   // for a VLAN, the device that carries it
	vlans   []string // the VLANs that it carries
}

// devices returns the devices of one interface in dependency order: bond members, the interface, then its VLANs.
func devices(index int, iface cluster.Interface) (list []device) {
	top := device{Link: iface.Link, id: nodefiles.CardName(index), mac: iface.MAC}
	if iface.Bond != nil {
		top.id, top.bond = nodefiles.BondName(index), iface.Bond
		for i, mac := range iface.Bond.MACs {
			list = append(list, device{Link: cluster.Link{MTU: iface.MTU}, id: nodefiles.BondMemberName(index, i), mac: mac, master: top.id})
		}
	}
	var vlans []device
	for _, vlan := range iface.VLANs {
		vlans = append(vlans, device{Link: vlan.Link, id: nodefiles.VLANName(vlan.ID), vlanID: vlan.ID, parent: top.id})
		top.vlans = append(top.vlans, vlans[len(vlans)-1].id)
	}
	return append(append(list, top), vlans...)
}

func allDevices(node cluster.Node) (list []device) {
	for i, iface := range node.Interfaces {
		list = append(list, devices(i, iface)...)
	}
	return list
}

// ofFamily keeps the IPv6 addresses, or the others.
func ofFamily(addresses []string, ipv6 bool) (kept []string) {
	for _, address := range addresses {
		if strings.Contains(address, ":") == ipv6 {
			kept = append(kept, address)
		}
	}
	return kept
}

func (d device) routesOfFamily(ipv6 bool) []cluster.Route {
	return slices.DeleteFunc(slices.Clone(d.Routes), func(route cluster.Route) bool { return strings.Contains(route.To, ":") != ipv6 })
}

// needsOnLinkRoute reports whether a gateway lies outside the subnets of the addresses, as with a hosting provider's /32.
// The kernel refuses a route through such a gateway until it is told that the gateway is on the link.
func needsOnLinkRoute(gateway string, addresses ...string) bool {
	ip := netip.MustParseAddr(gateway) // Load has checked it, and the addresses
	if ip.Is6() && ip.IsLinkLocalUnicast() {
		return false
	}
	return !slices.ContainsFunc(addresses, func(address string) bool { return netip.MustParsePrefix(address).Contains(ip) })
}

func hostRoute(address string) string {
	ip := netip.MustParseAddr(address)
	return netip.PrefixFrom(ip, ip.BitLen()).String()
}

// bondMonitorMillis is how often a bond checks whether its members are up.
const bondMonitorMillis = 100

// ini is a file of sections and settings. Load allows no character in a value that would need escaping.
type ini struct{ strings.Builder }

func (f *ini) section(name string) {
	if f.Len() > 0 {
		f.WriteByte('\n')
	}
	f.WriteString("[" + name + "]\n")
}

// set writes a line for each value that is not empty or zero.
func set[T comparable](f *ini, key string, values ...T) {
	for _, value := range values {
		if value != *new(T) {
			fmt.Fprintf(&f.Builder, "%s=%v\n", key, value)
		}
	}
}
