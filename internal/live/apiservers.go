package live

import (
	"context"
	"errors"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/live/wire"
)

// askAPIServers names the control planes whose own API server is known to be ready, and known not to be.
// An unreachable API server is in neither list. Its kubelet's Lease, which is renewed through it, shows whether it works.
func (c *Client) askAPIServers(ctx context.Context) (ready, unready []string) {
	nodes := c.topology.ControlPlanes
	answers, reached := make([]error, len(nodes)), make([]atomic.Bool, len(nodes))
	var probes sync.WaitGroup
	for i, node := range nodes {
		probes.Go(func() {
			// An API server that is starting listens long before it answers.
			trace := &httptrace.ClientTrace{
				GotConn:           func(httptrace.GotConnInfo) { reached[i].Store(true) },
				TLSHandshakeStart: func() { reached[i].Store(true) },
			}
			answers[i] = c.conn.AskReady(httptrace.WithClientTrace(ctx, trace), wire.DirectURL(node))
		})
	}
	probes.Wait()

	// A firewall may also refuse connections, or accept them and stay silent, but it would do so for every API server.
	portIsOpen := slices.Contains(answers, nil)
	for i, err := range answers {
		if err == nil {
			ready = append(ready, nodes[i].Name)
		} else if wire.HTTPStatus(err) != 0 || portIsOpen && (reached[i].Load() || errors.Is(err, syscall.ECONNREFUSED)) {
			unready = append(unready, nodes[i].Name)
		}
	}
	return ready, unready
}

// AskOwnAPIServer asks a control plane's API server, at the node's own address, whether it is ready.
func (c *Client) AskOwnAPIServer(ctx context.Context, node Node) error {
	i := slices.IndexFunc(c.topology.ControlPlanes, func(listed cluster.Node) bool { return listed.Name == node.Name })
	if i < 0 {
		return errors.New("it is not a control plane")
	}
	if err := c.conn.AskReady(ctx, wire.DirectURL(c.topology.ControlPlanes[i])); err != nil {
		return errors.New("its API server does not answer from here: " + wire.ShortReason(err))
	}
	return nil
}

// EtcdServers returns the URLs of the etcd members that a control plane's API server really dials, from its mirror pod.
// It returns none if the kubelet has yet to create that pod.
func (c *Client) EtcdServers(ctx context.Context, node string) ([]string, error) {
	var pod core.Pod
	if err := c.conn.Get(ctx, wire.SystemPodsPath+"/kube-apiserver-"+node, &pod); wire.IgnoreNotFound(err) != nil {
		return nil, err
	}
	var servers []string
	for _, container := range pod.Spec.Containers {
		for _, flag := range slices.Concat(container.Command, container.Args) {
			if list, found := strings.CutPrefix(flag, "--etcd-servers="); found {
				servers = strings.Split(list, ",")
			}
		}
	}
	return servers, nil
}
