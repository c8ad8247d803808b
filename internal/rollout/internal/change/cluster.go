// Package change has the operations that change a running cluster or its machines. They check nothing.
// Go lets only package rollout import this one, so every change has passed the gate there.
package change

import (
	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/pki"
)

// A Cluster is a connection that can write.
type Cluster struct {
	conn *wire.Conn
	live *live.Client
}

// Connect returns a Cluster, and a client that reads over the same connection.
func Connect(c *cluster.Cluster, state *pki.State, options live.Options) (*Cluster, *live.Client, error) {
	conn, err := wire.New(c, state, options)
	if err != nil {
		return nil, nil, err
	}
	client := live.Over(conn, lifecycle.Of(state))
	return &Cluster{conn, client}, client, nil
}
