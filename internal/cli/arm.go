package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/machine"
	"example.com/bootsmith/internal/netboot"
)

type armOptions struct {
	out                            string
	length                         time.Duration
	all, forever, reinstall, force bool
}

func (a *app) armCommand() *cobra.Command {
	var o armOptions
	cmd := &cobra.Command{
		Use:   "arm [NODE...]",
		Short: "Let `serve` hand out a node's config, once; with no node, show each machine's progress",
		Long: "An armed machine that network-boots gets its config. If the node has a disk, that disk is overwritten,\n" +
			"unless it holds this cluster already.",
		ValidArgsFunction: a.completeNodes,
		PreRunE: func(_ *cobra.Command, names []string) error {
			if o.length < time.Second {
				return errors.New("--for must be 1s or more")
			} else if o.all && len(names) > 0 {
				return errors.New("give nodes or --all, not both")
			}
			return nil
		},
		RunE: work(func(cmd *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.arm(cmd.Context(), c, names, o) })
		}),
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.length, "for", time.Hour, "how long the config may be fetched")
	flags.BoolVar(&o.all, "all", false, "arm every node that has a mac")
	flags.BoolVar(&o.forever, "forever", false, "for a worker that boots from RAM: at every boot, until it is disarmed")
	flags.BoolVar(&o.reinstall, "reinstall", false, "overwrite the disk although it holds this cluster")
	flags.BoolVar(&o.force, "force", false, "go on although etcd could lose its quorum")
	cmd.MarkFlagsMutuallyExclusive("for", "forever")
	a.serverFlag(cmd)
	outFlag(cmd, &o.out)
	return cmd
}

func (a *app) disarmCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use: "disarm NODE...", Short: "Take back an arming", Args: cobra.MinimumNArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: work(func(_ *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error {
				_, machines, err := a.pickMachines(c, names, out)
				for i := 0; i < len(machines) && err == nil; i++ {
					if err = netboot.OpenLedger(a.beside(out, "out")).Disarm(machines[i].Name, a.now); err == nil {
						a.stdout.printf("%s is not armed.\n", machines[i].Name)
					}
				}
				return err
			})
		}),
	}
	outFlag(cmd, &out)
	return cmd
}

// pickMachines finds the named nodes as they were rendered, or all that have a mac.
func (a *app) pickMachines(c *cluster.Cluster, names []string, outFlag string) (all, picked []machine.Machine, err error) {
	rack, err := netboot.OpenRack(a.beside(outFlag, "out"))
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 {
		return rack.Machines(), rack.Machines(), nil
	}
	nodes, err := a.pick(c, names)
	for _, node := range nodes {
		m, ok := rack.Named(node.Name)
		if !ok {
			return nil, nil, fmt.Errorf("%s was not rendered with a mac\n  Give the node one, and run `%s`", node.Name, a.command("render"))
		}
		picked = append(picked, m)
	}
	return rack.Machines(), picked, err
}

func (a *app) arm(ctx context.Context, c *cluster.Cluster, names []string, o armOptions) error {
	all, machines, err := a.pickMachines(c, names, o.out)
	if err != nil {
		return err
	}
	ledger := netboot.OpenLedger(a.beside(o.out, "out"))
	if len(names) == 0 && !o.all {
		return a.showTickets(all, ledger)
	}
	if err := a.checkArmable(c, machines, o); err != nil {
		return err
	}
	if err := a.checkQuorumWithout(ctx, c, machines, all, ledger, o); err != nil {
		return err
	}
	order := netboot.Ticket{Until: a.now.Add(o.length), Forever: o.forever, Reinstall: o.reinstall}
	for _, m := range machines {
		if err := ledger.Arm(m.Name, order, a.now); err != nil {
			return err
		}
		a.stdout.printf("%s is armed %s: %s.\n", m.Name, a.term(order), fate(m, o.reinstall))
	}
	a.warnOfRAM(machines)
	return nil
}

func (a *app) checkArmable(c *cluster.Cluster, machines []machine.Machine, o armOptions) error {
	if len(machines) == 0 {
		return fmt.Errorf("no node was rendered with a mac\n  Give each one, and run `%s`", a.command("render"))
	}
	listed := map[string]cluster.Node{}
	for _, node := range c.Nodes {
		listed[node.Name] = node
	}
	for _, m := range machines {
		switch node := listed[m.Name]; {
		// The disk is about to be overwritten, so it must be the one that the file names now.
		case node.Disk != m.Disk || !slices.Contains(m.MACs, node.MAC):
			return fmt.Errorf("the mac or the disk of %s has changed since it was rendered\n  Run `%s` first", m.Name, a.command("render"))
		case o.forever && (m.Installs() || m.KeepsData() || !m.Boots()):
			return fmt.Errorf("only a worker that boots from RAM can be armed for good, and %s is not one\n  Leave out --forever", m.Name)
		case o.reinstall && !m.Installs():
			return fmt.Errorf("bootsmith installs nothing on %s\n  Leave out --reinstall, or give a fcos or flatcar node a disk", m.Name)
		}
	}
	return a.checkPinned(machines)
}

// checkQuorumWithout is replace's guard, for all the etcd members that would then be armed.
func (a *app) checkQuorumWithout(ctx context.Context, c *cluster.Cluster, machines, all []machine.Machine, ledger netboot.Ledger, o armOptions) error {
	var members, already []string
	for _, m := range all {
		if !slices.Contains(m.Roles, cluster.RoleEtcd) {
			continue
		}
		if slices.ContainsFunc(machines, func(picked machine.Machine) bool { return picked.Name == m.Name }) {
			members = append(members, m.Name)
		} else if ticket, err := ledger.Ticket(m.Name); err != nil || ticket.Armed(a.now) {
			already = append(already, m.Name)
		}
	}
	if len(members) == 0 || o.force {
		return nil
	}
	state, client, err := a.connect(c, 0)
	// Before the cluster is known to run, the installer's own guard is enough, unless it is switched off.
	if err != nil || !state.Running() && !o.reinstall {
		return err
	}
	survey := client.Survey(ctx)
	if !state.Running() && len(survey.Etcd.Members) == 0 {
		return nil
	}
	return checkEtcdWithout(survey, append(members, already...), false, false)
}

func (a *app) term(ticket netboot.Ticket) string {
	switch {
	case ticket.Forever:
		return "for good"
	case ticket.Armed(a.now):
		return "until " + ticket.Until.UTC().Format("2006-01-02 15:04 MST")
	}
	return "no"
}

func fate(m machine.Machine, reinstall bool) string {
	switch {
	case !m.Boots():
		return "boot its image with ds=nocloud;s=http://SERVER:8080/nocloud/" + m.Name + "/"
	case reinstall:
		return "its next network boot overwrites " + m.Disk + ", whatever that holds"
	case m.Installs():
		return "its next network boot overwrites " + m.Disk + ", unless that holds this cluster"
	}
	return "it will run from RAM, and no disk is touched"
}

func (a *app) warnOfRAM(machines []machine.Machine) {
	for _, m := range machines {
		if m.Boots() && !m.Installs() && m.KeepsData() {
			a.stderr.printf("warning: %s has no disk, so it runs from RAM, and a power cut loses all that it holds.\n", m.Name)
		}
	}
}

func (a *app) showTickets(machines []machine.Machine, ledger netboot.Ledger) error {
	rows := [][]string{{"NODE", "MAC", "DISK", "ARMED", "LAST STEP", "AT"}}
	for _, m := range machines {
		ticket, err := ledger.Ticket(m.Name)
		if err != nil {
			return err
		}
		at := "-"
		if ticket.Step != "" {
			at = ticket.StepTime.UTC().Format(time.DateTime)
		}
		rows = append(rows, []string{m.Name, m.MACs[0], cmp.Or(m.Disk, "-"), a.term(ticket), cmp.Or(ticket.Step, "-"), at})
	}
	a.stdout.table(rows)
	return nil
}
