package ops

import (
	"context"

	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

// Defragment defragments each healthy etcd member in turn, the leader last, and clears a full etcd's alarm.
func Defragment(ctx context.Context, f *project.Folder, options rollout.Options) error {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return err
	}
	defer p.Close()
	if p.Record().Adopted() {
		return refusal.AdoptedCluster.For("", "this cluster was adopted, so bootsmith has no key for its etcd")
	}
	r, err := rollout.New(p, options)
	if err != nil {
		return err
	}
	defer r.Close()
	etcd := r.Live.SurveyEtcd(ctx)
	if etcd.HasOtherCA() {
		return refusal.OtherEtcdCA(etcd.OtherCA)
	}
	if !etcd.HasQuorum {
		return refusal.QuorumUnknown.For("", "cannot tell whether etcd has a quorum: %s", etcd.Reach())
	}
	var followers, leader []rollout.Action
	for _, member := range etcd.Members {
		defragment := rollout.Defragment{Member: member.Name, EtcdIsFull: etcd.IsFull()}
		switch {
		case member.Learner:
		case !member.Healthy:
			p.Warn("%s is left out, as it is not healthy. Run this command again when it is.", member.Name)
		case member.Leads:
			leader = append(leader, defragment)
		default:
			followers = append(followers, defragment)
		}
	}
	if err := r.Run(ctx, append(append(followers, leader...), rollout.ClearNoSpace{})...); err != nil {
		return err
	}
	warnOfEtcdSpace(p, r.Live.SurveyEtcd(ctx))
	return nil
}
