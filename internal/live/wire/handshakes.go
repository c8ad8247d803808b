package wire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"example.com/bootsmith/internal/base/kube"
)

// EtcdHandshake returns the certificate that a member serves, and the DER subjects of the CAs that it accepts.
func (c *Conn) EtcdHandshake(ctx context.Context, address string) (served *x509.Certificate, accepted [][]byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*ProbeTimeout)
	defer cancel()
	conn, err := c.dialEtcd(ctx, "tcp", net.JoinHostPort(address, "2379"))
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = conn.Close() }()
	config := c.etcd.Transport.(*http.Transport).TLSClientConfig.Clone()
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		accepted = request.AcceptableCAs
		return &config.Certificates[0], nil
	}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, nil, err
	}
	return secure.ConnectionState().PeerCertificates[0], accepted, nil
}

// ServedExpiry returns when the endpoint's certificate expires, even if that certificate fails verification.
func (c *Conn) ServedExpiry(ctx context.Context, address string, isEtcd bool) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*ProbeTimeout)
	defer cancel()
	// Through the same transports as every other call, so that a proxy and the port-forward apply.
	client := c.api
	if isEtcd {
		client = c.etcd
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/version", nil)
	if err != nil {
		return time.Time{}, err
	}
	response, err := client.Do(request)
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refused.UnverifiedCertificates[0].NotAfter, err
	} else if err != nil {
		return time.Time{}, err
	}
	return response.TLS.PeerCertificates[0].NotAfter, response.Body.Close()
}

// KubeletCertificate returns the certificate from the cluster's CA that a kubelet serves at a node's address, or nil.
func (c *Conn) KubeletCertificate(ctx context.Context, address string) *x509.Certificate {
	ctx, cancel := context.WithTimeout(ctx, 2*ProbeTimeout)
	defer cancel()
	conn, err := c.DialNode(ctx, net.JoinHostPort(address, strconv.Itoa(kube.KubeletPort)))
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	// The caller checks the name, as a certificate that a kubelet has requested lacks the DNS name of its address.
	secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	if secure.HandshakeContext(ctx) != nil {
		return nil
	}
	served, roots := secure.ConnectionState().PeerCertificates[0], x509.NewCertPool()
	roots.AppendCertsFromPEM(c.restConfig.CAData)
	if _, err := served.Verify(x509.VerifyOptions{Roots: roots}); err != nil {
		return nil
	}
	return served
}
