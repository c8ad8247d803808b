package rollout

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
)

// sendImagePins tells nodes the digests of new images. A control plane pulls those before its switch, and a worker
// gets the pods of a new chart or kube-proxy before its turn.
type sendImagePins struct {
	routine
	nodes []live.Node
}

// imagePinActions returns none if no node's pins change.
func imagePinActions(p *plan.Plan) []Action {
	var action sendImagePins
	isPins := func(change explain.Change) bool { return change.Subject == nodespec.ImagePins }
	for _, n := range p.Nodes {
		if n.Cost.InPlace() && slices.ContainsFunc(n.Changes, isPins) {
			action.nodes = append(action.nodes, n.Live)
		}
	}
	if len(action.nodes) == 0 {
		return nil
	}
	return []Action{action}
}

func (a sendImagePins) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	list := nodespec.ImagePinList(r.p.Cluster)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelInspections)
	for _, node := range a.nodes {
		group.Go(func() error {
			host := r.host(node)
			defer host.Close()
			if _, err := host.Run(ctx, "images", []byte(list)); err != nil {
				return stopped(node.Name, fmt.Errorf("sending the images' digests: %w", err))
			}
			return nil
		})
	}
	return group.Wait()
}
