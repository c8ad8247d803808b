package boot

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"time"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/deliver/bmc"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

// Install has the nodes' BMCs boot their installer images, and serves each until its machine runs the installed system.
func Install(ctx context.Context, f *project.Folder, options ArmOptions) error {
	// Only the state can tell whether an image is current, and when its machine has booted from it.
	p, err := f.Open(project.Access{Exclusive: true, State: true})
	if err != nil {
		return err
	}
	defer p.Close()
	machines, err := pickInstallable(p, options.Nodes)
	if err != nil {
		return err
	}
	rack, err := netboot.OpenRack(p.OutDir())
	if err != nil {
		return err
	}
	arm := &rollout.Arm{Machines: machines, AlreadyArmed: armedMembers(p, rack.Machines())}
	if err := weighMachines(p, arm, options); err != nil {
		return err
	}
	files := make([]*os.File, len(machines))
	for i, m := range machines {
		if files[i], err = openImage(options.Images, m); err != nil {
			return err
		}
		defer func() { _ = files[i].Close() }()
	}
	if arm.Systems, err = openSystems(ctx, p, machines, fromImage); err != nil {
		return err
	}
	defer closeSystems(arm.Systems)
	server := bmc.NewImageServer(options.PlainHTTP)
	defer server.Close()
	for i, m := range machines {
		at := cmp.Or(options.ImagesAt, netip.AddrPortFrom(arm.Systems[i].LocalAddress(), 0))
		url, err := server.Offer(at, m.Name, files[i])
		if err != nil {
			return err
		}
		arm.Images = append(arm.Images, url)
	}
	if options.PlainHTTP {
		p.Warn("the images go over plain http, so whoever listens on the BMCs' network can read the nodes' keys.")
	}
	bootErr := rollout.Run(ctx, p, options.Options, arm)
	// An install takes minutes, and changes no file.
	p.Close()
	return installs{p, arm, server}.finish(ctx, options.For, bootErr)
}

// installs are those that an Arm has started.
type installs struct {
	p      *project.Project
	arm    *rollout.Arm
	server *bmc.ImageServer
}

const pollInterval = 5 * time.Second

// finish waits for each machine that has booted, and ejects every image, however that ends.
func (in installs) finish(ctx context.Context, patience time.Duration, bootErr error) error {
	var running []int
	failures := make([]error, len(in.arm.Machines))
	for i, m := range in.arm.Machines {
		if i < len(in.arm.Booted) && in.arm.Booted[i] {
			running = append(running, i)
			in.p.Changed("%s is booting its image, which %s.", m.Name, Overwrites(m, false))
		} else {
			failures[i] = in.eject(ctx, i)
		}
	}
	var waitErr error
	if len(running) > 0 {
		if bootErr != nil && ctx.Err() == nil {
			in.p.Warn("%v", bootErr)
		}
		in.p.Progress("Serving the images until the machines have booted their disks, for up to %s.", patience)
		running, waitErr = in.await(ctx, patience, running, failures)
	}
	for _, i := range running {
		name := in.arm.Machines[i].Name
		switch {
		case ctx.Err() != nil || waitErr != nil:
			in.p.Warn("%s loses its image, so its install may be incomplete. Run this command again to start it over.", name)
		case in.server.WasRead(name):
			failures[i] = refusal.InstallerFailed.For(name, "%s has not booted its new system in %s", name, patience)
		default:
			failures[i] = refusal.BMCCannotMount.For(name, "the BMC of %s has not read its image in %s", name, patience)
		}
	}
	ejectErr := bmc.Each(len(running), func(i int) error { return in.eject(ctx, running[i]) })
	err := refusal.Join(append(failures, waitErr, ejectErr)...)
	if ctx.Err() != nil && err != nil {
		in.p.Warn("%v", err) // the command itself says only that it was interrupted
	}
	return cmp.Or(ctx.Err(), refusal.Join(bootErr, err))
}

// await ejects the image of each machine that is done, and returns those that are not.
func (in installs) await(ctx context.Context, patience time.Duration, running []int, failures []error) ([]int, error) {
	client, err := live.New(in.p.Cluster, in.p.State, in.p.Connection(patience))
	if err != nil {
		return running, err
	}
	watcher := client.NewWatcher()
	defer watcher.Close()
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = parallel.Retry(waiting, pollInterval, func() error { // what is still running tells the outcome
		survey := watcher.Survey(waiting)
		running = slices.DeleteFunc(running, func(i int) bool {
			node, _ := survey.Node(in.arm.Machines[i].Name)
			var notYet error
			if !node.BootsNewestConfig() {
				notYet = client.CheckReplaced(waiting, survey, node)
			}
			switch {
			case errors.Is(notYet, live.ErrOldMachine):
				old := refusal.BootedOldDisk.For(node.Name, "%s has booted its old system, and not the installer", node.Name)
				failures[i] = refusal.Join(old, in.eject(ctx, i))
			case notYet != nil || !in.server.WasRead(node.Name):
				return false
			default:
				if failures[i] = in.eject(ctx, i); failures[i] == nil {
					in.p.Changed("%s has booted its new system, and its image is ejected.", node.Name)
				}
			}
			return true
		})
		if len(running) > 0 {
			return errors.New("still running")
		}
		return nil
	})
	return running, nil
}

// eject ends the image's URL even if the BMC fails.
func (in installs) eject(ctx context.Context, i int) error {
	in.server.Withdraw(in.arm.Machines[i].Name)
	return in.arm.Systems[i].Eject(ctx)
}
