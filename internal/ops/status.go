package ops

import (
	"context"
	"sync"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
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
	client, survey, err := p.Survey(ctx)
	if err != nil {
		return survey, err
	}
	survey.Rotation = p.Record().History.Rotation
	if err := CompareReportedConfigs(p, survey); err != nil {
		p.Warn("cannot tell which nodes are current, because cluster.yaml does not render: %v", err)
	}
	if err := AddClusterWide(ctx, p, client, &survey); err != nil {
		p.Warn("cannot read the add-ons and the releases: %v", err)
	}
	addBackups(ctx, p, client, &survey)
	warnOfEtcdSpace(p, survey.Etcd)
	for i, node := range survey.Nodes {
		survey.Nodes[i].OS = node.ReportedOS()
	}
	p.WarnOfOldVersions(project.EveryVersion)
	warnOfUnlisted(p, survey.Unlisted(p.Cluster))
	return survey, rollout.CheckClusterUID(p.Record(), survey.ClusterUID)
}

// AddClusterWide adds the add-ons, the releases and the last apply to a survey, if an API server is ready.
func AddClusterWide(ctx context.Context, p *project.Project, client *live.Client, survey *live.Survey) (err error) {
	if !survey.API.Ready {
		return nil
	}
	var expected []kube.Object
	if t := p.Record().Topology(p.Cluster); len(t.ControlPlanes) > 0 {
		config, _ := kubeadm.Init(t, t.ControlPlanes[0]) // render tells of a bad patch
		if !config.Known().Proxy.Disabled {
			expected = append(expected, kube.KubeProxy)
		}
		if !config.Known().DNS.Disabled {
			expected = append(expected, kube.CoreDNS)
		}
	}
	survey.ClusterWide, err = client.ClusterWide(ctx, expected)
	for i, addon := range survey.Addons {
		survey.Addons[i].Reason = p.Masked(addon.Reason)
	}
	return err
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
