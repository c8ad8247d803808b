package fakecluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	kubeadmConfig     = "/etc/bootsmith/kubeadm.yaml"
)

// A nodeConfig is what the fake takes from a rendered config. A switch changes what readFiles sets.
type nodeConfig struct {
	raw        []byte
	pki        map[string]string // by path under /etc/kubernetes/pki
	name       string
	address    string
	version    string // of Kubernetes, without the v
	etcdTag    string
	generation int
	keyEpoch   int
	settings   unpack.Files // only node.env

	runsAPIServer, runsEtcd, runsKubelet bool

	// The kubelet sets labels whenever it creates its Node. Only the first boot sets adminLabels.
	labels, adminLabels map[string]string
	taints              []corev1.Taint

	clusterConfiguration string
	certSANs             []string
	etcdServers          []string
	localEtcd            bool // whether the API server uses only the member beside it
	localAPIServer       bool // whether the kubelet uses only the API server beside it
}

// A kubeadmDocument has the fields that matter from all of kubeadm's kinds.
type kubeadmDocument struct {
	Kind             string
	NodeRegistration struct {
		Taints           []corev1.Taint
		KubeletExtraArgs []kube.Arg
	}
	APIServer struct{ CertSANs []string }
	Etcd      struct{ External *struct{ Endpoints []string } }
}

func parseConfig(raw []byte) (nodeConfig, unpack.Machine, error) {
	image, err := unpack.Config(raw)
	if err != nil {
		return nodeConfig{}, image, err
	}
	config := nodeConfig{
		raw:           slices.Clone(raw),
		name:          image.Node(),
		address:       image.Setting("ADDRESS"),
		runsAPIServer: image.Has(cluster.RoleControlPlane),
		runsEtcd:      image.Has(cluster.RoleEtcd),
		runsKubelet:   image.Has(cluster.RoleControlPlane) || image.Has(cluster.RoleWorker),
		labels:        map[string]string{},
		adminLabels:   map[string]string{},
	}
	if config.name == "" {
		return config, image, errors.New("the config names no node")
	}
	_, config.generation, _ = kube.ParseRevocation(image.Setting("REVOCATION"))
	if config.runsAPIServer {
		config.adminLabels[controlPlaneLabel] = ""
		config.localAPIServer = image.Setting("API_TARGETS") == config.address
	}
	addLabels(config.adminLabels, strings.Fields(image.Setting("ADMIN_LABELS")))
	return config, image, config.readFiles(image.Files)
}

func (n *nodeConfig) readFiles(files unpack.Files) error {
	n.settings, n.pki = unpack.Files{unpack.NodeEnv: files[unpack.NodeEnv]}, files.Keys()
	n.version, n.etcdTag = files.Setting("KUBERNETES_VERSION"), files.Setting("ETCD_TAG")
	n.keyEpoch, _ = strconv.Atoi(files.Setting("KEY_EPOCH")) // it is not set before the first rotation
	return n.readKubeadm(files[kubeadmConfig])
}

// list returns the words of a setting in node.env.
func (n *nodeConfig) list(name string) []string { return strings.Fields(n.settings.Setting(name)) }

// kubeadmAsJSON spares the YAML parser the documents that each boot and each switch has again.
var kubeadmAsJSON = cache.Cache[[]byte]{Size: func(data []byte) int { return len(data) }}

func parseKubeadm(text string) (document kubeadmDocument, err error) {
	data, err := kubeadmAsJSON.Get(text, func() ([]byte, error) { return yaml.YAMLToJSON([]byte(text)) })
	if err == nil {
		err = json.Unmarshal(data, &document)
	}
	return document, err
}

func (n *nodeConfig) readKubeadm(documents string) error {
	for text := range strings.SplitSeq(documents, "\n---\n") {
		document, err := parseKubeadm(text)
		if err != nil {
			return fmt.Errorf("reading kubeadm.yaml: %w", err)
		}
		switch document.Kind {
		case "ClusterConfiguration":
			n.clusterConfiguration = text + "\n"
			n.certSANs = document.APIServer.CertSANs
			n.localEtcd, n.etcdServers = document.Etcd.External == nil, []string{"https://127.0.0.1:2379"}
			if !n.localEtcd {
				n.etcdServers = document.Etcd.External.Endpoints
			}
		case "InitConfiguration", "JoinConfiguration":
			n.taints = document.NodeRegistration.Taints
			for _, arg := range document.NodeRegistration.KubeletExtraArgs {
				if arg.Name == "node-labels" {
					addLabels(n.labels, strings.Split(arg.Value, ","))
				}
			}
		}
	}
	return nil
}

func addLabels(labels map[string]string, pairs []string) {
	for _, pair := range pairs {
		if key, value, ok := strings.Cut(pair, "="); ok {
			labels[key] = value
		}
	}
}

// serverTLS serves the named certificate, and trusts clients of the named CA.
func (n *nodeConfig) serverTLS(leaf, ca string, clientAuth tls.ClientAuthType) (*tls.Config, error) {
	pair, err := n.keyPair(leaf)
	if n.pki[leaf+".crt"] == "" {
		pair, err = n.issue(ca)
	}
	if err != nil {
		return nil, fmt.Errorf("loading the certificate %s: %w", leaf, err)
	}
	clientCAs := x509.NewCertPool()
	clientCAs.AppendCertsFromPEM([]byte(n.pki[ca+".crt"]))
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientCAs: clientCAs, ClientAuth: clientAuth,
		CurvePreferences: []tls.CurveID{tls.X25519}, // the cheapest, as handshakes are most of a test's work
	}, nil
}

func (n *nodeConfig) keyPair(name string) (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(n.pki[name+".crt"]), []byte(n.pki[name+".key"]))
}

// issue stands in for kubeadm, which issues the certificates that did not fit into a cloud's user data.
func (n *nodeConfig) issue(ca string) (tls.Certificate, error) {
	issuer, err := n.keyPair(ca)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: n.name},
		NotBefore:   issuer.Leaf.NotBefore,
		NotAfter:    time.Now().AddDate(1, 0, 0),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range append([]string{n.name, n.address, "kubernetes", "localhost"}, n.certSANs...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
