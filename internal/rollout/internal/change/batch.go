package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apps "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/plan"
)

// A Batch changes cluster-wide objects and releases so that it can take all of that back.
type Batch struct {
	Cluster *Cluster
	// Timeout is how long a pod may take to be Ready, and Watch how long it must then stay so.
	Timeout, Watch time.Duration
	// AtOnce is how many of a DaemonSet's pods may restart together, after the one on the node Canary.
	AtOnce int
	Canary string
	// IsAlive reports whether a node's kubelet worked before the change.
	IsAlive func(node string) bool

	// undo has the steps back, which are taken from the last to the first.
	undo      []func(context.Context) error
	workloads []*workload
	// hasPolicies means that an object may take a moment to come into force, as a quota or an admission policy does.
	hasPolicies bool
}

// Save remembers an object as it is now, or that it is missing, for Undo.
func (b *Batch) Save(ctx context.Context, content *unstructured.Unstructured) error {
	_, err := b.save(ctx, content)
	return err
}

// save also returns the object's workload, if it is one that exists.
func (b *Batch) save(ctx context.Context, content *unstructured.Unstructured) (*workload, error) {
	object, version := kube.ObjectOf(content), content.GroupVersionKind().Version
	saved, err := b.Cluster.live.ReadObject(ctx, object, version)
	if err != nil {
		return nil, err
	}
	if saved == nil {
		b.undo = append(b.undo, func(ctx context.Context) error { return b.Cluster.deleteIfThere(ctx, object) })
		return nil, nil
	}
	position := len(b.undo)
	if object.IsWorkload() {
		position = 0 // it goes back last, as its new pods must find the old ConfigMaps
	}
	b.undo = slices.Insert(b.undo, position, func(ctx context.Context) error { return b.Cluster.putBack(ctx, saved) })
	return b.watch(ctx, object)
}

func (c *Cluster) deleteIfThere(ctx context.Context, object kube.Object) error {
	created, err := c.live.ReadObject(ctx, object, "")
	if err != nil || created == nil {
		return err
	}
	return c.deleteObject(ctx, object, created.GetUID())
}

// An object may need a CustomResourceDefinition that was created a moment ago.
const establishing = 8 * time.Second

var immediateKinds = []string{
	"ConfigMap", "Secret", "Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding",
}

// Apply creates and updates objects. With mayDefer, it returns those that need something which the cluster still lacks.
// The pods of a DaemonSet are not replaced until Settle.
func (b *Batch) Apply(ctx context.Context, changes []plan.ObjectChange, mayDefer bool) (deferred []plan.ObjectChange, err error) {
	var restarts []plan.ObjectChange
	for _, change := range changes {
		b.hasPolicies = b.hasPolicies || !change.IsWorkload() && !slices.Contains(immediateKinds, change.Kind)
		w, err := b.save(ctx, change.Wanted)
		if err == nil {
			// First, as the apply erases the record of which keys these are.
			err = b.Cluster.dropKeys(ctx, change.Object, change.StaleKeys)
		}
		switch {
		case err != nil:
		case w != nil && w.canBeHeld(change.Wanted):
			err = b.hold(ctx, w, change)
		case change.RestartsPods:
			restarts, deferred = append(restarts, change), append(deferred, change)
		default:
			deferred = append(deferred, change)
		}
		if err != nil {
			return nil, refusalOf(change, err)
		}
	}
	var final error
	patience := establishing
	if mayDefer {
		patience = time.Second
	}
	err = parallel.RetryFor(ctx, patience, func() (first error) {
		deferred = slices.DeleteFunc(deferred, func(change plan.ObjectChange) bool {
			if final != nil {
				return false
			}
			err := b.Cluster.applyObject(ctx, change.Wanted)
			if first = cmp.Or(first, refusalOf(change, err)); err != nil && plan.IsRefusedForGood(change.Object, err) {
				final = refusalOf(change, err)
			}
			return err == nil
		})
		if final != nil {
			return nil
		}
		return first
	})
	if final != nil || err != nil && !mayDefer {
		return nil, cmp.Or(final, err)
	}
	for _, change := range restarts {
		if err := b.Cluster.restartPodsOf(ctx, change.Object); err != nil {
			return nil, refusalOf(change, err)
		}
	}
	return deferred, ctx.Err()
}

func refusalOf(change plan.ObjectChange, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", change.Object, wire.Printable(plan.Quote(change.Object, err)))
}

// hold updates a DaemonSet so that its controller replaces no pod. Settle replaces them, one node first.
// An interrupted command leaves that strategy in place, where the next plan sees it as a difference.
func (b *Batch) hold(ctx context.Context, w *workload, change plan.ObjectChange) error {
	held := change.Wanted.DeepCopy()
	err := unstructured.SetNestedField(held.Object, string(apps.OnDeleteDaemonSetStrategyType), "spec", "updateStrategy", "type")
	if err == nil {
		w.release = func(ctx context.Context) error { return b.Cluster.applyObject(ctx, change.Wanted) }
		err = b.Cluster.applyObject(ctx, held)
	}
	if err == nil && change.RestartsPods {
		err = b.Cluster.restartPodsOf(ctx, change.Object)
	}
	return err
}

// restartPodsOf changes a workload's pod template, as `kubectl rollout restart` does.
func (c *Cluster) restartPodsOf(ctx context.Context, object kube.Object) error {
	const patch = `{"spec": {"template": {"metadata": {"annotations": {"bootsmith/restarted": "%d"}}}}}`
	return c.patchObject(ctx, object, fmt.Sprintf(patch, time.Now().UnixNano()))
}

// Settle waits until the pods of the changed workloads are healthy, and then calls prove. It also calls that after
// the first pod of a DaemonSet, if there are more.
func (b *Batch) Settle(ctx context.Context, prove func(context.Context) error) error {
	for _, w := range b.workloads {
		if w.release == nil {
			continue
		}
		if err := b.replacePods(ctx, w, prove); err != nil {
			return err
		}
		if err := w.release(ctx); err != nil {
			return err
		}
	}
	watched := time.Now().Add(b.Watch)
	if err := b.awaitWorkloads(ctx, b.Watch); err != nil {
		return err
	}
	if b.hasPolicies {
		_ = parallel.Sleep(ctx, time.Until(watched)) // the proof notices an interruption
	}
	return prove(ctx)
}

// Undo puts back what the Batch has changed, and waits until the workloads are as healthy as before.
func (b *Batch) Undo(ctx context.Context) (err error) {
	// The pods of the failed change take a moment to go, and say nothing of the way back.
	for _, w := range b.workloads {
		_, pods, _ := b.readWorkload(ctx, w.Object, "") // the wait below tells of an error
		for _, pod := range pods {
			w.oldPods.Insert(pod.UID)
		}
	}
	for _, step := range slices.Backward(b.undo) {
		err = errors.Join(err, parallel.RetryFor(ctx, 10*time.Second, func() error { return step(ctx) }))
	}
	for _, w := range b.workloads {
		if w.release != nil && err == nil && w.wasHealthy() {
			err = b.replacePods(ctx, w, nil)
		}
	}
	b.workloads = slices.DeleteFunc(b.workloads, func(w *workload) bool { return !w.wasHealthy() })
	if err == nil {
		err = b.awaitWorkloads(ctx, 0)
	}
	return err
}
