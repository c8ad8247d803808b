package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/refusal"
)

// Survey surveys the cluster, and records in the state, in memory, what it runs. It refuses unless an API server
// of the cluster that the state describes is ready, and the state is as new as that cluster's own record.
func (r *Rollout) Survey(ctx context.Context) (live.Survey, error) {
	survey, record := r.Live.Survey(ctx), r.p.Record()
	switch {
	case ctx.Err() != nil:
		return survey, ctx.Err()
	case !survey.API.Ready:
		return survey, refusal.NoAPIServer(survey.API.Error)
	case record.Restoring() && !survey.Etcd.HasQuorum:
		return survey, refusal.RestoreUnfinished.For("", "%s", survey.UnconfirmedRestore())
	}
	if err := r.checkIdentity(ctx, survey.ClusterUID); err != nil {
		return survey, err
	}
	survey.RecordIn(record)
	r.latest = survey
	return survey, nil
}

func (r *Rollout) checkClusterUID(ctx context.Context) error {
	uid, err := r.Live.ClusterUID(ctx)
	return cmp.Or(err, CheckClusterUID(r.p.Record(), uid))
}

// CheckClusterUID refuses a cluster whose Namespace kube-system has another UID than the state records.
func CheckClusterUID(record *lifecycle.Record, uid string) error {
	if record.IsOtherCluster(uid) {
		return refusal.OtherCluster.For("", "this is not the cluster that the state records: etcd has started again with no data")
	}
	return nil
}

func (r *Rollout) checkIdentity(ctx context.Context, uid string) error {
	record := r.p.Record()
	history, err := r.Live.ReadKeyHistory(ctx)
	if err := cmp.Or(CheckClusterUID(record, uid), err); err != nil {
		return err
	} else if record.History.IsBehind(history) {
		return refusal.KeysRotatedElsewhere.For("", "the cluster's keys have been rotated with another copy of the state")
	}
	admission, err := r.Live.Admission(ctx)
	if names := slices.Sorted(maps.Keys(record.Unretired(admission.Revoked))); len(names) > 0 {
		return refusal.ReplacedElsewhere.For("",
			"the state is older than the cluster, which has revoked configs of %s that the state takes for valid", words.Some(names))
	}
	return err
}
