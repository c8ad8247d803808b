package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// A Machine is one that must boot from a config.
type Machine struct {
	Node cluster.Node
	// Config and UserData are absolute paths. UserData is "" on a platform that has none.
	Config, UserData string
	// Rollout lets a bootsmith command work under this Rollout's Lease, as project.Folder's ParentRollout.
	Rollout string
}

const provisionTimeout = 45 * time.Minute

// provision has the operator's command wipe and boot a machine, and waits until it has joined, and works.
type provision struct {
	node cluster.Node
	// premise is none if the action before has given the machine up.
	premise premise
}

func (a provision) impact() impact {
	return impact{node: a.node.Name, outage: wipe, premise: a.premise}
}

func (a provision) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	name, start := a.node.Name, time.Now()
	r.p.Progress("%s: provisioning.", name)
	machine, err := a.machine(r)
	if err != nil {
		return err
	}
	if err := r.p.UploadPointers(ctx); err != nil {
		return stopped(name, err)
	}
	r.hasDisturbed = true
	// The command may itself run bootsmith, as `bootsmith arm` for a network boot.
	if err := r.p.Lend(func() error { return r.options.Provision(ctx, machine) }); err != nil {
		return stopped(name, fmt.Errorf("the command to provision it failed: %w", err))
	}
	if r.describer, err = r.p.Describer(); err == nil {
		err = r.connect()
	}
	if err == nil {
		err = r.awaitJoined(ctx, name)
	}
	if err == nil {
		err = r.Run(ctx, proveMachine{name: name})
	}
	if err == nil {
		r.p.Changed("%s: up to date, after %s", name, time.Since(start).Round(100*time.Millisecond))
	}
	return stopped(name, err)
}

func (a provision) machine(r *Rollout) (Machine, error) {
	machine := Machine{Node: a.node, Rollout: r.lease.Holder}
	if _, err := r.p.WriteConfigs([]cluster.Node{a.node}, project.Every); err != nil {
		return machine, err
	}
	out, err := filepath.Abs(r.p.OutDir())
	for _, file := range r.p.Out.Manifest().Files {
		if file.Node == a.node.Name && path.Dir(file.Path) == output.NodesDir {
			machine.Config = filepath.Join(out, file.Path)
		} else if file.Node == a.node.Name && path.Dir(file.Path) == output.UserDataDir {
			machine.UserData = filepath.Join(out, file.Path)
		}
	}
	return machine, err
}

func (r *Rollout) awaitJoined(ctx context.Context, name string) error {
	watcher := r.Live.NewWatcher()
	defer watcher.Close()
	var survey live.Survey
	var told string
	var hopeless error
	lastReadable := time.Now()
	err := parallel.RetryFor(ctx, provisionTimeout, func() error {
		survey = watcher.Survey(ctx)
		machine, _ := survey.Node(name)
		err := r.Live.CheckReplaced(ctx, survey, machine)
		if !machine.Ready || !errors.Is(err, live.ErrUnreadable) {
			lastReadable = time.Now()
		}
		switch {
		case errors.Is(err, live.ErrOldMachine):
			hopeless, err = err, nil
		case time.Since(lastReadable) > max(r.options.HealthTimeout, time.Minute):
			hopeless, err = refusal.NewMachineBroken.For(name, "%s is Ready, but %v", name, err), nil
		case err != nil && err.Error() != told && ctx.Err() == nil:
			told = err.Error()
			r.p.Progress("%s: waiting for up to %s, as %s.", name, provisionTimeout, told)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("it is not Ready %s after it was provisioned: %w", provisionTimeout, err)
	} else if hopeless != nil {
		return hopeless
	}
	r.p.Record().RecordReplaced(name, r.p.Record().Newest(name))
	survey.RecordIn(r.p.Record())
	missing, _, err := r.Live.MissingLabels(ctx, survey)
	return cmp.Or(err, r.p.SaveState(), r.Run(ctx, Label{Missing: missing}))
}

// proveMachine tries the pod network of a new machine, or of one that runs from RAM. Neither has older files to go back to.
type proveMachine struct {
	routine
	name string
}

func (a proveMachine) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	machine, _ := survey.Node(a.name)
	peer := r.peerOf(machine, survey)
	if !machine.Registered() || len(r.workingPodNetwork(ctx, peer)) == 0 {
		return ctx.Err()
	}
	probing, cancel := context.WithTimeout(ctx, r.options.HealthTimeout)
	defer cancel()
	if _, err := r.cluster.ProbePodNetwork(probing, append([]live.Node{machine}, peer...)); err != nil && ctx.Err() == nil {
		return refusal.NewMachineBroken.For(a.name, "%s has booted from a new config, and does not work: %v", a.name, r.p.WithoutSecrets(err))
	}
	return ctx.Err()
}

// proveNewest keeps a command that is run again after a failed proof from wiping one more machine each time.
// It precedes the wipe of nodes[next], and leaves out a machine whose own change, which may be its repair, is still to come.
func proveNewest(nodes []plan.Node, next int) []Action {
	var proof []Action
	var latest time.Time
	for i, n := range nodes {
		if !n.Live.Registered() || !n.Live.Object().CreationTimestamp.After(latest) {
			continue
		}
		proof, latest = nil, n.Live.Object().CreationTimestamp.Time
		isSettled := n.Cost == plan.Unchanged || n.Cost == plan.Unknown || n.Cost.InPlace() && i < next
		if isSettled && n.Live.Alive() {
			proof = []Action{proveMachine{name: n.Name}}
		}
	}
	return proof
}
