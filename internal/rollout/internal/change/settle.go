package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
)

// A workload is a Deployment, a DaemonSet or a StatefulSet, as it was before a Batch changed it.
type workload struct {
	kube.Object
	before  live.Workload
	oldPods sets.Set[types.UID]
	// unready has the nodes on which a pod was not Ready.
	unready sets.Set[string]
	// onDeadNode means that a pod's kubelet is down, so that no controller can finish a rollout.
	onDeadNode bool
	// release gives a held DaemonSet back to its controller. It is nil for any other workload.
	release func(context.Context) error
}

// watch notes how healthy an object is, if it is a workload. Settle and Undo then wait for its pods.
func (b *Batch) watch(ctx context.Context, object kube.Object) (*workload, error) {
	if i := slices.IndexFunc(b.workloads, func(w *workload) bool { return w.Object == object }); i >= 0 {
		return b.workloads[i], nil
	} else if !object.IsWorkload() {
		return nil, nil
	}
	before, pods, err := b.readWorkload(ctx, object, "")
	if wire.IgnoreNotFound(err) != nil {
		return nil, err
	}
	w := &workload{Object: object, before: before, oldPods: sets.New[types.UID](), unready: sets.New[string]()}
	for _, pod := range pods {
		if w.oldPods.Insert(pod.UID); !wire.IsReady(pod) {
			w.unready.Insert(pod.Spec.NodeName)
		}
		w.onDeadNode = w.onDeadNode || pod.Spec.NodeName != "" && !b.IsAlive(pod.Spec.NodeName)
	}
	b.workloads = append(b.workloads, w)
	return w, nil
}

// readWorkload returns a workload with its pods, on one node or on all.
func (b *Batch) readWorkload(ctx context.Context, object kube.Object, node string) (live.Workload, []*core.Pod, error) {
	now, err := b.Cluster.live.Workload(ctx, object)
	if err != nil {
		return now, nil, err
	}
	selectors := meta.ListOptions{LabelSelector: now.Selector()}
	if node != "" {
		selectors.FieldSelector = "spec.nodeName=" + node
	}
	pods, err := b.Cluster.live.Pods(ctx, object.Namespace, selectors)
	return now, pods, err
}

func (w *workload) wasHealthy() bool { return w.before.Ready() > 0 }

// canBeHeld reports whether a DaemonSet replaces each pod only after it has deleted that pod.
func (w *workload) canBeHeld(wanted *unstructured.Unstructured) bool {
	strategy, _, _ := unstructured.NestedString(wanted.Object, "spec", "updateStrategy", "type")
	surge, _ := intstr.GetScaledValueFromIntOrPercent(w.before.Spec.UpdateStrategy.RollingUpdate.MaxSurge, 100, true) // none is 0
	return w.Kind == "DaemonSet" && strategy != string(apps.OnDeleteDaemonSetStrategyType) && surge == 0
}

// excuses reports whether a DaemonSet's pod on this node may be unready, as it was before. If all were, none may.
func (b *Batch) excuses(w *workload, node string) bool {
	return w.Kind == "DaemonSet" && (!b.IsAlive(node) || w.wasHealthy() && w.unready.Has(node))
}

// replacePods replaces a DaemonSet's outdated pods. Unless prove is nil, it first tries one, and proves that.
// The controller would go on past a pod that is Ready for a moment, and would wait for ever at a dead node.
func (b *Batch) replacePods(ctx context.Context, w *workload, prove func(context.Context) error) error {
	outdated, err := b.outdatedPods(ctx, w)
	if err != nil {
		return err
	}
	rank := func(pod *core.Pod) int {
		return slices.Index([]bool{!b.excuses(w, pod.Spec.NodeName) && pod.Spec.NodeName == b.Canary, !b.excuses(w, pod.Spec.NodeName), true}, true)
	}
	slices.SortStableFunc(outdated, func(x, y *core.Pod) int { return rank(x) - rank(y) })
	if prove != nil && len(outdated) > 1 {
		b.Cluster.conn.Progress("Trying the %s on %s first.", w.Object, outdated[0].Spec.NodeName)
		if err := b.replacePod(ctx, w, outdated[0], b.Watch); err != nil {
			return err
		}
		if err := prove(ctx); err != nil {
			return err
		}
		outdated = outdated[1:]
	}
	ownLimit, _ := intstr.GetScaledValueFromIntOrPercent(w.before.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable, w.before.Wanted(), true)
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(max(b.AtOnce, ownLimit))
	for _, pod := range outdated {
		group.Go(func() error { return cmp.Or(working.Err(), b.replacePod(working, w, pod, 0)) })
	}
	return group.Wait()
}

// outdatedPods lists the pods on live nodes that are not of a DaemonSet's newest ControllerRevision.
func (b *Batch) outdatedPods(ctx context.Context, w *workload) (outdated []*core.Pod, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	err = b.Cluster.conn.Await(ctx, "the "+w.String(), 500*time.Millisecond, func() error {
		now, pods, err := b.readWorkload(ctx, w.Object, "")
		if err != nil || !now.IsObserved() {
			return cmp.Or(err, errUnobserved)
		}
		var revisions apps.ControllerRevisionList
		request := b.Cluster.conn.JSON(http.MethodGet, "/apis/apps/v1/namespaces/"+w.Namespace+"/controllerrevisions")
		if err := wire.Decode(ctx, request.Param("labelSelector", now.Selector()), &revisions); err != nil {
			return err
		}
		var newest apps.ControllerRevision
		for _, revision := range revisions.Items {
			if meta.IsControlledBy(&revision, &now) && revision.Revision > newest.Revision {
				newest = revision
			}
		}
		outdated = slices.DeleteFunc(pods, func(pod *core.Pod) bool {
			isCurrent := pod.Labels[apps.DefaultDaemonSetUniqueLabelKey] == newest.Labels[apps.DefaultDaemonSetUniqueLabelKey]
			return isCurrent || !meta.IsControlledBy(pod, &now) || !b.IsAlive(pod.Spec.NodeName)
		})
		return nil
	})
	return outdated, err
}

var errUnobserved = errors.New("the controller manager has not seen the change")

func (b *Batch) replacePod(ctx context.Context, w *workload, old *core.Pod, watch time.Duration) error {
	node := old.Spec.NodeName
	if err := b.Cluster.deletePod(ctx, old); err != nil || b.excuses(w, node) {
		return err
	}
	return b.awaitStable(ctx, "the "+w.String()+" on "+node, watch, func(ctx context.Context) ([]*core.Pod, error) {
		now, pods, err := b.readWorkload(ctx, w.Object, node)
		// A new template may select fewer nodes.
		if selectsFewer := now.Wanted() < w.before.Wanted(); err == nil && len(pods) == 0 && !selectsFewer {
			err = errors.New("its new pod has not been created")
		} else if slices.ContainsFunc(pods, func(pod *core.Pod) bool { return pod.UID == old.UID }) {
			err = errors.New("its old pod is stopping")
		}
		return pods, err
	})
}

// awaitWorkloads waits until each workload has rolled out, and its new pods have stayed Ready for some time.
func (b *Batch) awaitWorkloads(ctx context.Context, watch time.Duration) error {
	group, waiting := errgroup.WithContext(ctx)
	for _, w := range b.workloads {
		group.Go(func() error {
			return b.awaitStable(waiting, "the "+w.String(), watch, func(ctx context.Context) ([]*core.Pod, error) {
				now, pods, err := b.readWorkload(ctx, w.Object, "")
				if err != nil || !now.IsObserved() {
					return nil, wire.IgnoreNotFound(cmp.Or(err, errUnobserved))
				}
				if w.Kind == "StatefulSet" && now.RollsOut() {
					b.deleteStuckPods(ctx, now, pods)
				}
				if w.release == nil && now.RollsOut() && now.Outdated() > 0 {
					err = fmt.Errorf("%d of its %d pods are not up to date", now.Outdated(), now.Wanted())
				}
				// As many of a Deployment's or StatefulSet's pods may be unready as were before.
				if short := w.before.Wanted() - w.before.Ready(); w.Kind != "DaemonSet" && w.wasHealthy() && short > 0 && err == nil {
					if now.Ready() > 0 && now.Wanted()-now.Ready() <= short {
						pods = slices.DeleteFunc(pods, func(pod *core.Pod) bool { return !wire.IsReady(pod) })
					}
				}
				return slices.DeleteFunc(pods, func(pod *core.Pod) bool {
					return w.oldPods.Has(pod.UID) || pod.DeletionTimestamp != nil || b.excuses(w, pod.Spec.NodeName)
				}), err
			})
		})
	}
	return group.Wait()
}

// deleteStuckPods deletes a StatefulSet's outdated pods that cannot start. Its controller waits for them to be Ready first.
func (b *Batch) deleteStuckPods(ctx context.Context, set live.Workload, pods []*core.Pod) {
	for _, pod := range pods {
		isOutdated := pod.Labels[apps.StatefulSetRevisionLabel] != set.Status.UpdateRevision
		isStuck := pod.Status.Phase == core.PodPending || restartsOf(pod) > 0
		if meta.IsControlledBy(pod, &set) && isOutdated && isStuck && !wire.IsReady(pod) && pod.DeletionTimestamp == nil {
			_ = b.Cluster.deletePod(ctx, pod) // the next round tries again
		}
	}
}

func (c *Cluster) deletePod(ctx context.Context, pod *core.Pod) error {
	return c.deleteObject(ctx, kube.Object{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}, pod.UID)
}

// After this many restarts, a container is in a crash loop.
const crashLoop = 3

// A registry that has answered so will not change its mind.
var missingImage = regexp.MustCompile(`InvalidImageName|ErrImagePull.*: not found`)

// awaitStable waits until the pods that read returns have been Ready, with no restart, for the time of watch.
// An unready pod's own reason comes before read's error.
func (b *Batch) awaitStable(ctx context.Context, what string, watch time.Duration, read func(context.Context) ([]*core.Pod, error)) error {
	ctx, cancel := context.WithTimeout(ctx, b.Timeout+watch)
	defer cancel()
	stableSince, lastRestarts := time.Now(), 0
	err := b.Cluster.conn.Await(ctx, what, 300*time.Millisecond, func() error {
		pods, err := read(ctx)
		restarts := 0
		for _, pod := range pods {
			restarts += restartsOf(pod)
			if wire.IsReady(pod) || pod.DeletionTimestamp != nil {
				continue
			}
			if err = b.Cluster.troubleOf(ctx, pod); restartsOf(pod) >= crashLoop || missingImage.MatchString(err.Error()) {
				return wire.FinalError{Cause: err}
			}
		}
		if err != nil || restarts != lastRestarts {
			stableSince, lastRestarts = time.Now(), restarts
		}
		if err == nil && len(pods) > 0 && time.Since(stableSince) < watch {
			return fmt.Errorf("its new pods must stay Ready for %s", watch)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func restartsOf(pod *core.Pod) (count int) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		count = max(count, int(status.RestartCount))
	}
	return count
}

// troubleOf says why a pod is not Ready. Of a container that keeps crashing, it adds the end of the log.
func (c *Cluster) troubleOf(ctx context.Context, pod *core.Pod) error {
	reason := c.conn.WhyNotReady(ctx, pod)
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.RestartCount > 0 && status.State.Running == nil && !status.Ready {
			if log, _ := c.live.PodLog(ctx, pod, status.Name, 2); log != "" { // the reason stands without it
				reason += ". Its log says: " + wire.Printable(explain.Mask(log))
			}
			break
		}
	}
	return fmt.Errorf("the pod %s: %s", pod.Name, reason)
}
