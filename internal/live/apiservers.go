package live

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/topology"
)

// unreadyAPIServers names the control planes whose own API server is known not to be ready.
// One that is out of reach is left to its kubelet's lease, which is renewed through it.
func (c *Client) unreadyAPIServers(ctx context.Context, urlOf func(cluster.Node) string) (names []string) {
	nodes := c.topology.ControlPlanes
	answers, reached := make([]error, len(nodes)), make([]atomic.Bool, len(nodes))
	var probes sync.WaitGroup
	for i, node := range nodes {
		probes.Go(func() { answers[i] = c.askReady(noteReach(ctx, &reached[i]), urlOf(node)) })
	}
	probes.Wait()

	// A firewall may refuse too, or accept and stay silent, but then for all of them.
	portIsOpen := slices.Contains(answers, nil)
	for i, err := range answers {
		if _, saysNo := errors.AsType[*httpError](err); saysNo || err != nil && portIsOpen && reached[i].Load() {
			names = append(names, nodes[i].Name)
		}
	}
	return names
}

// noteReach records whether a request got as far as the machine. An API server that is starting listens long before it answers.
func noteReach(ctx context.Context, reached *atomic.Bool) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { reached.Store(true) },
		ConnectDone: func(_, _ string, err error) {
			if err == nil || errors.Is(err, syscall.ECONNREFUSED) {
				reached.Store(true)
			}
		},
	})
}

func directURL(node cluster.Node) string { return topology.URL(node.Address, kube.APIPort) }

func (c *Client) askReady(ctx context.Context, server string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := call(ctx, c.api, http.MethodGet, server+"/readyz", "", nil, nil)
	return err
}
