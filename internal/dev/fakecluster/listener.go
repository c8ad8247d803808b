package fakecluster

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
)

// A listener is one port of a machine. It stays open while the service is down.
type listener struct {
	machine  *Machine
	port     int
	tls      atomic.Pointer[tls.Config]
	backlog  chan net.Conn
	verified sync.Map
	closed   chan struct{} // the cluster's
	accepted connSet       // the server's end of every connection
	dialled  connSet       // the operator's end of those made to the machine's own address
}

func (m *Machine) listen(port int) *listener {
	l := &listener{machine: m, port: port, backlog: make(chan net.Conn), closed: m.cluster.closed}
	m.listeners[port] = l
	return l
}

// connect returns the client's end of a new connection.
func (l *listener) connect(from string) net.Conn {
	client, server := newConnection()
	server = l.accepted.add(server, from)
	if l.machine.hangs(l.port) {
		go func() {
			_, _ = io.Copy(io.Discard, server)
			_ = server.Close()
		}()
		return client
	}
	select {
	case l.backlog <- server:
	case <-l.closed:
	}
	return client
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.backlog:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close is for http.Server, which calls it once Accept has failed. The listener ends with the cluster.
func (l *listener) Close() error { return nil }

func (l *listener) Addr() net.Addr {
	return tcpAddress(net.JoinHostPort(l.machine.config.address, strconv.Itoa(l.port)))
}

func (l *listener) serveHTTPS(handler http.Handler) {
	require.NoError(l.machine.cluster.t, l.loadKeys())
	config := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return l.tls.Load(), nil }}
	// Tests break handshakes on purpose.
	server := &http.Server{TLSConfig: config, Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.ServeTLS(l, "", "") }()
}

func (l *listener) serveEach(handle func(net.Conn)) {
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				handle(conn)
				_ = conn.Close()
			}()
		}
	}()
}

// A connSet holds connections until they are closed.
type connSet struct{ open sync.Map }

func (s *connSet) add(conn net.Conn, peer string) net.Conn {
	tracked := &trackedConn{conn, s, peer}
	s.open.Store(tracked, nil)
	return tracked
}

func (s *connSet) closeAll() {
	for conn := range s.open.Range {
		_ = conn.(*trackedConn).Close()
	}
}

type trackedConn struct {
	net.Conn
	set  *connSet
	peer string
}

func (c *trackedConn) RemoteAddr() net.Addr { return tcpAddress(c.peer) }

func (c *trackedConn) Close() error {
	c.set.open.Delete(c)
	return c.Conn.Close()
}
