package keyring

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"

	"github.com/cloudflare/cfssl/csr"
)

// These are RFC 2986's CertificationRequest, with no subject: the signer is told that.
type (
	requestInfo struct {
		Version    int
		Subject    pkix.RDNSequence
		PublicKey  asn1.RawValue
		Attributes []asn1.RawValue `asn1:"tag:0"`
	}
	signedRequest struct {
		Info      asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
		Signature asn1.BitString
	}
)

var ecdsaWithSHA256 = pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2}}

// signingRequest is what cfssl takes a public key in. For ECDSA it is made here, as crypto/x509
// would verify the signature that cfssl verifies next, which is a fifth of a certificate's cost.
func signingRequest(key crypto.Signer) (string, error) {
	private, ok := key.(*ecdsa.PrivateKey)
	if !ok {
		request, err := csr.Generate(key, &csr.CertificateRequest{})
		return string(request), err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return "", err
	}
	info, err := asn1.Marshal(requestInfo{PublicKey: asn1.RawValue{FullBytes: public}})
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(info)
	signature, err := ecdsa.SignASN1(rand.Reader, private, digest[:])
	if err != nil {
		return "", err
	}
	request, err := asn1.Marshal(signedRequest{asn1.RawValue{FullBytes: info}, ecdsaWithSHA256, asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}})
	return encodePEM("CERTIFICATE REQUEST", request), err
}
