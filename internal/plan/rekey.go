package plan

import (
	"bytes"
	"encoding/base64"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodespec"
)

const (
	spareKubeconfig  = "/etc/kubernetes/bootstrap-kubelet.conf"
	endOfCertificate = "-----END CERTIFICATE-----\n"
)

// kubeadmLeaves has, for each certificate that kubeadm can renew, the file of its CA.
var kubeadmLeaves = map[string]string{
	"apiserver": "ca", "apiserver-kubelet-client": "ca", "front-proxy-client": "front-proxy-ca",
	"apiserver-etcd-client": "etcd/ca", "etcd/server": "etcd/ca", "etcd/peer": "etcd/ca", "etcd/healthcheck-client": "etcd/ca",
}

// A client is a kubeconfig, or the kubelet's certificate, without its key. Each field is PEM, or empty.
type client struct{ trusted, certificate string }

// A rekeying is what a node must do for the certificates that it has made itself to agree with the config's CAs.
type rekeying struct {
	// renew has the names that `kubeadm certs renew` takes.
	renew []string
	// rewritten lists the files that the node changes, which the switch must keep copies of.
	rewritten []string
	kubelet   bool
}

func (c *Comparison) hasRotatedKeys() bool { return c.Spec.Topology.KeyEpoch > 0 }

// NeedsClients reports whether TakeClients must be called.
func (c *Comparison) NeedsClients() bool {
	return c.hasRotatedKeys() && !c.switching && !c.bootstrapping
}

// TakeClients takes the output of `keys.sh clients`.
func (c *Comparison) TakeClients(output string) {
	decode := func(text string) string {
		decoded, _ := base64.StdEncoding.DecodeString(text) // - stands for none
		return string(decoded)
	}
	c.clients = map[string]client{}
	for line := range strings.Lines(output) {
		if fields := strings.Fields(line); len(fields) == 3 {
			c.clients[fields[0]] = client{decode(fields[1]), decode(fields[2])}
		}
	}
}

// isFromAnotherCA reports whether a certificate was issued by any but the first CA of a bundle.
func isFromAnotherCA(certificate, bundle string) bool {
	leaf, ca := kube.FirstCertificate(certificate), kube.FirstCertificate(bundle)
	return leaf != nil && ca != nil && !bytes.Equal(leaf.RawIssuer, ca.RawSubject)
}

// sharesACA reports whether the node is at most one pass of a rotation away from its config.
func (c *Comparison) sharesACA() bool {
	return slices.ContainsFunc(strings.SplitAfter(c.want[nodespec.ClusterCA].Content, endOfCertificate), func(ca string) bool {
		return ca != "" && strings.Contains(c.text[nodespec.ClusterCA], ca)
	})
}

func (c *Comparison) addRekeying(d *difference) {
	r := &d.rekey
	for _, name := range slices.Sorted(maps.Keys(kubeadmLeaves)) {
		certificate := kube.PKIDir + name + ".crt"
		had := c.text[certificate]
		if _, replaced := d.put[certificate]; replaced || had == "" || !c.isControlPlane() || d.reissue && name == "apiserver" {
			continue
		}
		_, chain, _ := strings.Cut(had, endOfCertificate)
		if isFromAnotherCA(had, c.want[kube.PKIDir+kubeadmLeaves[name]+".crt"].Content) {
			r.renew = append(r.renew, strings.Replace(name, "/", "-", 1))
			r.rewritten = append(r.rewritten, certificate, keyOf(certificate))
		} else if slices.Contains(kube.CrossSignedLeaves(), name+".crt") && chain != c.want[kube.PKIDir+kube.CrossSignedCertificate].Content {
			r.rewritten = append(r.rewritten, certificate)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(c.clients)) {
		had := c.clients[file]
		switch outdated := isFromAnotherCA(had.certificate, c.want[nodespec.ClusterCA].Content); {
		case file == spareKubeconfig:
			// renew.sh makes it again.
			if _, changesCA := d.put[nodespec.ClusterCA]; outdated || changesCA {
				d.drop = append(d.drop, file)
			}
		case file == nodespec.ServingCertificate:
			// The kubelet requests another as it restarts.
			if outdated {
				d.drop = append(d.drop, file)
			}
		case file == nodespec.KubeletCertificate:
			if r.kubelet = outdated; outdated {
				r.rewritten = append(r.rewritten, file)
			}
		case outdated && file != nodespec.KubeletKubeconfig:
			r.renew, r.rewritten = append(r.renew, path.Base(file)), append(r.rewritten, file)
		case had.trusted != "" && had.trusted != c.want[nodespec.ClusterCA].Content:
			r.rewritten = append(r.rewritten, file)
		}
	}
	for _, name := range []string{kube.SignerCertificate, kube.CrossSignedCertificate} {
		if file := kube.PKIDir + name; c.has(file) && c.want[file].Content == "" {
			d.drop = append(d.drop, file)
		}
	}
}
