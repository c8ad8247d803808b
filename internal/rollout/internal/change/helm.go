package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
)

// charts.sh stops Helm after ten minutes.
const maxHelmWait = 9 * time.Minute

// charts runs charts.sh, with the charts and values that cluster.yaml has.
func (l Leader) charts(ctx context.Context, args ...string) (string, error) {
	input := l.specFiles(helm.Dir, nodespec.EtcDir+"charts.sh", nodespec.EtcDir+"lib.sh", nodespec.EtcDir+"quorum.sh")
	output, err := l.run(ctx, input, append([]string{"charts"}, args...)...)
	if exit, ran := errors.AsType[*wire.ExitError](err); ran {
		exit.Message = project.SecretMask(l.Comparison.Spec.Topology.Cluster).Replace(exit.Message)
	}
	return output, err
}

// HelmArchive returns the download of Helm itself.
func (l Leader) HelmArchive() download.File {
	return download.Helm(l.Comparison.Spec.Topology.Cluster, l.Comparison.Spec.Node.Arch)
}

func (l Leader) helm(ctx context.Context, verb string, release kube.Object, args ...string) error {
	input := downloadInput(strings.TrimPrefix(l.HelmArchive().Digest, "sha256:"), l.HelmArchive().URL)
	_, err := l.run(ctx, input, slices.Concat([]string{"helm", verb, "--namespace", release.Namespace, release.Name}, args)...)
	return err
}

// PreviewRelease returns the revision that an upgrade would make. It changes nothing in the cluster.
func (l Leader) PreviewRelease(ctx context.Context, name string) (next live.Revision, err error) {
	output, err := l.charts(ctx, "preview", name)
	if err == nil && json.Unmarshal([]byte(output), &next) != nil {
		err = errors.New("the output of Helm's dry run is no release") // it holds the secret values
	}
	return next, err
}

// Uninstall uninstalls a release, and waits until its objects are gone.
func (l Leader) Uninstall(ctx context.Context, release kube.Object, timeout time.Duration) error {
	return l.helm(ctx, "uninstall", release, "--ignore-not-found", "--wait", "--timeout", min(timeout, maxHelmWait).String())
}

// RollBack takes a release back to the last revision that succeeded. It does not wait for the pods.
func (l Leader) RollBack(ctx context.Context, release kube.Object, to *live.Revision) error {
	return l.helm(ctx, "rollback", release, strconv.Itoa(to.Number), "--server-side=true", "--force-conflicts")
}

// Upgrade installs or upgrades a release. Helm waits for its workloads, and this says what they wait for.
func (b *Batch) Upgrade(ctx context.Context, leader Leader, planned plan.ObjectChange, before live.Release, timeout time.Duration) error {
	c, start := b.Cluster, b.Cluster.conn.Now().Add(-time.Second)
	if before.Deployed != nil {
		for _, content := range plan.ReleaseObjects(before.Deployed, planned.Namespace) {
			if _, err := b.watch(ctx, kube.ObjectOf(content)); err != nil {
				return err
			}
		}
	}
	namespace := kube.Object{Kind: "Namespace", Name: planned.Namespace}
	existing, err := c.live.ReadObject(ctx, namespace, "")
	if err != nil {
		return err
	}
	b.undo = append(b.undo, func(ctx context.Context) error {
		if err := c.undoRelease(ctx, leader, planned.Object, before, start, timeout); err != nil || existing != nil {
			return err
		}
		return c.deleteIfThere(ctx, namespace)
	})

	verb := "upgrade"
	if planned.Action == plan.HelmInstall {
		verb = "install" // a control plane that has not finished its first boot may get there first
	}
	helmRuns, stop := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	var trouble error
	reporting.Go(func() { trouble = c.reportNewPods(helmRuns, planned.Object, start) })
	args := []string{verb, planned.Name, "--timeout", min(timeout, maxHelmWait).String()}
	// Helm would wait while the CNI changes on every node, and would wait in vain for a dead node.
	takesOver := slices.ContainsFunc(b.workloads, func(w *workload) bool {
		return w.Kind == "DaemonSet" && (w.onDeadNode || planned.Component == nodespec.CNI)
	})
	if !takesOver {
		args = append(args, "--wait")
	}
	if _, err = leader.charts(ctx, args...); err == nil && takesOver {
		err = b.holdDaemonSets(ctx)
	}
	stop()
	if reporting.Wait(); err != nil && trouble != nil {
		return fmt.Errorf("%w; %w", err, trouble)
	} else if err != nil {
		return err
	}
	now, err := c.live.Release(ctx, planned.Namespace, planned.Name)
	if err != nil || now.Latest == nil {
		return err
	}
	// Every pod of a workload that the release has gained is new.
	for _, content := range plan.ReleaseObjects(now.Latest, planned.Namespace) {
		object := kube.ObjectOf(content)
		if object.IsWorkload() && !slices.ContainsFunc(b.workloads, func(w *workload) bool { return w.Object == object }) {
			b.workloads = append(b.workloads, &workload{Object: object, oldPods: sets.New[types.UID]()})
		}
	}
	return nil
}

// holdDaemonSets stops the rollouts that Helm has just begun, for Settle to finish.
func (b *Batch) holdDaemonSets(ctx context.Context) error {
	for _, w := range b.workloads {
		content, err := b.Cluster.live.ReadObject(ctx, w.Object, "v1")
		if err != nil {
			return err
		} else if content == nil || !w.canBeHeld(content) {
			continue
		}
		setStrategy := func(ctx context.Context, strategy apps.DaemonSetUpdateStrategyType) error {
			return b.Cluster.patchObject(ctx, w.Object, fmt.Sprintf(`{"spec": {"updateStrategy": {"type": %q}}}`, strategy))
		}
		w.release = func(ctx context.Context) error { return setStrategy(ctx, apps.RollingUpdateDaemonSetStrategyType) }
		b.undo = slices.Insert(b.undo, 0, w.release)
		if err := setStrategy(ctx, apps.OnDeleteDaemonSetStrategyType); err != nil {
			return err
		}
	}
	return nil
}

// reportNewPods tells why the pods that were created in a release's namespace are not Ready, until the context ends.
// It returns the last such reason, if that still held.
func (c *Cluster) reportNewPods(ctx context.Context, release kube.Object, since time.Time) (trouble error) {
	_ = c.conn.Await(ctx, "the "+release.String(), time.Second, func() error {
		pods, err := c.live.Pods(ctx, release.Namespace, meta.ListOptions{})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(pods, func(pod *core.Pod) bool {
			return !wire.IsReady(pod) && pod.DeletionTimestamp == nil && pod.CreationTimestamp.After(since)
		})
		if trouble = nil; i < 0 {
			return errors.New("helm is still at work")
		}
		trouble = c.troubleOf(ctx, pods[i])
		return trouble
	})
	return trouble
}

// undoRelease rolls a release back, or uninstalls one that had never been deployed.
func (c *Cluster) undoRelease(ctx context.Context, leader Leader, release kube.Object, before live.Release, since time.Time, timeout time.Duration) error {
	now, err := c.live.Release(ctx, release.Namespace, release.Name)
	switch {
	case err != nil || now.Latest == nil:
		return err
	case before.Deployed != nil && now.Latest.Number == before.Latest.Number:
		return nil // Helm has refused before it changed anything
	case before.Deployed != nil:
		return leader.RollBack(ctx, release, before.Deployed)
	}
	older, err := c.dataFromBefore(ctx, now.Latest, release.Namespace, since.Truncate(time.Second))
	if err != nil {
		return err
	} else if older != "" {
		return fmt.Errorf("the %s stays, because its %s is older than this install, and may hold data", release, older)
	}
	return leader.Uninstall(ctx, release, timeout)
}

// dataFromBefore names something that an install has taken over, and that an uninstall would delete with its data.
func (c *Cluster) dataFromBefore(ctx context.Context, installed *live.Revision, namespace string, since time.Time) (older string, err error) {
	for _, content := range plan.DataIn(installed, namespace) {
		current, err := c.live.ReadObject(ctx, kube.ObjectOf(content), "")
		switch {
		case err != nil:
			return "", err
		case current != nil && current.GetCreationTimestamp().Time.Before(since):
			return kube.ObjectOf(current).String(), nil
		case !plan.DeletesClaims(content):
			continue
		}
		path := "/api/v1/namespaces/" + content.GetNamespace() + "/persistentvolumeclaims"
		_, err = wire.List[core.PersistentVolumeClaimList](ctx, c.conn, path, meta.ListOptions{}, func(item runtime.Object) {
			// A StatefulSet's claims are named TEMPLATE-SET-ORDINAL.
			if claim := item.(*core.PersistentVolumeClaim); strings.Contains(claim.Name, "-"+content.GetName()+"-") && claim.CreationTimestamp.Time.Before(since) {
				older = "PersistentVolumeClaim " + claim.Name
			}
		})
		if err != nil {
			return "", err
		}
	}
	return older, nil
}
