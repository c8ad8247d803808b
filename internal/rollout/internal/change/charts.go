package change

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/plan"
)

// charts.sh stops Helm after ten minutes.
const maxHelmWait = 9 * time.Minute

// applyCharts removes the releases of one part that cluster.yaml no longer has, and then installs or upgrades the others.
func (a Applier) applyCharts(ctx context.Context, part string) error {
	wanted, releases := a.Spec.Releases, plan.ManagedReleases(a.Spec.Releases)
	for _, key := range slices.Sorted(maps.Keys(a.Record.Releases)) {
		namespace, name, _ := strings.Cut(key, "/")
		listed := slices.ContainsFunc(wanted, func(r helm.Release) bool { return r.Namespace == namespace && r.Name == name })
		if a.Record.Releases[key] != part {
			releases[key] = a.Record.Releases[key]
		} else if !listed {
			if err := a.uninstall(ctx, namespace, name); err != nil {
				return fmt.Errorf("uninstalling the release %s: %w", key, err)
			}
		}
	}
	if a.Record.Releases = releases; !slices.ContainsFunc(wanted, func(r helm.Release) bool { return r.Part == part }) {
		return nil
	}
	if _, err := a.Host.Run(ctx, "cluster", nil, "charts", part, "--wait", "--timeout", min(a.Deadline, maxHelmWait).String()); err != nil {
		message := err.Error()
		if _, cause, found := strings.Cut(message, "bootsmith: error: "); found {
			message = cause
		}
		return errors.New(explain.Mask(message))
	}
	return nil
}

func (a Applier) uninstall(ctx context.Context, namespace, name string) error {
	labels, err := a.Host.Run(ctx, "cluster", nil, "kubectl", "get", "secrets", "--namespace", namespace, "--selector", "owner=helm,name="+name,
		`--output=jsonpath={range .items[*]}{.metadata.labels.version} {.metadata.labels.bootsmith/revision}{"\n"}{end}`)
	if err != nil || labels == "" {
		return err
	}
	byHand := fmt.Sprintf("To remove it, run: helm uninstall --namespace %s %s", namespace, name)
	if !latestIsOwn(labels) {
		a.Warn("the release %s is no longer in cluster.yaml. It was kept, because something else has upgraded it since. %s", name, byHand)
		return nil
	}
	archive := download.Helm(a.Spec.Topology.Cluster, a.Spec.Node.Arch)
	if !archive.Pinned() {
		a.Warn("the release %s is no longer in cluster.yaml. It was kept, because cluster.lock does not pin %s. %s", name, archive, byHand)
		return nil
	}
	runHelm := func(args ...string) (string, error) {
		return a.Host.Run(ctx, "cluster", nil, append([]string{"helm", strings.TrimPrefix(archive.Digest, "sha256:"), archive.URL, "--namespace", namespace}, args...)...)
	}
	manifest, err := runHelm("get", "manifest", name)
	if err != nil {
		return err
	}
	if object := firstWithData(manifest); object != "" {
		a.Warn("the release %s is no longer in cluster.yaml. It was kept, because deleting its %s would delete data. %s", name, object, byHand)
		return nil
	}
	if _, err = runHelm("uninstall", name); err == nil {
		a.Changed("Uninstalled the release %s, which is no longer in cluster.yaml", name)
	}
	return err
}

// latestIsOwn reads a line for each revision: its number, and that of the last one that bootsmith made.
func latestIsOwn(labels string) (own bool) {
	latest := 0
	for line := range strings.Lines(labels) {
		var revision, marked int
		if _, _ = fmt.Sscan(line, &revision, &marked); revision > latest { // a missing label stays 0
			latest, own = revision, revision == marked
		}
	}
	return own
}

// firstWithData names an object in a release's manifest that Helm would delete, and data with it. It returns "" if there is none.
func firstWithData(manifest string) string {
	for document := range strings.SplitSeq(manifest, "\n---") {
		var object struct {
			Kind     string
			Metadata struct {
				Name        string
				Annotations map[string]string
			}
		}
		_ = yaml.Unmarshal([]byte(document), &object) // Helm has parsed it
		if slices.Contains(holdsData, object.Kind) && object.Metadata.Annotations["helm.sh/resource-policy"] != "keep" {
			return object.Kind + " " + object.Metadata.Name
		}
	}
	return ""
}
