package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/snapshot"
)

const backupsDir = "backups"

// BackupOptions configures Backup.
type BackupOptions struct {
	// To is a new file or an existing directory. The default is the directory backups, next to cluster.yaml.
	To string
	// Force backs up one member's data even though etcd has no quorum.
	Force bool
	// Keep, unless it is 0, is how many of the cluster's backups stay in the directory, this one included.
	Keep int
}

// BackedUp is the result of Backup.
type BackedUp struct {
	Path, Member string
	Summary      snapshot.Summary
	// Recipients is the number of keys that can decrypt the backup, or 0 if it is not encrypted.
	Recipients int
}

// Backup saves an etcd snapshot and checks its integrity. It accepts a stale state, because it hands out no config.
func Backup(ctx context.Context, p *Project, options BackupOptions) (BackedUp, error) {
	s, err := p.open(access{exclusive: true, state: true})
	if err != nil {
		return BackedUp{}, err
	}
	defer s.close()
	return s.backup(ctx, options)
}

func (s *session) backup(ctx context.Context, options BackupOptions) (BackedUp, error) {
	if s.life().Adopted() {
		return BackedUp{}, refuse(AdoptedCluster, "", "this cluster was adopted, so bootsmith has no key for its etcd")
	}
	recipients := s.cluster.Secrets.Recipients
	if len(recipients) > 0 {
		if err := agefile.CheckOwnKey(recipients); err != nil {
			return BackedUp{}, refuse(LockedOut, "", "the backup would be encrypted to secrets.recipients, and you could not open it: %v", err)
		}
	}
	target, err := s.backupPath(options.To)
	if err != nil {
		return BackedUp{}, err
	}
	if options.Keep > 0 && target == options.To {
		return BackedUp{}, fmt.Errorf("--keep needs a directory, and %s is not one\n  Create it first, or leave out --keep", target)
	}
	if s.client == nil {
		if err := errors.Join(s.openOutput(), s.connect(0)); err != nil {
			return BackedUp{}, err
		}
	}
	scratch := s.out.Begin()
	defer scratch.Discard()
	var from live.Member
	plain, summary, err := s.stageSnapshot(ctx, scratch, "the snapshot", func(file io.Writer) (err error) {
		from, err = s.client.Snapshot(ctx, file, options.Force)
		return err
	})
	if err != nil {
		return BackedUp{}, err
	}
	if s.life().IsOtherCluster(summary.ClusterUID) {
		return BackedUp{}, errors.New("this is not the cluster that the state records: it has lost its data")
	}
	if !from.Healthy {
		s.warn("--force overrides: etcd has no quorum, so the data of %s may be out of date.", from.Name)
	}
	if options.To == "" {
		if err := safefile.MakeSecretDir(filepath.Dir(target)); err != nil {
			return BackedUp{}, err
		}
	}
	if err = s.writeBackup(ctx, plain, target); err == nil && options.Keep > 0 {
		if from.Healthy {
			err = s.deleteOldBackups(target, options.Keep)
		} else {
			s.warn("no older backup was deleted, as one may hold newer data than this one.")
		}
	}
	return BackedUp{target, from.Name, summary, len(recipients)}, err
}

// backupName matches the names that backupPath makes. They sort by age.
func (s *session) backupName() *regexp.Regexp {
	return regexp.MustCompile(`^` + s.cluster.Name + `-\d{8}-\d{6}\.db(\.age)?$`)
}

// deleteOldBackups keeps the newest, even if a wrong clock has given another backup a later name.
func (s *session) deleteOldBackups(newest string, keep int) error {
	dir, ownBackup := filepath.Dir(newest), s.backupName()
	entries, err := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return !entry.Type().IsRegular() || !ownBackup.MatchString(entry.Name()) || entry.Name() == filepath.Base(newest)
	})
	for i := 0; i < len(entries)-(keep-1) && err == nil; i++ {
		if err = os.Remove(filepath.Join(dir, entries[i].Name())); err == nil {
			s.progress("Deleted %s", filepath.Join(dir, entries[i].Name()))
		}
	}
	if err != nil {
		return fmt.Errorf("%s was saved, but an older backup was not deleted: %w", newest, err)
	}
	return nil
}

func (s *session) backupPath(to string) (string, error) {
	target := s.pathOrDefault(to, backupsDir)
	if info, err := os.Stat(target); to == "" || err == nil && info.IsDir() {
		target = filepath.Join(target, s.cluster.Name+s.now.UTC().Format("-20060102-150405")+".db")
		if len(s.cluster.Secrets.Recipients) > 0 {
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

func (s *session) writeBackup(ctx context.Context, plain, target string) error {
	// Every backup has a unique name, so no later backup overwrites the temporary file of one that was killed.
	ownBackup := s.backupName()
	for _, leftover := range safefile.StagedIn(filepath.Dir(target)) {
		if ownBackup.MatchString(safefile.FinalName(leftover)) {
			_ = os.Remove(leftover) // a failed cleanup must not stop the backup
		}
	}
	staged, err := safefile.StageStream(target, safefile.Secret, true, func(file io.Writer) error {
		return readUntilDone(ctx, plain, func(data io.Reader) error { return copyEncrypted(file, data, s.cluster.Secrets.Recipients) })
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
