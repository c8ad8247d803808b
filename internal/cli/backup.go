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
	"example.com/bootsmith/internal/base/s3url"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

func (a *app) backupCommand() *cobra.Command {
	var options ops.BackupOptions
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Save an etcd snapshot, and check its integrity",
		Long: "Save a snapshot of etcd, which holds all of the cluster's data. The snapshot is encrypted if cluster.yaml has\n" +
			"secrets.recipients. A restore needs both the snapshot and the state directory, so back up the state too.",
		Example: "  bootsmith backup --to /mnt/backups --keep 14\n  bootsmith backup --to s3://bucket/prod\n  bootsmith backup --from cp1 --before 3h",
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if options.To == "-" {
				options.Stream = a.stdout.Writer
			}
			return checkBackupFlags(options, cmd.Flags().Changed("keep"))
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
			if options.Stream == nil {
				a.stdout.printf("%s\n", backup.Path)
			}
			return nil
		})),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	cmd.Flags().StringVar(&options.To, "to", "", "a new file, an existing directory, s3://BUCKET/FOLDER, or - for standard output, as the `TARGET` (default: backups, next to cluster.yaml)")
	cmd.Flags().StringVar(&options.From, "from", "", "fetch the newest snapshot that this `NODE` has saved by itself, in place of a new one")
	beforeFlag(cmd, &options.Before, "with --from, take the newest snapshot")
	cmd.Flags().IntVar(&options.Keep, "keep", 0, "once the backup is saved, delete all but this cluster's newest `N` from the directory (default: keep all)")
	cmd.Flags().BoolVar(&options.Force, "force", false, "back up one member's data even though etcd has no quorum")
	return cmd
}

func checkBackupFlags(o ops.BackupOptions, hasKeep bool) error {
	switch {
	case hasKeep && o.Keep < 1:
		return errors.New("--keep must be 1 or more")
	case hasKeep && (o.Stream != nil || o.From != ""):
		return errors.New("--keep goes with neither --to - nor --from")
	case !o.Before.IsZero() && o.From == "":
		return errors.New("--before needs --from")
	case o.Stream != nil && isTerminal(o.Stream):
		return errors.New("--to - writes a binary file, and standard output is a terminal")
	case looksLikeURL.MatchString(o.To) && !s3url.Is(o.To):
		return errors.New("--to takes no other URL than s3://BUCKET/FOLDER; for another store, pipe --to - into its own tool")
	}
	return nil
}

func beforeFlag(cmd *cobra.Command, before *time.Time, usage string) {
	cmd.Flags().Func("before", usage+" from before this `TIME`: 2027-03-01T12:00:00Z, or 3h for three hours ago", func(text string) (err error) {
		if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
			*before = time.Now().Add(-ago)
			return nil
		}
		if *before, err = time.Parse(time.RFC3339, strings.ToUpper(text)); err != nil {
			return errors.New("write it as 2027-03-01T12:00:00Z or as 3h")
		}
		return nil
	})
}

func (a *app) etcdCommand() *cobra.Command {
	var options rollout.Options
	defrag := &cobra.Command{
		Use:   "defrag",
		Short: "Defragment one etcd member at a time, and clear a full etcd's alarm",
		Long: "Give back the space that etcd's database no longer uses. A member answers nothing while it is defragmented,\n" +
			"so with one member the API pauses. This also works when etcd has reached its quota, and takes no write.",
		Example: "  bootsmith etcd defrag",
		Args:    cobra.NoArgs,
		RunE:    runE(cancelOnSignal(func(ctx context.Context, _ []string) error { return ops.Defragment(ctx, a.folder, options) })),
	}
	a.serverFlag(defrag)
	a.outFlag(defrag)
	options.Overrides = refusal.Overrides{}
	moreOverrideFlags(defrag, &options, refusal.QuorumLoss, refusal.APIOutage)
	cmd := &cobra.Command{
		Use: "etcd", Short: "Maintain etcd", Example: defrag.Example, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("say what to do: defrag") },
	}
	cmd.AddCommand(defrag)
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	var options ops.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore SNAPSHOT",
		Short: "Write configs that rebuild a dead control plane from a backup",
		Long: "Give every control plane and etcd member new keys, and a config that restores etcd from the snapshot.\n" +
			"Everything that the cluster stored after the snapshot is lost.\n" +
			"SNAPSHOT is a file, a copy of an etcd member's /var/lib/etcd, or an s3 URL.\n" +
			"Of a folder in a bucket, the newest backup that is whole is taken.\n" +
			"Workers need no change, unless the cluster's CA has expired: that is replaced, and so is every machine.",
		Example: "  bootsmith restore s3://bucket/prod\n  bootsmith restore backups/prod-20270301-120000.db.age --url https://files.example.com/private/",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(_ *cobra.Command, paths []string) error {
			options.Snapshot = paths[0]
			return checkRestoreFlags(options)
		},
		RunE: runE(cancelOnSignal(func(ctx context.Context, _ []string) error {
			restored, err := ops.Restore(ctx, a.folder, options)
			if err == nil {
				a.printRestored(restored)
			}
			return err
		})),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	cmd.Flags().StringVar(&options.URL, "url", "", "the `URL` from which etcd members download the snapshot; if it ends in /, the file name is appended (default: a signed URL in the bucket, or else under userData.pointer)")
	beforeFlag(cmd, &options.Before, "of a folder in a bucket, take the newest backup")
	cmd.Flags().DurationVar(&options.Window, "for", 72*time.Hour, "how long the new configs may restore the snapshot; after that they can only join a running cluster")
	cmd.Flags().BoolVar(&options.Offline, "offline", false, "take the cluster for dead, and do not check that; needed when no terminal can be asked")
	overrideFlags(cmd, &options.Options, "restore even though the cluster is still running, or an etcd member answers")
	return cmd
}

func checkRestoreFlags(o ops.RestoreOptions) error {
	if o.Window < time.Minute {
		return errors.New("--for must be 1m or more")
	}
	if !o.Before.IsZero() && !s3url.Is(o.Snapshot) {
		return errors.New("--before needs the s3 URL of a folder")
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
	var publish []string
	last := "Back up the state."
	if r.File != "" {
		publish = []string{"Publish " + r.File + " at " + r.URL + ". It is encrypted to a key in the etcd members' configs."}
	}
	if r.File != "" || r.Cluster.Backup.To == "" {
		last = "Delete " + r.URL + ", and back up the state."
	}
	a.printSteps(publish,
		[]string{"Once you know that the old cluster is lost, power off every old control plane and etcd member, and wipe its disk."},
		a.bootSteps(r.Rendered, "each of "+strings.Join(names, ", "), ", before "+r.FoundUntil.Format("2006-01-02 15:04 UTC")+"."),
		a.stepsForNewCA(r),
		[]string{a.command("wait"), last})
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
