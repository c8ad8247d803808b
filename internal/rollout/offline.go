package rollout

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// Restore gives every control plane and etcd member new keys, and a config that starts from a snapshot.
type Restore struct {
	Snapshot lifecycle.Snapshot
	// ClusterUID is that of the snapshot's cluster, which the restored one keeps.
	ClusterUID string
	// Revoked has each node's newest generation that is revoked in the snapshot.
	Revoked  map[string]int
	Deadline time.Time
	// Offline is the operator's word that the cluster is dead.
	Offline bool

	// Rendered is the result.
	Rendered project.Rendered
}

func (a *Restore) impact() impact {
	if a.Offline {
		return impact{reach: filesOnly}
	}
	return impact{reach: whatAnswers, premise: clusterIsDead}
}

// run ignores interruptions once it has begun, because a half-finished restore is harder to recover from.
func (a *Restore) run(ctx context.Context, r *Rollout, survey live.Survey) (err error) {
	p := r.p
	if isSilent := len(facts{survey: survey}.signsOfCluster()) == 0; isSilent && !a.Offline {
		// This machine may be the one that is cut off.
		silence := fmt.Sprintf("could not reach the cluster, so it may still be running, with newer data than the snapshot.\n"+
			"  The API: %s\n  etcd: %s", survey.API.Error, strings.Join(survey.Etcd.Unreachable, "; "))
		if p.Confirm == nil {
			return refusal.SilenceIsNoProof.For("", "%s", silence)
		}
		p.Warn("%s\n  Wipe no machine until you know that the cluster is dead, and not just unreachable from here.", silence)
		if !p.Confirm(ctx, "Restore the snapshot anyway?") {
			return refusal.Declined.For("", "nothing was restored")
		}
	}
	p.Record().RetireAll(a.Revoked)
	if err := p.Record().Restore(p.Cluster, a.Snapshot, a.Revoked, p.Now, a.Deadline); err != nil {
		return err
	}
	p.Record().RecordClusterUID(a.ClusterUID)
	a.Rendered, err = p.WriteConfigs(p.Cluster.Configured(), project.Every)
	return err
}

// Refound declares that no cluster exists, so that the etcd members in cluster.yaml may bootstrap a new one.
type Refound struct{}

func (Refound) impact() impact { return impact{reach: filesOnly, premise: clusterNeverRan} }

func (Refound) run(_ context.Context, r *Rollout, _ live.Survey) error {
	if err := r.p.Record().Refound(r.p.Cluster, r.p.Now); err != nil {
		return err
	}
	return r.p.SaveState()
}
