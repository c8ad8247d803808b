package plan

import (
	"regexp"
	"slices"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodespec"
)

func (c *Comparison) beginsVerifying() bool {
	return c.Spec.Topology.CertifiesKubelets && c.gains(nodespec.KubeadmConfig, kubeadm.KubeletCAFlag)
}

// unverifiedKubelet matches what an API server says of a kubelet that has a wrong certificate, or none. It reaches
// the command only as text.
var unverifiedKubelet = regexp.MustCompile(`(error dialing backend|error sending request): .*(x509: |tls: internal error)`)

// HasUnverifiedKubelet reports whether that is why the machine could not be inspected.
func (n Node) HasUnverifiedKubelet() bool {
	return n.Cost == Unknown && unverifiedKubelet.MatchString(n.Reason)
}

// PlanCertificates sets Certify to the machines that an API server cannot verify, or soon could not: no later change
// would reach them. all has every machine, also those that the plan leaves out.
func (p *Plan) PlanCertificates(all []Node) {
	begins := slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.beginsVerifying })
	inspected := map[string]Node{}
	for _, n := range p.Nodes {
		inspected[n.Name] = n
	}
	for _, n := range all {
		known := inspected[n.Name]
		willFail := begins && n.Live.MayRunPods() && !n.isAtKnownAddress() && !known.hasServingCertificate
		if willFail || known.HasUnverifiedKubelet() {
			p.Certify = append(p.Certify, n.Name)
		}
	}
}

// isAtKnownAddress reports whether API servers dial the address for which the node's config has a certificate.
func (n Node) isAtKnownAddress() bool {
	addresses := n.Live.Object().Status.Addresses
	dialled := slices.IndexFunc(addresses, func(a core.NodeAddress) bool { return a.Type == core.NodeInternalIP })
	return dialled >= 0 && addresses[dialled].Address == n.Source.Address
}
