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
	change := state.Change()
	switch {
	case change == nil:
		return nil, nil
	case change.Action == plan.HelmInstall:
		return []plan.ObjectChange{*change}, nil
	case isInterrupted(state.Live):
		change.Unpreviewed = true
		return []plan.ObjectChange{*change}, nil
	}
	c.p.Progress("Asking Helm what would change in the release %s.", change.Name)
	next, err := c.leader.PreviewRelease(ctx, change.Name)
	switch {
	case err == nil:
		return change.WithPreview(state.Live, next), nil
	// An earlier step of this plan may bring that kind, or that Kubernetes version.
	case strings.Contains(err.Error(), "no matches for kind") || c.plan.Version != nil:
		change.Unpreviewed = true
		change.Details = append(change.Details, "Helm cannot preview this yet: "+err.Error())
	default:
		change.Problem = err.Error()
	}
	return []plan.ObjectChange{*change}, ctx.Err()
}

// isInterrupted reports whether an upgrade of bootsmith's, or its rollback, was cut short. Helm then refuses to upgrade.
func isInterrupted(release live.Release) bool {
	return release.Deployed != nil && release.Digest != "" && strings.HasPrefix(release.Latest.Info.Status, "pending-")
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
