package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/ops/downloads"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
	"example.com/bootsmith/internal/spec/profile"
)

func (a *app) lockCommand() *cobra.Command {
	var options downloads.LockOptions
	cmd := &cobra.Command{
		Use:   "lock",
		Short: "Pin the digest of each download; with --update, first move to the newest patch releases",
		Long: "Download each file that has no digest yet, from upstream or mirrors.files, and record its SHA-256 in\n" +
			"cluster.lock. A digest that is built in or recorded is never changed. This honours HTTPS_PROXY and NO_PROXY.\n" +
			"--update asks GitHub about most components, and sends it GITHUB_TOKEN if that is set.",
		Example: "  bootsmith lock --netboot\n  bootsmith lock --update --keep calico",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if len(options.Keep) > 0 && !options.Update {
				return errors.New("--keep needs --update")
			}
			known := profile.Names(profile.Releases())
			for i, name := range options.Keep {
				found := slices.IndexFunc(known, func(key string) bool { return strings.EqualFold(key, name) })
				if found < 0 {
					return fmt.Errorf("--keep takes %s; not %q", strings.Join(known, ", "), name)
				}
				options.Keep[i] = known[found]
			}
			return nil
		},
		RunE: runE(func(ctx context.Context, _ []string) error {
			options.GitHubToken = os.Getenv("GITHUB_TOKEN")
			return downloads.Lock(ctx, a.folder, options)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Netboot, "netboot", false, "also pin the OS images that nodes with a mac network-boot, and keep them in the bundle")
	flags.BoolVar(&options.Installer, "installer", false, "also pin the OS images from which installer images are made, "+
		"and from which serve --secure-boot takes shim, and keep them in the bundle")
	flags.BoolVar(&options.Update, "update", false, "in cluster.yaml, move each version to its newest patch release, and the OS to its newest stable one")
	flags.StringSliceVar(&options.Keep, "keep", nil, "with --update, leave this `COMPONENT` as it is: kubernetes, or a key under versions; may be repeated")
	return cmd
}

func (a *app) rebootCommand() *cobra.Command {
	var options rollout.Options
	var pending bool
	cmd := &cobra.Command{
		Use:     "reboot {NODE... | --pending}",
		Short:   "Drain, reboot and wait for nodes, one at a time",
		Example: "  bootsmith reboot w1 w2\n  bootsmith reboot --pending",
		Args: func(_ *cobra.Command, names []string) error {
			if pending == (len(names) > 0) {
				return errors.New("either name the nodes, or give --pending")
			}
			return nil
		},
		ValidArgsFunction: a.completeNodes,
		RunE: runE(cancelOnSignal(func(ctx context.Context, names []string) error {
			return ops.Reboot(ctx, a.folder, names, options)
		})),
	}
	a.serverFlag(cmd)
	cmd.Flags().BoolVar(&pending, "pending", false, "take every node on which an OS update waits for a reboot")
	drainFlags(cmd, &options, "reboot a node even though it is not drained", refusal.QuorumLoss, refusal.EtcdDataLoss)
	makeRoomFlag(cmd, &options.MakeRoom)
	return cmd
}

// printSystems is the part of `status` about the nodes' operating systems.
func (a *app) printSystems(nodes []live.Node) {
	rows := [][]string{{"NODE", "OS", "KERNEL", "OS UPDATES"}}
	var pending, images, packages, unknown []string
	for _, node := range nodes {
		if node.OS == nil || node.OS.Image == "" {
			continue
		}
		updates := node.OS.Updates
		switch {
		case updates == live.UpdatesUnknown:
			unknown = append(unknown, node.Name)
		case updates == live.UpdatesNone && node.Image() != "":
			images = append(images, node.Name)
		case updates == live.UpdatesNone:
			packages = append(packages, node.Name)
		}
		if node.OS.RebootRequired {
			pending = append(pending, node.Name)
			updates += "; one waits for a reboot"
		}
		rows = append(rows, []string{node.Name, node.OS.Image, cmp.Or(node.OS.Kernel, "-"), updates})
	}
	if len(rows) == 1 {
		return
	}
	a.stdout.printf("\n")
	a.stdout.table(rows)
	note := func(format string, names []string) {
		if len(names) > 0 {
			a.stdout.printf("%s\n", a.withProjectFlags(fmt.Sprintf(format, words.Some(names))))
		}
	}
	note("An update waits for a reboot on %s. Run `bootsmith reboot --pending`.", pending)
	note("The OS never updates itself on %s. Run `bootsmith lock --update` and `bootsmith apply` regularly.", images)
	note("The OS never updates itself on %s. Turn on unattended-upgrades or dnf-automatic; see docs/patching.md.", packages)
	note("No report on updates has come from %s. It may have just booted, or need `bootsmith apply`.", unknown)
}
