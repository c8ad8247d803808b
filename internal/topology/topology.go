// Package topology derives a cluster's control planes, etcd members and the names by which nodes reach them.
// Nothing here depends on the workers, so adding a worker changes nothing on another node.
package topology

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
)

// Topology is the shape of a cluster's control plane.
type Topology struct {
	*cluster.Cluster
	// Both lists are sorted by name, so that reordering cluster.yaml changes no config.
	ControlPlanes, EtcdMembers []cluster.Node
	// APIName is the name by which nodes dial the API.
	APIName string
	// Adopted is true if another tool created the cluster. APIName then resolves without /etc/hosts.
	Adopted bool
	// EtcdTag is the tag of etcd's image, or "" for the tag that kubeadm names.
	EtcdTag string
	// KeyEpoch counts the passes of all key rotations so far.
	KeyEpoch int
	// HasOverlappingCAs is true while nodes trust two cluster CAs.
	HasOverlappingCAs bool
	// HasApprover is true if the control planes approve the kubelets' requests for serving certificates.
	HasApprover bool
	// CertifiesKubelets is true if, besides, no patch gives a kubelet another certificate. API servers then verify them.
	CertifiesKubelets bool
}

func Of(c *cluster.Cluster) *Topology {
	t := &Topology{Cluster: c, APIName: c.Endpoint.Host}
	for _, node := range c.Nodes {
		if node.Has(cluster.RoleControlPlane) {
			t.ControlPlanes = append(t.ControlPlanes, node)
		}
		if node.Has(cluster.RoleEtcd) {
			t.EtcdMembers = append(t.EtcdMembers, node)
		}
	}
	byName := func(a, b cluster.Node) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(t.ControlPlanes, byName)
	slices.SortFunc(t.EtcdMembers, byName)
	// Each control plane maps APIName to itself in /etc/hosts, so APIName must not be the name of a peer.
	isEndpoint := func(n cluster.Node) bool { return n.Address == t.APIName || n.Name == t.APIName }
	if t.APIName == "" || IsIP(t.APIName) || slices.ContainsFunc(slices.Concat(t.ControlPlanes, t.EtcdMembers), isEndpoint) {
		t.APIName = kube.InternalAPIName
	}
	return t
}

func IsIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// URL returns the https URL of a host and port.
func URL(host string, port int) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port))
}

// LiveAPIServers stands, among the APITargets, for the API servers that the running cluster lists.
const LiveAPIServers = "@live"

// HostsNames returns the names for the API in a node's /etc/hosts. The internal name is always among
// them: if the cluster began with no endpoint.host, kube-proxy and the first kubelets still dial it.
func (t *Topology) HostsNames(node cluster.Node) []string {
	if t.Adopted {
		return []string{t.APIName}
	} else if node.Has(cluster.RoleControlPlane) {
		return Distinct([]string{t.APIName, kube.InternalAPIName})
	}
	return []string{kube.InternalAPIName}
}

// APITargets returns the hosts that the HostsNames map to. It returns nil if the node needs no such entries.
func (t *Topology) APITargets(node cluster.Node) []string {
	switch {
	case t.Adopted, !node.Has(cluster.RoleControlPlane) && !node.Has(cluster.RoleWorker):
		return nil
	// A control plane uses its own API server, because the endpoint cannot work before any backend does.
	case node.Has(cluster.RoleControlPlane) && t.Endpoint.Port == kube.APIPort:
		return []string{node.Address}
	// The port cannot change on a running cluster, so this cluster has never used the internal name.
	case t.APIName == t.Endpoint.Host && t.Endpoint.Port != kube.APIPort:
		return nil
	case t.Endpoint.Host != "":
		return []string{t.Endpoint.Host}
	}
	return Distinct([]string{t.Endpoint.VIP, LiveAPIServers}, Addresses(t.ControlPlanes))
}

// ExternalURL returns the URL at which operators reach the API.
func (t *Topology) ExternalURL() string {
	return URL(cmp.Or(t.Endpoint.Host, t.Endpoint.VIP, t.ControlPlanes[0].Address), t.Endpoint.Port)
}

// SharedAPINames returns the names and addresses that every API server's certificate must include.
func (t *Topology) SharedAPINames() []string {
	names := []string{t.APIName, kube.InternalAPIName, t.Endpoint.Host, t.Endpoint.VIP,
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + t.Network.DNSDomain}
	for _, services := range t.Network.Services {
		names = append(names, kube.APIAddress(services))
	}
	return Distinct(names, t.Endpoint.SANs)
}

// Founders returns the value of etcd's --initial-cluster flag.
func (t *Topology) Founders() string {
	var members []string
	for _, member := range t.EtcdMembers {
		members = append(members, member.Name+"="+URL(member.Address, 2380))
	}
	return strings.Join(members, ",")
}

// Stacked reports whether the etcd members are exactly the control planes.
func (t *Topology) Stacked() bool {
	return slices.Equal(Addresses(t.ControlPlanes), Addresses(t.EtcdMembers))
}

func (t *Topology) IPv6First() bool { return strings.Contains(t.Network.Services[0], ":") }

// PodRanges returns the IPv4 and IPv6 pod CIDRs. Each is "" if the cluster does not use that family.
func (t *Topology) PodRanges() (v4, v6 string) {
	for _, pods := range t.Network.Pods {
		if strings.Contains(pods, ":") {
			v6 = pods
		} else {
			v4 = pods
		}
	}
	return v4, v6
}

// ProxyURLs returns the proxies for http and for https, each with any login.
func (t *Topology) ProxyURLs() (http, https string) {
	withLogin := func(text string) string {
		parsed, _ := url.Parse(text) // Load has checked it
		if t.Proxy.Password == nil {
			return text
		}
		parsed.User = url.UserPassword(t.Proxy.Username, t.Proxy.Password.Value)
		return parsed.String()
	}
	return withLogin(t.Proxy.HTTP), withLogin(t.Proxy.HTTPS)
}

func Addresses(nodes []cluster.Node) []string {
	addresses := make([]string, len(nodes))
	for i, node := range nodes {
		addresses[i] = node.Address
	}
	return addresses
}

// Names returns a node's name and addresses.
func Names(node cluster.Node) []string {
	return Distinct([]string{node.Name, node.Address, node.SecondAddress})
}

// Distinct joins lists, leaving out blanks and repeats.
func Distinct(lists ...[]string) (items []string) {
	seen := map[string]bool{"": true}
	for _, item := range slices.Concat(lists...) {
		if !seen[item] {
			seen[item], items = true, append(items, item)
		}
	}
	return items
}
