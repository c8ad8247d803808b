package ops

import (
	"context"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

// RotatePool gives a pool a new config. The old one works until RevokePool.
func RotatePool(f *project.Folder, name string) (project.Rendered, error) {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return project.Rendered{}, err
	}
	defer p.Close()
	pool, err := pickPool(p, name)
	if err != nil {
		return project.Rendered{}, err
	}
	p.Record().Rotate(pool.Name)
	return p.WriteConfigs([]cluster.Node{pool}, project.Every)
}

func pickPool(p *project.Project, name string) (cluster.Node, error) {
	picked, err := p.Pick(name)
	switch {
	case err != nil:
		return cluster.Node{}, err
	case !picked[0].Pool:
		return cluster.Node{}, refusal.NotAPool.For(picked[0].Name, "%s is a node, not a pool", picked[0].Name)
	case p.Record().Newest(picked[0].Name) == 0:
		return cluster.Node{}, refuseNeverRendered(picked[0].Name)
	}
	return picked[0], nil
}

// RevokePool revokes every config of a pool except the latest. If cluster.yaml no longer lists the pool, it revokes all of them.
func RevokePool(ctx context.Context, f *project.Folder, name string) error {
	name = strings.ToLower(name)
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return err
	}
	defer p.Close()
	listed := slices.Contains(project.NodeNames(p.Cluster), name)
	if listed || p.Record().Newest(name) == 0 {
		if err := checkHasNewerConfig(p, name); err != nil {
			return err
		}
	}
	return rollout.Run(ctx, p, rollout.Options{}, rollout.RetirePool{Pool: name, Listed: listed})
}

// checkHasNewerConfig refuses to revoke a pool's configs unless the output directory holds a newer config to use instead.
func checkHasNewerConfig(p *project.Project, name string) error {
	if _, err := pickPool(p, name); err != nil {
		return err
	}
	newest := p.Record().Newest(name)
	if newest == 1 {
		return refusal.NothingToRevoke.For(name, "%s has no older config to revoke, only the one in use", name)
	}
	if slices.ContainsFunc(p.Out.Manifest().Configs(), func(e output.Entry) bool { return e.Node == name && e.Generation < newest }) {
		return refusal.OutputOutdated.For(name, "%s holds a config of %s that would be revoked, so the pool's template may not have the new one", p.OutDir(), name)
	}
	return nil
}
