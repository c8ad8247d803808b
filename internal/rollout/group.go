package rollout

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// A nodeGroup works on up to MaxUnavailable nodes at once. After a failure no more start, and those under way finish.
type nodeGroup struct {
	running *errgroup.Group
	// failed also ends with the command's context.
	failed context.Context
}

func (r *Rollout) newNodeGroup(ctx context.Context) nodeGroup {
	running, failed := errgroup.WithContext(ctx)
	running.SetLimit(r.maxUnavailable())
	return nodeGroup{running, failed}
}

// start waits for a free place. ctx is the command's, which a failure does not end.
func (g nodeGroup) start(ctx context.Context, work func() error) {
	g.running.Go(func() error {
		if g.failed.Err() != nil {
			return ctx.Err()
		}
		return work()
	})
}

func (g nodeGroup) wait() error { return g.running.Wait() }
