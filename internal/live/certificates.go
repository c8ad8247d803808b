package live

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"strconv"
	"sync"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
)

// Served describes the certificate that one endpoint serves. Its JSON is part of `certs --json`.
type Served struct {
	Node     string    `json:"node,omitempty"`
	Name     string    `json:"name"`
	Address  string    `json:"address"`
	NotAfter time.Time `json:"notAfter,omitzero"`
	// Error says why the endpoint did not answer, or why its certificate is not trusted.
	Error string `json:"error,omitempty"`
}

// Certificates returns the certificates that the cluster endpoint, each API server and each etcd member serve.
// With Options.Server, it skips the individual API servers, which may be unreachable.
func (c *Client) Certificates(ctx context.Context) (list []Served) {
	t := c.topology
	if server, err := url.Parse(c.conn.Endpoint()); err == nil && (c.conn.HasServerOverride() || t.Endpoint.Host != "" || t.Endpoint.VIP != "") {
		list = append(list, Served{Name: "endpoint", Address: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))})
	}
	for _, node := range t.ControlPlanes {
		if !c.conn.HasServerOverride() {
			list = append(list, Served{Node: node.Name, Name: "apiserver", Address: net.JoinHostPort(node.Address, strconv.Itoa(kube.APIPort))})
		}
	}
	for _, node := range t.EtcdMembers {
		if !t.Adopted {
			list = append(list, Served{Node: node.Name, Name: "etcd/server", Address: net.JoinHostPort(node.Address, "2379")})
		}
	}
	var group sync.WaitGroup
	for i := range list {
		group.Go(func() {
			var err error
			if list[i].NotAfter, err = c.conn.ServedExpiry(ctx, list[i].Address, list[i].Name == "etcd/server"); err != nil {
				list[i].Error = wire.ShortReason(err)
			}
		})
	}
	group.Wait()
	return list
}
