package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/rollout/internal/change"
)

// compareReleases plans the Helm releases of cluster.yaml, and the removal of those that it no longer has.
func (c clusterComparison) compareReleases(ctx context.Context) error {
	spec := c.leader.Comparison.Spec
	for _, release := range spec.Releases {
		changes, err := c.compareRelease(ctx, plan.ReleaseState{Wanted: release, Digest: release.Digest(spec.Files())})
		if err != nil {
			return fmt.Errorf("reading the Helm release %s: %w", release.Name, err)
		}
		c.plan.Objects = append(c.plan.Objects, changes...)
	}
	c.plan.Applied.Releases = plan.ManagedReleases(spec.Releases)
	for _, key := range slices.Sorted(maps.Keys(c.listed.Releases)) {
		namespace, name, _ := strings.Cut(key, "/")
		if slices.ContainsFunc(spec.Releases, func(r helm.Release) bool { return r.Namespace == namespace && r.Name == name }) {
			continue
		}
		release, err := c.Live.Release(ctx, namespace, name)
		if err != nil {
			return fmt.Errorf("reading the Helm release %s: %w", name, err)
		}
		removal, kept := plan.Uninstallation(c.listed.Releases[key], key, release, c.leader.HelmArchive().Pinned())
		if c.plan.Keep(kept); removal != nil {
			c.plan.Objects, c.plan.Applied.Releases[key] = append(c.plan.Objects, *removal), removal.Component
		}
	}
	return nil
}

func (c clusterComparison) compareRelease(ctx context.Context, state plan.ReleaseState) (_ []plan.ObjectChange, err error) {
	if state.Live, err = c.Live.Release(ctx, state.Wanted.Namespace, state.Wanted.Name); err != nil {
		return nil, err
	}
	if state.IsCurrent() && !state.Wanted.InstallOnly {
		if state.Drift, err = c.driftOf(ctx, state.Live.Latest, state.Wanted.Namespace); err != nil {
			return nil, err
		}
	}
	planned := state.Change()
	switch {
	case planned == nil:
		return nil, nil
	case planned.Action == plan.HelmInstall, state.Resumes():
		return []plan.ObjectChange{*planned}, nil
	case state.MustRollBack():
		planned.Unpreviewed, planned.RollsBackFirst = true, true
		return append([]plan.ObjectChange{*planned}, planned.Deletions(state.Live.Latest, state.Live.Deployed)...), nil
	}
	c.p.Progress("Asking Helm what would change in the release %s.", planned.Name)
	changes, err := c.previewRelease(ctx, c.leader, *planned, state.Live)
	switch {
	case err == nil:
		return changes, nil
	// An earlier step of this plan may bring that kind, or that Kubernetes version.
	case strings.Contains(err.Error(), "no matches for kind") || c.plan.Version != nil:
		planned.Unpreviewed = true
		planned.Details = append(planned.Details, "Helm cannot preview this yet: "+err.Error())
	default:
		planned.Problem = err.Error()
	}
	return []plan.ObjectChange{*planned}, ctx.Err()
}

// previewRelease returns an upgrade with its details, and a change for all that Helm would take away.
func (r *Rollout) previewRelease(ctx context.Context, leader change.Leader, upgrade plan.ObjectChange, now live.Release) ([]plan.ObjectChange, error) {
	next, err := leader.PreviewRelease(ctx, upgrade.Name)
	if err != nil {
		return nil, err
	}
	changes := upgrade.WithPreview(now, next)
	for _, content := range plan.ReleaseObjects(&next, upgrade.Namespace) {
		if object := kube.ObjectOf(content); object.Kind == "StatefulSet" {
			current, err := r.Live.ReadObject(ctx, object, "")
			if err != nil {
				return nil, err
			}
			changes = append(changes, upgrade.ScaleDown(current, content)...)
		}
	}
	return changes, nil
}

// driftOf names the objects of a release that are missing, or that were edited by hand. What controllers have changed is theirs.
func (c clusterComparison) driftOf(ctx context.Context, revision *live.Revision, namespace string) ([]string, error) {
	objects := plan.ReleaseObjects(revision, namespace)
	drift := make([]string, len(objects))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(parallelInspections)
	for i, content := range objects {
		group.Go(func() error {
			if err := c.Live.SetNamespace(reading, content, namespace); err != nil {
				return err
			}
			current, err := c.Live.ReadObject(reading, kube.ObjectOf(content), content.GroupVersionKind().Version)
			var preview *unstructured.Unstructured
			if current != nil && plan.IsEditedByHand(current) {
				preview, _ = c.cluster.PreviewObject(reading, plan.AsHelmApplies(content, current), "helm") // Helm would fail there too
			}
			drift[i] = plan.DriftOf(content, current, preview)
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(drift, func(line string) bool { return line == "" }), err
}
