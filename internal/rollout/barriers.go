package rollout

import (
	"context"
	"fmt"
	"strings"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/artifact/release"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/rollout/internal/change"
	"example.com/bootsmith/internal/spec/profile"
)

// passBarriers boots a machine into each release that its OS does not let an update skip, such as the one that brings
// the next signing key. The machine stays cordoned for the rest of its update. It returns the latest survey.
func (a update) passBarriers(ctx context.Context, r *Rollout, host change.Host, survey live.Survey) (live.Survey, error) {
	barriers, err := r.barriers(ctx, host, a.shown)
	if err != nil {
		return survey, err
	}
	for _, barrier := range barriers {
		r.p.Progress("%s: going through %s first, which is an update barrier.", a.shown.Name, barrier)
		if err := host.StageOS(ctx, a.shown.Source.OS, barrier); err != nil {
			return survey, err
		}
		host.Close()
		if survey, err = r.takeDown(ctx, Reboot{a.shown.Live}.impact(), survey); err != nil {
			return survey, err
		}
		if err := r.reboot(ctx, a.shown.Live, barrier, false); err != nil {
			return survey, err
		}
	}
	return survey, nil
}

// barriers asks the node for the update graph, because the operator's machine may reach nothing but the cluster.
func (r *Rollout) barriers(ctx context.Context, host change.Host, n plan.Node) ([]string, error) {
	url := profile.Releases()[n.Source.OS].GraphURL
	if url == "" || n.Cost != plan.Reboot {
		return nil, nil
	}
	// The plan may be hours old, and a barrier that the machine has passed since would be a downgrade.
	machine, err := r.Live.Refresh(ctx, n.Live)
	running, target := machine.Image(), r.p.Cluster.PinnedImage(n.Source)
	if err != nil || !release.Newer(target, running) {
		return nil, err
	}
	var failures []string
	for _, source := range download.Sources(r.p.Cluster, url) {
		var graph release.Graph
		text, err := host.Fetch(ctx, source)
		if err == nil {
			graph, err = release.ParseGraph(text)
		}
		if err == nil {
			return graph.Barriers(running, target)
		}
		failures = append(failures, err.Error())
	}
	reason := strings.Join(failures, "; ")
	// Every major version ends with a barrier, and few others are one.
	if ctx.Err() != nil || release.Major(running) != release.Major(target) {
		return nil, fmt.Errorf("it cannot read the update barriers between %s and %s: %s. Let it reach %s, or put that file in mirrors.files",
			running, target, reason, url)
	}
	r.p.Warn("%s cannot read %s, so it goes straight to %s, past any update barrier: %s", n.Name, url, target, reason)
	return nil, nil
}
