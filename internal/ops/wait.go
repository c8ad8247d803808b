package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/pki"
)

const (
	maxPollInterval = 2 * time.Second
	maxNewsLines    = 100
	// Reading the revocations lists every one of them, so it is not done at every poll.
	revocationInterval = 10 * time.Second
)

// Wait follows the nodes until all are Ready. Once the API server answers, it records the cluster as
// running, revokes retired configs, reserves the nodes' names, and sets the node labels that a kubelet is not allowed to set.
func Wait(ctx context.Context, p *Project, timeout time.Duration) (*cluster.Cluster, error) {
	s, err := p.open(readState)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.connect(timeout); err != nil {
		return nil, err
	}
	w := waiter{session: s, start: time.Now(), told: map[string]string{}}
	watcher := s.client.NewWatcher()
	defer watcher.Close()
	for pause := maxPollInterval / 8; ; pause = min(2*pause, maxPollInterval) {
		survey := watcher.Survey(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if s.life().IsOtherCluster(survey.ClusterUID) {
			return nil, errors.New("this is not the cluster that the state records: it has lost its data")
		}
		stuck := w.reportNodes(survey)
		if err := w.reconcile(ctx, survey, len(stuck) == 0); err != nil {
			stuck = append([]string{err.Error()}, stuck...)
		}
		if len(stuck) == 0 {
			return s.cluster, nil
		}
		if time.Since(w.start) >= timeout {
			return nil, w.timedOut(timeout, stuck)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

type waiter struct {
	*session
	start, revokedAt time.Time
	told             map[string]string // the last message reported for each node
	unsaved          []func(*lifecycle.Record) bool
}

// reportNodes reports what has changed, and returns a line for each node that is not Ready.
func (w *waiter) reportNodes(survey live.Survey) (stuck []string) {
	var news []string
	tell := func(subject, text string) {
		if w.told[subject] != text {
			w.told[subject] = text
			news = append(news, fmt.Sprintf("%6s  %s: %s", time.Since(w.start).Round(time.Second), subject, text))
		}
	}
	tell("the API", map[bool]string{true: "ready", false: "not ready"}[survey.API.Ready])
	for _, node := range survey.Nodes[:len(w.cluster.Nodes)] {
		if !node.Ready && w.life().Removed(node.Name) {
			node.Reason = "it was removed, but " + w.File + " still lists it"
		}
		if tell(node.Name, cmp.Or(node.Reason, "Ready")); !node.Ready {
			stuck = append(stuck, node.Name+": "+node.Reason)
		}
	}
	if len(news) > maxNewsLines {
		w.report(Progress, news...) // as one event, which may be cut short
		return stuck
	}
	for _, line := range news {
		w.report(Progress, line)
	}
	return stuck
}

func (w *waiter) reconcile(ctx context.Context, survey live.Survey, allReady bool) error {
	if err := w.record(func(life *lifecycle.Record) bool { return recordLiveCluster(life, survey) }); err != nil {
		return err
	}
	if !survey.API.Ready {
		return errors.New("the API: " + survey.API.Error)
	} else if w.life().Restoring() {
		return errors.New(unconfirmedRestore(survey))
	}
	var revokeErr error
	if allReady || time.Since(w.revokedAt) >= revocationInterval {
		if revokeErr = w.revoke(ctx); revokeErr == nil {
			w.revokedAt = time.Now()
		}
	}
	return errors.Join(revokeErr, w.label(ctx, survey))
}

func (w *waiter) label(ctx context.Context, survey live.Survey) error {
	labelled, unproven, err := w.client.ApplyLabels(ctx, survey)
	w.report(Changed, labelled...)
	for _, pool := range slices.Sorted(maps.Keys(unproven)) {
		w.warn("these Nodes claim to be in the pool %s, but did not get the labels that only an admin may set: %s.\n"+
			"  They have no proof of the pool's latest config, and no certificate request from the pool in the last hour.\n"+
			"  If a machine is yours, replace it with one from the latest config, or use `kubectl label node`. If not, delete its Node and see docs/security.md.",
			pool, words.Some(unproven[pool]))
	}
	return err
}

// revoke makes the state and the cluster agree on which configs are retired.
func (w *waiter) revoke(ctx context.Context) error {
	unknown, err := w.unknownRevocations(ctx)
	if err != nil {
		return err
	}
	err = w.record(func(life *lifecycle.Record) bool {
		retireThrough(life, unknown)
		return len(unknown) > 0
	})
	if err != nil {
		return err
	}
	revoked, err := w.client.Revoke(ctx, w.life().Generations())
	if w.report(Changed, revoked...); err != nil {
		return err
	}
	// Once is enough, and a later round could undo what another command has changed since.
	if w.revokedAt.IsZero() {
		if err := w.reserveNames(ctx); err != nil {
			return err
		}
	}
	// A stale state does not know every config that must be revoked before enrolment resumes.
	if stale := w.life().CheckNotOlder(lifecycle.LockWatermark(w.cluster.Lock), w.cluster.Lock.Path); stale != nil {
		if w.revokedAt.IsZero() {
			w.warn("%v.", stale)
		}
		return nil // the nodes can be Ready regardless
	}
	resumed, err := w.client.ResumeEnrolment(ctx)
	if resumed {
		w.changed("Every retired config is revoked again, so new workers may join.")
	}
	return err
}

// record applies a change to the state in memory and, if that changed anything, to the stored state.
// It reloads the files first, because other commands may have run since the wait began.
func (w *waiter) record(change func(*lifecycle.Record) (news bool)) error {
	if change(w.life()) {
		w.unsaved = append(w.unsaved, change)
	}
	if len(w.unsaved) == 0 {
		return nil
	}
	fresh := &session{Project: w.Project, dirLock: w.newDirLock()}
	defer fresh.close()
	err := fresh.lockDir()
	if err == nil {
		err = fresh.load()
	}
	if err == nil {
		fresh.state, err = pki.Open(w.StateDir(), fresh.cluster)
	}
	if err == nil && fresh.life().EtcdCAFingerprint() != w.life().EtcdCAFingerprint() {
		err = errors.New("a restore has run since this wait began, so run `bootsmith wait` again")
	}
	if err == nil {
		for _, change := range w.unsaved {
			change(fresh.life())
		}
		err = fresh.saveState()
	}
	if err != nil {
		return fmt.Errorf("recording the cluster's status in the state: %w", err)
	}
	w.unsaved = nil
	return nil
}

func (w *waiter) timedOut(timeout time.Duration, stuck []string) error {
	reason := NodesNotReady
	if w.life().Restoring() {
		reason = RestoredClusterNotSeen
	} else if !w.life().Running() {
		reason = NoClusterSeen
	}
	return refuse(reason, "", "not Ready after %s:\n  %s", timeout, strings.Join(words.First(20, stuck), "\n  "))
}
