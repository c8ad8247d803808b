package change

import (
	"context"
	"fmt"
	"io"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/plan"
)

// A Host is one machine, reached through a helper pod. It must be closed.
type Host struct {
	*wire.Host
	conn *wire.Conn
}

// Host returns a machine's Host. With makeRoom, the kubelet may evict another pod for the helper pod.
func (c *Cluster) Host(node live.Node, makeRoom bool) Host {
	return Host{c.conn.Host(node.Name, node.Version, makeRoom), c.conn}
}

func (h Host) do(ctx context.Context, script string, args ...string) error {
	_, err := h.Run(ctx, script, nil, args...)
	return err
}

// Inspect fills in a Comparison, and changes nothing.
func (h Host) Inspect(ctx context.Context, c *plan.Comparison) error {
	output, err := h.Run(ctx, "inspect", []byte(c.Questions()))
	if err != nil {
		return err
	}
	var unread []byte
	for _, path := range c.TakeInspection(output) {
		unread = fmt.Appendln(unread, path)
	}
	if c.NeedsClients() {
		if output, err = h.Run(ctx, "keys", nil, "clients"); err != nil {
			return err
		}
		c.TakeClients(output)
	}
	files, err := h.RunForFiles(ctx, "read", unread)
	if err == nil {
		err = c.TakeFiles(files)
	}
	if err != nil || !c.CanDerive() {
		return err
	}
	return h.derive(ctx, c)
}

// derive has a kubeadm on the node make its files from the Spec, in a mount namespace of its own.
func (h Host) derive(ctx context.Context, c *plan.Comparison) error {
	input, args, err := c.DeriveInput()
	if err != nil {
		return err
	}
	made, err := h.RunForFiles(ctx, "derive", wire.Archive(input), args...)
	if err != nil {
		return fmt.Errorf("kubeadm: %w", err)
	}
	c.TakeDerived(made)
	return nil
}

// Reboot has the node reboot in a second.
func (h Host) Reboot(ctx context.Context) error { return h.do(ctx, "system", "reboot") }

// Retire has the node stop for good and erase its secrets. An etcd member first waits until etcd has removed it.
func (h Host) Retire(ctx context.Context) error {
	later := strings.Fields("/usr/bin/systemd-run --quiet --collect --on-active=2 --timer-property=AccuracySec=100ms /bin/sh -c")
	// systemd would expand the script's variables.
	return h.Exec(ctx, append(later, strings.ReplaceAll(wire.Script("retire"), "$", "$$")), nil, io.Discard)
}

// TokenKeys returns the ID of each key that has signed a token of one of the node's pods.
func (h Host) TokenKeys(ctx context.Context) (ids []string, err error) {
	headers, err := h.Run(ctx, "keys", nil, "tokens")
	for header := range strings.FieldsSeq(headers) {
		ids = append(ids, kube.TokenKeyID(header))
	}
	return ids, err
}

// RefreshTokens has the node's kubelet replace its pods' tokens, in a second.
func (h Host) RefreshTokens(ctx context.Context) error { return h.do(ctx, "keys", "refresh-tokens") }

// ScrubOldKeys deletes the copies of old keys that no component reads.
func (h Host) ScrubOldKeys(ctx context.Context, hasNewCA bool) error {
	if hasNewCA {
		return h.do(ctx, "keys", "scrub", "ca")
	}
	return h.do(ctx, "keys", "scrub")
}

// PublishClusterInfo has a control plane put its CA in the ConfigMap that `kubeadm join` reads with a token.
func (h Host) PublishClusterInfo(ctx context.Context) error {
	_, err := h.Run(ctx, "cluster", wire.Archive(nil), "cluster-info")
	return err
}
