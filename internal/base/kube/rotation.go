package kube

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"strconv"
	"strings"
	"time"
)

// Files in PKIDir that a control plane has only while two cluster CAs overlap.
const (
	// SignerCertificate is the active CA alone, as the controller manager refuses to sign with a bundle.
	SignerCertificate = "ca-signer.crt"
	// CrossSignedCertificate is the new CA, signed by the old.
	CrossSignedCertificate = "ca-cross.crt"
)

// CrossSignedLeaves lists the certificates that carry CrossSignedCertificate, for the pods and the kubelets that know only the old CA.
func CrossSignedLeaves() []string { return []string{"apiserver.crt", "apiserver-kubelet-client.crt"} }

// KeysRecord is the ConfigMap in kube-system that says how far the rotations have got.
const KeysRecord = "bootsmith-keys"

// KeysRevocation returns the name of the ConfigMap that revokes the control planes' and etcd members' configs of one key epoch.
func KeysRevocation(epoch int) string { return "keys." + strconv.Itoa(epoch) }

// SecretsPrefix is where etcd keeps Secrets.
const SecretsPrefix = "/registry/secrets/"

// SecretsKeyOf returns the name of the key with which a value in etcd is encrypted, or "" if it is not.
func SecretsKeyOf(value []byte) string {
	rest, encrypted := bytes.CutPrefix(value, []byte("k8s:enc:secretbox:v1:"))
	if name, _, ended := bytes.Cut(rest, []byte(":")); encrypted && ended {
		return string(name)
	}
	return ""
}

// TokenKeyID returns the ID of the key that has signed a service account token, from the token or its header alone.
func TokenKeyID(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // anything else has no ID
	var header struct{ KID string }
	_ = json.Unmarshal(text, &header)
	return header.KID
}

// FirstCertificate returns the first certificate in PEM text, or nil.
func FirstCertificate(text string) *x509.Certificate {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil
	}
	certificate, _ := x509.ParseCertificate(block.Bytes) // nil if it is none
	return certificate
}

// A certificate is valid from this long before it is issued.
const (
	// Backdate is bootsmith's. A node's clock may be behind, or set to local time.
	Backdate = 24 * time.Hour
	// SignerBackdate is the controller manager's.
	SignerBackdate = 5 * time.Minute
)
