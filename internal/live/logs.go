package live

import (
	"context"
	"errors"
	"io"
	"strconv"

	"example.com/bootsmith/internal/live/wire"
)

// A LogReader reads the logs of one node, through a helper pod. It must be closed.
type LogReader struct{ host *wire.Host }

// Logs returns a LogReader. With makeRoom, the kubelet may evict another pod for the helper pod.
func (c *Client) Logs(node Node, makeRoom bool) LogReader {
	return LogReader{c.conn.Host(node.Name, node.Version, makeRoom)}
}

// Copy copies the last lines of a unit's or a control plane component's log. reached says whether the node answered.
func (r LogReader) Copy(ctx context.Context, to io.Writer, name string, lines int, follow bool) (reached bool, err error) {
	args := []string{name, strconv.Itoa(lines)}
	if follow {
		args = append(args, "--follow")
	}
	err = r.host.Stream(ctx, to, "logs", nil, args...)
	_, ran := errors.AsType[*wire.ExitError](err)
	return err == nil || ran, err
}

// Close deletes the helper pod.
func (r LogReader) Close() { r.host.Close() }
