// Package live reads a running cluster: through its API servers, its etcd members, and the status ports of nodes that
// have not joined yet. It changes nothing, but for the helper pods that it starts and deletes.
package live

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// Options say how a Client reaches the cluster.
type Options = wire.Options

// A Network leads to the machines.
type Network = wire.Network

type Client struct {
	conn     *wire.Conn
	topology *topology.Topology
	life     *lifecycle.Record
	// stopped holds the *heartbeat of each kubelet that was seen to have stopped, so that no later survey waits for it.
	stopped sync.Map
	// unproven holds the Nodes that MissingLabels has found no evidence for.
	unproven map[types.UID]bool
}

// New creates a client, and issues short-lived admin certificates for it.
func New(c *cluster.Cluster, state *pki.State, options Options) (*Client, error) {
	conn, err := wire.New(c, state, options)
	if err != nil {
		return nil, err
	}
	return Over(conn, lifecycle.Of(state)), nil
}

// Over returns a client that uses an existing connection.
func Over(conn *wire.Conn, life *lifecycle.Record) *Client {
	return &Client{conn: conn, topology: conn.Topology(), life: life, unproven: map[types.UID]bool{}}
}

// Connect finds a ready API server. Every call but Survey needs one.
func (c *Client) Connect(ctx context.Context) error { return c.conn.Connect(ctx) }

// Await calls try until it succeeds or the context ends, and tells the operator each new reason for the wait.
func (c *Client) Await(ctx context.Context, what string, try func() error) error {
	return c.conn.Await(ctx, what, time.Second, try)
}
