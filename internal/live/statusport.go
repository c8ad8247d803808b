package live

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
)

// Bootstrap is the progress of a node's first boot.
type Bootstrap struct {
	Step    string `json:"step"`
	Message string `json:"message"`
	Error   string `json:"error,omitempty"`
	// Crash names a component that keeps crashing, with its own error. A node reports this after its first boot too.
	Crash string `json:"crash,omitempty"`
}

const probesAtOnce = 256

// probeStatusPorts asks the listed nodes for their bootstrap progress. Probing thousands of
// machines that are off would take minutes, so it starts no probe after two timeouts. It
// starts with the worker at index *next, and stores there where it stopped.
func (c *Client) probeStatusPorts(ctx context.Context, nodes []Node, next *int) {
	var first, workers []int
	for i, node := range nodes {
		switch {
		case !node.Listed:
		case !slices.Equal(node.Roles, []cluster.Role{cluster.RoleWorker}):
			first = append(first, i)
		// In a large cluster, a worker that is Ready is assumed to have finished its bootstrap.
		case len(nodes) <= probesAtOnce || node.kubeletFault() != "":
			workers = append(workers, i)
		}
	}
	start := *next % max(len(workers), 1)
	var probes errgroup.Group
	probes.SetLimit(probesAtOnce)
	deadline := time.Now().Add(wire.ProbeTimeout * 3 / 2)
	for count, i := range slices.Concat(first, workers[start:], workers[:start]) {
		if time.Now().After(deadline) {
			*next = start + max(count-len(first), 0)
			break
		}
		probes.Go(func() error {
			nodes[i].probed = true
			nodes[i].Bootstrap = c.askBootstrap(ctx, nodes[i].Name, net.JoinHostPort(nodes[i].Address, strconv.Itoa(kube.StatusPort)))
			return nil
		})
	}
	_ = probes.Wait() // none fails
}

// askBootstrap returns nil unless something answers on the status port.
func (c *Client) askBootstrap(ctx context.Context, name, address string) *Bootstrap {
	conn, err := c.conn.DialNode(ctx, address)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(wire.ProbeTimeout)) // if this fails, so does the read
	return readBootstrap(conn, name)
}

func readBootstrap(answer io.Reader, name string) *Bootstrap {
	fields := map[string]string{}
	for lines := bufio.NewScanner(io.LimitReader(answer, 16<<10)); lines.Scan(); {
		field, text, _ := strings.Cut(lines.Text(), ":")
		fields[field] = wire.Printable(text) // of several lines, the last
	}
	switch fields["node"] {
	case "":
		return &Bootstrap{Step: "start", Message: "it is up, but has told nothing yet"}
	case name:
		return &Bootstrap{cmp.Or(fields["step"], "start"), fields["message"], fields["error"], fields["crash"]}
	}
	return &Bootstrap{Step: "start", Error: "the machine at this address has the config of " + fields["node"]}
}
