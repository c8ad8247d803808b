package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/profile"
)

var interfaceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,14}$`)

func (c *checker) checkEndpoint() {
	e, here := &c.Endpoint, at("endpoint")
	if e.Host != "" {
		c.checkReachableHost(here.At("host"), &e.Host)
	}
	if e.Port = cmp.Or(e.Port, kube.APIPort); e.Port != kube.APIPort && (e.Host == "" || e.VIP != "") {
		c.fail(here.At("port"), "only a load balancer can serve the API on a port other than 6443", "Remove the port, or set host and no vip.")
	}
	for i, san := range e.SANs {
		name, wildcard := strings.CutPrefix(san, "*.")
		if c.checkHost(here.At("sans", i), &name) && wildcard {
			if parseIP(name).IsValid() {
				c.fail(here.At("sans", i), "an IP address cannot have a wildcard", "Remove the *.")
			}
			name = "*." + name
		}
		e.SANs[i] = name
	}
	if e.Interface != "" && (e.VIP == "" || !interfaceName.MatchString(e.Interface)) {
		c.fail(here.At("interface"), quote(e.Interface)+" is not a valid interface for a virtual IP (VIP)", "Give a name such as eth0, together with vip.")
	} else if e.Interface != "" {
		c.checkVIPInterface()
	}
	if e.VIP != "" {
		c.checkVIP()
	}
	c.checkWorkersNamedAsTheAPI()
}

// checkWorkersNamedAsTheAPI finds a kubelet whose request for a serving certificate would be refused.
func (c *checker) checkWorkersNamedAsTheAPI() {
	names := append([]string{"kubernetes", c.Endpoint.Host}, c.Endpoint.SANs...)
	for i, node := range c.Nodes {
		requests := node.Has(RoleWorker) && !node.Has(RoleControlPlane) && !parseIP(node.Address).IsValid()
		if requests && node.Name != "" && slices.Contains(names, node.Name) {
			c.refuseIfNew("kubelet:api-name", at("nodes", i, "name"),
				"the API server has this name too, so this node's kubelet gets no serving certificate, and logs and exec fail there",
				"Give the node an IP address as its address, or rename it.")
		}
	}
}

func (c *checker) checkVIP() {
	vip, here := &c.Endpoint.VIP, at("endpoint", "vip")
	c.checkReachableIP(here, vip)
	if platform, ok := profile.Platforms()[c.Platform]; ok && !platform.FloatingAddresses {
		c.fail(here, c.Platform+" does not support a virtual IP (VIP), which moves between machines by ARP", "Use a load balancer as endpoint.host, or no endpoint.")
	}
	for i, node := range c.Nodes {
		if node.Address == *vip || node.SecondAddress == *vip {
			c.fail(here, fmt.Sprintf("the virtual IP %s belongs to %s, on line %d", *vip, node.Name, c.document.Locate(at("nodes", i)).Line),
				"Choose a free address on the control planes' network.")
		}
	}
}
