package ops

import (
	"context"
	"sync"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/rollout"
)

// Status surveys the live cluster, and changes nothing.
func Status(ctx context.Context, f *project.Folder) (live.Survey, error) {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return live.Survey{}, err
	}
	defer p.Close()
	_, survey, err := p.Survey(ctx)
	if err != nil {
		return survey, err
	}
	survey.Rotation = p.Record().History.Rotation
	if err := CompareReportedConfigs(p, survey); err != nil {
		p.Warn("cannot tell which nodes are current, because cluster.yaml does not render: %v", err)
	}
	warnOfUnlisted(p, survey.Unlisted(p.Cluster))
	return survey, rollout.CheckClusterUID(p.Record(), survey.ClusterUID)
}

// CompareReportedConfigs sets each registered node's Config from the digests that it reports.
func CompareReportedConfigs(p *project.Project, survey live.Survey) error {
	survey.RecordIn(p.Record()) // in memory only
	configs := map[string]*string{}
	for i, node := range survey.Nodes {
		if node.Registered() {
			survey.Nodes[i].Config, configs[node.Name] = plan.ConfigUnknown, &survey.Nodes[i].Config
		}
	}
	describer, nodes := sync.OnceValues(p.Describer), plan.Of(p.Cluster, p.Record(), survey).Nodes
	return parallel.Each(len(nodes), func(i int) error {
		if _, reported := nodes[i].Live.ReportedFiles(); reported == "" {
			return nil
		}
		d, err := describer()
		if err != nil {
			return err
		}
		spec, err := d.Spec(nodes[i].Source)
		if err == nil {
			*configs[nodes[i].Name] = nodes[i].Reported(spec)
		}
		return err
	})
}
