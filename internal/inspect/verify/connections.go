package verify

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"slices"
	"strings"

	"github.com/cloudflare/cfssl/helpers"
	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
)

// A tlsPeer is one side of a connection: the certificate that it presents, and the CA that it trusts.
type tlsPeer struct {
	node
	component, certificate, ca string
}

func (n node) apiServer() tlsPeer { return tlsPeer{n, "API server", "apiserver", "ca"} }

func (n node) kubeletClient() tlsPeer {
	return tlsPeer{n, "API server", "apiserver-kubelet-client", "ca"}
}

// checkConnections tries every connection that the node makes, and every connection to its kubelet.
func (r *verifier) checkConnections(n node) {
	address := n.Setting("ADDRESS")
	if n.Has(cluster.RoleControlPlane) {
		// kubeadm issues the components' own certificates at boot, from the CA's key.
		for _, name := range slices.Concat([]string{address, "kubernetes.default.svc"}, strings.Fields(n.Setting("API_NAME")), r.manifest.APINames) {
			r.checkHandshake(tlsPeer{n, "kubelet, pods and operators", issuedAtBoot, "ca"}, n.apiServer(), strings.Replace(name, "*", "any", 1))
		}
		if n.hasFile(kubeVIPManifest) {
			r.checkHandshake(tlsPeer{n, "kube-vip", "kube-vip", "ca"}, n.apiServer(), "kubernetes")
		}
		for _, other := range r.controlPlanes {
			r.checkHandshake(tlsPeer{n, "pods", issuedAtBoot, "ca"}, other.apiServer(), "kubernetes.default.svc")
			r.checkHandshake(tlsPeer{n, "API server", "front-proxy-client", "front-proxy-ca"}, tlsPeer{other, "extension API servers", issuedAtBoot, "front-proxy-ca"}, "extension")
		}
		r.dialEtcd(tlsPeer{n, "API server", "apiserver-etcd-client", "etcd/ca"}, "etcd/server")
	}
	if n.Has(cluster.RoleEtcd) {
		r.dialEtcd(tlsPeer{n, "etcd", "etcd/peer", "etcd/ca"}, "etcd/peer")
		r.dialEtcd(tlsPeer{n, "bootstrap", "etcd/peer", "etcd/ca"}, "etcd/server")
		for _, certificate := range []string{"etcd/server", "etcd/healthcheck-client"} {
			r.checkHandshake(tlsPeer{n, "local etcd clients", certificate, "etcd/ca"}, tlsPeer{n, "etcd", "etcd/server", "etcd/ca"}, "127.0.0.1")
		}
	}
	if n.runsKubeadmJoin() {
		r.checkWorker(n)
	} else if address != "" && n.Has(cluster.RoleControlPlane) {
		for _, controlPlane := range r.controlPlanes {
			r.checkHandshake(controlPlane.kubeletClient(), tlsPeer{n, "kubelet", "kubelet-server", "ca"}, n.kubeletHost(r.manifest.APINames))
		}
	}
}

// dialEtcd dials each member by the address that this node has for it.
func (r *verifier) dialEtcd(client tlsPeer, certificate string) {
	known := strings.Fields(client.Setting("ETCD_MEMBERS"))
	for _, member := range r.members {
		address := member.Setting("ADDRESS")
		if !slices.Contains(known, address) {
			r.fail(client.name, "its config does not list the etcd member %s, at %s", member.name, address)
		}
		r.checkHandshake(client, tlsPeer{member, "etcd", certificate, "etcd/ca"}, address)
	}
	if client.Has(cluster.RoleEtcd) && client.certificate == "apiserver-etcd-client" {
		r.checkHandshake(client, tlsPeer{client.node, "etcd", certificate, "etcd/ca"}, "127.0.0.1")
	}
}

func (r *verifier) enrolHost(n node) string {
	kubeconfig := n.Files[kubeadm.EnrolKubeconfig]
	server, _ := r.enrolServers.Get(kubeconfig, func() (*url.URL, error) {
		var config struct {
			Clusters []struct{ Cluster struct{ Server string } }
		}
		if err := yaml.Unmarshal([]byte(kubeconfig), &config); err != nil || len(config.Clusters) == 0 {
			return nil, err
		}
		return url.Parse(config.Clusters[0].Cluster.Server)
	})
	if server == nil {
		return n.Setting("API_NAME")
	}
	return server.Hostname()
}

// kubeletHost returns the host at which the API server reaches the kubelet. It is never one of the API's names,
// which a worker's certificate must not include.
func (n node) kubeletHost(apiNames []string) string {
	if address := n.Setting("ADDRESS"); !slices.Contains(apiNames, address) {
		return address
	}
	return n.name
}

// checkKeyPairs checks each certificate's key and dates. It returns the pairs that match, by their names.
func (r *verifier) checkKeyPairs(n node) map[string]tls.Certificate {
	pairs := map[string]tls.Certificate{}
	for file, key := range n.Keys() {
		name, isKey := strings.CutSuffix(file, ".key")
		certificate := n.Files[kube.PKIDir+name+".crt"]
		if isKey && certificate != "" {
			if pair, err := tls.X509KeyPair([]byte(certificate), []byte(key)); err != nil {
				r.fail(n.name, "%s.key is not the key of %[1]s.crt", name)
			} else {
				pairs[name] = pair
			}
		}
		if parsed := n.Certificate(kube.PKIDir + file); parsed != nil && r.at.After(parsed.NotAfter) {
			r.fail(n.name, "%s expired on %s", file, words.Date(parsed.NotAfter))
		} else if parsed != nil && r.at.Before(parsed.NotBefore) {
			r.fail(n.name, "%s is not valid until %s", file, words.Date(parsed.NotBefore))
		}
	}
	return pairs
}

func (r *verifier) checkSharedSecrets(n node) {
	if !n.Has(cluster.RoleControlPlane) {
		return
	}
	if !isKeyPair(n.Files[kube.PKIDir+"sa.key"], n.Files[kube.PKIDir+"sa.pub"]) {
		r.fail(n.name, "sa.key is not the key of sa.pub, so pods' tokens would be refused")
	}
	for file, loss := range map[string]string{"sa.pub": "tokens", "encryption.yaml": "Secrets"} {
		if first := r.controlPlanes[0]; n.Files[kube.PKIDir+file] == "" {
			r.fail(n.name, "its config lacks %s", file)
		} else if n.Files[kube.PKIDir+file] != first.Files[kube.PKIDir+file] {
			r.fail(n.name, "%s is not the same as %s's, so they could not read each other's %s", file, first.name, loss)
		}
	}
}

func isKeyPair(private, public string) bool {
	key, err := helpers.ParsePrivateKeyPEM([]byte(private))
	block, _ := pem.Decode([]byte(public))
	if err != nil || block == nil {
		return false
	}
	other, err := x509.ParsePKIXPublicKey(block.Bytes)
	own, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return err == nil && ok && own.Equal(other)
}
