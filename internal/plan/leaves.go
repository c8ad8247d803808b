package plan

import (
	"bytes"
	"crypto/x509"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

const apiCertificate = kube.PKIDir + "apiserver.crt"

func certificateOf(file string) string { return strings.TrimSuffix(file, path.Ext(file)) + ".crt" }
func keyOf(file string) string         { return strings.TrimSuffix(file, path.Ext(file)) + ".key" }

// isLeaf reports whether a file is a certificate that the node may have renewed, or its key.
func (c *Comparison) isLeaf(file string) bool {
	if !strings.HasPrefix(file, kube.PKIDir) || !c.want.Has(keyOf(file)) || file != keyOf(file) && file != certificateOf(file) {
		return false
	}
	return isLeafCertificate(c.want[certificateOf(file)].Content)
}

var isLeafCertificate = cache.Memoize(func(text string) bool {
	certificate := kube.FirstCertificate(text)
	return certificate != nil && !certificate.IsCA
})

// needsLeaf keeps a node's own certificate, unless the Spec's is from another CA, is for other names or lasts longer.
func (c *Comparison) needsLeaf(file string) bool {
	certificate := certificateOf(file)
	if certificate == apiCertificate && c.issuesAPICertificate() {
		return false
	}
	if c.text[certificate] == c.want[certificate].Content {
		return !c.has(keyOf(file))
	}
	had, wanted := c.text.Certificate(certificate), kube.FirstCertificate(c.want[certificate].Content)
	if had == nil || !c.has(keyOf(file)) {
		return true
	}
	sameNames := had.Subject.String() == wanted.Subject.String() && namesIn(had).IsSuperset(namesIn(wanted))
	return !sameNames || !bytes.Equal(had.RawIssuer, wanted.RawIssuer) || wanted.NotAfter.After(had.NotAfter)
}

func namesIn(certificate *x509.Certificate) sets.Set[string] {
	names := sets.New(certificate.DNSNames...)
	for _, ip := range certificate.IPAddresses {
		names.Insert(ip.String())
	}
	return names
}

// issuesAPICertificate reports whether the node makes that certificate itself, as control-plane.sh decides.
func (c *Comparison) issuesAPICertificate() bool {
	return c.isControlPlane() && (c.Spec.IssuesLeaves || !topology.IsIP(c.Spec.Address))
}

// needsOwnAPICertificate reports whether a certificate that the node made lacks a name, or has one that was taken away.
func (c *Comparison) needsOwnAPICertificate() bool {
	if !c.issuesAPICertificate() {
		return false
	}
	given := sets.New(c.had.Kubeadm.Known().APIServer.CertSANs...)
	names := given // what the node would have issued from an earlier config
	if c.node.Live.Registered() {
		certificate := c.text.Certificate(apiCertificate)
		if certificate == nil {
			return true
		}
		names = namesIn(certificate)
	}
	withdrawn := given.Difference(sets.New(c.Spec.Kubeadm.Known().APIServer.CertSANs...))
	return !names.HasAll(c.Spec.Topology.SharedAPINames()...) || names.HasAny(withdrawn.UnsortedList()...)
}
