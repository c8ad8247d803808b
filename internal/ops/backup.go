package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/snapshot"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

type BackupOptions struct {
	// To is a new file or an existing directory. The default is the directory backups, next to cluster.yaml.
	To string
	// Force backs up one member's data even though etcd has no quorum.
	Force bool
	// Keep, unless it is 0, is how many of the cluster's backups stay in the directory, this one included.
	Keep int
}

type BackedUp struct {
	Path, Member string
	Summary      snapshot.Summary
	// Recipients is the number of keys that can decrypt the backup, or 0 if it is not encrypted.
	Recipients int
}

// Backup saves an etcd snapshot and checks its integrity. It accepts a stale state, because it hands out no config.
func Backup(ctx context.Context, f *project.Folder, options BackupOptions) (BackedUp, error) {
	p, err := f.Open(project.Access{Exclusive: true, State: true})
	if err != nil {
		return BackedUp{}, err
	}
	defer p.Close()
	p.AllowExpired(lifecycle.ClusterCA)
	client, err := p.Connect()
	if err := cmp.Or(err, p.OpenOutput()); err != nil {
		return BackedUp{}, err
	}
	return backup(ctx, p, client, options)
}

func backup(ctx context.Context, p *project.Project, client *live.Client, options BackupOptions) (BackedUp, error) {
	if p.Record().Adopted() {
		return BackedUp{}, refusal.AdoptedCluster.For("", "this cluster was adopted, so bootsmith has no key for its etcd")
	}
	recipients := p.Cluster.Secrets.Recipients
	if len(recipients) > 0 {
		if err := agefile.CheckOwnKey(recipients); err != nil {
			return BackedUp{}, refusal.LockedOut.For("", "the backup would be encrypted to secrets.recipients, and you could not open it: %v", err)
		}
	}
	target, err := backupPath(p, options.To)
	if err != nil {
		return BackedUp{}, err
	}
	if options.Keep > 0 && target == options.To {
		return BackedUp{}, fmt.Errorf("--keep needs a directory, and %s is not one\n  Create it first, or leave out --keep", target)
	}
	scratch := p.Out.Begin()
	defer scratch.Discard()
	var from live.Member
	plain, summary, err := p.StageSnapshot(ctx, scratch, "the snapshot", func(file io.Writer) (err error) {
		from, err = client.Snapshot(ctx, file, options.Force)
		return err
	})
	if err != nil {
		return BackedUp{}, err
	}
	if err := rollout.CheckClusterUID(p.Record(), summary.ClusterUID); err != nil {
		return BackedUp{}, err
	}
	if !from.Healthy {
		p.Warn("--force overrides: etcd has no quorum, so the data of %s may be out of date.", from.Name)
	}
	if options.To == "" {
		if err := safefile.MakeSecretDir(filepath.Dir(target)); err != nil {
			return BackedUp{}, err
		}
	}
	if err = writeBackup(ctx, p, plain, target); err == nil && options.Keep > 0 {
		if from.Healthy {
			scratch.Discard()
			err = pruneBackups(ctx, p, target, summary.ClusterUID, options.Keep)
		} else {
			p.Warn("no older backup was deleted, as one may hold newer data than this one.")
		}
	}
	return BackedUp{target, from.Name, summary, len(recipients)}, err
}

// backupName matches the names that backupPath makes. They sort by age.
func backupName(p *project.Project) *regexp.Regexp {
	return regexp.MustCompile(`^` + p.Cluster.Name + `-\d{8}-\d{6}\.db(\.age)?$`)
}

// pruneBackups keeps the newest, even if a wrong clock has given another backup a later name.
func pruneBackups(ctx context.Context, p *project.Project, newest, clusterUID string, keep int) error {
	entries, err := os.ReadDir(filepath.Dir(newest))
	if err != nil {
		return err
	}
	var older []string
	for _, entry := range entries {
		if entry.Type().IsRegular() && backupName(p).MatchString(entry.Name()) && entry.Name() != filepath.Base(newest) {
			older = append(older, filepath.Join(filepath.Dir(newest), entry.Name()))
		}
	}
	return rollout.Run(ctx, p, rollout.Options{}, rollout.PruneBackups{Paths: older[:max(len(older)-keep+1, 0)], ClusterUID: clusterUID})
}

func backupPath(p *project.Project, to string) (string, error) {
	target := p.PathOrDefault(to, project.BackupsDir)
	if info, err := os.Stat(target); to == "" || err == nil && info.IsDir() {
		target = filepath.Join(target, p.Cluster.Name+p.Now.UTC().Format("-20060102-150405")+".db")
		if len(p.Cluster.Secrets.Recipients) > 0 {
			target += ".age"
		}
	} else if _, err := os.Stat(filepath.Dir(target)); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no directory %s\n  Create it first", filepath.Dir(target))
	}
	if _, err := os.Lstat(target); err == nil {
		return "", fmt.Errorf("%s exists, and a backup never overwrites a file\n  Give --to a new file name, or a directory", target)
	}
	return target, nil
}

func writeBackup(ctx context.Context, p *project.Project, plain, target string) error {
	// Every backup has a unique name, so no later backup overwrites the temporary file of one that was killed.
	ownBackup := backupName(p)
	for _, leftover := range safefile.StagedIn(filepath.Dir(target)) {
		if ownBackup.MatchString(safefile.FinalName(leftover)) {
			_ = os.Remove(leftover) // a failed cleanup must not stop the backup
		}
	}
	staged, err := safefile.StageStream(target, safefile.Secret, true, func(file io.Writer) error {
		return project.ReadUntilDone(ctx, plain, func(data io.Reader) error { return copyEncrypted(file, data, p.Cluster.Secrets.Recipients) })
	})
	if err != nil {
		return err
	}
	return staged.CommitDurably()
}

func copyEncrypted(to io.Writer, from io.Reader, recipients []string) error {
	if len(recipients) == 0 {
		_, err := io.Copy(to, from)
		return err
	}
	encrypted, err := agefile.Writer(to, recipients)
	if err != nil {
		return err
	}
	_, err = io.Copy(encrypted, from)
	return errors.Join(err, encrypted.Close())
}
