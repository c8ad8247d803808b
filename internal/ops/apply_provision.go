package ops

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/ops/apply"
	"example.com/bootsmith/internal/output"
)

// A Provisioning is a machine that must boot from a config.
type Provisioning struct {
	Node cluster.Node
	// Config and UserData are absolute paths. UserData is "" on a platform that has none.
	Config, UserData string
}

const provisionTimeout = 45 * time.Minute

// provision replaces a machine, or boots one that is not in the cluster, and waits until it is Ready.
func (r *rollout) provision(ctx context.Context, plan apply.NodePlan) error {
	if plan.Cost == apply.New && (r.knownBefore[plan.Name] || r.addressInUse(plan.Node)) {
		return refuse(NotApplied, plan.Name, "%s has no Node, but its machine may be in use", plan.Name)
	}
	if plan.Cost == apply.Replacement {
		if isSoleEtcdMember(r.cluster, plan.Name) {
			return refuseSoleMember(plan.Name)
		}
		survey, err := r.surveyForChange(ctx, APIUnreachable)
		if err != nil {
			return err
		}
		guards := func(survey live.Survey) Refusals {
			return slices.Concat(guardQuorum(survey, outage{nodes: []string{plan.Name}}), guardAPIServers(survey, plan.Name))
		}
		if survey, err = r.takeOutOfService(ctx, survey, takeDown{node: plan.Name, guards: guards, needsDrain: live.Node.ReportsReady}, r.options.DrainOptions); err != nil {
			return err
		}
		// The output directory has been committed to since it was opened.
		if err := r.checkStateIsCurrent(); err != nil {
			return err
		}
		if _, err := r.reissueConfig(ctx, survey, plan.Name); err != nil {
			return err
		}
	}
	machine := Provisioning{Node: plan.Node}
	manifest, err := r.readManifest()
	if err != nil {
		return err
	}
	for _, file := range manifest.Files {
		into := map[string]*string{output.NodesDir: &machine.Config, output.UserDataDir: &machine.UserData}[path.Dir(file.Path)]
		if file.Node == plan.Name && into != nil {
			if *into, err = filepath.Abs(filepath.Join(r.OutDir(), file.Path)); err != nil {
				return err
			}
		}
	}
	// The command may itself run bootsmith, as `bootsmith arm` for a network boot.
	r.close()
	err = r.options.Provision(ctx, machine)
	if err := r.reopen(); err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("the command to provision it failed: %w", err)
	}
	return r.awaitReady(ctx, plan.Name)
}

// reopen takes the project's lock again, and reads what another command may have changed.
func (r *rollout) reopen() error {
	if err := r.lockDir(); err != nil {
		return err
	}
	if err := r.openState(); err != nil {
		return err
	}
	return r.checkStateIsCurrent()
}

func (r *rollout) awaitReady(ctx context.Context, name string) error {
	watcher := r.client.NewWatcher()
	defer watcher.Close()
	told := ""
	for start := time.Now(); ctx.Err() == nil; time.Sleep(time.Second) {
		survey := watcher.Survey(ctx)
		machine, _ := survey.Node(name)
		// Until the new machine has taken its place, the old one's etcd member is still healthy.
		if member, _ := survey.Etcd.Member(name); machine.Ready && !r.life().Superseded(name, member.ID) {
			labelled, _, err := r.client.ApplyLabels(ctx, survey)
			r.report(Changed, labelled...)
			return err
		} else if time.Since(start) > provisionTimeout {
			return fmt.Errorf("it is not Ready %s after it was provisioned: %s", provisionTimeout, machine.Reason)
		} else if machine.Reason != told {
			told = machine.Reason
			r.progress("%s: waiting for up to %s, as %s.", name, provisionTimeout, told)
		}
	}
	return ctx.Err()
}

func (r *rollout) addressInUse(node cluster.Node) bool {
	for _, machine := range r.machines {
		if !machine.Listed && machine.Pool == "" && (node.Address == "" || machine.Address == node.Address) {
			return true
		}
	}
	return false
}
