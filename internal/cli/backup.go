package cli

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/rollout"
)

func (a *app) backupCommand() *cobra.Command {
	var options ops.BackupOptions
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Save an etcd snapshot, and check its integrity",
		Long: "Save a snapshot of etcd, which holds all of the cluster's data. The snapshot is encrypted if cluster.yaml has\n" +
			"secrets.recipients. A restore needs both the snapshot and the state directory, so back up the state too.",
		Example: "  bootsmith backup --to /mnt/backups --keep 14",
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("keep") && options.Keep < 1 {
				return errors.New("--keep must be 1 or more")
			}
			return nil
		},
		RunE: runE(cancelOnSignal(func(ctx context.Context, _ []string) error {
			backup, err := ops.Backup(ctx, a.folder, options)
			if err != nil {
				return err
			}
			protection := "The backup is not encrypted: keep it secret."
			if backup.Recipients > 0 {
				protection = "The backup is encrypted to " + words.Plural(backup.Recipients, "recipient") + "."
			}
			a.stderr.printf("Checked %s from %s, at revision %d. %s\n", words.Plural(backup.Summary.Objects, "object"), backup.Member, backup.Summary.Revision, protection)
			a.stdout.printf("%s\n", backup.Path)
			return nil
		})),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	cmd.Flags().StringVar(&options.To, "to", "", "a new `FILE`, or an existing directory (default: backups, next to cluster.yaml)")
	cmd.Flags().IntVar(&options.Keep, "keep", 0, "once the backup is saved, delete all but this cluster's newest `N` from the directory (default: keep all)")
	cmd.Flags().BoolVar(&options.Force, "force", false, "back up one member's data even though etcd has no quorum")
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	var options ops.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore SNAPSHOT",
		Short: "Write configs that rebuild a dead control plane from a backup",
		Long: "Give every control plane and etcd member new keys, and a config that restores etcd from the snapshot.\n" +
			"Everything that the cluster stored after the snapshot is lost. SNAPSHOT may also be a copy of an etcd member's\n" +
			"/var/lib/etcd. Workers need no change, unless the cluster's CA has expired: that is replaced, and so is every machine.",
		Example: "  bootsmith restore backups/prod-20270301-120000.db.age --url https://files.example.com/private/",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return checkRestoreFlags(options) },
		RunE: runE(cancelOnSignal(func(ctx context.Context, paths []string) error {
			options.Snapshot = paths[0]
			restored, err := ops.Restore(ctx, a.folder, options)
			if err == nil {
				a.printRestored(restored)
			}
			return err
		})),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	cmd.Flags().StringVar(&options.URL, "url", "", "the `URL` from which etcd members download the snapshot; if it ends in /, the file name is appended (default: under userData.pointer)")
	cmd.Flags().DurationVar(&options.Window, "for", 72*time.Hour, "how long the new configs may restore the snapshot; after that they can only join a running cluster")
	cmd.Flags().BoolVar(&options.Offline, "offline", false, "take the cluster for dead, and do not check that; needed when no terminal can be asked")
	overrideFlags(cmd, &options.Options, "restore even though the cluster is still running, or an etcd member answers")
	return cmd
}

func checkRestoreFlags(o ops.RestoreOptions) error {
	if o.Window < time.Minute {
		return errors.New("--for must be 1m or more")
	}
	parsed, err := url.Parse(o.URL)
	odd := strings.ContainsFunc(o.URL, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII })
	if o.URL != "" && (err != nil || odd || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" || parsed.User != nil) {
		return errors.New("--url takes an http or https URL with no spaces and no login; a signature may follow a ?")
	}
	return nil
}

func (a *app) printRestored(r ops.Restored) {
	a.stdout.printf("The snapshot has %s, at revision %d.\n", words.Plural(r.Summary.Objects, "object"), r.Summary.Revision)
	var names []string
	for _, node := range r.Nodes {
		if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleEtcd) {
			names = append(names, node.Name)
		}
	}
	a.printSteps(
		[]string{"Publish " + r.File + " at " + r.URL + ". It is encrypted to a key in the etcd members' configs.", "Once you know that the old cluster is lost, power off every old control plane and etcd member, and wipe its disk."},
		a.bootSteps(r.Rendered, "each of "+strings.Join(names, ", "), ", before "+r.FoundUntil.Format("2006-01-02 15:04 UTC")+"."),
		a.stepsForNewCA(r),
		[]string{a.command("wait"), "Delete the published snapshot, and back up the state."})
}

func (a *app) stepsForNewCA(r ops.Restored) []string {
	if !r.NewCA {
		return nil
	}
	steps := []string{"The cluster's CA had expired, and no machine trusts the new one. " +
		"Provision every worker again too, from its new config. Keep its data disks."}
	if len(r.Cluster.Pools) > 0 {
		steps = append(steps, "Put each pool's new config in its instance template, and delete the pool's old machines and their Nodes.")
	}
	return append(steps, "Hand out new kubeconfigs, from `"+a.command("kubeconfig")+"`.")
}

func (a *app) refoundCommand() *cobra.Command {
	var options rollout.Options
	cmd := &cobra.Command{
		Use:   "refound",
		Short: "Declare that no cluster exists, so that the etcd members in cluster.yaml may bootstrap a new one",
		Long: "Use this if the etcd members changed before the first boot, or if etcd.foundingWindow has expired.\n" +
			"Never use it while the cluster, or any of its etcd data, still exists.",
		Example: "  bootsmith refound\n  bootsmith render",
		Args:    cobra.NoArgs,
		RunE: runE(func(ctx context.Context, _ []string) error {
			deadline, err := ops.Refound(ctx, a.folder, options)
			if err == nil {
				a.stdout.printf("The etcd members now in %s may bootstrap a new cluster until %s.\nRun `%s`, and reprovision any machine that has booted from an older config.\n",
					a.folder.File, words.Date(deadline), a.command("render"))
			}
			return err
		}),
	}
	overrideFlags(cmd, &options, "start a new, empty cluster even though this one is recorded as running, or is being restored")
	return cmd
}

func (a *app) recoverCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "recover PATH...",
		Short: "Rebuild a lost state from a control plane's config or files",
		Long: "Each PATH is a rendered config, a directory of configs, or a copy of a node's /etc or\n" +
			"/etc/kubernetes/pki. At least one must come from a control plane. A node whose config you\n" +
			"give keeps its keys. The cluster is recorded as running.",
		Example: "  bootsmith recover out\n  bootsmith recover ./cp1-etc",
		Args:    cobra.MinimumNArgs(1),
		RunE: runE(func(_ context.Context, paths []string) error {
			err := ops.Recover(a.folder, paths)
			if err == nil {
				a.printSteps([]string{a.command("wait") + "   # learns from the cluster which configs were revoked", a.command("render")})
			}
			return err
		}),
	}
}
