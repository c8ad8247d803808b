package fakecluster

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"example.com/bootsmith/internal/base/kube"
)

const tunnelDomain = ".tunnel.invalid"

var (
	errUnreachable = os.ErrDeadlineExceeded
	errRefused     = os.NewSyscallError("connect", syscall.ECONNREFUSED)
)

// Dial is the operator's network. It reaches machines, endpoints and each APIAddress.
// Any other address times out at once, and is neither resolved nor dialled.
func (c *Cluster) Dial(_ context.Context, network, address string) (net.Conn, error) {
	return c.DialFrom("operator", network, address)
}

// DialFrom is Dial for a client that has a name, which its Effects then carry.
func (c *Cluster) DialFrom(from, network, address string) (net.Conn, error) {
	// The lock keeps a fault from missing this connection.
	c.mu.Lock()
	defer c.mu.Unlock()
	conn, err := c.route(from, address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: tcpAddress(address), Err: err}
	}
	return conn, nil
}

func (c *Cluster) route(from, address string) (net.Conn, error) {
	if address == storeAddress {
		return c.storeListener().connect(from), nil
	}
	if other := c.otherHosts[address]; other != nil {
		return other.connect(from), nil
	}
	if c.endpoints[address] {
		return c.balance(from)
	}
	host, portText, _ := net.SplitHostPort(address) // a malformed address is no machine's
	port, _ := strconv.Atoi(portText)
	if name, isTunnel := strings.CutSuffix(host, tunnelDomain); isTunnel && c.machines[name] != nil {
		return c.machines[name].connect(from, port)
	}
	m := c.addresses[host]
	if m == nil || m.isPartitioned(port) {
		return nil, errUnreachable
	}
	conn, err := m.connect(from, port)
	if err != nil {
		return nil, err
	}
	return m.listeners[port].dialled.add(conn, address), nil
}

// connect reaches a port from inside the cluster.
func (m *Machine) connect(from string, port int) (net.Conn, error) {
	switch {
	case m.off:
		return nil, errUnreachable
	case !m.accepts(port):
		return nil, errRefused
	}
	return m.listeners[port].connect(from), nil
}

type tcpAddress string

func (tcpAddress) Network() string  { return "tcp" }
func (a tcpAddress) String() string { return string(a) }

// Endpoint makes host:port a load balancer, which takes the ready API servers in turn.
// If none is ready it takes those that listen, and if none listens it refuses.
func (c *Cluster) Endpoint(address string) { c.locked(func() { c.endpoints[address] = true }) }

// RemoveEndpoint makes the load balancer unreachable for new connections.
func (c *Cluster) RemoveEndpoint(address string) { c.locked(func() { delete(c.endpoints, address) }) }

func (c *Cluster) balance(from string) (net.Conn, error) {
	var ready, listening []*Machine
	for _, m := range c.apiServers {
		if m.apiServerReady() {
			ready = append(ready, m)
		} else if m.accepts(kube.APIPort) {
			listening = append(listening, m)
		}
	}
	backends := ready
	if len(backends) == 0 {
		backends = listening
	}
	if len(backends) == 0 {
		return nil, errRefused
	}
	backend := backends[c.balanced%len(backends)]
	c.balanced++
	return backend.connect(from, kube.APIPort)
}

// ProxyURL returns the URL of an HTTP CONNECT proxy on loopback, which connects through Dial.
// It lets another process reach the fake, and does not work in virtual time.
func (c *Cluster) ProxyURL() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.proxy == nil {
		c.proxy = httptest.NewServer(http.HandlerFunc(c.serveProxy))
	}
	return c.proxy.URL
}

// ProxyRequests lists each host:port that the proxy was asked to connect to.
func (c *Cluster) ProxyRequests() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.proxyTargets)
}

func (c *Cluster) serveProxy(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "this proxy takes only CONNECT", http.StatusMethodNotAllowed)
		return
	}
	c.locked(func() { c.proxyTargets = append(c.proxyTargets, r.Host) })
	target, err := c.Dial(r.Context(), "tcp", r.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = target.Close() }()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n") // splice notices a client that has left
	splice(client, target)
}
