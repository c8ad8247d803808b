package netboot

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/base/selfsigned"
)

// serverCertificate returns the server's self-signed certificate. It is saved and reused, so that a restart does
// not break a boot in progress.
func (l Ledger) serverCertificate(address netip.Addr, now time.Time) (tls.Certificate, error) {
	path := filepath.Join(l.dir, "tls.pem")
	if kept, err := tls.LoadX509KeyPair(path, path); err == nil && kept.Leaf.VerifyHostname(address.String()) == nil && now.AddDate(1, 0, 0).Before(kept.Leaf.NotAfter) {
		return kept, nil
	}
	both, err := selfsigned.New(address, now)
	if err := errors.Join(err, os.MkdirAll(l.dir, 0o700)); err != nil {
		return tls.Certificate{}, err
	}
	if err := safefile.Write(path, both, safefile.Secret); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(both, both)
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
