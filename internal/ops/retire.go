package ops

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

// Replace gives a dead node new keys and a config that can only join, and revokes its old config.
func Replace(ctx context.Context, f *project.Folder, name string, offline bool, options rollout.Options) (*rollout.Replace, error) {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	picked, err := p.PickRendered(name)
	if err != nil {
		return nil, err
	}
	node := picked[0]
	if node.Pool {
		return nil, refusal.ReplacingPool.For(node.Name, "%s is a pool, whose machines the cloud replaces", node.Name)
	} else if p.Record().Newest(node.Name) == 0 {
		return nil, refuseNeverRendered(node.Name)
	}
	replace := &rollout.Replace{Node: node, MustBeDead: true, Offline: offline}
	err = rollout.Run(ctx, p, options, replace)
	if refusals, refused := errors.AsType[refusal.Refusals](err); refused && refusals[0].Reason == refusal.APIUnreachable {
		refusals[0].Reason = refusal.APIUnreachableForReplace
	}
	if err != nil {
		return nil, err
	}
	warnOfVersionChange(p)
	warnIfCannotBootstrap(p)
	if node.Has(cluster.RoleEtcd) {
		warnOfFirstConfig(p, node.Name)
	}
	p.Warn("the data that %s kept in local volumes is lost with its disk.", node.Name)
	return replace, nil
}

func refuseNeverRendered(name string) error {
	return refusal.NeverRendered.For(name, "%s has never had a config", name)
}

// Remove takes a node out of the cluster for good. If it stops halfway, running it again finishes the work.
func Remove(ctx context.Context, f *project.Folder, name string, options rollout.Options) (*rollout.Remove, error) {
	name = strings.ToLower(name)
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	switch picked, err := p.PickRendered(name); {
	case err != nil && slices.Contains(project.NodeNames(p.Cluster), name):
		return nil, err
	case err == nil && picked[0].Pool:
		return nil, refusal.RemovingPool.For(name, "%s is a pool", name)
	case p.Record().Newest(name) == 0 && !isUnlistedInCluster(ctx, p, name):
		return nil, refusal.NeverInCluster.For(name, "%s has never had a config in this cluster", strictyaml.Quote(name))
	}
	remove := &rollout.Remove{Node: name, BeforeMemberLeaves: func(ctx context.Context, client *live.Client) {
		// Removing the member may be what the cluster needs most.
		if err := backupFirst(ctx, p, client); err != nil && ctx.Err() == nil {
			p.Warn("%v", err)
		}
	}}
	if err := rollout.Run(ctx, p, options, remove); err != nil {
		return nil, err
	}
	if remove.HadEtcd {
		warnOfFirstConfig(p, name)
	}
	return remove, nil
}

// isUnlistedInCluster finds a node that a colleague has added, from a state that this one has never seen.
func isUnlistedInCluster(ctx context.Context, p *project.Project, name string) bool {
	if p.Record().Adopted() {
		return false
	}
	_, survey, err := p.Survey(ctx)
	return err == nil && slices.Contains(survey.Unlisted(p.Cluster), name)
}

// warnOfFirstConfig names the one thing that revoking a founding member's config cannot prevent.
func warnOfFirstConfig(p *project.Project, name string) {
	others, until, can := p.Record().FirstConfigCanBootstrap(name, p.Now)
	if !can {
		return
	}
	together := ""
	if len(others) > 0 {
		together = ", together with those of " + strings.Join(others, " and ") + ","
	}
	p.Warn("until %s, the first config of %s%s can bootstrap a second cluster if it boots where no running etcd member reaches it.\n"+
		"  Delete that config from your cloud's user data, instance templates and boot servers.", words.Date(until), name, together)
}

// Refound declares that no cluster exists. It returns the end of the new founding window.
func Refound(ctx context.Context, f *project.Folder, options rollout.Options) (time.Time, error) {
	p, err := f.Open(project.Access{Exclusive: true, State: true})
	if err != nil {
		return time.Time{}, err
	}
	defer p.Close()
	p.AllowExpired(lifecycle.CAs()...)
	// A stale state may be from before the cluster ran.
	if err = p.CheckStateAgainstLock(); err == nil {
		err = rollout.Run(ctx, p, options, rollout.Refound{})
	}
	return p.Record().FoundingDeadline(), err
}
