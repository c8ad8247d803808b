package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live/wire"
)

// Snapshot writes a snapshot from a healthy etcd member. With anyMember, it falls back to any member that answers.
func (c *Client) Snapshot(ctx context.Context, to io.Writer, anyMember bool) (from Member, err error) {
	etcd := c.SurveyEtcd(ctx)
	members := etcd.Members
	i := slices.IndexFunc(members, func(m Member) bool { return m.Healthy })
	answering := slices.IndexFunc(members, func(m Member) bool { return m.ClientURL != "" })
	switch {
	case answering < 0 && len(etcd.OtherCA) > 0:
		return from, fmt.Errorf("the etcd on %s has another CA than this state\n  A restore replaces etcd's CA. Finish the restore, or use the state that belongs to the running cluster", words.Some(etcd.OtherCA))
	case answering < 0:
		return from, fmt.Errorf("no etcd member answers: %s\n  Check the members' addresses in cluster.yaml. "+
			"Run this command from a machine that can reach etcd on TCP 2379, or give --server", strings.Join(etcd.Unreachable, "; "))
	case i < 0 && !anyMember:
		return from, errors.New("etcd has no quorum, so a member's data may be out of date\n  To back it up anyway, add --force")
	case i < 0:
		i = answering
	}
	if err := c.streamSnapshot(ctx, members[i].ClientURL, to); err != nil {
		return from, fmt.Errorf("reading from %s: %w", members[i].Name, err)
	}
	return members[i], nil
}

// streamSnapshot copies a member's snapshot. It has no overall timeout, but gives up if the member stops sending.
func (c *Client) streamSnapshot(ctx context.Context, member string, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(wire.RequestTimeout, cancel)
	defer silence.Stop()
	body, err := c.conn.PostEtcd(ctx, member, "maintenance/snapshot", struct{}{})
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	for messages := json.NewDecoder(body); ; silence.Reset(wire.RequestTimeout) {
		var message struct {
			Result struct{ Blob []byte }
			Error  *struct{ Message string }
		}
		if err := messages.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if message.Error != nil {
			return errors.New(wire.Printable(message.Error.Message))
		}
		if _, err := to.Write(message.Result.Blob); err != nil {
			return err
		}
	}
}
