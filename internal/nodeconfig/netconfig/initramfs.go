package netconfig

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
)

// bootInterface returns the index of the interface that the node network-boots from, and whether that interface is listed.
func bootInterface(node cluster.Node) (int, bool) {
	i := slices.IndexFunc(node.Interfaces, func(iface cluster.Interface) bool { return slices.Contains(iface.MACs(), node.MAC) })
	return i, i >= 0
}

// BootMACs lists the addresses that a node may network-boot from: any member of its bond.
func BootMACs(node cluster.Node) []string {
	if i, listed := bootInterface(node); listed {
		return node.Interfaces[i].MACs()
	}
	return []string{node.MAC}
}

// DracutArguments returns the kernel arguments that bring up the boot interface in an initramfs with
// NetworkManager. If there are none, the initramfs uses DHCP.
func DracutArguments(node cluster.Node) (arguments []string) {
	index, listed := bootInterface(node)
	if !listed {
		return nil
	}
	var members []string
	for _, d := range devices(index, node.Interfaces[index]) {
		switch {
		case d.mac != "":
			arguments, members = append(arguments, "ifname="+d.id+":"+d.mac), append(members, d.id)
		case d.bond != nil:
			options := fmt.Sprintf("mode=%s,miimon=%d", d.bond.Mode, bondMonitorMillis)
			if d.bond.HashPolicy != "" {
				options += ",xmit_hash_policy=" + d.bond.HashPolicy
			}
			arguments = append(arguments, "bond="+d.id+":"+strings.Join(members, ",")+":"+options+d.mtuField())
		default:
			arguments = append(arguments, "vlan="+d.id+":"+d.parent)
		}
		switch {
		case len(d.Addresses) > 0:
			address := d.bootAddress()
			arguments = append(arguments, address.argument(d.id, "")+d.mtuField())
			if address.onLink {
				arguments = append(arguments, "rd.route="+bracketed(hostRoute(address.gateway))+"::"+d.id)
			}
			// The boot server may lie behind one.
			for _, route := range d.Routes {
				if address.Contains(netip.MustParseAddr(route.Via)) {
					arguments = append(arguments, "rd.route="+bracketed(route.To)+":"+bracketed(route.Via)+":"+d.id)
				}
			}
		case d.DHCP:
			arguments = append(arguments, "ip="+d.id+":dhcp"+d.mtuField())
		case d.master == "":
			arguments = append(arguments, "ip="+d.id+":off"+d.mtuField())
		}
		for _, server := range d.DNS {
			arguments = append(arguments, "nameserver="+bracketed(server))
		}
	}
	return append(arguments, "rd.neednet=1")
}

// NetworkdArguments returns the kernel arguments that bring up the boot interface in Flatcar's initramfs, which
// supports no bonds or VLANs and finds interfaces only by name. If there are none, the initramfs uses DHCP.
func NetworkdArguments(node cluster.Node) []string {
	index, listed := bootInterface(node)
	if !listed || node.Interfaces[index].Name == "" || len(node.Interfaces[index].Addresses) == 0 {
		return nil
	}
	iface := node.Interfaces[index]
	address, peer := device{Link: iface.Link}.bootAddress(), ""
	if address.onLink {
		peer = address.gateway // this initramfs takes no routes, but the kernel adds one to an address's peer
	}
	argument, servers := address.argument(iface.Name, peer), ofFamily(iface.DNS, false)
	for _, server := range servers[:min(len(servers), 2)] {
		argument += ":" + server
	}
	return []string{argument}
}

func (d device) mtuField() string {
	if d.MTU == 0 {
		return ""
	}
	return fmt.Sprint(":", d.MTU)
}

// A bootAddress is the one address that an initramfs sets on a device.
type bootAddress struct {
	netip.Prefix
	gateway string
	onLink  bool
}

// bootAddress prefers IPv4, which is what the boot server uses.
func (d device) bootAddress() bootAddress {
	first := slices.Concat(ofFamily(d.Addresses, false), d.Addresses)[0]
	prefix := netip.MustParsePrefix(first) // Load has checked it
	gateway := strings.Join(ofFamily(d.Gateways, prefix.Addr().Is6()), "")
	return bootAddress{prefix, gateway, gateway != "" && needsOnLinkRoute(gateway, first)}
}

func (a bootAddress) argument(device, peer string) string {
	mask := fmt.Sprint(a.Bits())
	if a.Addr().Is4() {
		mask = net.IP(net.CIDRMask(a.Bits(), 32)).String()
	}
	return fmt.Sprintf("ip=%s:%s:%s:%s::%s:none", bracketed(a.Addr().String()), bracketed(peer), bracketed(a.gateway), mask, device)
}

func bracketed(address string) string {
	if strings.Contains(address, ":") {
		return "[" + address + "]"
	}
	return address
}
