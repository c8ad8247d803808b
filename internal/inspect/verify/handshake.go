package verify

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"example.com/bootsmith/internal/base/kube"
)

// issuedAtBoot names a certificate that is in no config.
const issuedAtBoot = "(issued at boot)"

// checkHandshake tries a connection, and reports it if it fails.
func (r *verifier) checkHandshake(client, server tlsPeer, name string) {
	r.reportRejection(r.handshake(client, server, name), client, server, name)
}

type rejection struct {
	clientAtFault bool // whether the client's certificate was rejected, and not the server's
	reason        string
}

func (r *verifier) reportRejection(refused *rejection, client, server tlsPeer, name string) {
	if refused == nil {
		return
	}
	blamed := server
	if refused.clientAtFault {
		blamed = client
	}
	r.fail(client.name, "its %s cannot reach %s's %s as %s: %s's %s %s", client.component, server.name, server.component, name, blamed.name, blamed.certificateName(), refused.reason)
}

// handshake runs a mutual TLS handshake, and returns the rejection if it fails. If a peer's own files are
// unusable, it reports that itself and returns nil.
func (r *verifier) handshake(client, server tlsPeer, name string) *rejection {
	dialer, clientErr := client.tlsConfig(name, r.at)
	listener, serverErr := server.tlsConfig(name, r.at)
	if clientErr != nil {
		r.fail(client.name, "%v", clientErr)
	}
	if serverErr != nil {
		r.fail(server.name, "%v", serverErr)
	}
	if clientErr != nil || serverErr != nil {
		return nil
	}
	r.mutex.Lock()
	r.Handshakes++
	r.mutex.Unlock()
	there, back := make(chan []byte, maxWrites), make(chan []byte, maxWrites)
	accepted := make(chan error)
	go func() {
		err := tls.Server(&memoryConn{in: there, out: back}, listener).Handshake()
		close(back)
		accepted <- err
	}()
	clientErr = tls.Client(&memoryConn{in: back, out: there}, dialer).Handshake()
	close(there)
	serverErr = <-accepted
	// Only the side that rejected the certificate has the detailed error.
	err := cmp.Or(clientErr, serverErr)
	_, clientAtFault := errors.AsType[*tls.CertificateVerificationError](serverErr)
	if clientAtFault {
		err = serverErr
	}
	// checkKeyPairs reports an expired certificate once, so it is not reported again for each connection.
	if err == nil || isExpired(err) {
		return nil
	}
	return &rejection{clientAtFault, reason(err)}
}

func (e tlsPeer) certificateName() string {
	if e.certificate == issuedAtBoot {
		return "certificate from " + e.ca + ".crt"
	}
	return e.certificate + ".crt"
}

func reason(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "lacks that name"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "is not from the CA that the other end trusts"
	}
	return "is refused: " + err.Error()
}

func (n node) trusted(ca string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(n.Files[kube.PKIDir+ca+".crt"])) {
		return nil, fmt.Errorf("%s.crt is missing or damaged", ca)
	}
	return pool, nil
}

func (e tlsPeer) tlsConfig(name string, at time.Time) (*tls.Config, error) {
	trusted, err := e.trusted(e.ca)
	if err != nil {
		return nil, err
	}
	own, err := e.keyPair(e.certificate)
	if e.certificate == issuedAtBoot || e.isIssuedByKubeadm(e.certificate) {
		own, err = e.issue(name, at)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{own}, ServerName: name, RootCAs: trusted,
		ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert, Time: func() time.Time { return at },
		// Always send the certificate. By default a client withholds one from another CA, which would hide the cause.
		GetClientCertificate:   func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
		SessionTicketsDisabled: true, CurvePreferences: []tls.CurveID{tls.X25519},
	}, err
}

func (n node) keyPair(name string) (tls.Certificate, error) {
	certificate, key := n.Files[kube.PKIDir+name+".crt"], n.Files[kube.PKIDir+name+".key"]
	if n.Certificate(kube.PKIDir+name+".crt") == nil || key == "" {
		return tls.Certificate{}, fmt.Errorf("%s.crt or its key is missing or damaged", name)
	}
	if pair, parsed := n.keyPairs[name]; parsed {
		return pair, nil
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return pair, fmt.Errorf("%s.key is not the key of %[1]s.crt", name)
	}
	return pair, nil
}

// issue creates a certificate from the node's CA, as kubeadm does at boot.
func (e tlsPeer) issue(name string, at time.Time) (tls.Certificate, error) {
	ca, err := e.keyPair(e.ca)
	if err != nil {
		return ca, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return ca, err
	}
	template := &x509.Certificate{NotBefore: at.Add(-time.Hour), NotAfter: at.Add(time.Hour), DNSNames: []string{name}}
	if ip := net.ParseIP(name); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// maxWrites is more than the number of writes in any handshake.
const maxWrites = 16

// A memoryConn is an in-memory connection. Unlike net.Pipe, it lets both sides write at once, as they do when
// one rejects the other.
type memoryConn struct {
	net.Conn // a handshake only reads and writes
	in, out  chan []byte
	unread   []byte
}

func (w *memoryConn) Write(data []byte) (int, error) {
	w.out <- append([]byte(nil), data...)
	return len(data), nil
}

func (w *memoryConn) Read(buffer []byte) (int, error) {
	if len(w.unread) == 0 {
		if w.unread = <-w.in; w.unread == nil {
			return 0, io.EOF
		}
	}
	count := copy(buffer, w.unread)
	w.unread = w.unread[count:]
	return count, nil
}
