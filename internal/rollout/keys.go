package rollout

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/rollout/internal/change"
)

// EnterPass moves the state to a pass of a rotation, saves it before any node gets its keys, and records it in the cluster.
type EnterPass struct {
	routine
	// Move is nil to record the present pass again.
	Move func(*lifecycle.Record) error
}

func (a EnterPass) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	if a.Move != nil {
		if err := a.Move(r.p.Record()); err != nil {
			return err
		}
	}
	if err := (Save{}).run(ctx, r, survey); err != nil {
		return err
	}
	history := r.p.Record().History
	if err := r.cluster.WriteRecord(ctx, kube.KeysRecord, history); err != nil {
		return err
	}
	// A config from two passes ago lacks a key that is now in use.
	return r.cluster.RevokeKeyEpochs(ctx, history.Epoch-1)
}

// onEachNode runs a function for each machine that has a Node, several at a time.
func (r *Rollout) onEachNode(ctx context.Context, p plan.Plan, do func(context.Context, string, change.Host) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(parallelInspections)
	for _, n := range p.Nodes {
		if n.Live.Registered() {
			group.Go(func() error {
				host := r.host(n.Live)
				defer host.Close()
				return stopped(n.Name, do(working, n.Name, host))
			})
		}
	}
	return group.Wait()
}

// RefreshTokens ends when no pod has a token from the standby key. By itself, a kubelet would take up to a day.
type RefreshTokens struct {
	routine
	Plan plan.Plan

	// These are the result: whether any pod has a token, and whether any was given a new one.
	Found, Refreshed atomic.Bool
}

func (a *RefreshTokens) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	standby, timeout := r.p.Record().Keyring().Standby(lifecycle.ServiceAccountKey), r.options.HealthTimeout
	return r.onEachNode(ctx, a.Plan, func(ctx context.Context, name string, host change.Host) error {
		ids, err := host.TokenKeys(ctx)
		a.Found.CompareAndSwap(false, len(ids) > 0)
		if err != nil || !slices.Contains(ids, standby) {
			return err
		}
		a.Refreshed.Store(true)
		r.p.Progress("%s: restarting the kubelet, and waiting for up to %s until its pods have new tokens.", name, timeout)
		if err := host.RefreshTokens(ctx); err != nil {
			return err
		}
		return parallel.RetryFor(ctx, timeout, func() error {
			attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
			defer cancel()
			if ids, err := host.TokenKeys(attempt); err != nil || slices.Contains(ids, standby) {
				return fmt.Errorf("a pod still has a token from the other key after %s; look for one that is stuck in Terminating", timeout)
			}
			return nil
		})
	})
}

// EncryptSecrets has every Secret written again under the active key.
type EncryptSecrets struct{ routine }

func (EncryptSecrets) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	count, err := r.cluster.EncryptSecretsWith(ctx, r.p.Record().Keyring().SecretsKeyName())
	if err == nil {
		r.p.Changed("Encrypted %s again. Every Secret in etcd is under the key in use.", words.Plural(count, "Secret"))
	}
	return stopped("", err)
}

// RestartPods evicts pods that have a controller, within their disruption budgets.
type RestartPods struct {
	routine
	Pods []live.APIClientPod
}

func (a RestartPods) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	if len(a.Pods) > 0 {
		r.p.Progress("Restarting %s, so that they read the new CA. Each has up to %s.", words.Plural(len(a.Pods), "pod"), r.options.Timeout)
	}
	return stopped("", r.cluster.RestartPods(ctx, a.Pods, r.maxUnavailable(), r.options.Timeout))
}

// EndRotation removes the last traces of the standby keys. Plan must have found every machine in the last pass.
type EndRotation struct {
	routine
	Plan plan.Plan
}

func (a EndRotation) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	record := r.p.Record()
	pass := record.History.Rotation
	err := r.onEachNode(ctx, a.Plan, func(ctx context.Context, name string, host change.Host) error {
		if name == a.Plan.Leader.Name {
			if err := host.PublishClusterInfo(ctx); err != nil {
				return err
			}
		}
		return host.ScrubOldKeys(ctx, pass.Has(lifecycle.ClusterCA) && !pass.Abandoned)
	})
	var tokens []string
	if err == nil && pass.Has(lifecycle.ServiceAccountKey) {
		tokens, err = r.Live.LegacyTokens(ctx, record.Keyring().Standby(lifecycle.ServiceAccountKey))
	}
	if err != nil {
		return err
	}
	for _, token := range tokens {
		if err := r.cluster.ReissueLegacyToken(ctx, token); err != nil {
			return err
		}
		r.p.Changed("The Secret %s has a new token.", token)
	}
	waiting, cancel := context.WithTimeout(ctx, r.options.HealthTimeout)
	defer cancel()
	if err := r.cluster.WithdrawOldCAs(waiting); err != nil {
		return err
	}
	if err := r.cluster.RevokeKeyEpochs(ctx, record.History.Epoch); err != nil {
		return err
	}
	record.EndRotation()
	return r.p.SaveState()
}
