package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/ops/boot"
	"example.com/bootsmith/internal/ops/downloads"
	"example.com/bootsmith/internal/refusal"
)

func (a *app) serveCommand() *cobra.Command {
	var options boot.ServeOptions
	var jsonLog bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Network-boot the nodes that have a mac, and mirror the bundle",
		Long: "Serve iPXE scripts, OS images and the bundle over HTTP. Serve each armed node's config once, over HTTPS.\n" +
			"The server reads the output directory and picks up new renders. It never opens the state.",
		Example: "  sudo bootsmith serve --proxy-dhcp\n  sudo bootsmith arm cp1 cp2 cp3 w1",
		Args:    cobra.NoArgs,
		RunE: runE(cancelOnSignal(func(ctx context.Context, _ []string) error {
			if options.Log = slog.New(slog.NewTextHandler(a.stderr.Writer, nil)); jsonLog {
				options.Log = slog.New(slog.NewJSONHandler(a.stderr.Writer, nil))
			}
			return boot.Serve(ctx, a.folder, options)
		})),
	}
	flags := cmd.Flags()
	flags.Func("address", "this machine's `IP` address on the boot network (default: its address on the nodes' subnet)", func(text string) (err error) {
		if options.Address, err = netip.ParseAddr(text); err != nil || options.Address.IsUnspecified() || options.Address.Zone() != "" {
			return errors.New("give the IP address at which the nodes reach this machine")
		}
		return nil
	})
	flags.Uint16Var(&options.HTTP, "http-port", 8080, "the `PORT` for scripts and downloads")
	flags.Uint16Var(&options.HTTPS, "https-port", 8443, "the `PORT` for configs")
	flags.Uint16Var(&options.TFTP, "tftp-port", 69, "the `PORT` for the boot loaders")
	flags.BoolVar(&options.ProxyDHCP, "proxy-dhcp", false, "tell the listed machines what to boot, alongside your DHCP server; implies --tftp")
	flags.BoolVar(&options.WithTFTP, "tftp", false, "serve the system's iPXE binaries over TFTP")
	flags.BoolVar(&options.SecureBoot, "secure-boot", false,
		"boot UEFI machines that run Fedora CoreOS through its signed shim and GRUB, in place of iPXE; implies --tftp")
	flags.StringVar(&options.IPXEDir, "ipxe-dir", "", "the `DIR` that holds the iPXE binaries (default: the system's iPXE directories)")
	flags.BoolVar(&jsonLog, "json", false, "log in JSON")
	a.outFlag(cmd)
	bundleFlag(cmd, &options.BundleDir)
	return cmd
}

func (a *app) armCommand() *cobra.Command {
	var options boot.ArmOptions
	var all bool
	cmd := &cobra.Command{
		Use:   "arm [NODE...]",
		Short: "Let `serve` hand out a node's config, once; with no node, show each machine's progress",
		Long: "An armed machine gets its config when it network-boots. If the node has a disk in\n" +
			"cluster.yaml, that disk is overwritten, unless it holds another node of this cluster,\n" +
			"or this node and it has not been replaced since. The node is disarmed if its keys, roles,\n" +
			"OS, disk or mac change. With --boot, the BMC of a new or replaced node also boots it.",
		Example:           "  bootsmith arm --all\n  bootsmith arm w1 --for 10m --reinstall\n  bootsmith arm w1 --boot\n  bootsmith arm w1 --boot --images images",
		ValidArgsFunction: a.completeNodes,
		PreRunE: func(cmd *cobra.Command, names []string) error {
			switch {
			case options.For < time.Second:
				return errors.New("--for must be 1s or more")
			case all && len(names) > 0:
				return errors.New("give nodes or --all, not both")
			case options.Boot && !all && len(names) == 0:
				return errors.New("--boot needs nodes, or --all")
			case cmd.Flags().Changed("images") && (options.Images == "" || !options.Boot):
				return errors.New("--images needs a directory, and --boot")
			case options.ImagesAt.IsValid() && options.Images == "":
				return errors.New("--images-url needs --images")
			}
			return nil
		},
		RunE: runE(cancelOnSignal(func(ctx context.Context, names []string) error {
			if options.Nodes = names; len(names) == 0 && !all {
				return a.printArmings()
			}
			if a.folder.ParentRollout != "" {
				defer outlastSIGTERM()()
			}
			if options.Images != "" {
				return boot.Install(ctx, a.folder, options)
			}
			armed, err := boot.Arm(ctx, a.folder, options)
			for _, arming := range armed {
				a.stdout.printf("%s is armed %s: %s.\n", arming.Name, armedUntil(arming), nextBoot(arming))
				if arming.Booted {
					a.stdout.printf("%s is booting from the network.\n", arming.Name)
				}
			}
			return err
		})),
	}
	flags := cmd.Flags()
	flags.DurationVar(&options.For, "for", time.Hour, "how long the config may be fetched")
	flags.BoolVar(&all, "all", false, "arm every node that has a mac or, with --images, a bmc")
	flags.BoolVar(&options.Forever, "forever", false, "serve the config at every boot until the node is disarmed; only for a worker that boots from RAM")
	flags.BoolVar(&options.Reinstall, "reinstall", false, "overwrite the disk even though it holds this cluster")
	flags.BoolVar(&options.Boot, "boot", false, "also have each node's BMC cut its power, and boot it once into the installer")
	flags.StringVar(&options.Images, "images", "", "with --boot, boot each node's installer image in this `DIR` as virtual media, and eject it afterwards")
	flags.Func("images-url", "the `URL` at which BMCs reach this machine (default: https, its address towards each BMC, and a free port)",
		func(text string) (err error) {
			options.ImagesAt, options.PlainHTTP, err = parseImagesURL(text)
			return err
		})
	overrideFlags(cmd, &options.Options, "with no state, arm etcd members or boot machines unchecked; with no API server, boot machines",
		refusal.QuorumLoss, refusal.APIOutage, refusal.EtcdDataLoss)
	cmd.MarkFlagsMutuallyExclusive("for", "forever")
	cmd.MarkFlagsMutuallyExclusive("images", "forever")
	cmd.MarkFlagsMutuallyExclusive("images", "reinstall")
	a.serverFlag(cmd)
	a.outFlag(cmd)
	return cmd
}

func parseImagesURL(text string) (at netip.AddrPort, isPlain bool, err error) {
	scheme, address, _ := strings.Cut(strings.TrimSuffix(text, "/"), "://")
	at, err = netip.ParseAddrPort(address)
	if err != nil || scheme != "https" && scheme != "http" || at.Addr().IsUnspecified() {
		return at, false, errors.New("give https://IP:PORT or http://IP:PORT, with an address of this machine")
	}
	return at, scheme == "http", nil
}

func (a *app) printArmings() error {
	armings, err := boot.Armings(a.folder)
	if err != nil {
		return err
	}
	rows := [][]string{{"NODE", "MAC", "DISK", "ARMED", "LAST STEP", "AT"}}
	for _, arming := range armings {
		at := "-"
		if arming.Step != "" {
			at = arming.StepTime.UTC().Format(time.DateTime)
		}
		rows = append(rows, []string{arming.Name, arming.MACs[0], cmp.Or(arming.Disk, "-"), armedUntil(arming), cmp.Or(arming.Step, "-"), at})
	}
	a.stdout.table(rows)
	return nil
}

func armedUntil(arming boot.Arming) string {
	switch {
	case arming.Forever:
		return "permanently"
	case arming.Armed(time.Now()):
		return "until " + arming.Until.UTC().Format("2006-01-02 15:04 MST")
	}
	return "no"
}

func nextBoot(arming boot.Arming) string {
	switch {
	case !arming.Boots():
		return "boot its image with ds=nocloud;s=http://SERVER:8080/nocloud/" + arming.Name + "/"
	case arming.Installs():
		return "its next network boot " + boot.Overwrites(arming.Machine, arming.Reinstall)
	}
	return "it will run from RAM, and no disk is touched"
}

func (a *app) disarmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "disarm NODE...", Short: "Stop `serve` from handing out a node's config", Args: cobra.MinimumNArgs(1), ValidArgsFunction: a.completeNodes,
		Example: "  bootsmith disarm w1",
		RunE:    runE(func(_ context.Context, names []string) error { return boot.Disarm(a.folder, names) }),
	}
	a.outFlag(cmd)
	return cmd
}

func (a *app) bundleCommand() *cobra.Command {
	var options downloads.BundleOptions
	cmd := &cobra.Command{
		Use:   "bundle",
		Short: "Download every file and image that the cluster needs, and build its sysext",
		Long: "Fill a directory for `bootsmith serve` or for a mirror, and pin any missing digest in cluster.lock.\n" +
			"Downloads try the mirrors first and then the public hosts, and\n" +
			"nothing is downloaded twice. The directory holds no secret.",
		Example: "  bootsmith bundle --image docker.io/library/nginx:1.29",
		Args:    cobra.NoArgs,
		RunE:    runE(func(ctx context.Context, _ []string) error { return downloads.Bundle(ctx, a.folder, options) }),
	}
	cmd.Flags().StringVar(&options.To, "to", "", "the bundle's `DIR` (default: bundle, next to cluster.yaml)")
	cmd.Flags().StringArrayVar(&options.MoreImages, "image", nil, "an extra `IMAGE` to include, such as one that a Kubernetes operator starts; may be repeated")
	cmd.Flags().BoolVar(&options.SecureBoot, "secure-boot", false, "also include Fedora CoreOS's live ISO, which serve --secure-boot needs")
	cmd.Flags().BoolVar(&options.Installer, "installer", false, "include the OS's files for export installer, in place of those for network booting")
	cmd.MarkFlagsMutuallyExclusive("installer", "secure-boot")
	return cmd
}
