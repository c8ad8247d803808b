package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/machine"
	"example.com/bootsmith/internal/netboot"
)

type serveOptions struct {
	netboot.Ports
	address              netip.Addr
	out, bundle, ipxeDir string
	tftp, jsonLog        bool
}

func (a *app) serveCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Network-boot the nodes that have a mac, and mirror the bundle",
		Long: "Serve iPXE scripts, OS assets and the bundle over HTTP, and each armed node's config, once, over HTTPS.\n" +
			"It reads the rendered output, follows new renders, and never opens the state.",
		Example: "  sudo bootsmith serve --proxy-dhcp\n  bootsmith arm cp1 cp2 cp3 w1",
		Args:    cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return a.serve(ctx, o)
		}),
	}
	flags := cmd.Flags()
	flags.Func("address", "this machine's `IP` address on the boot network (default: the one that leads to the nodes)", func(text string) (err error) {
		if o.address, err = netip.ParseAddr(text); err != nil || o.address.IsUnspecified() || o.address.Zone() != "" {
			return errors.New("give the one IP address by which machines reach this one")
		}
		return nil
	})
	flags.Uint16Var(&o.HTTP, "http-port", 8080, "the `PORT` for scripts and downloads")
	flags.Uint16Var(&o.HTTPS, "https-port", 8443, "the `PORT` for configs")
	flags.Uint16Var(&o.TFTP, "tftp-port", 69, "the `PORT` for iPXE itself")
	flags.BoolVar(&o.ProxyDHCP, "proxy-dhcp", false, "tell the listed machines what to boot, beside your DHCP server; implies --tftp")
	flags.BoolVar(&o.tftp, "tftp", false, "serve the system's iPXE programs")
	flags.StringVar(&o.ipxeDir, "ipxe-dir", "", "the `DIR` that holds them, if not the system's")
	flags.BoolVar(&o.jsonLog, "json", false, "log in JSON")
	outFlag(cmd, &o.out)
	bundleFlag(cmd, &o.bundle)
	return cmd
}

func (a *app) serve(ctx context.Context, o serveOptions) error {
	c, err := a.load()
	if err != nil {
		return err
	}
	outDir := a.beside(o.out, "out")
	server := &netboot.Server{Ledger: netboot.OpenLedger(outDir), Bundle: a.openBundle(c, o.bundle), Address: o.address, Now: time.Now}
	if server.Log = slog.New(slog.NewTextHandler(a.stderr.Writer, nil)); o.jsonLog {
		server.Log = slog.New(slog.NewJSONHandler(a.stderr.Writer, nil))
	}
	if server.Rack, err = netboot.OpenRack(outDir); err != nil {
		return err
	}
	if err := a.checkPinned(server.Rack.Machines()); err != nil {
		return err
	}
	if len(server.Rack.Machines()) == 0 {
		server.Log.Warn("no rendered node has a mac, so only the bundle is served")
	}
	if !o.address.IsValid() {
		if server.Address, err = addressTowards(c); err != nil {
			return err
		}
	}
	if o.WithTFTP = o.tftp || o.ProxyDHCP; o.WithTFTP {
		if server.Loaders, err = a.loaders(o.ipxeDir, server.Rack.Machines()); err != nil {
			return err
		}
	}
	sockets, err := netboot.Listen(server.Address, o.Ports)
	if err != nil {
		return err
	}
	return server.Run(ctx, sockets)
}

// checkPinned refuses to boot what no digest vouches for.
func (a *app) checkPinned(machines []machine.Machine) error {
	for _, m := range machines {
		for _, asset := range m.Assets {
			if asset.Digest == "" {
				return fmt.Errorf("no digest is pinned for %s, which %s boots\n  Run `%s`, then `%s`", asset, m.Name, a.command("lock --netboot"), a.command("render"))
			}
		}
	}
	return nil
}

// addressTowards finds the interface that is on a node's subnet.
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
	return netip.Addr{}, errors.Join(err, errors.New("no address of this machine is on a node's subnet\n  Give the one on the boot network with --address"))
}

// loaders fails if some machine has no iPXE for any firmware, and warns if only for some.
func (a *app) loaders(dir string, machines []machine.Machine) (map[string][]byte, error) {
	const fix = "Install the package ipxe (Debian, Ubuntu), or ipxe-bootimgs-x86 or ipxe-bootimgs-aarch64 (Fedora, RHEL), or give --ipxe-dir"
	dirs := netboot.SystemLoaderDirs
	if dir != "" {
		dirs = []string{dir}
	}
	programs, served := map[string][]byte{}, map[string]bool{}
	var missing []netboot.Loader
	for _, loader := range netboot.Loaders {
		if programs[loader.Name] = loader.Find(dirs); programs[loader.Name] != nil {
			served[loader.Arch] = true
		} else if slices.ContainsFunc(machines, func(m machine.Machine) bool { return m.Boots() && m.Arch == loader.Arch }) {
			missing = append(missing, loader)
		}
	}
	for _, loader := range missing {
		if !served[loader.Arch] {
			return nil, fmt.Errorf("there is no iPXE for %s machines in %v\n  %s", loader.Arch, dirs, fix)
		}
		a.stderr.printf("warning: there is no iPXE for %s, so such machines cannot boot.\n  %s.\n", loader.Firmware, fix)
	}
	return programs, nil
}
