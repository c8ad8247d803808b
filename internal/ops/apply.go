package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
	"example.com/bootsmith/internal/topology"
)

type ApplyOptions struct {
	rollout.Options
	// Nodes is as in rollout.Scope.
	Nodes       []string
	DryRun, Yes bool
	// Show is given the plan before anything changes.
	Show func(plan.Plan)
}

// Apply brings the running cluster to cluster.yaml. It keeps no progress of its own: each run plans from the live cluster.
func Apply(ctx context.Context, f *project.Folder, options ApplyOptions) (shown plan.Plan, err error) {
	p, err := f.Open(project.Access{Exclusive: !options.DryRun, State: true, Current: true})
	if err != nil {
		return shown, err
	}
	defer p.Close()
	r, err := rollout.New(p, options.Options)
	if err != nil {
		return shown, err
	}
	defer r.Close()
	if !options.DryRun {
		if err := r.Lock(ctx); err != nil {
			return shown, err
		}
	}
	p.Record().AddApprover()
	if shown, err = r.Plan(ctx, rollout.Scope{Nodes: options.Nodes}); err != nil {
		return shown, err
	}
	options.Show(shown)
	p.WarnOfOldVersions(project.EveryVersion)
	warnOfUnlisted(p, shown.Unlisted)
	if problems := problemsOf(shown); len(problems) > 0 {
		return shown, problems
	} else if options.DryRun {
		return shown, cmp.Or(checkAnyInspected(shown), p.DryRender(p.AllRendered(), project.None))
	}
	asks := !options.Yes && p.Confirm != nil
	begin := rollout.Begin{Plan: &shown, Agreed: asks, Partial: len(options.Nodes) > 0}
	if err := r.Check(begin); err != nil {
		return shown, err
	}
	if !shown.IsEmpty() && !options.Yes && (!asks || !p.Confirm(ctx, "Apply these changes?")) {
		return shown, refusal.NotConfirmed.For("", "the plan was not confirmed")
	}
	// The state is saved, with any certificate that the plan has issued, before a node gets anything.
	recipients, encryptedTo := p.Cluster.Secrets.Recipients, p.State.Recipients()
	if err := r.Run(ctx, rollout.Save{}, begin, rollout.Revoke{}); err != nil {
		return shown, err
	}
	if !agefile.Same(encryptedTo, recipients) {
		p.Changed("Encrypted the state to %s.", words.Plural(len(recipients), "recipient"))
	}
	if !shown.IsEmpty() {
		err = carryOut(ctx, p, r, shown)
	}
	if err == nil && (!shown.IsEmpty() || !begin.Partial) {
		err = r.Run(ctx, rollout.Finish{Plan: &shown})
	}
	return shown, err
}

// problemsOf has a refusal for each change that the API server or Helm has refused in a dry run.
func problemsOf(shown plan.Plan) (problems refusal.Refusals) {
	for _, change := range shown.Objects {
		if change.Problem != "" && len(problems) < maxRefusals {
			problems = append(problems, refusal.WouldFail.For("", "cannot %s the %s: %s", change.Action, change.Object, change.Problem)...)
		}
	}
	return problems
}

// checkAnyInspected refuses a plan that knows nothing.
func checkAnyInspected(shown plan.Plan) error {
	isUnknown := func(n plan.Node) bool { return n.Cost == plan.Unknown }
	first := slices.IndexFunc(shown.Nodes, isUnknown)
	wasInspected := func(n plan.Node) bool { return n.Live.Registered() && !isUnknown(n) }
	if first < 0 || slices.ContainsFunc(shown.Nodes, wasInspected) {
		return nil
	}
	n := shown.Nodes[first]
	return refusal.NodeUnreachable.For(n.Name, "no node could be inspected. Of %s: %s", n.Name, n.Reason)
}

// carryOut runs a plan's actions. It fails if any machine is left as it was.
func carryOut(ctx context.Context, p *project.Project, r *rollout.Rollout, shown plan.Plan) error {
	if shown.Backup != "" {
		if err := backupFirst(ctx, p, r.Live); err != nil {
			return err
		}
	}
	actions, leftOut := r.Actions(&shown)
	leftOut = leftOut[:min(len(leftOut), maxRefusals)]
	err := r.Run(ctx, actions...)
	if refusals, refused := errors.AsType[refusal.Refusals](err); refused {
		return append(leftOut, refusals...)
	} else if err != nil {
		return err
	}
	warnOfPoolTemplates(p, shown)
	if _, err := r.Survey(ctx); err == nil { // which records the new versions
		if err := p.SaveState(); err != nil {
			return err
		}
	}
	if err := p.WithdrawJoined(); err != nil { // those that were provisioned
		return err
	}
	if len(leftOut) > 0 {
		return leftOut
	}
	return nil
}

const maxRefusals = 20

func warnOfPoolTemplates(p *project.Project, shown plan.Plan) {
	var pools []string
	for _, n := range shown.Nodes {
		if n.Pool != "" && n.Cost != plan.Unchanged && !n.Modified {
			pools = append(pools, n.Pool)
		}
	}
	if len(pools) > 0 {
		p.Warn("put the new config in the instance template of %s, or new machines boot with the old one.", words.Some(topology.Distinct(pools)))
	}
}

func warnOfUnlisted(p *project.Project, names []string) {
	if len(names) > 0 && !p.Record().Adopted() {
		p.Warn("the cluster has %s, which %s does not list. List each again, or run `bootsmith remove NODE`.", words.Some(names), p.File)
	}
}
