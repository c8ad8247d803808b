package change

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/internal/live/wire"
)

const parallelRewrite = 8

func secretPath(key string) string {
	namespace, name, _ := strings.Cut(key, "/")
	return "/api/v1/namespaces/" + namespace + "/secrets/" + name
}

// EncryptSecretsWith has the API server write every Secret again that etcd holds under another key. It returns how many
// there were, once etcd has none left.
func (c *Cluster) EncryptSecretsWith(ctx context.Context, keyName string) (int, error) {
	outdated, err := c.live.SecretsNotUnder(ctx, keyName)
	if err != nil || len(outdated) == 0 {
		return 0, err
	}
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(parallelRewrite)
	for _, key := range outdated {
		group.Go(func() error {
			// An update that changes nothing is still stored, if the stored form is outdated.
			if err := c.conn.MergePatch(working, secretPath(key), struct{}{}); wire.IgnoreNotFound(err) != nil {
				return fmt.Errorf("writing the Secret %s again: %w", wire.Printable(key), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	left, err := c.live.SecretsNotUnder(ctx, keyName)
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("the Secret %s is still under another key, after it was written again", wire.Printable(left[0]))
	}
	return len(outdated), err
}

// ReissueLegacyToken empties a token Secret, which the controller manager then fills with a new token.
func (c *Cluster) ReissueLegacyToken(ctx context.Context, key string) error {
	return wire.IgnoreNotFound(c.conn.MergePatch(ctx, secretPath(key), json.RawMessage(`{"data": {"token": null}}`)))
}
