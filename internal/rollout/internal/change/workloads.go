package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
)

const parallelWorkloads = 8

// RestartPods evicts pods within their disruption budgets. Of each controller's, it takes atOnce at a time, and goes on
// only when as many are Ready as before. It gives each step up to patience.
func (c *Cluster) RestartPods(ctx context.Context, pods []live.APIClientPod, atOnce int, patience time.Duration) error {
	byOwner := map[types.UID][]live.APIClientPod{}
	for _, p := range pods {
		owner := meta.GetControllerOf(p.Pod).UID
		byOwner[owner] = append(byOwner[owner], p)
	}
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(parallelWorkloads)
	for owner, own := range byOwner {
		group.Go(func() error {
			for batch := range slices.Chunk(own, atOnce) {
				step, cancel := context.WithTimeout(working, patience)
				err := c.restartBatch(step, owner, batch)
				if cancel(); err != nil {
					return fmt.Errorf("restarting the pod %s: %w", batch[0], err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *Cluster) restartBatch(ctx context.Context, owner types.UID, batch []live.APIClientPod) error {
	readyBefore := -1
	return c.conn.Await(ctx, "the restart of the pod "+batch[0].String(), time.Second, func() error {
		var left []*core.Pod
		var unready *core.Pod
		ready := 0
		_, err := wire.List[core.PodList](ctx, c.conn, "/api/v1/namespaces/"+batch[0].Pod.Namespace+"/pods", meta.ListOptions{}, func(item runtime.Object) {
			pod := item.(*core.Pod)
			if slices.ContainsFunc(batch, func(p live.APIClientPod) bool { return p.Pod.UID == pod.UID }) {
				left = append(left, pod)
			}
			if controller := meta.GetControllerOf(pod); controller != nil && controller.UID == owner && wire.IsReady(pod) {
				ready++
			} else if controller != nil && controller.UID == owner {
				unready = pod
			}
		})
		if err != nil {
			return errors.Join(err, c.conn.Connect(ctx))
		} else if readyBefore < 0 {
			readyBefore = ready
		}
		for _, pod := range left {
			if err := c.evict(ctx, pod); err != nil {
				return errors.New(wire.Printable(whyNotEvicted(err)))
			}
		}
		switch {
		case len(left) == 0 && ready >= readyBefore:
			return nil
		case unready == nil:
			return errors.New("its replacement is not Ready")
		}
		return fmt.Errorf("its replacement is not Ready: %s: %s", unready.Name, c.conn.WhyNotReady(ctx, unready))
	})
}
