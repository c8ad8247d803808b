package live

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
)

// A BackupReport is what a node has last said of the backups that it makes by itself.
type BackupReport struct {
	Node string `json:"node"`
	// Saved is the time of its newest snapshot, and Uploaded that of the newest that it has seen in the bucket.
	Saved    time.Time `json:"saved,omitzero"`
	Uploaded time.Time `json:"uploaded,omitzero"`
	Error    string    `json:"error,omitempty"`
}

// BackupReports reads what backup.sh has put in etcd. It returns none if etcd has no quorum.
func (c *Client) BackupReports(ctx context.Context, etcd Etcd) (reports []BackupReport, err error) {
	const prefix, afterPrefix = "/bootsmith/backups/", "/bootsmith/backups0"
	healthy := slices.IndexFunc(etcd.Members, func(m Member) bool { return m.Healthy })
	if healthy < 0 {
		return nil, nil
	}
	request := struct {
		Key []byte `json:"key"`
		End []byte `json:"range_end"`
	}{[]byte(prefix), []byte(afterPrefix)}
	var response struct{ KVs []struct{ Key, Value []byte } }
	err = c.conn.AskEtcd(ctx, etcd.Members[healthy].ClientURL, "kv/range", request, &response)
	for _, pair := range response.KVs {
		saved, rest, _ := strings.Cut(string(pair.Value), "|")
		uploaded, failure, _ := strings.Cut(rest, "|")
		reports = append(reports, BackupReport{
			Node:  strings.TrimPrefix(string(pair.Key), prefix),
			Saved: kube.BackupTime(c.topology.Name, saved), Uploaded: kube.BackupTime(c.topology.Name, uploaded),
			Error: wire.Printable(failure),
		})
	}
	return reports, err
}

// SavedSnapshot copies the newest snapshot that a node has saved before a time, and returns its own time.
func (c *Client) SavedSnapshot(ctx context.Context, node Node, before time.Time, to io.Writer) (taken time.Time, err error) {
	host := c.conn.Host(node.Name, node.Version, false)
	defer host.Close()
	names, err := host.Run(ctx, "snapshot", nil)
	if err != nil {
		return taken, fmt.Errorf("cannot reach %s: %w", node.Name, err)
	}
	for name := range strings.FieldsSeq(names) {
		if saved := kube.BackupTime(c.topology.Name, name); saved.Before(before) && saved.After(taken) {
			taken = saved
		}
	}
	if taken.IsZero() {
		return taken, fmt.Errorf("%s has no snapshot from before %s\n  `bootsmith status` shows each node's newest", node.Name, before.UTC().Format(time.RFC3339))
	}
	return taken, host.Stream(ctx, to, "snapshot", nil, kube.BackupName(c.topology.Name, taken))
}
