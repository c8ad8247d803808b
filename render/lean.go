package render

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

var (
	apiLeaves  = []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client"}
	etcdLeaves = []string{"apiserver-etcd-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client"}
)

// missingLeaves lists what leaveToKubeadm has taken out, if anything.
func missingLeaves(credentials pki.Credentials) (names []string) {
	for _, group := range [][]string{apiLeaves, etcdLeaves} {
		if credentials.Files[group[0]+".crt"] == "" {
			names = append(names, group...)
		}
	}
	return names
}

// leaveToKubeadm takes out of a control plane's credentials the certificates
// that kubeadm can issue at boot, from the CAs' keys that stay. It is the last
// way to fit a cloud's user data: keys hardly compress.
func (r *Renderer) leaveToKubeadm(credentials *pki.Credentials, node cluster.Node) error {
	names := apiLeaves
	// kubeadm issues these only for an etcd of its own, and puts no DNS address in them.
	if r.topology.Stacked() && topology.IsIP(node.Address) {
		names = slices.Concat(apiLeaves, etcdLeaves)
		block, _ := pem.Decode([]byte(credentials.Files["kubelet-server.crt"]))
		if block == nil {
			return errors.New("the state has no kubelet-server certificate for " + node.Name)
		}
		// What stays lasts as long as the CA.
		kept, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		credentials.NotBefore, credentials.NotAfter = kept.NotBefore, kept.NotAfter
	}
	for _, name := range names {
		delete(credentials.Files, name+".crt")
		delete(credentials.Files, name+".key")
	}
	return nil
}
