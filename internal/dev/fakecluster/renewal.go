package fakecluster

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/base/kube"
)

// kubeadmLeaves has the CA of each certificate that a control plane renews.
var kubeadmLeaves = map[string]string{
	"apiserver": "ca", "apiserver-kubelet-client": "ca", "front-proxy-client": "front-proxy-ca",
	"apiserver-etcd-client": "etcd/ca", "etcd/server": "etcd/ca", "etcd/peer": "etcd/ca", "etcd/healthcheck-client": "etcd/ca",
}

// Skip lets a long time pass in virtual time, without the cost of each Lease's renewals.
func (c *Cluster) Skip(d time.Duration) {
	c.locked(c.renewal.Stop)
	time.Sleep(d)
	c.locked(func() {
		for _, m := range c.sortedMachines() {
			m.renewCertificates()
		}
		c.renewal.Reset(renewInterval(c.leaseSeconds))
		c.tick()
	})
}

// renewCertificates stands in for renew.sh, which acts in the last third of a certificate's life.
func (m *Machine) renewCertificates() {
	const lifetime = 365 * 24 * time.Hour
	served := kube.FirstCertificate(m.config.pki["apiserver.crt"])
	if m.off || !m.hasBooted || served == nil || time.Until(served.NotAfter) > lifetime/3 {
		return
	}
	for name, ca := range kubeadmLeaves {
		file, has := m.files[kube.PKIDir+name+".crt"]
		if !has {
			continue
		}
		issuer, err := m.config.keyPair(ca)
		if !assert.NoError(m.cluster.t, err) {
			return
		}
		leaf := kube.FirstCertificate(file.Content)
		leaf.NotBefore, leaf.NotAfter = time.Now().Add(-time.Minute), time.Now().Add(lifetime)
		der, err := x509.CreateCertificate(rand.Reader, leaf, issuer.Leaf, leaf.PublicKey, issuer.PrivateKey)
		assert.NoError(m.cluster.t, err)
		_, chain, _ := strings.Cut(file.Content, endOfCertificate)
		file.Content = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})) + chain
		m.files[file.Path] = file
	}
	assert.NoError(m.cluster.t, m.restartComponents())
}
