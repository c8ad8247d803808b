package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
)

// additive is embedded in the Actions that only add to the cluster what the state says.
type additive struct{}

func (additive) impact() impact { return impact{reach: addsOnly} }

// Revoke makes the cluster refuse the configs that the state has retired and the nodes that it has removed.
// It also reserves the nodes' names and addresses.
type Revoke struct {
	additive
	// Resume also lifts a restore's pause on enrolment. The state must know every config that was retired.
	Resume bool
}

func (a Revoke) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	admission, err := r.Live.Admission(ctx)
	if err != nil || admission.IsCurrent() {
		return err
	}
	if err := r.cluster.ApplyPolicies(ctx); err != nil {
		return err
	}
	revoked, err := r.cluster.Revoke(ctx, admission.Revoke)
	r.p.Tell(project.Changed, revoked...)
	if err != nil {
		return err
	}
	for _, name := range admission.ShutOut {
		if err := r.cluster.ShutOut(ctx, name); err != nil {
			return fmt.Errorf("shutting out %s: %w", name, err)
		}
	}
	if err := r.reserve(ctx, admission); err != nil {
		return err
	}
	// A pause may depend on an old policy.
	if !a.Resume && len(admission.Pauses) > 0 {
		return nil
	}
	for _, pause := range admission.Pauses {
		if err := r.cluster.ResumeEnrolment(ctx, pause); err != nil {
			return err
		}
		r.p.Changed("Every retired config is revoked again, so new workers may join.")
	}
	for _, name := range admission.OldPolicies {
		if err := r.cluster.DeleteOldPolicy(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rollout) reserve(ctx context.Context, admission live.Admission) error {
	if admission.HasReservations {
		return nil
	}
	if err := r.cluster.Reserve(ctx, admission.Reserve, admission.ReservedVersion); err != nil {
		return fmt.Errorf("reserving the nodes' names and addresses: %w", err)
	}
	if len(r.p.Cluster.Pools) == 0 {
		return nil
	}
	before, after := sets.New(admission.Reserved.Names...), sets.New(admission.Reserve.Names...)
	if added := after.Difference(before); len(added) > 0 {
		r.p.Changed("Reserved these node names, so that no pool can use them: %s", words.Some(sets.List(added)))
	}
	if released := before.Difference(after); len(released) > 0 {
		r.p.Changed("Released these node names, so that a pool can use them: %s", words.Some(sets.List(released)))
	}
	return nil
}

// Label gives Nodes the labels that their kubelets are not allowed to set.
type Label struct {
	additive
	// Missing is what live.Client.MissingLabels returns.
	Missing map[string]map[string]string
}

func (a Label) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	var labelled []string
	defer func() { r.p.Tell(project.Changed, labelled...) }()
	for _, name := range slices.Sorted(maps.Keys(a.Missing)) {
		if err := r.cluster.AddLabels(ctx, name, a.Missing[name]); err != nil {
			return fmt.Errorf("labelling %s: %w", name, err)
		}
		labelled = append(labelled, name+": labelled "+strings.Join(slices.Sorted(maps.Keys(a.Missing[name])), ", "))
	}
	return nil
}

// Enrol adds to an adopted cluster the RBAC bindings for the workers' certificates.
type Enrol struct{ additive }

func (Enrol) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	applied, err := r.cluster.AdmitWorkers(ctx)
	for _, object := range applied {
		r.p.Changed("Applied %s", object)
	}
	return err
}
