package change

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
)

// Drain evicts the pods of a cordoned node within their disruption budgets, and waits until they are gone.
// As in `kubectl drain`, only the pods that the node has at the start are
// evicted. A pod that tolerates the cordon and comes back is left alone.
func (c *Cluster) Drain(ctx context.Context, node live.Node, toEvict []*core.Pod) error {
	return c.conn.Await(ctx, "the drain of "+node.Name, time.Second, func() error {
		pods, err := c.live.PodsToEvict(ctx, node.Name)
		if err != nil {
			return err
		}
		var left []string
		for _, pod := range pods {
			// Only a kubelet can finish a pod's termination, so a dead node's pods would stay forever.
			abandoned := pod.DeletionTimestamp != nil && node.KubeletStopped()
			if abandoned || !slices.ContainsFunc(toEvict, func(d *core.Pod) bool { return d.UID == pod.UID }) {
				continue
			}
			state := "is stopping"
			if err := c.evict(ctx, pod); err != nil {
				state = "cannot be evicted: " + wire.Printable(whyNotEvicted(err))
			}
			left = append(left, pod.Namespace+"/"+pod.Name+" "+state)
		}
		if len(left) == 0 || c.diedMeanwhile(ctx, node) {
			return nil
		}
		return errors.New(strings.Join(left, "; "))
	})
}

// whyNotEvicted prefers the cause, which names the PodDisruptionBudget.
func whyNotEvicted(err error) string {
	if cause, found := apierrors.StatusCause(err, policy.DisruptionBudgetCause); found {
		return err.Error() + " " + cause.Message
	}
	return err.Error()
}

// diedMeanwhile reports whether the node controller has marked the node as unreachable since the drain began.
func (c *Cluster) diedMeanwhile(ctx context.Context, node live.Node) bool {
	now, err := c.live.Refresh(ctx, node)
	return err == nil && now.IsLost()
}

func (c *Cluster) evict(ctx context.Context, pod *core.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	eviction := policy.Eviction{
		TypeMeta:      meta.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    meta.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace},
		DeleteOptions: &meta.DeleteOptions{Preconditions: &meta.Preconditions{UID: &pod.UID}},
	}
	// A disruption budget refuses with 429, and client-go's own retries would hold up the other pods.
	request := c.conn.Request(http.MethodPost, "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/eviction").MaxRetries(0)
	return wire.IgnoreNotFound(wire.Send(ctx, request, runtime.ContentTypeJSON, eviction))
}
