package live

import (
	"context"
	"fmt"
	"maps"
	"slices"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/manifests"
)

const revocations = "/api/v1/namespaces/" + kube.RevocationNamespace + "/configmaps"

// Revoked lists each node's revoked generations.
func (c *Client) Revoked(ctx context.Context) (map[string][]int, error) {
	var list meta.PartialObjectMetadataList
	if err := c.get(ctx, revocations, &list); err != nil {
		return nil, fmt.Errorf("reading the revocations: %w", err)
	}
	revoked := map[string][]int{}
	for _, item := range list.Items {
		if node, generation, ok := kube.ParseRevocation(item.Name); ok {
			revoked[node] = append(revoked[node], generation)
		}
	}
	return revoked, nil
}

// Revoke makes the cluster refuse every config older than each node's
// generation, and returns a line for each that it did not already. Each has a
// ConfigMap of its own, so an outdated copy of the state can undo none.
func (c *Client) Revoke(ctx context.Context, generations map[string]int) (revoked []string, err error) {
	existing, err := c.Revoked(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range slices.Sorted(maps.Keys(generations)) {
		for generation := 1; generation < generations[node]; generation++ {
			if slices.Contains(existing[node], generation) {
				continue
			}
			if len(revoked) == 0 {
				err = c.installPolicy(ctx)
			}
			if err == nil {
				err = c.apply(ctx, revocations, manifests.Revocation(node, generation))
			}
			if err != nil {
				return revoked, fmt.Errorf("revoking config %d of %s: %w", generation, node, err)
			}
			revoked = append(revoked, fmt.Sprintf("%s: revoked config %d", node, generation))
		}
	}
	return revoked, nil
}

func (c *Client) installPolicy(ctx context.Context) error {
	for _, o := range manifests.RevocationPolicy() {
		if err := c.apply(ctx, o.Collection, o.Object); err != nil {
			return err
		}
	}
	return nil
}
