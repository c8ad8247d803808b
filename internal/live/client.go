// Package live looks at and changes a running cluster: through its API, its
// etcd members and the status ports of nodes that have not joined yet.
package live

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/topology"
)

// How long to wait for a machine that may be off, and for one that has answered.
const (
	probeTimeout   = 3 * time.Second
	requestTimeout = time.Minute
)

// A Client is an administrator of one cluster.
type Client struct {
	topology *topology.Topology
	servers  []string // that may answer
	server   string   // that last did
	outside  bool     // whether the nodes' own addresses may be out of reach
	apiTLS   *tls.Config
	etcdTLS  *tls.Config
	api      *http.Client
	etcd     *http.Client
}

// New makes a client with certificates of its own. If server is not empty, it is the API's URL.
func New(c *cluster.Cluster, state *keyring.State, server string, now time.Time, lifetime time.Duration) (*Client, error) {
	admin, err := state.Admin(c, now, lifetime)
	if err != nil {
		return nil, err
	}
	t := topology.Of(c)
	t.Adopted = state.Adopted()
	client := &Client{topology: t, servers: []string{server}, outside: server != ""}
	if server == "" {
		client.servers = []string{t.ExternalURL()}
		for _, node := range t.ControlPlanes {
			client.servers = topology.Distinct(client.servers, []string{directURL(node)})
		}
	}
	// Every API server, and every etcd member, has these names in its certificate.
	if client.apiTLS, err = tlsConfig(admin, "", "kubernetes"); err != nil {
		return nil, err
	}
	client.api = &http.Client{Transport: &http.Transport{TLSClientConfig: client.apiTLS, Proxy: http.ProxyFromEnvironment}}
	if t.Adopted {
		return client, nil
	}
	client.etcdTLS, err = tlsConfig(admin, "etcd/", "localhost")
	client.etcd = &http.Client{Transport: &http.Transport{TLSClientConfig: client.etcdTLS, DialContext: client.dialEtcd, DisableKeepAlives: true}}
	return client, err
}

func tlsConfig(admin keyring.Credentials, dir, serverName string) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(admin.Files[dir+"admin.crt"]), []byte(admin.Files[dir+"admin.key"]))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(admin.Files[dir+"ca.crt"]))
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: serverName}, err
}

// Connect finds an API server that is ready, keeping to the last one while it is.
func (c *Client) Connect(ctx context.Context) error {
	if c.server != "" && c.askReady(ctx, c.server) == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		server string
		err    error
	}
	answers := make(chan answer, len(c.servers))
	for _, server := range c.servers {
		go func() { answers <- answer{server, c.askReady(ctx, server)} }()
	}
	var reasons []string
	for range c.servers {
		a := <-answers
		if a.err == nil {
			c.server = a.server
			return nil
		}
		reasons = append(reasons, a.server+": "+brief(a.err))
	}
	slices.Sort(reasons)
	c.server = ""
	return errors.New(strings.Join(reasons, "; "))
}

// brief is the last, and most telling, part of a network error.
func brief(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer"
	}
	if refusal, ok := errors.AsType[*httpError](err); ok {
		return fmt.Sprintf("not ready (HTTP %d)", refusal.status)
	}
	text := err.Error()
	return strings.TrimSpace(text[strings.LastIndex(text, ": ")+1:])
}

type httpError struct {
	status  int
	message string
}

func (e *httpError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.status, e.message) }

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*httpError](err)
	return ok && refusal.status == status
}

// call sends and receives JSON, and returns the time by the server's clock.
func call(ctx context.Context, client *http.Client, method, url, contentType string, in, out any) (time.Time, error) {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return time.Time{}, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, &body)
	if err != nil {
		return time.Time{}, err
	}
	request.Header.Set("Content-Type", cmp.Or(contentType, "application/json"))
	response, err := client.Do(request)
	if err != nil {
		return time.Time{}, err
	}
	defer func() { _ = response.Body.Close() }()
	serverTime, _ := http.ParseTime(response.Header.Get("Date")) // zero if there is none
	if response.StatusCode < 300 && out != nil {
		return serverTime, json.NewDecoder(response.Body).Decode(out)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if response.StatusCode < 300 {
		return serverTime, err
	}
	var status struct{ Message string } // the API and etcd both answer so
	_ = json.Unmarshal(text, &status)
	return serverTime, &httpError{response.StatusCode, cmp.Or(status.Message, http.StatusText(response.StatusCode))}
}

// request calls the API server that Connect found.
func (c *Client) request(ctx context.Context, method, path, contentType string, in, out any) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return call(ctx, c.api, method, c.server+path, contentType, in, out)
}

func (c *Client) get(ctx context.Context, path string, out any) error {
	_, err := c.request(ctx, http.MethodGet, path, "", nil, out)
	return err
}

func (c *Client) merge(ctx context.Context, path string, patch any) error {
	_, err := c.request(ctx, http.MethodPatch, path, "application/merge-patch+json", patch, nil)
	return err
}

// apply makes an object, or puts its fields back.
func (c *Client) apply(ctx context.Context, collection string, object meta.Object) error {
	_, err := c.request(ctx, http.MethodPatch, collection+"/"+object.GetName()+"?fieldManager=bootsmith&force=true", "application/apply-patch+yaml", object, nil)
	return err
}
