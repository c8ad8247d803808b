package netconfig

import (
	"fmt"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
)

func Networkd(node cluster.Node) []nodefiles.File {
	var p nodefiles.Plan
	for _, d := range allDevices(node) {
		path := "/etc/systemd/network/10-bootsmith-" + d.id
		if d.mac == "" {
			p.Add(path+".netdev", 0o644, d.netdev())
		}
		p.Add(path+".network", 0o644, d.network())
	}
	return p.Files
}

func (d device) netdev() string {
	var f ini
	f.section("NetDev")
	set(&f, "Name", d.id)
	set(&f, "MTUBytes", d.MTU)
	if d.bond == nil {
		set(&f, "Kind", "vlan")
		f.section("VLAN")
		set(&f, "Id", d.vlanID)
		return f.String()
	}
	set(&f, "Kind", "bond")
	// Otherwise networkd makes one up, which no DHCP server or switch knows.
	set(&f, "MACAddress", d.bond.MACs[0])
	f.section("Bond")
	set(&f, "Mode", d.bond.Mode)
	set(&f, "TransmitHashPolicy", d.bond.HashPolicy)
	set(&f, "MIIMonitorSec", fmt.Sprint(bondMonitorMillis, "ms"))
	return f.String()
}

func (d device) network() string {
	var f ini
	f.section("Match")
	switch {
	case d.mac == "":
		set(&f, "Name", d.id)
	case d.master != "":
		set(&f, "PermanentMACAddress", d.mac) // a member takes its bond's address
	default:
		set(&f, "MACAddress", d.mac)
		set(&f, "Type", "ether") // its VLANs have the same address
	}
	f.section("Link")
	set(&f, "MTUBytes", d.MTU)
	bare := len(d.Addresses) == 0 && !d.DHCP
	if bare {
		set(&f, "RequiredForOnline", "no")
	}
	f.section("Network")
	set(&f, "Bond", d.master)
	set(&f, "VLAN", d.vlans...)
	if set(&f, "DHCP", map[bool]string{true: "yes", false: "no"}[d.DHCP]); !d.DHCP {
		set(&f, "IPv6AcceptRA", "no")
	}
	if bare {
		set(&f, "LinkLocalAddressing", "no")
	}
	set(&f, "Address", d.Addresses...)
	var onLink []string
	for _, gateway := range d.Gateways {
		if needsOnLinkRoute(gateway, d.Addresses...) {
			onLink = append(onLink, gateway)
		} else {
			set(&f, "Gateway", gateway)
		}
	}
	set(&f, "DNS", d.DNS...)
	for _, gateway := range onLink {
		f.section("Route")
		set(&f, "Gateway", gateway)
		set(&f, "GatewayOnLink", "yes")
	}
	for _, route := range d.Routes {
		f.section("Route")
		set(&f, "Destination", route.To)
		set(&f, "Gateway", route.Via)
		set(&f, "Metric", route.Metric)
	}
	if d.DHCP {
		// networkd ignores both by default. The image's own config, which this file replaces, turns them on.
		f.section("DHCPv4")
		if d.MTU == 0 {
			set(&f, "UseMTU", "yes")
		}
		set(&f, "UseDomains", "yes")
		f.section("DHCPv6")
		set(&f, "UseDomains", "yes")
	}
	return f.String()
}
