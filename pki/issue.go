package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cloudflare/cfssl/config"
	"github.com/cloudflare/cfssl/csr"
	"github.com/cloudflare/cfssl/helpers"
	"github.com/cloudflare/cfssl/log"
	"github.com/cloudflare/cfssl/signer"
	"github.com/cloudflare/cfssl/signer/local"

	"example.com/bootsmith/internal/base/words"
)

// cfssl has one global logger, which would print a line for each certificate.
func init() { log.Level = log.LevelFatal }

// A keyPair is a certificate and its key, as PEM.
type keyPair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`

	// Update sets these, so that Credentials need not parse the certificate again.
	notBefore, notAfter time.Time
}

const caProfile = "ca"

// Each request sets its own dates; cfssl only insists that profiles have an expiry.
func signingPolicy() *config.Signing {
	profile := func(usages ...string) *config.SigningProfile {
		return &config.SigningProfile{Expiry: year, Usage: append(usages, "digital signature", "key encipherment")}
	}
	ca := profile("cert sign")
	ca.CAConstraint.IsCA = true
	return &config.Signing{
		Default: profile(),
		Profiles: map[string]*config.SigningProfile{
			caProfile:      ca,
			string(server): profile("server auth"),
			string(client): profile("client auth"),
			string(peer):   profile("server auth", "client auth"),
		},
	}
}

func newKey(algorithm string) (crypto.Signer, string, error) {
	if bits, ok := map[string]int{"RSA-2048": 2048, "RSA-3072": 3072, "RSA-4096": 4096}[algorithm]; ok {
		key, err := rsa.GenerateKey(rand.Reader, bits)
		if err != nil {
			return nil, "", err
		}
		return key, encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, encodePEM("EC PRIVATE KEY", der), err
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func newSigningKey(algorithm string) (signingKey, error) {
	key, keyPEM, err := newKey(algorithm)
	if err != nil {
		return signingKey{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	return signingKey{encodePEM("PUBLIC KEY", public), keyPEM}, err
}

func newAuthority(a authority, algorithm string, now time.Time) (keyPair, error) {
	key, keyPEM, err := newKey(algorithm)
	if err != nil {
		return keyPair{}, err
	}
	self, err := local.NewSigner(key, nil, signer.DefaultSigAlgo(key), signingPolicy())
	if err != nil {
		return keyPair{}, err
	}
	certificate, err := sign(self, key, signer.SignRequest{
		Profile: caProfile, Subject: &signer.Subject{CN: a.commonName},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(caLifetime),
	})
	return keyPair{Certificate: certificate, Key: keyPEM}, err
}

func sign(ca signer.Signer, key crypto.Signer, request signer.SignRequest) (string, error) {
	// cfssl takes the public key in a CSR. The subject and the names are in the request.
	signed, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return "", err
	}
	request.Request = encodePEM("CERTIFICATE REQUEST", signed)
	certificate, err := ca.Sign(request)
	return string(certificate), err
}

// An issuer is a CA, ready to sign.
type issuer struct {
	certificate *x509.Certificate
	signer      signer.Signer
}

func newIssuer(pair keyPair) (issuer, error) {
	certificate, err := parseCertificate(pair.Certificate)
	if err != nil {
		return issuer{}, err
	}
	key, err := helpers.ParsePrivateKeyPEM([]byte(pair.Key))
	if err != nil {
		return issuer{}, err
	}
	ca, err := local.NewSigner(key, certificate, signer.DefaultSigAlgo(key), signingPolicy())
	return issuer{certificate, ca}, err
}

// parseCertificate parses the first certificate in the PEM text. An adopted CA may be followed by its chain.
func parseCertificate(text string) (*x509.Certificate, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("not a PEM certificate")
	}
	return x509.ParseCertificate(block.Bytes)
}

func hostsIn(certificate *x509.Certificate) []string {
	hosts := slices.Clone(certificate.DNSNames)
	for _, ip := range certificate.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}

// expiry returns when a leaf certificate issued at the given time expires, which is never after its CA does.
func (i issuer) expiry(l leaf, issued time.Time) time.Time {
	if end := issued.Add(l.lifetime); end.Before(i.certificate.NotAfter) {
		return end
	}
	return i.certificate.NotAfter
}

func (i issuer) issue(l leaf, algorithm string, now time.Time) (keyPair, error) {
	if ca := i.certificate; now.Before(ca.NotBefore) || !now.Before(ca.NotAfter) {
		return keyPair{}, fmt.Errorf("the CA %s is valid from %s to %s, and today is %s\n  Check this machine's clock",
			l.issuer, words.Date(ca.NotBefore), words.Date(ca.NotAfter), words.Date(now))
	}
	key, keyPEM, err := newKey(algorithm)
	if err != nil {
		return keyPair{}, err
	}
	subject := &signer.Subject{CN: l.commonName}
	for _, group := range l.groups {
		subject.Names = append(subject.Names, csr.Name{O: group})
	}
	certificate, err := sign(i.signer, key, signer.SignRequest{
		Profile: string(l.usage), Subject: subject, Hosts: l.hosts,
		NotBefore: now.Add(-backdate), NotAfter: i.expiry(l, now),
	})
	if err != nil {
		return keyPair{}, fmt.Errorf("issuing %s: %w", l.file, err)
	}
	return keyPair{certificate, keyPEM, now.Add(-backdate), i.expiry(l, now)}, nil
}

// matches reports whether a certificate is what issue would have made of l on the day it was issued.
func (i issuer) matches(certificate *x509.Certificate, l leaf) bool {
	same := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	return certificate.Subject.CommonName == l.commonName && same(certificate.Subject.Organization, l.groups) &&
		same(hostsIn(certificate), l.hosts) && certificate.NotAfter.Equal(i.expiry(l, certificate.NotBefore.Add(backdate)))
}
