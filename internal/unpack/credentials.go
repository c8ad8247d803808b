package unpack

import (
	"crypto/x509"
	"encoding/pem"
	"strconv"
	"strings"
	"time"

	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/kubeadm"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// Keys are the files under /etc/kubernetes/pki, by their paths there.
func (f Files) Keys() map[string]string {
	keys := map[string]string{}
	for path, text := range f {
		if name, ok := strings.CutPrefix(path, kube.PKIDir); ok {
			keys[name] = text
		}
	}
	return keys
}

// setting reads one of node.env's plain values.
func (f Files) setting(name string) string {
	_, rest, _ := strings.Cut("\n"+f[nodeEnv], "\n"+name+`="`)
	value, _, _ := strings.Cut(rest, `"`)
	return value
}

// Node is the name of the node, or "" if bootsmith did not make it.
func (f Files) Node() string {
	// kubeadm's own kubelets keep their certificates elsewhere.
	if block, _ := pem.Decode([]byte(f[kube.PKIDir+"kubelet-server.crt"])); block != nil && f[nodeEnv] == "" {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return strings.TrimPrefix(certificate.Subject.CommonName, "system:node:")
		}
	}
	return f.setting("NODE_NAME")
}

// Credentials undoes render. A right to found is kept only while the etcd members are the same.
func (f Files) Credentials(t *topology.Topology) pki.Credentials {
	held := pki.Credentials{Files: f.Keys(), EncryptionKey: kubeadm.EncryptionKey(f[kubeadm.EncryptionConfig])}
	if _, generation, ok := kube.ParseRevocation(f.setting("REVOCATION")); ok {
		held.Generation = generation
	}
	if until, _ := strconv.ParseInt(f.setting("FOUND_UNTIL"), 10, 64); until > 0 && f.setting("FOUNDERS") == t.Founders() {
		held.FoundUntil = time.Unix(until, 0)
	}
	return held
}
