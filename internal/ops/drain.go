package ops

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
)

// DrainOptions configures every workflow that takes a node out of the cluster.
type DrainOptions struct {
	// Timeout is how long to wait for the node to drain.
	Timeout time.Duration
	// EvictBarePods also evicts pods that no controller would recreate.
	EvictBarePods bool
	// Force overrides every Refusal that is Forcible, and reports each.
	Force bool
}

// guardBarePods refuses to drain a node that has pods with no controller. It
// runs before the cordon, so that a refusal changes nothing.
func (s *session) guardBarePods(ctx context.Context, node live.Node, options DrainOptions) (Refusals, error) {
	bare, err := s.client.BarePods(ctx, node)
	switch {
	case err != nil:
		return nil, fmt.Errorf("listing the pods of %s: %w", node.Name, err)
	case len(bare) == 0:
		return nil, nil
	case options.EvictBarePods:
		s.warn("%v.", &live.BarePodsError{Pods: bare})
		return nil, nil
	}
	return refuseUnlessForced(BarePods, node.Name, "%v", &live.BarePodsError{Pods: bare}), nil
}

func (s *session) drain(ctx context.Context, node live.Node, options DrainOptions) error {
	drainCtx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	err := s.client.Drain(drainCtx, node, options.EvictBarePods || options.Force)
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	reason := DrainIncomplete
	if _, ok := errors.AsType[*live.BarePodsError](err); ok {
		reason = BarePods
	}
	return s.enforce(options.Force, refuseUnlessForced(reason, node.Name, "%s is cordoned, but not drained: %v", node.Name, err))
}

// A takeDown holds what differs between the workflows that take a node out of service.
type takeDown struct {
	node   string
	guards func(live.Survey) Refusals
	// needsDrain is false for a node that is dead, which has no pod left to move.
	needsDrain func(live.Node) bool
	// rendersAfterwards asks for a dry render first, so that a render error shows before any pod is evicted.
	rendersAfterwards bool
}

// takeOutOfService starts remove, replace and upgrade. It checks the guards, cordons and drains the node, and
// checks the guards again, because the drain may have taken minutes. It returns the latest survey.
func (s *session) takeOutOfService(ctx context.Context, survey live.Survey, d takeDown, options DrainOptions) (_ live.Survey, err error) {
	node, _ := survey.Node(d.node)
	objections, drains := d.guards(survey), d.needsDrain(node)
	var barePods Refusals
	if drains {
		if barePods, err = s.guardBarePods(ctx, node, options); err != nil {
			return survey, err
		}
	}
	if err := s.enforce(options.Force, objections, barePods); err != nil {
		return survey, err
	}
	if s.unlockRollout == nil {
		if _, s.unlockRollout, err = s.client.LockRollout(ctx, fmt.Sprint("process ", os.Getpid())); err != nil {
			return survey, whyItEnded(ctx, err)
		}
	}
	if err := s.learnFromCluster(ctx, survey); err != nil || !drains {
		return survey, err
	}
	if d.rendersAfterwards {
		if err := s.dryRender(); err != nil {
			return survey, err
		}
	}
	if err := s.client.Cordon(ctx, node); err != nil {
		return survey, fmt.Errorf("cordoning %s: %w", node.Name, err)
	}
	s.progress("Draining %s. Data in its local volumes is lost.", node.Name)
	if err := s.drain(ctx, node, options); err != nil {
		return survey, err
	}
	s.waitForWorkersToLearnAPIServers(ctx, survey, node)
	if survey, err = s.surveyForChange(ctx, APIUnreachable); err != nil {
		return survey, err
	}
	return survey, s.enforce(options.Force, d.guards(survey).without(objections))
}

// Workers list the API servers twice a minute.
const timeToLearnAPIServers = time.Minute

// waitForWorkersToLearnAPIServers waits if all the other control planes have only just joined. With no load
// balancer, a worker that knew only the leaving one would never find the cluster again.
func (s *session) waitForWorkersToLearnAPIServers(ctx context.Context, survey live.Survey, leaving live.Node) {
	serving, _ := otherAPIServers(survey, leaving.Name)
	if s.cluster.Endpoint.Host != "" || !slices.Contains(leaving.Roles, cluster.RoleControlPlane) || len(serving) == 0 {
		return
	}
	left := timeToLearnAPIServers
	for _, name := range serving {
		other, _ := survey.Node(name)
		left = min(left, timeToLearnAPIServers-s.client.Age(other))
	}
	if left > 0 {
		s.progress("Waiting %s, so that every worker learns of %s.", left.Round(time.Second), words.Some(serving))
		select {
		case <-ctx.Done():
		case <-time.After(left):
		}
	}
}

// moveEtcdLeader transfers leadership away from the node, so that etcd needs no election when the node stops.
func (s *session) moveEtcdLeader(ctx context.Context, survey live.Survey, name string) {
	if err := s.client.MoveLeader(ctx, survey.Etcd, name); err != nil {
		s.warn("%s is still the etcd leader, so etcd will pause for an election when it stops: %v", name, err)
	}
}

// revokeAndDeleteNode revokes retired configs and deletes the Node. It also
// removes abandoned etcd learners, which would block a join.
func (s *session) revokeAndDeleteNode(ctx context.Context, survey live.Survey, name string) error {
	revoked, err := s.client.Revoke(ctx, s.life().Generations())
	if s.report(Changed, revoked...); err != nil {
		return err
	}
	if err := s.reserveNames(ctx); err != nil {
		return err
	}
	if err := s.client.DeleteNode(ctx, name); err != nil || !survey.Etcd.HasQuorum {
		return err
	}
	return s.client.DropAbandonedLearners(ctx)
}
