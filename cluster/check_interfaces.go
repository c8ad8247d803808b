package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
)

type linkTotals struct {
	addresses []netip.Prefix
	onLink    []onLinkGateway
	dhcp, dns bool
	// gateways and vlans map each IP family and VLAN ID to the place where it was first used.
	gateways, vlans map[string]strictyaml.Path
}

// applyDefaultAddress sets a node's address to its first static address, unless the node already has an address.
func applyDefaultAddress(node *Node) {
	for _, link := range node.links() {
		if len(link.Addresses) > 0 && node.Address == "" {
			if prefix, err := netip.ParsePrefix(link.Addresses[0]); err == nil {
				node.Address = prefix.Addr().String()
			}
		}
	}
}

func (n Node) links() (all []Link) {
	for _, iface := range n.Interfaces {
		all = append(all, iface.Link)
		for _, vlan := range iface.VLANs {
			all = append(all, vlan.Link)
		}
	}
	return all
}

// checkInterfaces checks a node's static networking. macs and static are shared by all nodes.
func (c *checker) checkInterfaces(here strictyaml.Path, node *Node, macs, static map[string]strictyaml.Path) {
	if platform, ok := profile.Platforms()[c.Platform]; ok && platform.UserDataLimit > 0 && len(node.Interfaces) > 0 {
		c.fail(here.At("interfaces"), "on "+c.Platform+" the cloud sets up the network", "Remove interfaces, and give the address to the cloud.")
		return
	}
	l, own := linkTotals{gateways: map[string]strictyaml.Path{}, vlans: map[string]strictyaml.Path{}}, map[string]strictyaml.Path{}
	for i := range node.Interfaces {
		iface, path := &node.Interfaces[i], here.At("interfaces", i)
		c.checkInterfaceIdentity(path, iface, node.MAC)
		for _, mac := range iface.MACs() {
			if c.requireUnique(own, mac, path, "the MAC address"); mac != node.MAC && slices.Equal(own[mac], path) {
				c.requireUnique(macs, mac, path, "the MAC address")
			}
		}
		c.applySubnets(path, &iface.Link, node)
		iface.DHCP = iface.DHCP || len(iface.Addresses)+len(iface.VLANs) == 0
		c.checkLink(path, &iface.Link, &l, static)
		for j := range iface.VLANs {
			vlan, path := &iface.VLANs[j], path.At("vlans", j)
			c.requireUnique(l.vlans, fmt.Sprint(vlan.ID), path.At("id"), "the VLAN")
			if parent := cmp.Or(iface.MTU, 1500); vlan.MTU > parent {
				c.fail(path.At("mtu"), fmt.Sprintf("a VLAN's MTU cannot be above its interface's, %d", parent), "Raise the interface's mtu.")
			}
			c.applySubnets(path, &vlan.Link, node)
			vlan.DHCP = vlan.DHCP || len(vlan.Addresses) == 0
			c.checkLink(path, &vlan.Link, &l, static)
		}
	}
	for _, gateway := range l.onLink {
		c.checkOnLinkGateway(gateway, l.addresses)
	}
	if len(l.addresses) == 0 || l.dhcp {
		return
	}
	for key, address := range map[string]string{"address": node.Address, "secondAddress": node.SecondAddress} {
		if ip := parseIP(address); ip.IsValid() && !slices.ContainsFunc(l.addresses, func(p netip.Prefix) bool { return p.Addr() == ip }) {
			c.fail(here.At(key), address+" is on none of this node's interfaces", "Add it to one, or list the interface that gets it by DHCP.")
		}
	}
	if len(l.gateways) == 0 {
		c.warn(here.At("interfaces"), node.Name+" has no gateway, and kubeadm and Services need a default route", "Add gateways, even on a closed network.")
	} else if !l.dns && !c.downloadsNeedNoDNS() {
		c.warn(here.At("interfaces"), node.Name+" has no name server, so it may not find its downloads", "Add dns to one of its interfaces.")
	}
}

var urlWithAddress = regexp.MustCompile(`^https?://([0-9.]+|\[.*\])(:|/|$)`)

func (c *checker) downloadsNeedNoDNS() bool {
	return urlWithAddress.MatchString(cmp.Or(c.Proxy.HTTPS, c.Proxy.HTTP, c.Mirrors.Files))
}

func (c *checker) checkInterfaceIdentity(here strictyaml.Path, iface *Interface, nodeMAC string) {
	if iface.Name != "" && !interfaceName.MatchString(iface.Name) {
		c.fail(here.At("name"), quote(iface.Name)+" is not a valid interface name", "Give the kernel's name for it, such as eno1.")
	}
	switch bond := iface.Bond; {
	case bond == nil && iface.MAC == "" && nodeMAC == "":
		c.fail(here, "this interface has no MAC address to identify it", "Set mac on the interface or on the node.")
	case bond == nil && iface.MAC == "":
		iface.MAC = nodeMAC
	case bond == nil:
		c.checkMAC(here.At("mac"), &iface.MAC)
	case iface.MAC != "" || iface.Name != "":
		c.fail(here.At("bond"), "a bond has no mac or name of its own", "Remove them, and list its members under bond.macs.")
	case len(bond.MACs) == 0:
		c.fail(here.At("bond", "macs"), "a bond needs members", "List their MAC addresses, here or in the node's macs.")
	default:
		bond.Mode = cmp.Or(bond.Mode, "active-backup")
		if bond.HashPolicy != "" && !slices.Contains([]string{"802.3ad", "balance-xor", "balance-tlb"}, bond.Mode) {
			c.fail(here.At("bond", "hashPolicy"), "a bond in the mode "+bond.Mode+" uses no hash policy", "Set mode to 802.3ad for LACP, or remove hashPolicy.")
		}
		for i := range bond.MACs {
			c.checkMAC(here.At("bond", "macs", i), &bond.MACs[i])
		}
	}
}

func (c *checker) checkLink(here strictyaml.Path, link *Link, l *linkTotals, static map[string]strictyaml.Path) {
	var subnets []netip.Prefix
	for i, text := range link.Addresses {
		path := here.At("addresses", i)
		prefix, err := netip.ParsePrefix(text)
		switch ip := prefix.Addr(); {
		case err != nil || !ip.IsGlobalUnicast() || ip.Is4In6() || prefix.Bits() == 0:
			c.fail(path, quote(text)+" is not an address with its prefix length", "Write it as in 10.0.0.11/24.")
		case ip.Is4() && prefix.Bits() < 31 && (ip == prefix.Masked().Addr() || !prefix.Contains(ip.Next())):
			c.fail(path, text+" is the first or last address of its subnet, which no machine may have", "Give the machine's own address, as in 10.0.0.11/24.")
		case ip.Is6() && link.MTU != 0 && link.MTU < 1280:
			c.fail(here.At("mtu"), "IPv6 needs an MTU of 1280 or more", "Raise mtu.")
		default:
			link.Addresses[i], subnets, l.addresses = prefix.String(), append(subnets, prefix), append(l.addresses, prefix)
			c.requireUnique(static, ip.String(), path, "the address")
			c.subnets = append(c.subnets, cidr{Prefix: prefix, path: path})
		}
	}
	// A gateway or a route cannot be judged against an address that was refused.
	if len(subnets) == len(link.Addresses) {
		for i := range link.Gateways {
			c.checkGateway(here.At("gateways", i), &link.Gateways[i], subnets, l)
		}
		c.checkRoutes(here.At("routes"), link, subnets)
	}
	for i := range link.DNS {
		c.checkReachableIP(here.At("dns", i), &link.DNS[i])
	}
	l.dhcp, l.dns = l.dhcp || link.DHCP, l.dns || len(link.DNS) > 0
}
