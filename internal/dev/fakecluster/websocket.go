package fakecluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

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
	wrap := func(next http.RoundTripper) http.RoundTripper {
		if upgrader, isWebSocket := next.(*clientwebsocket.RoundTripper); isWebSocket {
			return webSocketOpener{upgrader, dial}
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
}

// RoundTrip never returns an UpgradeFailureError, as client-go would then try SPDY with the system's dialer.
func (o webSocketOpener) RoundTrip(request *http.Request) (*http.Response, error) {
	opener := websocket.Dialer{
		NetDialContext:  o.dial,
		TLSClientConfig: o.upgrader.TLSConfig,
		Subprotocols:    request.Header[wsstream.WebSocketProtocolHeader],
		// Kubernetes' server cannot read a message in fragments.
		WriteBufferSize: 2 * o.upgrader.DataBufferSize(),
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
