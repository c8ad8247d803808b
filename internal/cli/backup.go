package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/safefile"
	"example.com/bootsmith/internal/seal"
	"example.com/bootsmith/internal/snapshot"
)

type backupOptions struct {
	out, to string
	force   bool
}

func (a *app) backupCommand() *cobra.Command {
	var options backupOptions
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Save a checked snapshot of etcd",
		Long:  "Save all of the cluster's data, encrypted if there are secrets.recipients. A restore needs the state too.",
		Args:  cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.backup(cmd.Context(), c, options) })
		}),
	}
	a.serverFlag(cmd)
	outFlag(cmd, &options.out)
	cmd.Flags().StringVar(&options.to, "to", "", "a new `FILE`, or a folder (default: backups, beside cluster.yaml)")
	cmd.Flags().BoolVar(&options.force, "force", false, "take a member's data although etcd has no quorum")
	return cmd
}

func (a *app) backup(ctx context.Context, c *cluster.Cluster, options backupOptions) error {
	state, client, err := a.connect(c, 0)
	if err != nil {
		return err
	} else if state.Adopted() {
		return errors.New("this cluster was adopted, so bootsmith has no key for its etcd\n  Use the tool that made the cluster")
	}
	target, err := a.backupPath(c, options.to)
	if err != nil {
		return err
	}
	out, err := a.openOutput(options.out, state)
	if err != nil {
		return err
	}
	scratch := out.Begin()
	defer scratch.Discard()
	var from live.Member
	plain, summary, err := checkSnapshot(c, state, scratch, "the snapshot", func(file io.Writer) (err error) {
		from, err = client.Snapshot(ctx, file, options.force)
		return err
	})
	if err != nil {
		return err
	}
	if options.to == "" {
		if err := safefile.MakeSecretDir(filepath.Dir(target)); err != nil {
			return err
		}
	}
	staged, err := safefile.StageStream(target, safefile.Secret, true, func(file io.Writer) error {
		return copySealed(file, plain, c.Secrets.Recipients)
	})
	if err != nil {
		return err
	}
	if err := staged.CommitDurably(); err != nil {
		return err
	}
	protection := "It is not encrypted: keep it secret."
	if count := len(c.Secrets.Recipients); count > 0 {
		protection = "It is encrypted to " + plural(count, "recipient") + "."
	}
	a.stderr.printf("Checked %s from %s, at revision %d. %s\n", plural(summary.Objects, "object"), from.Name, summary.Revision, protection)
	a.stdout.printf("%s\n", target)
	return nil
}

func (a *app) backupPath(c *cluster.Cluster, flag string) (string, error) {
	target := a.beside(flag, "backups")
	if info, err := os.Stat(target); flag == "" || err == nil && info.IsDir() {
		target = filepath.Join(target, c.Name+a.now.UTC().Format("-20060102-150405")+".db")
		if len(c.Secrets.Recipients) > 0 {
			target += ".age"
		}
	} else if _, err := os.Stat(filepath.Dir(target)); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no folder %s\n  Make it first", filepath.Dir(target))
	}
	if _, err := os.Lstat(target); err == nil {
		return "", fmt.Errorf("%s exists, and a backup never overwrites\n  Give --to a new name, or a folder", target)
	}
	return target, nil
}

func copySealed(to io.Writer, path string, recipients []string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if len(recipients) == 0 {
		_, err = io.Copy(to, file)
		return err
	}
	sealed, err := seal.Writer(to, recipients)
	if err != nil {
		return err
	}
	_, err = io.Copy(sealed, file)
	return errors.Join(err, sealed.Close())
}

// checkSnapshot does so inside the output, the one place where secrets may lie in the clear.
func checkSnapshot(c *cluster.Cluster, state *keyring.State, scratch *output.Batch, name string, write func(io.Writer) error) (path string, summary snapshot.Summary, err error) {
	var failed error // spares it the name of a file that nobody asked for
	path, err = scratch.Scratch("snapshot", func(file io.Writer) error {
		failed = write(file)
		return failed
	})
	if err != nil {
		return "", summary, cmp.Or(failed, err)
	}
	if summary, err = snapshot.Read(path); err == nil {
		err = summary.CheckCluster(c.Name, state.ClusterCA())
	}
	if err != nil {
		return "", summary, fmt.Errorf("%s: %w", name, err)
	}
	return path, summary, nil
}
