package fakecluster

import (
	"net"
	"testing"

	"golang.org/x/net/nettest"
)

func TestAConnectionInMemoryIsANetConn(t *testing.T) {
	nettest.TestConn(t, func() (client, server net.Conn, stop func(), err error) {
		client, server = newConnection()
		return client, server, func() { _, _ = client.Close(), server.Close() }, nil
	})
}
