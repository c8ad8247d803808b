package bmc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// A BMC has a slow processor, and some answer an InsertMedia only once they have mounted the image.
const (
	connectTimeout = 15 * time.Second
	requestTimeout = 90 * time.Second
)

// A transport reaches one BMC, and only once its certificate is verified.
type transport struct {
	base    *http.Transport
	service *url.URL
	// local is this computer's end of the last connection.
	local atomic.Pointer[netip.Addr]
}

func newTransport(access Access) *transport {
	t := &transport{}
	t.service, _ = url.Parse(access.URL) // cluster.Load has checked it
	// With compression, some BMCs give an ETag that they then refuse.
	t.base = &http.Transport{TLSClientConfig: tlsConfig(access), TLSHandshakeTimeout: connectTimeout, DisableCompression: true}
	dial := access.Dial
	if dial == nil {
		dial, t.base.Proxy = (&net.Dialer{Timeout: connectTimeout}).DialContext, http.ProxyFromEnvironment
	}
	t.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if own, isTCP := conn.LocalAddr().(*net.TCPAddr); isTCP {
			t.local.Store(new(own.AddrPort().Addr().Unmap()))
		}
		return conn, nil
	}
	return t
}

var errElsewhere = errors.New("it leads to another host, or to plain http, and the login is not sent there")

// RoundTrip follows no link or redirect away from the BMC.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	port := func(u *url.URL) string { return cmp.Or(u.Port(), "443") }
	to := request.URL
	if to.Scheme != "https" || !strings.EqualFold(to.Hostname(), t.service.Hostname()) || port(to) != port(t.service) {
		return nil, errElsewhere
	}
	return t.base.RoundTrip(request)
}

func tlsConfig(access Access) *tls.Config {
	if access.Fingerprint == "" {
		return &tls.Config{RootCAs: access.Roots}
	}
	// The pin takes the place of the chain, the name and the dates, which a BMC's own certificate gets wrong.
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if fingerprint(state.PeerCertificates[0]) != access.Fingerprint {
			return &tls.CertificateVerificationError{
				UnverifiedCertificates: state.PeerCertificates, Err: errors.New("it is not the one that is pinned"),
			}
		}
		return nil
	}}
}

func fingerprint(certificate *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.Raw))
}

// LocalAddress returns the address from which this computer reaches the BMC. It is not valid if that is unknown.
func (s *System) LocalAddress() netip.Addr {
	return *cmp.Or(s.transport.local.Load(), &netip.Addr{})
}
