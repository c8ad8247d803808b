package rollout

import (
	"context"
	"fmt"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/refusal"
)

// Defragment has an etcd member give back the space that its database no longer uses. It answers nothing meanwhile.
type Defragment struct {
	Member string
	// EtcdIsFull means that no Lease can be stored, and that no API server may be ready.
	EtcdIsFull bool
}

func (a Defragment) impact() impact {
	i := impact{node: a.Member, outage: restart, freesSpace: true}
	if a.EtcdIsFull {
		i.reach = whatAnswers
	}
	return i
}

func (a Defragment) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	member, _ := survey.Etcd.Member(a.Member)
	if !member.Healthy {
		return refusal.QuorumLost.For(a.Member, "the etcd member %s is not healthy", a.Member)
	}
	// API servers compact every five minutes, but that begins with a write.
	if survey.Etcd.IsFull() {
		if err := r.cluster.CompactEtcd(ctx, member); err != nil {
			return refusal.Unfinished.For(a.Member, "compacting etcd's history: %v", err)
		}
	}
	r.hasDisturbed = true
	_ = r.cluster.MoveLeader(ctx, survey.Etcd, a.Member) // otherwise the others elect one
	if err := r.cluster.Defragment(ctx, member); err != nil {
		return refusal.Unfinished.For(a.Member, "defragmenting %s: %v", a.Member, err)
	}
	after, _ := r.Live.SurveyEtcd(ctx).Member(a.Member)
	r.p.Changed("%s: its database had %s, and now has %s", a.Member, words.Bytes(member.DBSize), words.Bytes(after.DBSize))
	return nil
}

// ClearNoSpace lets a full etcd take writes again, once each member that answers has room.
type ClearNoSpace struct{}

func (ClearNoSpace) impact() impact { return impact{reach: whatAnswers} }

func (ClearNoSpace) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	if !survey.Etcd.IsFull() {
		return nil
	}
	for _, member := range survey.Etcd.Members {
		if member.Healthy && member.DBSize >= member.Quota {
			return refusal.EtcdStillFull.For(member.Name, "%s still has %s of data, and its quota is %s",
				member.Name, words.Bytes(member.DBSize), words.Bytes(member.Quota))
		}
	}
	if err := r.cluster.ClearNoSpaceAlarms(ctx, survey.Etcd); err != nil {
		return fmt.Errorf("clearing etcd's alarm: %w", err)
	}
	r.p.Changed("Cleared the NOSPACE alarm: etcd takes writes again.")
	return nil
}
