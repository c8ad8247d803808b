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
	for _, node := range slices.Sorted(maps.Keys(generations)) {
		for _, generation := range generations[node] {
			if err := c.conn.Apply(ctx, live.RevocationsPath, manifests.Revocation(node, generation)); err != nil {
				return revoked, fmt.Errorf("revoking config %d of %s: %w", generation, node, err)
			}
			revoked = append(revoked, fmt.Sprintf("%s: revoked config %d", node, generation))
		}
	}
	return revoked, nil
}

// Reserve stores the reservations. It fails, rather than drop a name that someone else has just added, unless they
// still have this resourceVersion.
func (c *Cluster) Reserve(ctx context.Context, reservations manifests.Reservations, resourceVersion string) error {
	stored := reservations.ConfigMap()
	stored.ResourceVersion = resourceVersion
	return c.conn.Apply(ctx, live.RevocationsPath, stored)
}

// ShutOut makes the cluster refuse a removed node's kubelet.
func (c *Cluster) ShutOut(ctx context.Context, node string) error {
	return c.conn.Apply(ctx, live.RemovalsPath, manifests.Removal(node))
}

// ResumeEnrolment lifts a pause that a restore has set.
func (c *Cluster) ResumeEnrolment(ctx context.Context, pause string) error {
	return c.conn.MergePatch(ctx, live.RevocationsPath+"/"+pause, json.RawMessage(`{"data": {"`+manifests.ResumedKey+`": "true"}}`))
}

// ApplyPolicies is for a cluster that an older release or another tool has booted.
func (c *Cluster) ApplyPolicies(ctx context.Context) error {
	for _, o := range manifests.Policies() {
		if err := c.conn.Apply(ctx, o.Collection, o.Object); err != nil {
			return fmt.Errorf("applying the admission policies: %w", err)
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
