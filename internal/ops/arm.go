package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/output"
)

// ArmOptions configures Arm.
type ArmOptions struct {
	// Nodes lists the nodes to arm. If it is empty, every node that has a MAC address is armed.
	Nodes []string
	// For is how long the config may be fetched. It does not apply if Forever is set.
	For     time.Duration
	Forever bool
	// Reinstall lets the installer overwrite a disk that holds this cluster.
	Reinstall bool
	// Force arms etcd members even though etcd could lose its quorum.
	Force bool
}

// An Arming is a rendered machine and its ticket, which says whether and until when it is armed.
type Arming struct {
	pxe.Machine
	netboot.Ticket
}

// Arm lets `serve` hand out the nodes' configs.
func Arm(ctx context.Context, p *Project, options ArmOptions) (armed []Arming, err error) {
	s, err := p.open(changeFiles)
	if err != nil {
		return nil, err
	}
	defer s.close()
	all, machines, err := s.pickMachines(options.Nodes)
	if err != nil {
		return nil, err
	}
	manifest, err := output.ReadManifest(s.OutDir())
	if err != nil {
		return nil, err
	}
	audit := s.auditOutput(manifest)
	if err := s.checkArmable(machines, audit, options); err != nil {
		return nil, err
	}
	if err := s.checkQuorumWhileArmed(ctx, machines, all, options); err != nil {
		return nil, err
	}
	s.warnOfPartialAudit(audit) // only now, because the quorum check's refusal gives the same cause
	ticket := netboot.Ticket{Until: s.now.Add(options.For), Forever: options.Forever, Reinstall: options.Reinstall}
	for _, m := range machines {
		if err := netboot.OpenLedger(s.OutDir()).Arm(m, ticket, s.now); errors.Is(err, fs.ErrPermission) {
			return armed, fmt.Errorf("%w\n  If `bootsmith serve` runs under sudo, run this command under sudo too", err)
		} else if err != nil {
			return armed, err
		}
		armed = append(armed, Arming{m, ticket})
	}
	s.warnOfDataInRAM(machines)
	return armed, nil
}

// Armings lists every rendered machine with its ticket.
func Armings(p *Project) (armings []Arming, err error) {
	s, err := p.open(readFile)
	if err != nil {
		return nil, err
	}
	defer s.close()
	all, _, err := s.pickMachines(nil)
	for i := 0; i < len(all) && err == nil; i++ {
		armings = append(armings, Arming{Machine: all[i]})
		armings[i].Ticket, err = netboot.OpenLedger(s.OutDir()).Ticket(all[i])
	}
	return armings, err
}

// Disarm stops `serve` from handing out the configs of the named nodes.
func Disarm(p *Project, names []string) error {
	s, err := p.open(changeFiles)
	if err != nil {
		return err
	}
	defer s.close()
	_, machines, err := s.pickMachines(names)
	for i := 0; i < len(machines) && err == nil; i++ {
		if err = netboot.OpenLedger(s.OutDir()).Disarm(machines[i].Name, s.now); err == nil {
			s.changed("%s is not armed.", machines[i].Name)
		}
	}
	return err
}

// pickMachines returns all rendered machines that have a MAC address, and the named ones among them. No names picks all.
func (s *session) pickMachines(names []string) (all, picked []pxe.Machine, err error) {
	rack, err := netboot.OpenRack(s.OutDir())
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 {
		return rack.Machines(), rack.Machines(), nil
	}
	nodes, err := s.pick(names...)
	for _, node := range nodes {
		m, ok := rack.Named(node.Name)
		if !ok {
			return nil, nil, refuse(NoMAC, node.Name, "%s was not rendered with a mac", node.Name)
		}
		picked = append(picked, m)
	}
	return rack.Machines(), picked, err
}

func (s *session) checkArmable(machines []pxe.Machine, audit outputAudit, options ArmOptions) error {
	if len(machines) == 0 {
		return refuse(NoMAC, "", "no node was rendered with a mac")
	}
	if audit.stale != nil {
		return audit.stale
	}
	listed := map[string]cluster.Node{}
	for _, node := range s.cluster.Nodes {
		listed[node.Name] = node
	}
	for _, m := range machines {
		switch node, problem := listed[m.Name], cmp.Or(audit.retired[m.Name], audit.outdated[m.Name]); {
		case problem != "":
			return refuse(OutputOutdated, m.Name, "%s: %s", m.Name, problem)
		// Arming lets a disk be overwritten and keys be handed out, so the rendered machine must still match cluster.yaml.
		case node.Disk != m.Disk || !slices.Contains(m.MACs, node.MAC) || !slices.Equal(node.Roles, m.Roles):
			return refuse(OutputOutdated, m.Name, "the mac, the disk or a role of %s has changed since it was rendered", m.Name)
		case options.Forever && !m.MayBeArmedForever():
			return refuse(CannotArmForever, m.Name, "only a worker that boots from RAM can be armed permanently, and %s is not one", m.Name)
		case options.Reinstall && !m.Installs():
			return refuse(NothingToReinstall, m.Name, "bootsmith installs nothing on %s, so there is nothing to reinstall", m.Name)
		}
	}
	return checkPinned(machines)
}

// checkPinned refuses a machine that would boot an asset with no pinned digest.
func checkPinned(machines []pxe.Machine) error {
	for _, m := range machines {
		for _, asset := range m.Assets {
			if asset.Digest == "" {
				return refuse(UnpinnedAssets, m.Name, "no digest is pinned for %s, which %s boots", asset, m.Name)
			}
		}
	}
	return nil
}

// checkQuorumWhileArmed applies Replace's quorum guard as if every armed etcd member, new or already armed, went down at once.
func (s *session) checkQuorumWhileArmed(ctx context.Context, machines, all []pxe.Machine, options ArmOptions) error {
	var members, already []string
	replaced := false
	for _, m := range all {
		if !slices.Contains(m.Roles, cluster.RoleEtcd) {
			continue
		}
		if slices.ContainsFunc(machines, func(picked pxe.Machine) bool { return picked.Name == m.Name }) {
			members, replaced = append(members, m.Name), replaced || m.Generation > 1
		} else if ticket, err := netboot.OpenLedger(s.OutDir()).Ticket(m); err != nil || ticket.Armed(s.now) {
			already = append(already, m.Name)
		}
	}
	if len(members) == 0 {
		return nil
	}
	if s.state == nil && options.Force {
		s.warn("--force overrides: without the state, bootsmith cannot check whether etcd keeps its quorum.")
		return nil
	} else if s.state == nil {
		if err := s.openExistingState(); err != nil {
			return fmt.Errorf("%w\n  On a PXE host that should not have the state, add --force, which skips the check of etcd's quorum", err)
		}
	}
	// The installer skips a disk that already holds this generation, so a first boot or a restore needs no other guard.
	firstBoot := !s.life().Running() && (!replaced || s.life().CanFound(s.now))
	if firstBoot && !options.Reinstall {
		return nil
	}
	if err := s.connect(0); err != nil {
		return err
	}
	survey, err := s.survey(ctx)
	if err != nil {
		return err
	}
	if firstBoot && len(survey.Etcd.Members) == 0 {
		s.warn("%s. If a cluster is running on these machines, reinstalling them destroys it.", describeEtcdReach(survey.Etcd))
		return nil
	}
	refusals := guardQuorum(survey, outage{nodes: append(members, already...)})
	for i := range refusals {
		refusals[i].Forcible = true // arming alone overwrites nothing
	}
	return s.enforce(options.Force, refusals)
}

func (p *Project) warnOfDataInRAM(machines []pxe.Machine) {
	for _, m := range machines {
		if m.Boots() && !m.Installs() && m.KeepsData() {
			p.warn("%s has no disk, so it runs from RAM, and a power cut loses all of its data.", m.Name)
		}
	}
}
