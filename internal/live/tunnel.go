package live

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"golang.org/x/net/websocket"

	"example.com/bootsmith/cluster"
)

// dialEtcd goes through the API for an operator who may reach nothing else. A
// member that only runs etcd has no pod there, and is always dialled directly.
func (c *Client) dialEtcd(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address) // net/http made it
	members := c.topology.EtcdMembers
	if i := slices.IndexFunc(members, func(n cluster.Node) bool { return n.Address == host }); i >= 0 && c.outside {
		if conn, err := c.portForward(ctx, "etcd-"+members[i].Name, port); err == nil {
			return conn, nil
		}
	}
	return (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, network, address)
}

func (c *Client) portForward(ctx context.Context, pod, port string) (net.Conn, error) {
	server := c.servers[0]
	config, err := websocket.NewConfig("wss"+strings.TrimPrefix(server, "https")+"/api/v1/namespaces/kube-system/pods/"+pod+"/portforward?ports="+port, server)
	if err != nil {
		return nil, err
	}
	config.TlsConfig, config.Protocol = c.apiTLS, []string{"v4.channel.k8s.io"}
	socket, err := config.DialContext(ctx)
	return &forwarded{Conn: socket}, err
}

// forwarded is a port-forward. Each message starts with its channel, 0 for
// data and 1 for errors, and each channel's first holds only the port.
type forwarded struct {
	*websocket.Conn
	greeted [2]bool
	unread  []byte
}

func (f *forwarded) Write(data []byte) (int, error) {
	if err := websocket.Message.Send(f.Conn, append([]byte{0}, data...)); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (f *forwarded) Read(buffer []byte) (int, error) {
	for len(f.unread) == 0 {
		var message []byte
		switch err := websocket.Message.Receive(f.Conn, &message); {
		case err != nil:
			return 0, err
		case len(message) == 0 || message[0] > 1:
		case !f.greeted[message[0]]:
			f.greeted[message[0]] = true
		case message[0] == 1:
			return 0, errors.New(printable(string(message[1:])))
		default:
			f.unread = message[1:]
		}
	}
	count := copy(buffer, f.unread)
	f.unread = f.unread[count:]
	return count, nil
}
