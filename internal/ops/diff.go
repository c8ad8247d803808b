package ops

import (
	"maps"
	"path"
	"slices"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// Diff compares the configs of the last render with those that cluster.yaml would give now. It writes nothing.
func Diff(f *project.Folder) (plan.Report, error) {
	p, err := f.Open(project.ReadFile)
	if err != nil {
		return plan.Report{}, err
	}
	defer p.Close()
	if err = p.OpenState(); err == nil {
		err = p.CheckStateIsCurrent()
	}
	var all []plan.Renders
	if err == nil {
		all, err = gatherRenders(p)
	}
	if err != nil {
		return plan.Report{}, err
	}
	p.WarnOfProblems(p.Cluster.UpgradeWarnings())
	files := map[string][]output.Entry{}
	for _, entry := range p.Out.Manifest().Files {
		files[entry.Node] = append(files[entry.Node], entry)
	}
	diffs := make([]plan.NodeDiff, len(all))
	err = parallel.Each(len(all), func(i int) (err error) {
		renders := all[i]
		if renders.Out, err = output.ReadConfig(p.OutDir(), files[renders.Name]); err != nil {
			return err
		}
		if diffs[i], err = renders.Diff(); err != nil {
			return refusal.OutputOutdated.For(renders.Name, "the config of %s in %s is damaged", renders.Name, p.OutDir())
		}
		return nil
	})
	// A restored cluster counts as running, because its snapshot already holds the objects that are applied once.
	return plan.NewReport(diffs, p.Record().Running() || p.Record().RestoredFrom() != nil), err
}

// gatherRenders returns every node in the state, the output directory or cluster.yaml.
func gatherRenders(p *project.Project) ([]plan.Renders, error) {
	// This comes before the render, which issues certificates for every listed node in this copy of the state.
	recorded, all := maps.Clone(p.Record().Nodes), map[string]plan.Renders{}
	for _, name := range p.Record().RenderedNodes() {
		all[name] = plan.Renders{Name: name, Pool: p.Record().IsPool(name), Recorded: recorded[name]}
	}
	for _, entry := range p.Out.Manifest().Configs() {
		all[entry.Node] = plan.Renders{Name: entry.Node, Pool: path.Dir(entry.Path) == output.PoolsDir, Recorded: recorded[entry.Node]}
	}
	p.Record().AddApprover() // as `apply` would
	configs, err := p.Configs(p.AllRendered(), project.None)
	if err != nil {
		return nil, err
	}
	describer, err := nodespec.NewDescriber(p.Cluster, p.State)
	for _, node := range p.AllRendered() {
		all[node.Name] = plan.Renders{
			Name: node.Name, Pool: node.Pool, Recorded: recorded[node.Name], Next: new(configs[node.Name]),
			Image: p.Cluster.PinnedImage(node), Labels: lifecycle.LabelsDigest(node),
			Spec: func() (nodespec.Spec, error) { return describer.Spec(node) },
		}
	}
	return slices.Collect(maps.Values(all)), err
}
