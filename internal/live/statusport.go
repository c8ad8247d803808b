package live

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"iter"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/opensslfile"
	"example.com/bootsmith/internal/live/wire"
)

// Bootstrap is the progress of a node's first boot.
type Bootstrap struct {
	Step    string `json:"step"`
	Message string `json:"message"`
	Error   string `json:"error,omitempty"`
	// Crash names a component that keeps crashing, with its own error. A node reports this after its first boot too.
	Crash string `json:"crash,omitempty"`

	// private is the end of Error that the node tells only to the operator, because it may quote a secret.
	private string
	// hasNewestConfig is proven by the key of the answer.
	hasNewestConfig bool
}

// BootsNewestConfig reports whether the node's status port shows a machine that has booted from its newest config.
func (n Node) BootsNewestConfig() bool { return n.Bootstrap != nil && n.Bootstrap.hasNewestConfig }

// DropPrivateErrors takes Helm's errors out of a Survey that others will read.
func (s Survey) DropPrivateErrors() {
	for i, node := range s.Nodes {
		if b := node.Bootstrap; b != nil {
			s.Nodes[i].Reason = strings.TrimSuffix(node.Reason, b.private)
			b.Error = strings.TrimSuffix(b.Error, b.private)
		}
	}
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
	var answer bytes.Buffer
	b := readBootstrap(io.TeeReader(conn, &answer), name, c.life.StatusKeys(name))
	b.hasNewestConfig = unseal(readFields(&answer)["sealed"], c.life.NewestStatusKeys(name)) != nil
	return b
}

// readBootstrap reads what status.sh prints. A node of an older release has no field sealed, and tells all in the clear.
func readBootstrap(answer io.Reader, name string, keys iter.Seq[string]) *Bootstrap {
	fields := readFields(answer)
	step := cmp.Or(fields["step"], "start")
	if sealed, isSealed := fields["sealed"]; isSealed {
		if sealed == "" {
			return &Bootstrap{Step: step, Message: "it needs openssl to tell more; see its console"}
		}
		if fields = unseal(sealed, keys); fields == nil {
			const unknown = "the machine at this address has a config that this state does not know: " +
				"another cluster's, a newer one, or one from before a restore or a rotation of keys"
			return &Bootstrap{Step: step, Error: unknown}
		}
	}
	switch fields["node"] {
	case "":
		return &Bootstrap{Step: "start", Message: "it is up, but has told nothing yet"}
	case name:
		b := &Bootstrap{Step: step, Message: fields["message"], Error: fields["error"], Crash: fields["crash"]}
		// The field private repeats the error that it belongs to, and stays when that has passed.
		if cause, isCurrent := strings.CutPrefix(fields["private"], b.Error+": "); isCurrent {
			b.Error, b.private = fields["private"], ": "+cause
		}
		return b
	}
	return &Bootstrap{Step: "start", Error: "the machine at this address has the config of " + fields["node"]}
}

func readFields(text io.Reader) map[string]string {
	fields := map[string]string{}
	for lines := bufio.NewScanner(io.LimitReader(text, 32<<10)); lines.Scan(); {
		field, text, _ := strings.Cut(lines.Text(), ":")
		fields[field] = wire.Printable(strings.TrimRight(text, " ")) // of several lines, the last
	}
	return fields
}

// unseal returns the encrypted fields, or nil if no key opens them.
func unseal(sealed string, keys iter.Seq[string]) map[string]string {
	const firstLine = "status\n"
	file, _ := base64.StdEncoding.DecodeString(sealed) // an answer that was cut short still has its first fields
	start := make([]byte, len(firstLine))
	for key := range keys {
		plain, err := opensslfile.Reader(bytes.NewReader(file), key)
		if err != nil {
			return nil
		}
		if _, err := io.ReadFull(plain, start); err == nil && string(start) == firstLine {
			return readFields(plain)
		}
	}
	return nil
}
