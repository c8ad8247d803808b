package cli

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/deliver/export"
	"example.com/bootsmith/internal/ops/exports"
)

func (a *app) exportCommand() *cobra.Command {
	var to string
	layout := &choice{"", []string{export.ConfigDrive, export.NoCloud}}
	terraform := &cobra.Command{
		Use: "terraform --to DIR", Short: "Write the nodes and pools as a Terraform local value, for for_each", Args: cobra.NoArgs,
		Long:    "Write DIR/" + export.TerraformFile + ", which defines local.bootsmith. It has the path of each user data file, and holds no secret.",
		Example: "  bootsmith export terraform --to infra",
		RunE:    runE(func(context.Context, []string) error { return exports.Terraform(a.folder, to) }),
	}
	iso := &cobra.Command{
		Use: "iso --to DIR [NODE...]", Short: "Write each config as an OpenStack config drive or a NoCloud disk",
		Long: "Write DIR/NAME.iso for the named nodes and pools, or for all of them.\n" +
			"An ISO of this cluster in DIR is deleted if its config is retired, or if\n" +
			"cluster.yaml no longer lists its node. No other file is deleted or overwritten.",
		Example:           "  bootsmith export iso --to seeds w1",
		ValidArgsFunction: a.completeNodes,
		RunE: runE(func(_ context.Context, names []string) error {
			return exports.ISO(a.folder, to, layout.value, names)
		}),
	}
	layout.register(iso, "layout", "the disk's layout (the default depends on the OS and platform)")
	cmd := &cobra.Command{
		Use: "export", Short: "Hand the rendered configs to another tool", Example: terraform.Example + "\n" + iso.Example, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name what to export: installer, ipxe, iso, matchbox or terraform")
		},
	}
	matchbox := a.netbootExport("matchbox", "Write a data directory for Matchbox", &to, exports.NetbootOptions{BaseURL: "http://${next-server}:8080", Layout: export.Matchbox})
	ipxe := a.netbootExport("ipxe", "Write iPXE scripts and configs for any web server, and lines for dnsmasq", &to, exports.NetbootOptions{BaseURL: "http://${next-server}", Layout: export.IPXE})
	for _, kind := range []*cobra.Command{a.installerExport(&to), terraform, iso, matchbox, ipxe} {
		a.outFlag(kind)
		kind.Flags().StringVar(&to, "to", "", "the `DIR` to write to")
		_, _ = kind.MarkFlagRequired("to"), kind.MarkFlagDirname("to") // the flag exists
		cmd.AddCommand(kind)
	}
	return cmd
}

func (a *app) installerExport(to *string) *cobra.Command {
	var options exports.InstallerOptions
	cmd := &cobra.Command{
		Use:   "installer [NODE...] --to DIR [--bundle]",
		Short: "Write an ISO for each node, which installs it from a USB stick, a CD or virtual media",
		Long: "Write DIR/NAME.iso for the named Fedora CoreOS and Flatcar nodes, or for all that have a disk.\n" +
			"A machine that boots it erases that disk, unless the disk holds this cluster already.\n" +
			"The OS's own files are downloaded once, into the bundle. Retired images in DIR are deleted.",
		Example:           "  bootsmith export installer --to images\n  bootsmith export installer w1 --to images --bundle",
		ValidArgsFunction: a.completeNodes,
		RunE: runE(cancelOnSignal(func(ctx context.Context, names []string) error {
			options.To, options.Nodes = *to, names
			return exports.Installers(ctx, a.folder, options)
		})),
	}
	cmd.Flags().BoolVar(&options.WithBundle, "bundle", false, "add every download and container image in the bundle that the node needs, for a site with no network")
	cmd.Flags().StringVar(&options.BundleDir, "bundle-dir", "", "the bundle's `DIR` (default: bundle, next to cluster.yaml)")
	_ = cmd.MarkFlagDirname("bundle-dir") // the flag exists
	return cmd
}

// plainURL matches a URL with no character that is special to iPXE, dnsmasq or the kernel command line.
var plainURL = regexp.MustCompile(`^[A-Za-z0-9%._~:/\[\]-]{1,200}$`)

func (a *app) netbootExport(name, short string, to *string, options exports.NetbootOptions) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " --to DIR [--url BASE]", Short: short, Args: cobra.NoArgs,
		Example: "  bootsmith export " + name + " --to " + name + " --url http://10.0.0.2:8080",
		RunE: runE(func(context.Context, []string) error {
			options.To = *to
			return exports.Netboot(a.folder, options)
		}),
	}
	cmd.Flags().Func("url", "the `BASE` URL at which machines reach the exported files (default: "+options.BaseURL+", as DHCP tells iPXE)", func(text string) error {
		if parsed, err := url.Parse(text); err != nil || !plainURL.MatchString(text) || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return errors.New("give an http or https URL with no login, query or special character")
		}
		options.BaseURL = strings.TrimRight(text, "/")
		return nil
	})
	bundleFlag(cmd, &options.BundleDir)
	return cmd
}
