package boot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/lockfile"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/ops/downloads"
	"example.com/bootsmith/internal/project"
)

type ServeOptions struct {
	netboot.Ports
	// Address is this machine's address on the boot network. The default is its address on the nodes' subnet.
	Address netip.Addr
	// BundleDir overrides the directory bundle next to cluster.yaml. IPXEDir overrides the system's directories of iPXE binaries.
	BundleDir, IPXEDir string
	// SecureBoot boots UEFI machines through their vendor's shim and GRUB, where Microsoft has signed that shim.
	SecureBoot bool
	Log        *slog.Logger
}

// Serve network-boots the rendered machines until the context ends. It never opens the state.
func Serve(ctx context.Context, f *project.Folder, options ServeOptions) error {
	p, err := f.Open(project.ReadFile)
	if err != nil {
		return err
	}
	defer p.Close()
	server := &netboot.Server{
		Ledger: netboot.OpenLedger(p.OutDir()), Bundle: downloads.OpenBundle(p, options.BundleDir), Address: options.Address,
		Log: options.Log, Now: time.Now, CheckCurrent: func(m pxe.Machine) error { return checkNotRetiredInLock(p, m) },
		SecureBoot: options.SecureBoot,
	}
	if server.Rack, err = netboot.OpenRack(p.OutDir()); err != nil {
		return err
	}
	if options.SecureBoot {
		if err := checkSecureBoot(p, server.Rack.Machines()); err != nil {
			return err
		}
	}
	if err := CheckPinned(server.Rack.Machines()); err != nil {
		return err
	}
	if len(server.Rack.Machines()) == 0 {
		server.Log.Warn("no rendered node has a mac, so only the bundle is served")
	}
	if !options.Address.IsValid() {
		if server.Address, err = addressTowards(p.Cluster); err != nil {
			return err
		}
	}
	if options.WithTFTP = options.WithTFTP || options.ProxyDHCP || options.SecureBoot; options.WithTFTP {
		if server.Loaders, err = loaders(p, options, server.Rack.Machines()); err != nil {
			return err
		}
	}
	if options.SecureBoot {
		signed, err := signedLoaders(ctx, p, options.BundleDir)
		if err != nil {
			return err
		}
		maps.Copy(server.Loaders, signed)
	}
	sockets, err := netboot.Listen(server.Address, options.Ports)
	if err != nil {
		return err
	}
	return server.Run(ctx, sockets)
}

// checkNotRetiredInLock fails if cluster.lock shows that the machine's config is retired. It reads the file
// each time, because a `git pull` may bring in a colleague's `replace` while the server runs.
func checkNotRetiredInLock(p *project.Project, m pxe.Machine) error {
	lock, err := lockfile.Read(p.Cluster.Lock.Path)
	if newest := lock.Generations[m.Name]; err == nil && lifecycle.LockedID(lock) == m.Cluster && m.Generation < newest {
		err = fmt.Errorf("it is generation %d, and %s shows generation %d; run `bootsmith render`", m.Generation, p.Cluster.Lock.Path, newest)
	}
	return err
}

// addressTowards returns this machine's address on the subnet of any node.
func addressTowards(c *cluster.Cluster) (netip.Addr, error) {
	own, err := net.InterfaceAddrs()
	for _, address := range own {
		prefix, _ := netip.ParsePrefix(address.String()) // an invalid one contains nothing
		if slices.ContainsFunc(c.Nodes, func(n cluster.Node) bool {
			ip, _ := netip.ParseAddr(n.Address)
			return prefix.Contains(ip)
		}) {
			return prefix.Addr(), nil
		}
	}
	return netip.Addr{}, errors.Join(err, errors.New("no address of this machine is on a node's subnet\n  Give this machine's address on the boot network with --address"))
}

// loaders reads the iPXE binaries. It fails if a machine's architecture has none, and warns if only some firmware types lack one.
func loaders(p *project.Project, options ServeOptions, machines []pxe.Machine) (map[string][]byte, error) {
	const fix = "Install the package ipxe (Debian, Ubuntu), or ipxe-bootimgs-x86 or ipxe-bootimgs-aarch64 (Fedora, RHEL), or give --ipxe-dir"
	dirs := netboot.SystemLoaderDirs
	if options.IPXEDir != "" {
		dirs = []string{options.IPXEDir}
	}
	getsShim := func(m pxe.Machine) bool { return options.SecureBoot && m.HasSignedShim() }
	binaries, served := map[string][]byte{}, map[string]bool{}
	var missing []netboot.Loader
	for _, loader := range netboot.Loaders {
		needs := func(m pxe.Machine) bool {
			return m.Boots() && m.Arch == loader.Arch && (!loader.IsUEFI() || !getsShim(m))
		}
		if binaries[loader.Name] = loader.Find(dirs); binaries[loader.Name] != nil {
			served[loader.Arch] = true
		} else if slices.ContainsFunc(machines, needs) {
			missing = append(missing, loader)
		}
	}
	for _, m := range machines {
		if m.Boots() && !served[m.Arch] && !getsShim(m) {
			return nil, fmt.Errorf("there is no iPXE for %s machines in %v\n  %s", m.Arch, dirs, fix)
		}
	}
	for _, loader := range missing {
		p.Warn("there is no iPXE for %s, so such machines cannot boot.\n  %s.", loader.Firmware, fix)
	}
	return binaries, nil
}
