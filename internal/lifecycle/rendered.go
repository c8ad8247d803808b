package lifecycle

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"example.com/bootsmith/cluster"
)

// NoImage is the Image of a node whose OS version is not pinned.
const NoImage = "none"

// RecordRendered records the digests of a node's config and of the files that deliver it, and what no config shows.
func (r *Record) RecordRendered(c *cluster.Cluster, node cluster.Node, digest, deliveryDigest string) {
	r.update(node.Name, func(held *Node) {
		held.Rendered, held.Delivery = digest, deliveryDigest
		held.Image, held.Labels = cmp.Or(c.PinnedImage(node), NoImage), LabelsDigest(node)
		held.InRAM = c.EtcdDataInRAM(node) || held.InRAM && !held.Unseen
	})
}

// LabelsDigest covers a node's labels, some of which only commands set. It is "" if there are none.
func LabelsDigest(node cluster.Node) string {
	if len(node.Labels) == 0 {
		return ""
	}
	return fmt.Sprintf("%.5x", sha256.Sum256(fmt.Append(nil, node.Labels)))
}

// HostWithKubelet is the Host of an etcd member that has another role too.
const HostWithKubelet = "kubelet"

// RecordHost records the settings of an etcd member's host, and the fingerprint of its certificate, which may be "".
// Once its machine has joined, they stay as they are. It must come before RecordRendered.
func (r *Record) RecordHost(node, digest, certificate string) {
	r.update(node, func(held *Node) {
		if held.Unseen || held.Rendered == "" {
			held.HostCertificate = certificate
		}
		if held.Unseen || held.Host == "" {
			held.Host = digest
		}
	})
}

// BootedAsEtcdHost reports whether the node's machine is known to run only etcd, whatever roles cluster.yaml gives it now.
func (r *Record) BootedAsEtcdHost(node string) bool {
	host := r.Nodes[node].Host
	return host != "" && host != HostWithKubelet
}

// RekeyHost keeps a config with changed settings from having the certificate that is recorded for a host.
// Only that certificate tells from which config the machine has booted. issued is the fingerprint of the state's.
func (r *Record) RekeyHost(node, digest, issued string) {
	switch held := r.Nodes[node]; {
	case held.Host == "" || held.Host == digest:
	case held.Unseen:
		r.keys.Drop(node)
	case held.HostCertificate == issued:
		// The other certificates stay, and tell when those of the running machine expire.
		r.keys.DropOne(node, "etcd/server")
	}
}

func (r *Record) update(name string, change func(*Node)) {
	held := r.Nodes[name]
	change(&held)
	r.Nodes[name] = held
}

// RenderedDigest returns the digest of the node's last config, or "" if it is not recorded.
func (r *Record) RenderedDigest(node string) string { return r.Nodes[node].Rendered }

// RenderedNodes lists the nodes and pools that have had a config, and were not removed.
func (r *Record) RenderedNodes() (names []string) {
	for name, node := range r.Nodes {
		if node.Generation > 0 && !r.Removed(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
