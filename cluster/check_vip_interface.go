package cluster

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/profile"
)

// A namedLink is a card, bond or VLAN with the name that it has on the node, or "" if the kernel chooses it.
type namedLink struct {
	Link
	name string
}

func (l namedLink) isOnSubnetOf(ip netip.Addr) bool {
	return slices.ContainsFunc(l.Addresses, func(address string) bool {
		prefix, err := netip.ParsePrefix(address)
		return err == nil && prefix.Contains(ip)
	})
}

// namedLinks leaves out the members of bonds, which can hold no address.
func (n Node) namedLinks() (links []namedLink) {
	renamesCards := profile.OSes()[n.OS].Butane == nil // as cloud-init does
	for i, iface := range n.Interfaces {
		name := iface.Name
		if iface.Bond != nil {
			name = nodefiles.BondName(i)
		} else if renamesCards {
			name = nodefiles.CardName(i)
		}
		links = append(links, namedLink{iface.Link, name})
		for _, vlan := range iface.VLANs {
			links = append(links, namedLink{vlan.Link, nodefiles.VLANName(vlan.ID)})
		}
	}
	return links
}

// checkVIPInterface checks endpoint.interface against the static networking of the control planes.
// Nodes join without the VIP, so a cluster may be running with a wrong name.
func (c *checker) checkVIPInterface() {
	if c.userConfigMayMake(c.Endpoint.Interface) {
		return
	}
	for _, node := range c.Nodes {
		if node.Has(RoleControlPlane) && len(node.Interfaces) > 0 && !c.checkVIPInterfaceOf(node) {
			return
		}
	}
}

// checkVIPInterfaceOf reports whether it found nothing wrong.
func (c *checker) checkVIPInterfaceOf(node Node) bool {
	const check = "endpoint:interface"
	here, wanted, vip := at("endpoint", "interface"), c.Endpoint.Interface, parseIP(c.Endpoint.VIP)
	var names, onSubnet []string
	for _, link := range node.namedLinks() {
		if names = append(names, link.name); link.isOnSubnetOf(vip) {
			onSubnet = append(onSubnet, link.name)
		}
	}
	// With no name for a card, or with the VIP outside every listed subnet, wanted may be a card as the kernel names it.
	mayBeCard := !nodefiles.IsConfiguredName(wanted) && (slices.Contains(names, "") || len(onSubnet) == 0 && profile.OSes()[node.OS].Butane != nil)
	const remove = "remove the key, and each control plane finds the interface at boot."
	switch {
	case !slices.Contains(names, wanted) && !mayBeCard:
		made := "only cards that keep the kernel's names"
		if known := slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(known) > 0 {
			made = strings.Join(known, ", ")
		}
		c.refuseIfNew(check, here, fmt.Sprintf("%s has no interface %s for the virtual IP; its static networking makes %s", node.Name, quote(wanted), made),
			"Name one of those, or "+remove)
	case len(onSubnet) > 0 && !slices.Contains(onSubnet, wanted) && (!mayBeCard || !slices.Contains(onSubnet, "")):
		c.doubt(check, here, fmt.Sprintf("on %s, the subnet of the virtual IP %s is not on %s", node.Name, vip, quote(wanted)),
			"Name the interface that is on that subnet, or "+remove)
	default:
		return true
	}
	return false
}

var networkConfigPath = regexp.MustCompile(`^/etc/(systemd/network|NetworkManager/system-connections|netplan|network|udev)/`)

// userConfigMayMake reports whether the user's own files, units or OS patches may make or rename an interface.
func (c *checker) userConfigMayMake(name string) bool {
	return c.unitOrPatchMentions(name) || slices.ContainsFunc(c.Files, func(f File) bool {
		return networkConfigPath.MatchString(f.Path) && (f.File != "" || strings.Contains(f.Content, name)) // f.File is not read yet
	})
}
