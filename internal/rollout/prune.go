package rollout

import (
	"context"
	"fmt"
	"slices"

	"example.com/bootsmith/internal/plan"
)

// The stages of a removal.
const (
	customResources = iota // while their operators still run
	otherObjects
	releases
	containers // Helm keeps a release in its Namespace
)

func stageOf(c plan.ObjectChange) int {
	switch {
	case c.Action == plan.HelmUninstall:
		return releases
	case c.HoldsOthers():
		return containers
	case c.IsCustomResource():
		return customResources
	}
	return otherObjects
}

// remove deletes objects and uninstalls releases. Nothing takes that back.
func (s *componentSteps) remove(ctx context.Context, changes []plan.ObjectChange) error {
	var going []plan.ObjectChange
	for stage := customResources; stage <= containers; stage++ {
		for _, planned := range changes {
			if stageOf(planned) != stage || s.removed[planned.Object] {
				continue
			}
			done, err := s.removeOne(ctx, planned)
			if err != nil {
				return stopped("", fmt.Errorf("cannot %s the %s: %w", planned.Action, planned.Object, err))
			}
			if s.removed[planned.Object] = true; done {
				going = append(going, planned)
				s.reportApplied([]plan.ObjectChange{planned})
			}
		}
		// A volume claim goes only after its pods, whose owner may be in a later stage.
		if stage == customResources || stage == containers {
			if err := s.awaitDeletions(ctx, going); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *componentSteps) removeOne(ctx context.Context, planned plan.ObjectChange) (done bool, err error) {
	if err := s.checkLease(ctx, wholeCluster); err != nil {
		return false, err
	} else if planned.Action != plan.HelmUninstall {
		return s.cluster.Prune(ctx, planned)
	}
	s.p.Progress("Uninstalling the %s, for up to %s.", planned.Object, s.options.Timeout)
	return true, s.leader.Uninstall(ctx, planned.Object, s.options.Timeout)
}

func (s *componentSteps) awaitDeletions(ctx context.Context, changes []plan.ObjectChange) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.HealthTimeout)
	defer cancel()
	for _, planned := range slices.DeleteFunc(slices.Clone(changes), func(c plan.ObjectChange) bool { return c.Action != plan.Delete }) {
		if err := s.cluster.AwaitDeletion(ctx, planned.Object, planned.UID); err != nil {
			return stopped("", fmt.Errorf("the %s is not gone after %s: %w", planned.Object, s.options.HealthTimeout, err))
		}
	}
	return nil
}
