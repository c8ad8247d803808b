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
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

const (
	maxNewsLines = 100
	// Reading the revocations lists every one of them, so it is not done at every poll.
	revocationInterval = 10 * time.Second
)

// Wait follows the nodes until all are Ready. Once the API server answers, it records the cluster as running, revokes
// retired configs, reserves the nodes' names, and sets the node labels that a kubelet is not allowed to set.
// It withdraws the published config of each control plane and etcd member that is Ready.
// With catchUp, it takes the cluster's word for which configs are retired.
func Wait(ctx context.Context, f *project.Folder, timeout time.Duration, catchUp bool) (*cluster.Cluster, error) {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	r, err := rollout.New(p, rollout.Options{})
	if err != nil {
		return nil, err
	}
	w := waiter{p: p, rollout: r, catchUp: catchUp || p.Record().Imported, start: time.Now(), told: map[string]string{}}
	watcher := r.Live.NewWatcher()
	defer watcher.Close()
	var survey live.Survey
	var otherCluster error
	stuck := parallel.RetryFor(ctx, timeout, func() error {
		survey = watcher.Survey(ctx)
		// The machines that a restore replaces may answer until they are wiped.
		if !p.Record().Restoring() {
			otherCluster = rollout.CheckClusterUID(p.Record(), survey.ClusterUID)
		}
		if otherCluster == nil && ctx.Err() == nil {
			return w.poll(ctx, survey)
		}
		return nil
	})
	warnOfUnlisted(p, survey.Unlisted(p.Cluster))
	if err := cmp.Or(ctx.Err(), otherCluster); err != nil {
		return nil, err
	} else if stuck == nil {
		if err := withdrawSnapshot(ctx, p); err != nil {
			p.Warn("the restore's snapshot may still be in the bucket: %v.", err)
		}
		return p.Cluster, nil
	}
	reason := refusal.NodesNotReady
	if p.Record().Restoring() {
		reason = refusal.RestoredClusterNotSeen
	} else if !p.Record().Running() {
		reason = refusal.NoClusterSeen
	}
	return nil, reason.For("", "not Ready after %s:\n  %v", timeout, stuck)
}

type waiter struct {
	p                *project.Project
	rollout          *rollout.Rollout
	catchUp          bool
	start, revokedAt time.Time
	told             map[string]string // the last message reported for each node
	unsaved          []func(*lifecycle.Record) bool
}

// poll returns an error that lists what is not Ready.
func (w *waiter) poll(ctx context.Context, survey live.Survey) error {
	w.record(survey.RecordIn) // first, because no node counts as joined until a restore is seen to have finished
	stuck := w.reportNodes(ctx, survey)
	if err := w.reconcile(ctx, survey, len(stuck) == 0); err != nil {
		stuck = slices.Insert(stuck, 0, err.Error())
	}
	if len(stuck) > 0 {
		return errors.New(strings.Join(words.First(maxRefusals, stuck), "\n  "))
	}
	return nil
}

// reportNodes reports what has changed, and returns a line for each node that is not Ready.
func (w *waiter) reportNodes(ctx context.Context, survey live.Survey) (stuck []string) {
	var news []string
	tell := func(subject, text string) {
		if w.told[subject] != text {
			w.told[subject] = text
			news = append(news, fmt.Sprintf("%6s  %s: %s", time.Since(w.start).Round(time.Second), subject, text))
		}
	}
	if survey.API.Ready {
		tell("the API", "ready")
	} else {
		tell("the API", "not ready")
	}
	for _, node := range survey.Nodes[:len(w.p.Cluster.Nodes)] {
		err := w.rollout.Live.CheckReplaced(ctx, survey, node)
		if err != nil && w.p.Record().Removed(node.Name) {
			err = errors.New("it was removed, but " + w.p.File + " still lists it")
		}
		if err != nil {
			tell(node.Name, err.Error())
			stuck = append(stuck, node.Name+": "+err.Error())
			continue
		}
		tell(node.Name, "Ready")
		generation := w.p.Record().Newest(node.Name)
		w.record(func(record *lifecycle.Record) bool { return record.RecordReplaced(node.Name, generation) })
	}
	if len(news) > maxNewsLines {
		w.p.Tell(project.Progress, news...) // as one event, which may be cut short
		return stuck
	}
	for _, line := range news {
		w.p.Tell(project.Progress, line)
	}
	return stuck
}

// reconcile makes the state and the cluster agree. It holds the Lease only while it has something to change.
func (w *waiter) reconcile(ctx context.Context, survey live.Survey, allReady bool) error {
	switch err := w.save(); {
	case err != nil:
		return err
	case !survey.API.Ready:
		return errors.New("the API: " + survey.API.Error)
	case w.p.Record().Restoring():
		return errors.New(survey.UnconfirmedRestore())
	}
	defer w.rollout.Close()
	var revokeErr error
	if allReady || time.Since(w.revokedAt) >= revocationInterval {
		if revokeErr = w.revoke(ctx); revokeErr == nil {
			w.revokedAt = time.Now()
		}
	}
	return errors.Join(revokeErr, w.label(ctx, survey))
}

func (w *waiter) label(ctx context.Context, survey live.Survey) error {
	missing, unproven, err := w.rollout.Live.MissingLabels(ctx, survey)
	for _, pool := range slices.Sorted(maps.Keys(unproven)) {
		w.p.Warn("these Nodes claim to be in the pool %s, but did not get the labels that only an admin may set: %s.\n"+
			"  They have no proof of a valid config of the pool, and no certificate request from the pool in the last hour.\n"+
			"  If a machine is yours, replace it with one from the latest config, or use `kubectl label node`. If not, delete its Node and see docs/security.md.",
			pool, words.Some(unproven[pool]))
	}
	if err != nil || len(missing) == 0 {
		return err
	}
	return w.rollout.Run(ctx, rollout.Label{Missing: missing})
}

func (w *waiter) revoke(ctx context.Context) error {
	admission, err := w.rollout.Live.Admission(ctx)
	if err != nil {
		return err
	}
	// A stale state does not know every config that must be revoked before enrolment resumes.
	stale, isFirst := w.p.CheckStateAgainstLock(), w.revokedAt.IsZero()
	unknown := w.p.Record().Unretired(admission.Revoked)
	if w.catchUp {
		err = w.learn(unknown)
	} else if len(unknown) > 0 {
		// Learning them would make a clone that was not pulled look current, although its cluster.yaml is not.
		stale = fmt.Errorf("the cluster has revoked configs of %s that this state takes for valid.\n  %s",
			words.Some(slices.Sorted(maps.Keys(unknown))), refusal.ReplacedElsewhere)
	}
	if stale != nil && isFirst {
		w.p.Warn("%v.", stale)
	}
	// Reserving the names once is enough, and a later round could undo what another command has changed since.
	if err != nil || admission.IsCurrent() || !isFirst && len(admission.Revoke) == 0 {
		return err
	}
	return w.rollout.Run(ctx, rollout.Revoke{Resume: stale == nil})
}

func (w *waiter) learn(revoked map[string]int) error {
	for _, node := range slices.Sorted(maps.Keys(revoked)) {
		w.p.Progress("%s: the cluster has revoked config %d, which the state did not record. Render again before you boot this node.", node, revoked[node])
	}
	w.record(func(record *lifecycle.Record) (news bool) {
		record.RetireAll(revoked)
		news, record.Imported = record.Imported || len(revoked) > 0, false
		return news
	})
	return w.save()
}

// record changes the state in memory. If that is news, save changes the stored state too.
func (w *waiter) record(change func(*lifecycle.Record) (news bool)) {
	if change(w.p.Record()) {
		w.unsaved = append(w.unsaved, change)
	}
}

// save opens the files afresh, because other commands may have run since the wait began.
func (w *waiter) save() error {
	if len(w.unsaved) == 0 {
		return nil
	}
	fresh, err := w.p.Quiet().Open(project.Access{Exclusive: true, State: true})
	if err == nil {
		defer fresh.Close()
		for _, change := range w.unsaved {
			change(fresh.Record())
		}
		if fresh.Record().EtcdCAFingerprint() == w.p.Record().EtcdCAFingerprint() {
			fresh.Folder = w.p.Folder
			err = fresh.SaveState()
		} else {
			err = errors.New("a restore has run since this wait began, so run `bootsmith wait` again")
		}
	}
	if err != nil {
		return fmt.Errorf("recording the cluster's status in the state: %w", err)
	}
	w.unsaved = nil
	withdrawJoined(fresh)
	return nil
}

// withdrawJoined only warns, because the output is not what `wait` waits for.
func withdrawJoined(p *project.Project) {
	if p.Cluster.UserData.Pointer == "" {
		return
	}
	err := p.CheckStateIsCurrent()
	if err == nil {
		err = p.WithdrawJoined()
	}
	if err != nil {
		p.Warn("%s may still publish the configs of nodes that have joined: %v", p.OutDir(), err)
	}
}
