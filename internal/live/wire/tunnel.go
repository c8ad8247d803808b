package wire

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"example.com/bootsmith/cluster"
)

// dialEtcd connects to an etcd member. With Options.Server it first tries a port-forward through the API
// server. An etcd-only node has no pod to forward to, so it is always dialled directly.
func (c *Conn) dialEtcd(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address) // net/http made it
	members := c.topology.EtcdMembers
	if i := slices.IndexFunc(members, func(n cluster.Node) bool { return n.Address == host }); i >= 0 && c.HasServerOverride() {
		if conn, err := c.portForward(ctx, "etcd-"+members[i].Name, port); err == nil {
			return conn, nil
		}
	}
	return c.DialNode(ctx, address)
}

// portForwardDialer tries WebSocket, which passes more proxies, and then SPDY, as kubectl does.
func (c *Conn) portForwardDialer(pod string) (httpstream.Dialer, error) {
	url := c.apiServers[c.options.Server].Post().AbsPath("/api/v1/namespaces/kube-system/pods", pod, "portforward").URL()
	websocketURL := *url // its dialer changes the scheme
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(&websocketURL, c.restConfig)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.restConfig)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

// portForward connects to a port of a pod in kube-system.
func (c *Conn) portForward(ctx context.Context, pod, port string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	near, far := net.Pipe()
	opened := make(chan error, 1)
	go func() { // client-go's dialers take no context
		defer func() { _ = far.Close() }()
		session, data, err := c.openPortForward(pod, port)
		if opened <- err; err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(data, far) // ends when the caller closes its side
			_ = session.Close()
		}()
		_, _ = io.Copy(far, data)
	}()
	var err error
	select {
	case err = <-opened:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		_ = near.Close()
		return nil, err
	}
	return near, nil
}

func (c *Conn) openPortForward(pod, port string) (session httpstream.Connection, data httpstream.Stream, err error) {
	dialer, err := c.portForwardDialer(pod)
	if err != nil {
		return nil, nil, err
	}
	if session, _, err = dialer.Dial(portforward.PortForwardProtocolV1Name); err != nil {
		return nil, nil, err
	}
	open := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(core.StreamType, streamType)
		headers.Set(core.PortHeader, port)
		headers.Set(core.PortForwardRequestIDHeader, "0")
		return session.CreateStream(headers)
	}
	// The kubelet forwards nothing until it has both streams.
	failures, err := open(core.StreamTypeError)
	if err == nil {
		data, err = open(core.StreamTypeData)
	}
	if err != nil {
		_ = session.Close()
		return nil, nil, err
	}
	go func() {
		if message, _ := io.ReadAll(failures); len(message) > 0 {
			_ = session.Close()
		}
	}()
	return session, data, nil
}
