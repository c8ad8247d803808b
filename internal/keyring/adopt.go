package keyring

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/topology"
)

// adoption records a cluster that kubeadm made without bootsmith.
type adoption struct {
	// Members are its control planes and etcd members, which get no config.
	Members []string `json:"members"`
	// APINames are those in an API server's certificate.
	APINames []string `json:"apiNames"`
}

// Adopted says whether another tool made the cluster, so that only workers can be added to it.
func (s *State) Adopted() bool { return s.Adoption != nil }

// Renders says whether the node gets a config. In an adopted cluster, only plain workers do.
func (s *State) Renders(node cluster.Node) bool {
	return !s.Adopted() || !isControlPlane(node) && !node.Has(cluster.RoleEtcd)
}

// Adopt takes the CA of a kubeadm cluster from PEM files, by their paths under
// /etc/kubernetes/pki. It keeps no other key. The state must be empty, or have
// adopted this CA before: then it only learns today's control planes.
func (s *State) Adopt(c *cluster.Cluster, files map[string]string, now time.Time) error {
	if files["ca.crt"] != "" && files["ca.key"] == "" {
		return errors.New("there is ca.crt, but no ca.key\n  Copy the folder from a control plane, as root. A cluster whose CA is kept elsewhere cannot sign for new kubelets")
	}
	pair, err := checkedPair(files, clusterCA, nil)
	if err != nil {
		return err
	}
	ca, err := newIssuer(pair)
	if err != nil {
		return fmt.Errorf("the CA: %w", err)
	}
	if !now.Before(ca.certificate.NotAfter) {
		return fmt.Errorf("the CA expired on %s\n  Check this machine's clock, and that the copy is a recent one", date(ca.certificate.NotAfter))
	}
	if s.issuers != nil && (!s.Adopted() || !ca.certificate.Equal(s.issuers[clusterCA].certificate)) {
		return errors.New("there is already a state, with other keys\n  Adopt the cluster in a folder of its own, before any render")
	}
	server, err := parseCertificate(files["apiserver.crt"])
	if err != nil || server.CheckSignatureFrom(ca.certificate) != nil {
		return errors.New("apiserver.crt is missing, or is not from this CA\n  Copy the whole folder: that file tells by which names workers may dial the API")
	}
	if s.issuers == nil {
		s.contents = contents{Cluster: c.Name, Authorities: map[string]keyPair{clusterCA: pair}, Nodes: map[string]nodeState{}, Founding: founding{Running: true}}
		s.issuers = map[string]issuer{clusterCA: ca}
	}
	s.sealTo(c)
	s.Adoption = &adoption{APINames: hostsIn(server)}
	for _, node := range c.Nodes {
		if !s.Renders(node) {
			s.Adoption.Members = append(s.Adoption.Members, node.Name)
		}
	}
	return s.checkAdopted(c)
}

// checkedPair is a certificate with its own key. With no issuer, it must be a CA.
func checkedPair(files map[string]string, name string, issuer *x509.Certificate) (keyPair, error) {
	const fix = "\n  Copy the whole of /etc/kubernetes/pki from one control plane, as root"
	pair := keyPair{Certificate: files[name+".crt"], Key: files[name+".key"]}
	if pair.Certificate == "" || pair.Key == "" {
		return keyPair{}, fmt.Errorf("%s.crt or %[1]s.key is missing"+fix, name)
	}
	// The library's own errors could quote a key.
	parsed, err := tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
	switch {
	case err != nil:
		return keyPair{}, fmt.Errorf("%s.key is not the key of %[1]s.crt, or one of them is damaged or encrypted"+fix, name)
	case issuer == nil && !parsed.Leaf.IsCA:
		return keyPair{}, fmt.Errorf("%s.crt is not a CA's certificate"+fix, name)
	case issuer != nil && parsed.Leaf.CheckSignatureFrom(issuer) != nil:
		return keyPair{}, fmt.Errorf("%s.crt is from another CA"+fix, name)
	}
	// Only the certificates, as every worker gets this file.
	pair.Certificate = ""
	for _, der := range parsed.Certificate {
		pair.Certificate += encodePEM("CERTIFICATE", der)
	}
	return pair, nil
}

// APIHost is the name or address by which workers of an adopted cluster dial
// its API: the endpoint, or else a control plane. It is "" if the API server's
// certificate has none of them, and for any other cluster.
func (s *State) APIHost(c *cluster.Cluster) string {
	hosts := topology.Distinct([]string{c.Endpoint.Host, c.Endpoint.VIP})
	if len(hosts) == 0 {
		hosts = topology.Addresses(topology.Of(c).ControlPlanes)
	}
	if i := slices.IndexFunc(hosts, s.servesAs); i >= 0 {
		return hosts[i]
	}
	return ""
}

func (s *State) servesAs(host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	return s.Adopted() && (slices.Contains(s.Adoption.APINames, host) || !topology.IsIP(host) && slices.Contains(s.Adoption.APINames, "*."+domain))
}

// checkAdopted holds cluster.yaml to what the adopted cluster's files show.
func (s *State) checkAdopted(c *cluster.Cluster) error {
	const again = "run `bootsmith adopt` again with a new copy"
	var problems cluster.Problems
	for i, node := range c.Nodes {
		if !s.Renders(node) && !slices.Contains(s.Adoption.Members, node.Name) {
			problems = append(problems, c.ProblemAt(node.Name+" is a new control plane or etcd member, but an adopted cluster takes only workers",
				"Make it a worker. If the cluster's own installer has added it, "+again+".", "nodes", i, "roles"))
		}
	}
	names := strings.Join(s.Adoption.APINames, ", ")
	if s.APIHost(c) == "" {
		problems = append(problems, c.ProblemAt("workers would not trust the API, as its certificate names neither the endpoint nor, without one, a control plane's address",
			"Set endpoint.host to a name that it has ("+names+"), or "+again+".", "endpoint", "host"))
	}
	if !s.servesAs(kube.APIAddress(c.Network.Services[0])) {
		problems = append(problems, c.ProblemAt("the cluster's service range is not "+c.Network.Services[0],
			"Give the real one. Its first address is among these: "+names+".", "network", "services"))
	}
	if !s.servesAs("kubernetes.default.svc." + c.Network.DNSDomain) {
		problems = append(problems, c.ProblemAt("the cluster's DNS domain is not "+c.Network.DNSDomain,
			"Give what follows kubernetes.default.svc. among these: "+names+".", "network", "dnsDomain"))
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

var errAdopted = errors.New("this cluster was adopted, so bootsmith cannot found it or make its control planes and etcd members\n  Use the tool that made it, or start a new cluster in another folder")
