package importer

import (
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Arrays of two are indexed by address family.
const (
	ipv4 = iota
	ipv6
)

type ranges struct {
	pods, services [2]string
	masks          [2]int
}

// ownRanges are those of a cluster.yaml that names none.
var ownRanges = ranges{[2]string{"10.244.0.0/16", "fd00:10:244::/56"}, [2]string{"10.96.0.0/12", "fd00:10:96::/112"}, [2]int{24, 64}}

// network first holds all that the source offers, and after settle what the cluster uses.
type network struct {
	defaults       ranges
	pods, services []text
	masks          [2]text
	dual, ipv6Only bool
}

func familyOf(address string) int {
	if strings.Contains(address, ":") {
		return ipv6
	}
	return ipv4
}

// families lists the cluster's, with that of the nodes' addresses first.
func (d *draft) families() []int {
	first := ipv4
	if i := slices.IndexFunc(d.nodes, func(n *node) bool { return ip(n.address).IsValid() }); i >= 0 {
		first = familyOf(ip(d.nodes[i].address).String())
	} else if d.network.ipv6Only {
		first = ipv6
	}
	if d.network.dual {
		return []int{first, 1 - first}
	}
	return []int{first}
}

func (d *draft) settleNetwork() {
	offered, families := d.network, d.families()
	n := &d.network
	n.pods, n.services, n.masks = nil, nil, [2]text{}
	// Before Kubespray had variables for IPv6, those for IPv4 held either.
	if mask, _ := strconv.Atoi(offered.masks[ipv4].String()); mask > 32 && families[0] == ipv6 {
		offered.masks = [2]text{nil, offered.masks[ipv4]}
	}
	for _, family := range families {
		ofFamily := func(list []text) text {
			if i := slices.IndexFunc(list, func(v text) bool { return familyOf(v.Text) == family }); i >= 0 {
				return list[i]
			}
			return nil
		}
		pods, services := ofFamily(offered.pods), ofFamily(offered.services)
		mask, err := strconv.Atoi(offered.masks[family].String())
		if err != nil {
			mask = n.defaults.masks[family]
		}
		if services == nil {
			services = d.freeRange("service", n.defaults.services[family], 128, pods)
		}
		if pods == nil {
			pods = d.freeRange("pod", n.defaults.pods[family], mask-d.nodeBits(), services)
		}
		n.pods, n.services, n.masks[family] = append(n.pods, pods), append(n.services, services), d.fitMask(pods, offered.masks[family], mask)
	}
	for _, v := range slices.Concat(offered.pods, offered.services) {
		if !slices.Contains(n.pods, v) && !slices.Contains(n.services, v) {
			d.leave(v.Place, "a range that the cluster's address family does not use")
		}
	}
}

// nodeBits is how many bits it takes to number the nodes.
func (d *draft) nodeBits() int {
	count := 0
	for _, n := range d.nodes {
		if n.controlPlane || n.worker {
			count++
		}
	}
	return bits.Len(uint(max(count, 1) - 1))
}

var spareRanges = [2][]string{
	{"10.112.0.0", "10.128.0.0", "10.160.0.0", "172.16.0.0", "100.64.0.0", "100.96.0.0", "10.0.0.0", "192.168.0.0"},
	{"fd00:10:244::", "fd00:10:96::", "fd00:20:244::", "fd00:20:96::"},
}

// freeRange is the default, unless that is longer than longest, or a machine or the other range is in it.
func (d *draft) freeRange(kind, fallback string, longest int, other text) text {
	usual := netip.MustParsePrefix(fallback)
	taken, _ := netip.ParsePrefix(other.String())
	isFree := func(p netip.Prefix) bool {
		return p.IsValid() && !p.Overlaps(taken) && !p.Contains(ip(d.host)) && !p.Contains(ip(d.vip)) &&
			!slices.ContainsFunc(d.nodes, func(n *node) bool {
				return p.Contains(ip(n.address)) || p.Contains(ip(n.secondAddress)) || p.Overlaps(n.static.subnet)
			})
	}
	if usual.Bits() > longest || !isFree(usual) {
		for _, base := range spareRanges[familyOf(fallback)] {
			if spare, _ := netip.MustParseAddr(base).Prefix(min(usual.Bits(), longest)); isFree(spare) {
				d.warn(d.start, fmt.Sprintf("the %s range is %s, as the default, %s, is too small or has other addresses in it", kind, spare, usual),
					"Check that nothing on your network uses it.")
				return d.start.Text(spare.String())
			}
		}
	}
	d.guess(d.start, fmt.Sprintf("the %s range is the default, %s", kind, usual))
	return d.start.Text(fallback)
}

// fitMask gives every node a share of the range. A stated mask stays, except under Calico, which never heeded it.
func (d *draft) fitMask(pods, stated text, mask int) text {
	if prefix, err := netip.ParsePrefix(pods.Text); err == nil && (stated == nil || d.cni.String() == "calico") {
		const mostBlockBits, fewestPodBits = 16, 6
		fitted := min(max(mask, prefix.Bits()+d.nodeBits()), prefix.Bits()+mostBlockBits)
		if fitted != mask && fitted <= prefix.Addr().BitLen()-fewestPodBits {
			d.warn(pods.Place, fmt.Sprintf("each node gets a /%d of this range, as a /%d does not fit it", fitted, mask), "For more pods on a node, widen network.pods.")
			return pods.Place.Text(strconv.Itoa(fitted))
		}
	}
	if stated != nil {
		return stated
	}
	return pods.Place.Text(strconv.Itoa(mask))
}
