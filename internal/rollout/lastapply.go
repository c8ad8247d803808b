package rollout

import (
	"context"
	"time"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
)

// Begin records in the cluster, before anything changes, who applies a plan and what that plan may create.
// The checkout then notes that it has seen this.
type Begin struct {
	Plan *plan.Plan
	// Agreed means that the operator has confirmed the plan, which has told of any change that the checkout has not seen.
	Agreed bool
	// Partial means that the plan is of some nodes only.
	Partial bool
}

func (a Begin) impact() impact {
	i := impact{destroys: a.Plan.WithData()}
	if !a.Agreed {
		i.unseen = a.Plan.Unseen
	}
	return i
}

func (a Begin) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	applied := &a.Plan.Applied
	if !a.Plan.IsEmpty() {
		serial := r.p.LastApplySeen()
		if applied.Last != nil {
			serial = max(serial, applied.Last.Serial)
		}
		// A restore sets the cluster's record back, so counting alone could give a number that a checkout has seen before.
		now := time.Now().UTC().Truncate(time.Second)
		serial = max(serial+1, int(now.Unix()))
		applied.Last = &live.LastApply{Serial: serial, By: project.Operator(), At: now, Digest: r.p.Digest()}
	}
	if err := r.cluster.WriteRecord(ctx, live.AppliedRecord, applied); err != nil || applied.Last == nil {
		return err
	}
	// That some nodes are as this checkout has them says nothing of the others.
	if a.Plan.IsEmpty() && a.Partial {
		return nil
	}
	return r.p.RecordApplySeen(applied.Last.Serial)
}

// Finish records that the whole cluster matches cluster.yaml.
type Finish struct {
	additive
	Plan *plan.Plan
}

func (a Finish) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	if last := a.Plan.Applied.Last; last == nil || last.Finished {
		return nil
	}
	a.Plan.Applied.Last.Finished = true
	return r.cluster.WriteRecord(ctx, live.AppliedRecord, a.Plan.Applied)
}

// Check refuses at once what the gate would refuse of a plan's first action, as far as the plan itself shows.
func (r *Rollout) Check(begin Begin) error {
	f := facts{impact: begin.impact()}
	standing, _ := r.options.Overrides.Split(append(f.pruneRule(), f.unseenRule()...))
	if len(standing) > 0 {
		return standing
	}
	return nil
}
