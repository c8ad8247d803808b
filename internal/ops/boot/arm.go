// Package boot has the commands of the network boot: `serve`, `arm` and `disarm`.
package boot

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

type ArmOptions struct {
	rollout.Options
	// Nodes lists the nodes to arm. If it is empty, every node that has a MAC address is armed.
	Nodes []string
	// For is how long the config may be fetched. It does not apply if Forever is set.
	For     time.Duration
	Forever bool
	// Reinstall lets the installer overwrite a disk that holds this cluster.
	Reinstall bool
	// Boot also has the nodes' BMCs boot them.
	Boot bool
	// Images is the directory of the installer images from which Install boots them.
	Images string
	// ImagesAt is where BMCs reach this computer, if it is not to be found out. PlainHTTP leaves TLS out.
	ImagesAt  netip.AddrPort
	PlainHTTP bool
}

// An Arming is a rendered machine and its ticket, which says whether and until when it is armed.
type Arming struct {
	pxe.Machine
	netboot.Ticket
	// Booted means that its BMC has just started it from the network.
	Booted bool
}

// Arm lets `serve` hand out the nodes' configs.
func Arm(ctx context.Context, f *project.Folder, options ArmOptions) (armed []Arming, err error) {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	all, machines, err := pickMachines(p, options.Nodes)
	if err != nil {
		return nil, err
	}
	manifest, err := output.ReadManifest(p.OutDir())
	if err != nil {
		return nil, err
	}
	audit := p.AuditOutput(manifest)
	if err := checkArmable(p, machines, audit, options); err != nil {
		return nil, err
	}
	arm := &rollout.Arm{Machines: machines, AlreadyArmed: armedMembers(p, all)}
	arm.Ticket = netboot.Ticket{Until: p.Now.Add(options.For), Forever: options.Forever, Reinstall: options.Reinstall}
	if err := weighMachines(p, arm, options); err != nil {
		return nil, err
	}
	p.WarnOfPartialAudit(audit) // only now, because the refusal above gives the same cause
	if options.Boot {
		if arm.Systems, err = openSystems(ctx, p, machines, fromNetwork); err != nil {
			return nil, err
		}
		defer closeSystems(arm.Systems)
	}
	warnOfServer(p, machines, options.Boot)
	err = rollout.Run(ctx, p, options.Options, arm)
	for i, m := range arm.Armed {
		armed = append(armed, Arming{m, arm.Ticket, i < len(arm.Booted) && arm.Booted[i]})
	}
	WarnOfDataInRAM(f, arm.Armed)
	return armed, err
}

// Armings lists every rendered machine with its ticket.
func Armings(f *project.Folder) (armings []Arming, err error) {
	p, err := f.Open(project.ReadFile)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	all, _, err := pickMachines(p, nil)
	for i := 0; i < len(all) && err == nil; i++ {
		armings = append(armings, Arming{Machine: all[i]})
		armings[i].Ticket, err = netboot.OpenLedger(p.OutDir()).Ticket(all[i])
	}
	return armings, err
}

// Disarm stops `serve` from handing out the configs of the named nodes.
func Disarm(f *project.Folder, names []string) error {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return err
	}
	defer p.Close()
	_, machines, err := pickMachines(p, names)
	for i := 0; i < len(machines) && err == nil; i++ {
		if err = netboot.OpenLedger(p.OutDir()).Disarm(machines[i].Name, p.Now); err == nil {
			p.Changed("%s is not armed.", machines[i].Name)
		}
	}
	return err
}

// pickMachines returns all rendered machines that have a MAC address, and the named ones among them. No names picks all.
func pickMachines(p *project.Project, names []string) (all, picked []pxe.Machine, err error) {
	rack, err := netboot.OpenRack(p.OutDir())
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 {
		return rack.Machines(), rack.Machines(), nil
	}
	nodes, err := p.Pick(names...)
	for _, node := range nodes {
		m, ok := rack.Named(node.Name)
		if !ok {
			return nil, nil, refusal.NoMAC.For(node.Name, "%s was not rendered with a mac", node.Name)
		}
		picked = append(picked, m)
	}
	return rack.Machines(), picked, err
}

func checkArmable(p *project.Project, machines []pxe.Machine, audit project.OutputAudit, options ArmOptions) error {
	if len(machines) == 0 {
		return refusal.NoMAC.For("", "no node was rendered with a mac")
	}
	if audit.Stale != nil {
		return audit.Stale
	}
	listed := map[string]cluster.Node{}
	for _, node := range p.Cluster.Nodes {
		listed[node.Name] = node
	}
	for _, m := range machines {
		if err := checkConfigIsCurrent(audit, m.Name); err != nil {
			return err
		}
		switch node := listed[m.Name]; {
		// Arming lets a disk be overwritten and keys be handed out, so the rendered machine must still match cluster.yaml.
		case node.Disk != m.Disk || !slices.Contains(m.MACs, node.MAC) || !slices.Equal(node.Roles, m.Roles):
			return refusal.OutputOutdated.For(m.Name, "the mac, the disk or a role of %s has changed since it was rendered", m.Name)
		case options.Forever && !m.MayBeArmedForever():
			return refusal.CannotArmForever.For(m.Name, "only a worker that boots from RAM can be armed permanently, and %s is not one", m.Name)
		case options.Reinstall && !m.Installs():
			return refusal.NothingToReinstall.For(m.Name, "bootsmith installs nothing on %s, so there is nothing to reinstall", m.Name)
		case options.Boot && !m.Boots():
			return refusal.NothingToBoot.For(m.Name, "`serve` has no system for %s to boot, as it runs %s", m.Name, m.OS)
		}
	}
	return CheckPinned(machines)
}

func checkConfigIsCurrent(audit project.OutputAudit, name string) error {
	if problem := cmp.Or(audit.Retired[name], audit.Outdated[name]); problem != "" {
		return refusal.OutputOutdated.For(name, "%s: %s", name, problem)
	}
	return nil
}

// CheckPinned refuses a machine that would boot an asset with no pinned digest.
func CheckPinned(machines []pxe.Machine) error {
	for _, m := range machines {
		for _, asset := range m.Assets {
			if asset.Digest == "" {
				return refusal.UnpinnedAssets.For(m.Name, "no digest is pinned for %s, which %s boots", asset, m.Name)
			}
		}
	}
	return nil
}

func runsEtcd(m pxe.Machine) bool { return slices.Contains(m.Roles, cluster.RoleEtcd) }

func armedMembers(p *project.Project, all []pxe.Machine) (names []string) {
	for _, m := range all {
		if !runsEtcd(m) {
			continue
		}
		if ticket, err := netboot.OpenLedger(p.OutDir()).Ticket(m); err != nil || ticket.Armed(p.Now) {
			names = append(names, m.Name)
		}
	}
	return names
}

// weighMachines finds out from the state whether the machines may be in use.
func weighMachines(p *project.Project, arm *rollout.Arm, options ArmOptions) error {
	hasMember := slices.ContainsFunc(arm.Machines, runsEtcd)
	switch {
	case p.State != nil:
	case !hasMember && !options.Boot:
		return nil
	case *options.Overrides[refusal.Force] && options.Boot:
		p.Warn("--force overrides: without the state, bootsmith cannot check whether the machines are in use, or whether etcd keeps its quorum.")
		return nil
	case *options.Overrides[refusal.Force]:
		p.Warn("--force overrides: without the state, bootsmith cannot check whether etcd keeps its quorum.")
		return nil
	default:
		if err := p.OpenExistingState(); err != nil {
			return fmt.Errorf("%w\n  On a PXE host that should not have the state, add --force, which skips every check of the cluster", err)
		}
	}
	replaced := slices.ContainsFunc(arm.Machines, func(m pxe.Machine) bool { return m.Generation > 1 && runsEtcd(m) })
	arm.FirstBoot = !p.Record().Running() && (!replaced || p.Record().CanFound(p.Now))
	// The installer skips a disk that already holds this generation. Nothing spares a member that runs from RAM.
	inRAM := slices.ContainsFunc(arm.Machines, func(m pxe.Machine) bool { return runsEtcd(m) && runsFromRAM(m) })
	memberStartsOver := inRAM || arm.Ticket.Reinstall && hasMember
	arm.MayBeInUse = !arm.FirstBoot || memberStartsOver || options.Boot
	return nil
}

// Overwrites says what the installer does to a machine's disk.
func Overwrites(m pxe.Machine, reinstall bool) string {
	switch {
	case reinstall:
		return "overwrites " + m.Disk + ", whatever is on that disk"
	case m.Generation > 1:
		return "overwrites " + m.Disk + ", also if that disk holds an earlier " + m.Name +
			"; only an install of its new config, or another node of this cluster, is spared"
	}
	return "overwrites " + m.Disk + ", unless that disk already holds this cluster"
}

// warnOfServer says, before the machines boot, why `serve` could not boot them.
func warnOfServer(p *project.Project, machines []pxe.Machine, bootsNow bool) {
	ledger := netboot.OpenLedger(p.OutDir())
	if !ledger.IsServed() {
		if bootsNow {
			p.Warn("no `bootsmith serve` runs for %s. A machine that finds no boot server goes on to its disk.", p.OutDir())
		}
		return
	}
	failures := ledger.FetchFailures()
	for _, m := range machines {
		for _, asset := range m.Assets {
			if cause, failed := failures[asset.Path]; failed {
				p.Warn("%s will wait in iPXE, because `serve` cannot fetch %s: %s.\n"+
					"  Let it reach the download, or run `bootsmith bundle` elsewhere and copy the bundle to it.", m.Name, asset, cause)
				break
			}
		}
	}
}

func runsFromRAM(m pxe.Machine) bool { return m.Boots() && !m.Installs() }

// WarnOfDataInRAM warns of each machine that keeps data, and has no disk.
func WarnOfDataInRAM(f *project.Folder, machines []pxe.Machine) {
	for _, m := range machines {
		if runsFromRAM(m) && m.KeepsData() {
			f.Warn("%s has no disk, so it runs from RAM, and a power cut loses all of its data.", m.Name)
		}
	}
}
