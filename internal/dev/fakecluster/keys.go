package fakecluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
)

const clientCAsConfigMap = "extension-apiserver-authentication"

// Keys returns a file in the machine's /etc/kubernetes/pki, as it is now.
func (m *Machine) Keys(name string) (text string) {
	m.cluster.locked(func() { text = m.config.pki[name] })
	return text
}

// AddSecret stores a Secret in the default namespace, through the first API server that works.
func (c *Cluster) AddSecret(name string) {
	c.locked(func() {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}}
		if i := slices.IndexFunc(c.apiServers, (*Machine).apiServerWorks); i >= 0 {
			server := c.apiServers[i]
			server.etcd.store.put(secrets, secret)
			server.etcd.store.encryptedWith[keyOf(secret)] = server.secretsKeys()[0]
		}
	})
}

// Outages lists each time that a change of keys has left one component unable to accept what another one uses.
func (c *Cluster) Outages() (outages []string) {
	c.locked(func() { outages = slices.Clone(c.outages) })
	return outages
}

// SecretsKeys names the keys with which the machine's API server can decrypt a Secret. It encrypts with the first.
func (m *Machine) SecretsKeys() (names []string) {
	m.cluster.locked(func() { names = m.secretsKeys() })
	return names
}

func (m *Machine) secretsKeys() (names []string) {
	for _, key := range kubeadm.EncryptionKeys(m.config.pki["encryption.yaml"]) {
		names = append(names, key.Name)
	}
	return names
}

// encrypting wraps a verb that writes, so that it also encrypts a Secret with the API server's first key.
func (m *Machine) encrypting(write verb) verb {
	return func(call apiCall) (int, any, error) {
		code, body, err := write(call)
		if err == nil && call.resource == secrets && !call.dryRun() {
			call.store.encryptedWith[keyOf(body.(object))] = m.secretsKeys()[0]
		}
		return code, body, err
	}
}

// encryptedWith returns the start of a Secret as etcd holds it.
func encryptedWith(key string) []byte { return []byte("k8s:enc:secretbox:v1:" + key + ":") }

// rangeSecrets answers any range with all Secrets.
func (m *Machine) rangeSecrets(etcdRequest) (any, *etcdError) {
	type pair struct{ Key, Value []byte }
	var page struct{ KVs []pair }
	for key, name := range m.etcd.store.encryptedWith {
		page.KVs = append(page.KVs, pair{[]byte(kube.SecretsPrefix + key), encryptedWith(name)})
	}
	return page, nil
}

func (m *Machine) restartWithNewKeys() error {
	for port, l := range m.listeners {
		if port == kube.StatusPort {
			continue
		}
		if err := l.loadKeys(); err != nil {
			return err
		}
	}
	if m.config.runsAPIServer && m.reachesEtcd() {
		m.publishCAs()
	}
	for _, other := range m.cluster.machines {
		if other.hasBooted {
			m.checkAccepts(other)
			other.checkAccepts(m)
		}
	}
	return nil
}

func (m *Machine) publishCAs() {
	m.etcd.store.put(configMaps, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: clientCAsConfigMap},
		Data:       map[string]string{"client-ca-file": m.config.pki["ca.crt"], "requestheader-client-ca-file": m.config.pki["front-proxy-ca.crt"]},
	})
}

// checkAccepts notes an outage for each credential of the other machine that this one would refuse.
func (m *Machine) checkAccepts(other *Machine) {
	check := func(accepted bool, what string) {
		if !accepted {
			m.cluster.outages = append(m.cluster.outages, fmt.Sprintf("%s refuses %s of %s", m.config.name, what, other.config.name))
		}
	}
	own, theirs := m.config.pki, other.config.pki
	for leaf, ca := range map[string]string{"apiserver": "ca", "front-proxy-client": "front-proxy-ca", "etcd/peer": "etcd/ca", "apiserver-etcd-client": "etcd/ca"} {
		if chain, err := cert.ParseCertsPEM([]byte(theirs[leaf+".crt"])); err == nil && own[ca+".crt"] != "" {
			check(slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return hasSubject(own[ca+".crt"], c.RawIssuer) }), leaf+".crt")
		}
	}
	if !m.config.runsAPIServer {
		return
	}
	check(!other.config.runsKubelet || hasSubject(own["ca.crt"], other.kubeletIssuer), "the kubelet")
	check(other.servingCertificate() == nil || hasSubject(own["ca.crt"], other.servingCertificate().RawIssuer), "the kubelet's server")
	signing, _, _ := strings.Cut(theirs["sa.pub"], "-----END")
	check(strings.Contains(own["sa.pub"], signing), "the tokens")
	for key, name := range m.etcd.store.encryptedWith {
		check(slices.Contains(m.secretsKeys(), name), "the Secret "+key)
	}
	check(!other.config.runsAPIServer || slices.Contains(m.secretsKeys(), other.secretsKeys()[0]), "new Secrets")
}

func hasSubject(bundle string, subject []byte) bool {
	cas, _ := cert.ParseCertsPEM([]byte(bundle)) // none has no subject
	return slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return slices.Equal(ca.RawSubject, subject) })
}

func firstSubject(bundle string) []byte {
	if cas, err := cert.ParseCertsPEM([]byte(bundle)); err == nil {
		return cas[0].RawSubject
	}
	return nil
}

// certificateFrom returns a PEM certificate of which only the issuer's name is true.
func certificateFrom(issuer []byte) []byte {
	public, private, _ := ed25519.GenerateKey(nil) // neither call can fail
	der, _ := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{RawSubject: issuer}, public, private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// loadKeys has the listener serve the machine's certificates from now on.
func (l *listener) loadKeys() error {
	leaf, ca, clientAuth := "etcd/server", "etcd/ca", tls.RequireAndVerifyClientCert
	switch l.port {
	case kube.APIPort:
		// An API server completes any handshake, and refuses the requests instead.
		leaf, ca, clientAuth = "apiserver", "ca", tls.RequestClientCert
	case kube.KubeletPort:
		leaf, ca, clientAuth = "kubelet-server", "ca", tls.RequestClientCert
	}
	config, err := l.machine.config.serverTLS(leaf, ca, clientAuth)
	if err == nil {
		config.NextProtos = []string{"h2", "http/1.1"}
		l.tls.Store(config)
	}
	return err
}

// acceptsClient remembers each certificate that it has verified, as that takes longer than most requests.
func (l *listener) acceptsClient(client *x509.Certificate) bool {
	type verdict struct {
		roots     *x509.CertPool
		signature string
	}
	key := verdict{l.tls.Load().ClientCAs, string(client.Signature)}
	if _, verified := l.verified.Load(key); verified {
		return time.Now().Before(client.NotAfter)
	}
	_, err := client.Verify(x509.VerifyOptions{Roots: key.roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err == nil {
		l.verified.Store(key, nil)
	}
	return err == nil
}
