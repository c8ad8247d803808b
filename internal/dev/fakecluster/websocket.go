package fakecluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
	clientwebsocket "k8s.io/client-go/transport/websocket"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"example.com/bootsmith/internal/live"
)

// Network is the operator's network, for the code under test.
func (c *Cluster) Network() live.Network { return NetworkOver(c.Dial) }

// NetworkOver returns a network that makes every connection with dial.
// By itself, client-go opens WebSockets with the system's dialer, whatever its config says.
func NetworkOver(dial dialer) live.Network {
	sessions := tls.NewLRUClientSessionCache(0)
	wrap := func(next http.RoundTripper) http.RoundTripper {
		if upgrader, isWebSocket := next.(*clientwebsocket.RoundTripper); isWebSocket {
			return webSocketOpener{upgrader, dial, sessions}
		}
		return next
	}
	return live.Network{Dial: dial, WrapTransport: wrap}
}

// dialer repeats wire.Dialer, because only live and the rollout may import wire.
type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

type webSocketOpener struct {
	upgrader *clientwebsocket.RoundTripper
	dial     dialer
	sessions tls.ClientSessionCache
}

var writeBuffers sync.Pool

// RoundTrip never returns an UpgradeFailureError, as client-go would then try SPDY with the system's dialer.
func (o webSocketOpener) RoundTrip(request *http.Request) (*http.Response, error) {
	// Each program that runs on a node takes a handshake, and one that TLS 1.2 resumes costs next to nothing.
	config := o.upgrader.TLSConfig.Clone()
	config.MaxVersion = tls.VersionTLS12
	config.ClientSessionCache = sessionOf{o.sessions, request.URL.Host + credentialsIn(config)}
	opener := websocket.Dialer{
		NetDialContext:  o.dial,
		TLSClientConfig: config,
		Subprotocols:    request.Header[wsstream.WebSocketProtocolHeader],
		// Kubernetes' server cannot read a message in fragments.
		WriteBufferSize: 2 * o.upgrader.DataBufferSize(),
		WriteBufferPool: &writeBuffers,
	}
	address := *request.URL
	address.Scheme = "wss"
	conn, response, err := opener.DialContext(request.Context(), address.String(), nil)
	if err != nil && response != nil {
		reason, _ := io.ReadAll(response.Body) // it is in memory
		return nil, fmt.Errorf("%w: %s", err, reason)
	}
	o.upgrader.Conn = conn
	return response, err
}

// A sessionOf is the one TLS session of a client with a server. The server's name would not tell them apart.
type sessionOf struct {
	sessions tls.ClientSessionCache
	key      string
}

func (s sessionOf) Get(string) (*tls.ClientSessionState, bool)  { return s.sessions.Get(s.key) }
func (s sessionOf) Put(_ string, state *tls.ClientSessionState) { s.sessions.Put(s.key, state) }

func credentialsIn(config *tls.Config) string {
	pair, _ := config.GetClientCertificate(nil) // client-go has it in memory
	return string(pair.Certificate[0])
}
