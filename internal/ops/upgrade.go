package ops

import (
	"cmp"
	"context"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/rollout"
)

type UpgradeOptions struct {
	rollout.Options
	// Next takes the plan's next step.
	Next bool
	// Offline plans from the state alone.
	Offline bool
}

type Upgraded struct {
	Plan plan.Upgrade
	// Taken says whether the plan's next step was taken. Rendered then holds the configs that it wrote.
	Taken bool
	project.Rendered
}

// Upgrade shows the machines that have other versions than cluster.yaml. With Next, it prepares one to be reprovisioned.
func Upgrade(ctx context.Context, f *project.Folder, options UpgradeOptions) (result Upgraded, err error) {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return result, err
	}
	defer p.Close()
	r, err := rollout.New(p, options.Options)
	if err != nil {
		return result, err
	}
	defer r.Close()
	survey, err := surveyForUpgrade(ctx, p, r, options)
	if err == nil {
		result.Plan, err = planUpgrade(ctx, p, r.Live, survey)
	}
	// Only a pool that has shrunk can be overridden, by accepting its present size.
	for err == nil && options.Next && len(result.Plan.Blocked) > 0 {
		if err = r.Enforce(result.Plan.Blocked); err == nil {
			p.Record().RecordPoolSize(result.Plan.Next, 0)
			result.Plan, err = planUpgrade(ctx, p, r.Live, survey)
		}
	}
	if err != nil {
		return result, err
	}
	if !options.Next || result.Plan.Done {
		p.WarnOfProblems(append(download.Unpinned(p.Cluster), p.Cluster.UpgradeWarnings()...))
		return result, nil
	}
	replace := &rollout.Replace{Node: result.Plan.NextStep.Source, Machine: result.Plan.Next}
	err = r.Run(ctx, replace)
	return Upgraded{result.Plan, true, replace.Rendered}, err
}

func surveyForUpgrade(ctx context.Context, p *project.Project, r *rollout.Rollout, options UpgradeOptions) (live.Survey, error) {
	if options.Offline {
		return live.Survey{}, nil
	} else if options.Next {
		if err := r.Lock(ctx); err != nil {
			return live.Survey{}, err
		}
		return r.Survey(ctx)
	}
	survey := r.Live.Survey(ctx)
	if !survey.API.Ready && ctx.Err() == nil {
		p.Warn("no API server is ready, so this plan comes from the state alone: %s", survey.API.Error)
	}
	return survey, cmp.Or(ctx.Err(), rollout.CheckClusterUID(p.Record(), survey.ClusterUID))
}

// planUpgrade first records the versions that the cluster runs, even if the upgrade is then refused.
func planUpgrade(ctx context.Context, p *project.Project, client *live.Client, survey live.Survey) (_ plan.Upgrade, err error) {
	var addons string
	if record := p.Record(); survey.API.Ready {
		survey.RecordIn(record)
		for _, pool := range p.Cluster.Pools {
			if survey.PoolSize(pool.Name) >= record.PoolSize(pool.Name) {
				record.RecordPoolSize(pool.Name, 0)
			}
		}
		if err = p.SaveState(); err == nil {
			addons, err = client.StoredVersion(ctx)
		}
	}
	return plan.UpgradeOf(p.Cluster, p.Record(), survey, addons), cmp.Or(err, plan.CheckSkew(p.Cluster, p.Record(), survey, false))
}
