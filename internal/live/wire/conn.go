// Package wire holds the connections to a running cluster: to its API servers, its etcd members and its helper pods.
// They can change anything, so only package live, which reads, and package rollout, which has the gate, may import it.
package wire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"k8s.io/client-go/rest"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// How long to wait for a machine that may be off, and for one that has answered.
const (
	ProbeTimeout   = 3 * time.Second
	RequestTimeout = time.Minute
)

// A Dialer opens a TCP connection, as net.Dialer's DialContext does.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// A Network leads to the machines. Its zero value is the system's.
type Network struct {
	Dial Dialer
	// WrapTransport is rest.Config's. Only it can redirect exec and port-forward, which ignore Dial.
	WrapTransport func(http.RoundTripper) http.RoundTripper
}

// Options say how a Conn reaches the cluster.
type Options struct {
	// Server is the API server's URL, for an operator who cannot reach the nodes' own addresses.
	Server string
	// The client's certificates are valid from Now, for Lifetime.
	Now      time.Time
	Lifetime time.Duration
	Network
	// BeforeChange, if it is not nil, is called just before each request that may change something, and can stop it.
	BeforeChange func(context.Context) error
	// Progress, if it is not nil, is told why a call is taking long.
	Progress func(message string)
}

// A Conn talks to one cluster with admin rights.
type Conn struct {
	options  Options
	topology *topology.Topology
	// candidates are the URLs at which an API server may answer, and found holds the one that Connect found.
	candidates []string
	found      atomic.Value
	restConfig *rest.Config
	apiServers map[string]*rest.RESTClient // by URL
	api, etcd  *http.Client
	// resources holds the meta.APIResourceList of each API group version that Locate has asked for.
	resources sync.Map
	// clockOffset is how far the API server's clock is ahead of this machine's, in nanoseconds.
	clockOffset atomic.Int64
}

// New issues short-lived admin certificates, and returns a Conn that uses them.
func New(c *cluster.Cluster, state *pki.State, options Options) (*Conn, error) {
	admin, err := state.Admin(c, options.Now, options.Lifetime)
	if err != nil {
		return nil, err
	}
	if options.Dial == nil {
		options.Dial = (&net.Dialer{Timeout: RequestTimeout}).DialContext
	}
	t := topology.Of(c)
	t.Adopted = lifecycle.Of(state).Adopted()
	client := &Conn{options: options, topology: t, candidates: []string{options.Server}}
	var direct []string
	for _, node := range t.ControlPlanes {
		direct = append(direct, DirectURL(node))
	}
	if options.Server == "" {
		client.candidates = topology.Distinct([]string{t.ExternalURL()}, direct)
	}
	if err := client.initAPI(admin, topology.Distinct(client.candidates, direct)); err != nil || t.Adopted {
		return client, err
	}
	pair, err := tls.X509KeyPair([]byte(admin.Files["etcd/admin.crt"]), []byte(admin.Files["etcd/admin.key"]))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(admin.Files["etcd/ca.crt"]))
	// Every etcd member has this name in its certificate.
	etcdTLS := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: "localhost"}
	// A survey asks each member twice, and a wait surveys every second.
	client.etcd = &http.Client{Transport: &http.Transport{TLSClientConfig: etcdTLS, DialContext: client.dialEtcd, IdleConnTimeout: 2 * time.Second}}
	return client, err
}

// HasServerOverride reports whether Options.Server is set, in which case the nodes' own addresses may be unreachable.
func (c *Conn) HasServerOverride() bool { return c.options.Server != "" }

// Progress says why a call is taking long.
func (c *Conn) Progress(format string, args ...any) {
	if c.options.Progress != nil {
		c.options.Progress(fmt.Sprintf(format, args...))
	}
}

// LeasesPath is the collection of the Lease that BeforeChange guards, whose own requests are exempt.
const LeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"

func (c *Conn) beforeChange(ctx context.Context) error {
	if c.options.BeforeChange == nil {
		return nil
	}
	return c.options.BeforeChange(ctx)
}

// DialNode opens a connection to a machine that may be off.
func (c *Conn) DialNode(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	return c.options.Dial(ctx, "tcp", address)
}

// Connect finds a ready API server. It keeps the previous one for as long as that is ready.
func (c *Conn) Connect(ctx context.Context) error {
	if server := c.Server(); server != "" && c.AskReady(ctx, server) == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		server string
		err    error
	}
	answers := make(chan answer, len(c.candidates))
	for _, server := range c.candidates {
		go func() { answers <- answer{server, c.AskReady(ctx, server)} }()
	}
	var reasons []string
	for range c.candidates {
		a := <-answers
		if a.err == nil {
			c.found.Store(a.server)
			return nil
		}
		reasons = append(reasons, a.server+": "+ShortReason(a.err))
	}
	slices.Sort(reasons)
	return errors.New(strings.Join(reasons, "; "))
}

// ShortReason returns the last part of a network error, which is the part that names the cause.
func ShortReason(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer"
	}
	if status := HTTPStatus(err); status != 0 {
		return fmt.Sprintf("not ready (HTTP %d)", status)
	}
	text := err.Error()
	return Printable(text[strings.LastIndex(text, ": ")+1:])
}

// DirectURL returns the URL of a control plane's own API server.
func DirectURL(node cluster.Node) string { return topology.URL(node.Address, kube.APIPort) }

// AskReady calls /readyz. It retries a 429 with a new timeout, because a server that throttles is up and worth waiting for.
func (c *Conn) AskReady(ctx context.Context, server string) error {
	const throttledTries = 10
	for try := 1; ; try++ {
		probe, cancel := context.WithTimeout(ctx, ProbeTimeout)
		err := c.apiServers[server].Get().AbsPath("/readyz").MaxRetries(0).Do(probe).Error()
		cancel()
		if HTTPStatus(err) != http.StatusTooManyRequests || try == throttledTries || parallel.Sleep(ctx, time.Second) != nil {
			return err
		}
	}
}

// Printable makes text from the network safe for a terminal.
func Printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }), " ")
}

func (c *Conn) Topology() *topology.Topology { return c.topology }

// Endpoint returns the URL that is tried first.
func (c *Conn) Endpoint() string { return c.candidates[0] }

// Now returns the time by the API server's clock.
func (c *Conn) Now() time.Time { return time.Now().Add(time.Duration(c.clockOffset.Load())) }
