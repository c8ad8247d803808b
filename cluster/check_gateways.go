package cluster

import (
	"fmt"
	"net/netip"
	"slices"

	"example.com/bootsmith/internal/base/strictyaml"
)

// An onLinkGateway is a gateway outside the subnets of its interface, which the node reaches by an on-link route.
type onLinkGateway struct {
	netip.Addr
	path strictyaml.Path
	// from is the interface's first address of the gateway's family.
	from netip.Prefix
}

func (c *checker) checkGateway(path strictyaml.Path, text *string, addresses []netip.Prefix, l *linkTotals) {
	ip := parseIP(*text)
	first := slices.IndexFunc(addresses, func(p netip.Prefix) bool { return p.Addr().Is4() == ip.Is4() })
	switch {
	case !ip.IsGlobalUnicast() && !ip.IsLinkLocalUnicast(), slices.ContainsFunc(addresses, func(p netip.Prefix) bool { return p.Addr() == ip }):
		c.fail(path, quote(*text)+" is not a router's address", "Give the IP address of the router on this interface's network.")
		return
	case first < 0:
		c.fail(path, fmt.Sprintf("this interface has no static %s address from which to reach %s", family(ip), ip), "Add one to addresses, or remove the gateway.")
		return
	}
	*text = ip.String()
	c.requireUnique(l.gateways, family(ip), path, "the default route for")
	if !ip.IsLinkLocalUnicast() && !slices.ContainsFunc(addresses, func(p netip.Prefix) bool { return p.Contains(ip) }) {
		l.onLink = append(l.onLink, onLinkGateway{ip, path, addresses[first]})
	}
}

// checkOnLinkGateway tells a hosting provider's layout from a typo. Providers give a single address, less
// often a small IPv4 block or an IPv6 subnet, with a gateway outside it. An ordinary LAN holds its router.
func (c *checker) checkOnLinkGateway(gateway onLinkGateway, nodeSubnets []netip.Prefix) {
	const name = "network:gateway"
	message := fmt.Sprintf("%s is not another address in this interface's subnets", gateway.Addr)
	const fix = "Give the router's address there, or correct the prefix length."
	switch other := slices.IndexFunc(nodeSubnets, func(p netip.Prefix) bool { return p.Contains(gateway.Addr) }); {
	case other >= 0:
		c.refuse(name, gateway.path, fmt.Sprintf("%s, but in %s, which is on another interface", message, nodeSubnets[other].Masked()), "Move the gateway to that interface.")
	case gateway.from.IsSingleIP():
	case gateway.Is4() && gateway.from.Bits() <= 24:
		c.refuse(name, gateway.path, message, fix)
	default:
		c.doubt(name, gateway.path, message, fix)
	}
	c.subnets = append(c.subnets, cidr{Prefix: netip.PrefixFrom(gateway.Addr, gateway.BitLen()), path: gateway.path})
}

func (c *checker) checkRoutes(list strictyaml.Path, link *Link, addresses []netip.Prefix) {
	seen := map[string]strictyaml.Path{}
	for i := range link.Routes {
		route, here := &link.Routes[i], list.At(i)
		to, err := netip.ParsePrefix(route.To)
		via := parseIP(route.Via)
		reaches := func(p netip.Prefix) bool {
			return p.Addr() != via && (p.Contains(via) || p.Addr().Is6() && via.Is6() && via.IsLinkLocalUnicast())
		}
		switch {
		case err != nil || to != to.Masked() || to.Addr().Is4In6():
			c.fail(here.At("to"), quote(route.To)+" is not a network's CIDR", "Write it as in 10.20.0.0/16, or 10.20.0.5/32 for one host.")
		case to.Bits() == 0:
			c.fail(here.At("to"), route.To+" is the default route", "List the router under gateways.")
		case !via.IsValid() || via.Is4() != to.Addr().Is4():
			c.fail(here.At("via"), fmt.Sprintf("%s is not an %s address", quote(route.Via), family(to.Addr())), "Give the IP address of a router on this interface's network.")
		case !slices.ContainsFunc(addresses, reaches):
			c.fail(here.At("via"), route.Via+" is not another address in this interface's static subnets", "Give the router's address there, or move the route to the interface that reaches it.")
		default:
			route.To, route.Via = to.String(), via.String()
			c.requireUnique(seen, fmt.Sprint(route.To, " with the metric ", route.Metric), here.At("to"), "the route to")
		}
	}
}
