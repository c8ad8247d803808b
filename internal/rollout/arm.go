package rollout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/deliver/bmc"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// Arm lets `serve` hand out the machines' configs, and may have their BMCs boot them.
type Arm struct {
	Machines []pxe.Machine
	Ticket   netboot.Ticket
	// AlreadyArmed names the etcd members that an earlier command has armed.
	AlreadyArmed []string
	// MayBeInUse means that the machines may hold a cluster, and FirstBoot that none is recorded on them.
	MayBeInUse, FirstBoot bool
	// Systems has the BMC of each machine, in their order, if they are to boot now.
	Systems []*bmc.System
	// Images has the URL of each machine's installer, if they boot from that. `serve` then has no part, and none is armed.
	Images []string

	// These are the result. Booted is in the order of Machines.
	Armed  []pxe.Machine
	Booted []bool
}

func (a *Arm) impact() impact {
	if !a.MayBeInUse {
		return impact{reach: filesOnly}
	}
	var names []string
	for _, m := range a.Machines {
		if slices.Contains(m.Roles, cluster.RoleEtcd) {
			names = slices.Insert(names, 0, m.Name) // the rules look hardest at the first
		} else {
			names = append(names, m.Name)
		}
	}
	i := impact{reach: whatAnswers, node: names[0], alongside: names[1:], armed: a.AlreadyArmed, outage: arming}
	if a.Systems != nil {
		i.outage, i.reinstalls = powerCycle, a.Ticket.Reinstall
	}
	if a.FirstBoot {
		i.premise = firstBoot
	}
	return i
}

func (a *Arm) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	if a.MayBeInUse && a.FirstBoot && a.Ticket.Reinstall && len(survey.Etcd.Members) == 0 {
		r.p.Warn("%s. If a cluster is running on these machines, reinstalling them destroys it.", survey.Etcd.Reach())
	}
	if a.Images == nil {
		if err := a.writeTickets(r); err != nil {
			return err
		}
	}
	a.Booted = make([]bool, len(a.Systems))
	return bmc.Each(len(a.Systems), func(i int) error { return a.boot(ctx, r, i) })
}

func (a *Arm) writeTickets(r *Rollout) error {
	for _, m := range a.Machines {
		if err := netboot.OpenLedger(r.p.OutDir()).Arm(m, a.Ticket, r.p.Now); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w\n  If `bootsmith serve` runs under sudo, run this command under sudo too", err)
		} else if err != nil {
			return err
		}
		a.Armed = append(a.Armed, m)
	}
	return nil
}

func (a *Arm) boot(ctx context.Context, r *Rollout, i int) error {
	name, boot := a.Machines[i].Name, bmc.Boot{BeforeChange: r.checkLeaseIfHeld}
	if a.Images != nil {
		boot.Image = a.Images[i]
	}
	r.p.Progress("%s: booting it through its BMC.", name)
	err := a.Systems[i].BootOnce(ctx, boot)
	if a.Booted[i] = err == nil; a.Systems[i].IsLeftOff() {
		r.p.Warn("%s may be left powered off.", name)
	}
	return err
}
