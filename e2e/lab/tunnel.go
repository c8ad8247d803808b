package lab

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// join copies both ways until either side ends, then closes both.
func join(client net.Conn, fromClient io.Reader, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, fromClient)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
	_ = client.Close()
}

// Balance runs a TCP load balancer at host 1, in front of the hosts' API servers.
func (s *Site) Balance(t testing.TB, port string, hosts ...int) {
	listener, err := net.Listen("tcp", net.JoinHostPort(s.Address(1), port))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	forward := func(client net.Conn, turn int) {
		for i := range hosts {
			if server, err := net.DialTimeout("tcp", net.JoinHostPort(s.Address(hosts[(turn+i)%len(hosts)]), "6443"), time.Second); err == nil {
				join(client, client, server)
				return
			}
		}
		_ = client.Close()
	}
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client, turn)
		}
	}()
}
