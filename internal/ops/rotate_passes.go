package ops

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

// client-go reads its token's file again within this time.
const tokenRereadTime = time.Minute

// finishTrust waits until what API servers and the controller manager publish has the new CAs too.
func (r *rotation) finishTrust(ctx context.Context) (err error) {
	keys := r.Record().Keyring()
	r.Progress("Waiting until pods and aggregated API servers are given the new CAs, for up to %s.", r.options.HealthTimeout)
	ctx, cancel := context.WithTimeout(ctx, r.options.HealthTimeout)
	defer cancel()
	r.current().TrustedAt, err = r.rollout.Live.AwaitPublishedCAs(ctx, keys.Standby(lifecycle.ClusterCA), keys.Standby(lifecycle.FrontProxyCA))
	if err != nil {
		return refusal.RolloutStopped.For("", "%v", err)
	}
	return nil
}

// finishIssue moves what the cluster stores and runs to the active keys, and says what it cannot move.
func (r *rotation) finishIssue(ctx context.Context, nodes plan.Plan) error {
	pass := r.current()
	var tokensFreshAt time.Time
	if pass.Has(lifecycle.ServiceAccountKey) {
		tokens := &rollout.RefreshTokens{Plan: nodes}
		if err := r.rollout.Run(ctx, tokens); err != nil {
			return err
		}
		// The pass itself restarts kubelets, so even the right tokens may be seconds old.
		if tokens.Refreshed.Load() || tokens.Found.Load() && !r.tokensChecked {
			tokensFreshAt = time.Now().Add(tokenRereadTime)
		}
		r.tokensChecked = true
	}
	if pass.Has(lifecycle.SecretsKey) {
		if err := r.rollout.Run(ctx, rollout.EncryptSecrets{}); err != nil {
			return err
		}
	}
	if !pass.Abandoned {
		if err := r.announceDrop(ctx, nodes); err != nil {
			return err
		}
	}
	if wait := time.Until(tokensFreshAt); wait > 0 {
		r.Progress("Waiting %s, for pods to read their new tokens.", wait.Round(time.Second))
		return parallel.Sleep(ctx, wait)
	}
	return nil
}

// restartOldPods restarts the pods that may know only the old CA, as far as it is allowed to. It returns the others.
func (r *rotation) restartOldPods(ctx context.Context) (left []string, err error) {
	if !r.current().Has(lifecycle.ClusterCA) {
		return nil, nil
	}
	pods, err := r.rollout.Live.PodsStartedBefore(ctx, r.current().TrustedAt)
	if err != nil {
		return nil, err
	}
	var addons, workloads rollout.RestartPods
	for _, pod := range pods {
		switch {
		case pod.Restartable() && pod.IsAddon():
			addons.Pods = append(addons.Pods, pod)
		case pod.Restartable() && r.options.RestartPods:
			workloads.Pods = append(workloads.Pods, pod)
		default:
			left = append(left, pod.String())
		}
	}
	return left, r.rollout.Run(ctx, addons, workloads)
}

// announceDrop lists what still relies on the old keys, after restarting what it may.
func (r *rotation) announceDrop(ctx context.Context, nodes plan.Plan) error {
	pass, c := r.current(), r.Cluster
	pods, err := r.restartOldPods(ctx)
	var tokens, pools []string
	if err == nil && pass.Has(lifecycle.ServiceAccountKey) {
		tokens, err = r.rollout.Live.LegacyTokens(ctx, r.Record().Keyring().Standby(lifecycle.ServiceAccountKey))
	}
	if err != nil {
		return err
	}
	for _, pool := range c.Pools {
		pools = append(pools, pool.Name)
	}
	newCA, whose := pass.Has(lifecycle.ClusterCA), "a control plane or an etcd member"
	if newCA {
		whose = "any node"
	}
	text := "Every node uses the new keys. When the old keys are dropped, these stop working:"
	add := func(applies bool, format string, args ...any) {
		if applies {
			text += "\n  - " + fmt.Sprintf(format, args...)
		}
	}
	add(len(pods) > 0, "The API access of these pods, which started before the new CA was trusted and may not have read it: %s. "+
		"--restart-pods restarts those that a controller other than a Job owns.", words.Some(pods))
	add(pass.Has(lifecycle.ServiceAccountKey), "Service account tokens that were copied out of the cluster, as by `kubectl create token`.")
	add(len(tokens) > 0, "The tokens in these Secrets, which then get new ones: %s.", words.Some(tokens))
	add(newCA, "Every kubeconfig from before this pass. `bootsmith kubeconfig` makes a new one.")
	add(newCA && len(nodes.Unlisted) > 0, "These Nodes, which %s does not list: %s.", r.File, words.Some(nodes.Unlisted))
	add(newCA && len(pools) > 0, "The instance templates of the pools %s, unless they have the config that is now in %s.", words.Some(pools), r.OutDir())
	add(pass.Has(lifecycle.EtcdCA), "Your own clients of etcd, such as a backup job or a monitor.")
	add(c.UserData.Pointer != "", "The configs that you have published under %s. Publish the new ones.", c.UserData.Pointer)
	add(true, "Every earlier config of %s: in user data, a Terraform export, an iPXE or Matchbox export, "+
		"a seed disk or an installer image. Export them again.", whose)
	add(slices.ContainsFunc(c.Nodes, c.RunsFromRAM),
		"The next boot of a node that runs from RAM, until you have armed it again or exported its new config.")
	r.Changed("%s", text)
	return nil
}
