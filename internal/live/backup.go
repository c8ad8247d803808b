package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Snapshot copies a member's data. It takes a healthy member or, with anyMember, one that only answers.
func (c *Client) Snapshot(ctx context.Context, to io.Writer, anyMember bool) (from Member, err error) {
	members := c.surveyEtcd(ctx).Members
	i := slices.IndexFunc(members, func(m Member) bool { return m.Healthy })
	answering := slices.IndexFunc(members, func(m Member) bool { return m.clientURL != "" })
	switch {
	case answering < 0:
		return from, errors.New("no etcd member answers\n  Run this where port 2379 can be reached, or give --server")
	case i < 0 && !anyMember:
		return from, errors.New("etcd has no quorum, so a member's data may be behind\n  To take it as it is, add --force")
	case i < 0:
		i = answering
	}
	if err := c.stream(ctx, members[i].clientURL, to); err != nil {
		return from, fmt.Errorf("reading from %s: %w", members[i].Name, err)
	}
	return members[i], nil
}

// stream gives up on a member that falls silent, however long the whole takes.
func (c *Client) stream(ctx context.Context, member string, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(requestTimeout, cancel)
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, member+"/v3/maintenance/snapshot", strings.NewReader("{}"))
	if err != nil {
		return err
	}
	response, err := c.etcd.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return &httpError{response.StatusCode, http.StatusText(response.StatusCode)}
	}
	for messages := json.NewDecoder(response.Body); ; silence.Reset(requestTimeout) {
		var message struct {
			Result struct{ Blob []byte }
			Error  *struct{ Message string }
		}
		if err := messages.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if message.Error != nil {
			return errors.New(printable(message.Error.Message))
		}
		if _, err := to.Write(message.Result.Blob); err != nil {
			return err
		}
	}
}
