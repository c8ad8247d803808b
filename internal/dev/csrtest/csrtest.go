// Package csrtest makes requests for kubelet certificates, for tests of the admission policies that read them.
package csrtest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const blockType = "CERTIFICATE REQUEST"

// Kubelet returns the PEM request that the kubelet of a node makes.
func Kubelet(t testing.TB, node string) []byte {
	return request(t, subjectOf(node))
}

func subjectOf(node string) pkix.RDNSequence {
	return pkix.Name{Organization: []string{"system:nodes"}, CommonName: "system:node:" + node}.ToRDNSequence()
}

var alternativeNames = asn1.ObjectIdentifier{2, 5, 29, 17}

func entryOf(host string) asn1.RawValue {
	if address, err := netip.ParseAddr(host); err == nil {
		return asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 7, Bytes: address.AsSlice()}
	}
	return asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 2, Bytes: []byte(host)}
}

func namesExtension(t testing.TB, entries ...asn1.RawValue) pkix.Extension {
	value, err := asn1.Marshal(entries)
	require.NoError(t, err)
	return pkix.Extension{Id: alternativeNames, Value: value}
}

// Serving returns the PEM request that the kubelet of a node makes for a serving certificate.
func Serving(t testing.TB, node string, hosts ...string) []byte {
	var entries []asn1.RawValue
	for _, host := range hosts {
		entries = append(entries, entryOf(host))
	}
	return request(t, subjectOf(node), namesExtension(t, entries...))
}

// ServingWithHidden returns requests, by their descriptions, that Kubernetes reads as valid for the IPv4 address hidden,
// and in which a careless parser would see only the address shown.
func ServingWithHidden(t testing.TB, node, shown, hidden string) map[string][]byte {
	subject, open, secret := subjectOf(node), entryOf(shown), entryOf(hidden)
	decoy, err := asn1.Marshal(namesExtension(t, open))
	require.NoError(t, err)
	critical := namesExtension(t, open, secret)
	critical.Critical = true
	return map[string][]byte{
		"after an entry that looks like the list's end": request(t, subject,
			namesExtension(t, open, asn1.RawValue{Tag: asn1.TagSequence, IsCompound: true}, secret)),
		"after a decoy in another extension": request(t, subject,
			pkix.Extension{Id: asn1.ObjectIdentifier{1, 2, 3}, Value: decoy}, namesExtension(t, secret)),
		"in a critical extension": request(t, subject, critical),
		"as an IPv6 address":      Serving(t, node, shown, "::ffff:"+hidden),
	}
}

// Malformed returns requests, by their descriptions, that no kubelet makes and that Kubernetes reads as the node's.
// Some also hold the name decoy, where a careless parser would look.
func Malformed(t testing.TB, node, decoy string) map[string][]byte {
	type set = pkix.RelativeDistinguishedNameSET
	commonName := func(value any) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: value}
	}
	group := pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: "system:nodes"}
	name, decoyName := commonName("system:node:"+node), commonName("system:node:"+decoy)
	utf8Name := commonName(asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte("system:node:" + node)})
	unit := pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{2, 5, 4, 11}, Value: "unit"}

	plain, decoyed := Kubelet(t, node), Kubelet(t, decoy)
	block, _ := pem.Decode(plain)
	block.Headers = map[string]string{"Comment": decoy}
	unended, _, _ := bytes.Cut(decoyed, []byte("-----END"))
	return map[string][]byte{
		"a second common name":        request(t, pkix.RDNSequence{set{group}, set{decoyName}, set{name}}),
		"the common name first":       request(t, pkix.RDNSequence{set{name}, set{group}}),
		"both attributes in one set":  request(t, pkix.RDNSequence{set{group, name}}),
		"another attribute":           request(t, pkix.RDNSequence{set{group}, set{name}, set{unit}}),
		"a UTF8String":                request(t, pkix.RDNSequence{set{group}, set{utf8Name}}),
		"a PEM header":                pem.EncodeToMemory(block),
		"text before the block":       slices.Concat([]byte(decoy+"\n"), plain),
		"spaces in the block":         bytes.Replace(plain, []byte("-----\n"), []byte("-----\n    "), 1),
		"a short first line":          bytes.Replace(plain, []byte("-----\nMI"), []byte("-----\nM\nI"), 1),
		"CRLF line ends":              bytes.ReplaceAll(plain, []byte("\n"), []byte("\r\n")),
		"a second block":              slices.Concat(plain, decoyed),
		"a first block with no end":   slices.Concat(unended, plain),
		"a first block of bad base64": slices.Concat(unended, []byte("A\n-----END "+blockType+"-----\n"), plain),
		"a long tail":                 slices.Concat(plain, bytes.Repeat([]byte("\n"), 4096)),
	}
}

func request(t testing.TB, subject pkix.RDNSequence, extensions ...pkix.Extension) []byte {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	raw, err := asn1.Marshal(subject)
	require.NoError(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{RawSubject: raw, ExtraExtensions: extensions}, key)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der})
}
