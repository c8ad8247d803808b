package verify

import (
	"crypto/x509"
	"errors"
	"slices"
	"sync"

	"example.com/bootsmith/internal/base/kube"
)

// Every worker talks to every control plane, and a TLS handshake costs as much
// as rendering a config. So each worker's own keys and certificates are checked
// as TLS would check them, and workers that come out alike share one handshake.

// A handshakeKey holds everything that a handshake between a worker and a control plane depends on.
type handshakeKey struct {
	controlPlane, certificate string
	// trusts is the worker's CA, and dials the name that it expects of the control plane.
	trusts, dials string
	certificateStatus
}

// A certificateStatus is the result of verifying a worker's certificate against a control plane's CA.
type certificateStatus struct {
	algorithm x509.PublicKeyAlgorithm
	keyBytes  int
	rejection string
}

func (r *verifier) checkWorker(n node) {
	join, kubelet := r.workerPeer(tlsPeer{n, "kubeadm join", "enrol", "ca"}), r.workerPeer(tlsPeer{n, "kubelet", "kubelet-server", "ca"})
	apiHost, kubeletHost := r.enrolHost(n), n.kubeletHost(r.manifest.APINames)
	for _, controlPlane := range r.controlPlanes {
		key := handshakeKey{controlPlane.name, join.certificate, n.Files[caFile], apiHost, join.statusWith(controlPlane, "", x509.ExtKeyUsageClientAuth)}
		r.checkSharedHandshake(key, join.tlsPeer, controlPlane.apiServer(), apiHost)
		if n.Setting("ADDRESS") != "" {
			key := handshakeKey{controlPlane.name, kubelet.certificate, n.Files[caFile], "", kubelet.statusWith(controlPlane, kubeletHost, x509.ExtKeyUsageServerAuth)}
			r.checkSharedHandshake(key, controlPlane.kubeletClient(), kubelet.tlsPeer, kubeletHost)
		}
	}
}

const caFile = kube.PKIDir + "ca.crt"

func (r *verifier) checkSharedHandshake(key handshakeKey, client, server tlsPeer, name string) {
	if key.certificateStatus == (certificateStatus{}) {
		r.checkHandshake(client, server, name)
		return
	}
	r.mutex.Lock()
	outcome := r.outcomes[key]
	if outcome == nil {
		outcome = sync.OnceValue(func() *rejection { return r.handshake(client, server, name) })
		r.outcomes[key] = outcome
	}
	r.mutex.Unlock()
	r.reportRejection(outcome(), client, server, name)
}

// A workerPeer verifies its certificate once for each CA, as the control planes should all have the same one.
type workerPeer struct {
	tlsPeer
	verifier   *verifier
	chain      []*x509.Certificate // nil unless its key and its CA can be used
	statusByCA map[string]certificateStatus
}

func (r *verifier) workerPeer(e tlsPeer) workerPeer {
	w := workerPeer{tlsPeer: e, verifier: r, statusByCA: map[string]certificateStatus{}}
	pair, err := e.keyPair(e.certificate)
	if err != nil || e.isIssuedByKubeadm(e.certificate) || r.caPool(e.node) == nil {
		return w
	}
	if intermediates, err := x509.ParseCertificates(slices.Concat(pair.Certificate[1:]...)); err == nil {
		w.chain = append([]*x509.Certificate{pair.Leaf}, intermediates...)
	}
	return w
}

// statusWith verifies the worker's certificate against a control plane's CA. It returns the zero status if only
// a real handshake can tell what is wrong.
func (w workerPeer) statusWith(controlPlane node, name string, usage x509.ExtKeyUsage) certificateStatus {
	roots := w.verifier.caPool(controlPlane)
	if w.chain == nil || roots == nil {
		return certificateStatus{}
	}
	if known, ok := w.statusByCA[controlPlane.Files[caFile]]; ok {
		return known
	}
	leaf, intermediates := w.chain[0], x509.NewCertPool()
	for _, certificate := range w.chain[1:] {
		intermediates.AddCert(certificate)
	}
	s := certificateStatus{algorithm: leaf.PublicKeyAlgorithm, keyBytes: len(leaf.RawSubjectPublicKeyInfo)}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, DNSName: name, CurrentTime: w.verifier.at, KeyUsages: []x509.ExtKeyUsage{usage}})
	if isExpired(err) {
		s.rejection = "expired"
	} else if err != nil {
		s.rejection = reason(err)
	}
	w.statusByCA[controlPlane.Files[caFile]] = s
	return s
}

// caPool returns a node's ca.crt as a pool, or nil if the file is damaged. Nodes with the same file share a pool.
func (r *verifier) caPool(n node) *x509.CertPool {
	pool, _ := r.caPools.Get(n.Files[caFile], func() (*x509.CertPool, error) { return n.trusted("ca") })
	return pool
}

func isExpired(err error) bool {
	invalid, ok := errors.AsType[x509.CertificateInvalidError](err)
	return ok && invalid.Reason == x509.Expired
}
