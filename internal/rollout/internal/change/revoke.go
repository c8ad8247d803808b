package change

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// Revoke makes the cluster refuse these generations of each node's config, and returns a line for each.
// Each revocation is a separate ConfigMap, so an outdated copy of the state cannot undo one.
func (c *Cluster) Revoke(ctx context.Context, generations map[string][]int) (revoked []string, err error) {
	if len(generations) > 0 {
		err = c.applyAll(ctx, manifests.RevocationPolicy())
	}
	for _, node := range slices.Sorted(maps.Keys(generations)) {
		for _, generation := range generations[node] {
			if err == nil {
				err = c.conn.Apply(ctx, live.RevocationsPath, manifests.Revocation(node, generation))
			}
			if err != nil {
				return revoked, fmt.Errorf("revoking config %d of %s: %w", generation, node, err)
			}
			revoked = append(revoked, fmt.Sprintf("%s: revoked config %d", node, generation))
		}
	}
	return revoked, nil
}

// ReserveNames makes the cluster refuse every pool a kubelet certificate for these names. It fails, rather than drop a
// name that someone else has just added, unless the list still has this resourceVersion.
func (c *Cluster) ReserveNames(ctx context.Context, names []string, resourceVersion string) error {
	list := manifests.ReservedNames(names)
	list.ResourceVersion = resourceVersion
	return c.applyAll(ctx, append(manifests.ReservedNamesPolicy(), manifests.Placed{Collection: live.RevocationsPath, Object: list}))
}

// ResumeEnrolment lifts a pause that a restore has set.
func (c *Cluster) ResumeEnrolment(ctx context.Context, pause string) error {
	return c.conn.MergePatch(ctx, live.RevocationsPath+"/"+pause, json.RawMessage(`{"data": {"`+manifests.ResumedKey+`": "true"}}`))
}

func (c *Cluster) applyAll(ctx context.Context, objects []manifests.Placed) error {
	for _, o := range objects {
		if err := c.conn.Apply(ctx, o.Collection, o.Object); err != nil {
			return err
		}
	}
	return nil
}

// AdmitWorkers applies the RBAC bindings for enrolment certificates, and returns their names.
func (c *Cluster) AdmitWorkers(ctx context.Context) (applied []string, err error) {
	for _, binding := range manifests.EnrolBindings() {
		if err := c.conn.Apply(ctx, live.RBACCollection(binding.Kind, binding.Namespace), &binding); err != nil {
			return applied, fmt.Errorf("applying %s: %w", binding.Name, err)
		}
		applied = append(applied, binding.Kind+" "+strings.TrimPrefix(binding.Namespace+"/"+binding.Name, "/"))
	}
	return applied, nil
}
