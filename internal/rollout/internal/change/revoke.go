package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// Revoke makes the cluster refuse these generations of each node's config, and returns a line for each.
// Each revocation has its own objects, so an outdated copy of the state cannot undo one.
func (c *Cluster) Revoke(ctx context.Context, generations map[string][]int) (revoked []string, err error) {
	for _, node := range slices.Sorted(maps.Keys(generations)) {
		for _, generation := range slices.Sorted(slices.Values(generations[node])) {
			if err := c.place(ctx, manifests.RevocationObjects(node, generation)...); err != nil {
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
	stored := reservations.Policy()
	stored.ResourceVersion = resourceVersion
	return c.conn.Apply(ctx, manifests.PoliciesPath, stored)
}

// ShutOut makes the cluster refuse a removed node's kubelet.
func (c *Cluster) ShutOut(ctx context.Context, node string) error {
	return c.place(ctx, manifests.Removal(node))
}

// ResumeEnrolment lifts a pause that a restore has set.
func (c *Cluster) ResumeEnrolment(ctx context.Context, pause string) error {
	// Neither object is deleted, because a control plane that boots later would create it again.
	return errors.Join(
		wire.IgnoreNotFound(c.conn.MergePatch(ctx, live.MarksPath+"/"+pause, json.RawMessage(`{"subjects": null}`))),
		wire.IgnoreNotFound(c.conn.MergePatch(ctx, live.RevocationsPath+"/"+pause, json.RawMessage(`{"data": {"`+live.OldResumedKey+`": "true"}}`))),
	)
}

// ApplyPolicies is for a cluster that an older release or another tool has booted.
func (c *Cluster) ApplyPolicies(ctx context.Context) error {
	if err := c.place(ctx, manifests.Policies()...); err != nil {
		return fmt.Errorf("applying the admission policies: %w", err)
	}
	return nil
}

// DeleteOldPolicy deletes an older release's policy, once all that it refuses is refused without it.
func (c *Cluster) DeleteOldPolicy(ctx context.Context, name string) error {
	// The policy is last, as it is what a later command looks for.
	for _, path := range []string{manifests.PolicyBindingsPath + "/" + name, live.RevocationsPath + "/" + live.OldReservations, manifests.PoliciesPath + "/" + name} {
		if err := c.conn.Delete(ctx, path); err != nil {
			return fmt.Errorf("deleting the admission policy %s: %w", name, err)
		}
	}
	return nil
}

func (c *Cluster) place(ctx context.Context, objects ...manifests.Placed) error {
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
		if err := c.conn.Apply(ctx, manifests.RBACCollection(binding.Kind, binding.Namespace), &binding); err != nil {
			return applied, fmt.Errorf("applying %s: %w", binding.Name, err)
		}
		applied = append(applied, binding.Kind+" "+strings.TrimPrefix(binding.Namespace+"/"+binding.Name, "/"))
	}
	return applied, nil
}
