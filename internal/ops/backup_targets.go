package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/bucket"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/s3url"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/rollout"
)

// A checkedSnapshot is on its way to a backupTarget.
type checkedSnapshot struct {
	// plain is its path in scratch.
	plain      string
	scratch    *output.Batch
	taken      time.Time
	clusterUID string
}

func (s checkedSnapshot) name(p *project.Project) string {
	name := kube.BackupName(p.Cluster.Name, s.taken)
	if len(p.Cluster.Secrets.Recipients) > 0 {
		name += ".age"
	}
	return name
}

// writeTo encrypts the snapshot, if the cluster has recipients.
func (s checkedSnapshot) writeTo(ctx context.Context, p *project.Project, to io.Writer) error {
	return project.ReadUntilDone(ctx, s.plain, func(from io.Reader) error {
		if len(p.Cluster.Secrets.Recipients) == 0 {
			_, err := io.Copy(to, from)
			return err
		}
		encrypted, err := agefile.Writer(to, p.Cluster.Secrets.Recipients)
		if err != nil {
			return err
		}
		// Without its end, a stream that was cut short cannot pass for a whole one.
		if _, err := io.Copy(encrypted, from); err != nil {
			return err
		}
		return encrypted.Close()
	})
}

// A backupTarget is where backups go.
type backupTarget interface {
	// save returns the backup's path or URL.
	save(context.Context, checkedSnapshot) (string, error)
	// prune returns the action that leaves the snapshot, and this many older ones. It is called only on a folder.
	prune(ctx context.Context, saved checkedSnapshot, older int) (rollout.Action, error)
}

// openTarget refuses what it can before a snapshot is taken.
func openTarget(p *project.Project, options BackupOptions) (backupTarget, error) {
	switch {
	case options.Stream != nil:
		return streamTarget{p: p, to: options.Stream}, nil
	case s3url.Is(options.To) && len(p.Cluster.Secrets.Recipients) == 0:
		return nil, errors.New("a backup in a bucket is always encrypted, and there is no key to encrypt it to\n  List your public key in secrets.recipients")
	case s3url.Is(options.To):
		folder, err := p.OpenBucket(options.To)
		return bucketTarget{p, folder}, err
	}
	to := p.PathOrDefault(options.To, project.BackupsDir)
	if info, err := os.Stat(to); options.To == "" || err == nil && info.IsDir() {
		return fileTarget{p: p, dir: to, isDefault: options.To == ""}, nil
	}
	if options.Keep > 0 {
		return nil, fmt.Errorf("--keep needs a directory, and %s is not one\n  Create it first, or leave out --keep", to)
	}
	if _, err := os.Stat(filepath.Dir(to)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no directory %s\n  Create it first", filepath.Dir(to))
	}
	return fileTarget{p: p, dir: filepath.Dir(to), file: to}, checkIsNew(to)
}

var errBackupExists = errors.New("exists, and a backup never overwrites a file")

func checkIsNew(file string) error {
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s %w\n  Give --to a new file name, or a directory", file, errBackupExists)
	}
	return nil
}

type streamTarget struct {
	backupTarget // it is no folder
	p            *project.Project
	to           io.Writer
}

func (t streamTarget) save(ctx context.Context, s checkedSnapshot) (string, error) {
	return "", s.writeTo(ctx, t.p, t.to)
}

type fileTarget struct {
	p *project.Project
	// file is "" unless the operator has named one.
	dir, file string
	isDefault bool
}

func (t fileTarget) save(ctx context.Context, s checkedSnapshot) (string, error) {
	file := t.file
	if file == "" {
		file = filepath.Join(t.dir, s.name(t.p))
	}
	if t.isDefault {
		if err := safefile.MakeSecretDir(t.dir); err != nil {
			return "", err
		}
	}
	if err := checkIsNew(file); err != nil {
		return "", err
	}
	// Every backup has a unique name, so no later backup overwrites the temporary file of one that was killed.
	for _, leftover := range safefile.StagedIn(t.dir) {
		if !kube.BackupTime(t.p.Cluster.Name, safefile.FinalName(leftover)).IsZero() {
			_ = os.Remove(leftover) // a failed cleanup must not stop the backup
		}
	}
	staged, err := safefile.StageStream(file, safefile.Secret, true, func(to io.Writer) error { return s.writeTo(ctx, t.p, to) })
	if err != nil {
		return "", err
	}
	return file, staged.CommitDurably()
}

func (t fileTarget) prune(_ context.Context, saved checkedSnapshot, older int) (rollout.Action, error) {
	entries, err := os.ReadDir(t.dir)
	action := rollout.PruneBackups{Keep: older, ClusterUID: saved.clusterUID}
	for _, entry := range slices.Backward(entries) {
		file, taken := filepath.Join(t.dir, entry.Name()), kube.BackupTime(t.p.Cluster.Name, entry.Name())
		switch {
		case taken.IsZero(), !entry.Type().IsRegular(), entry.Name() == saved.name(t.p):
		case taken.After(saved.taken):
			t.p.Warn("%s is dated in the future, so it neither counts nor is deleted. Check the clock, or delete the file.", file)
		default:
			action.Paths = append(action.Paths, file)
		}
	}
	return action, err
}

type bucketTarget struct {
	p      *project.Project
	folder *bucket.Folder
}

// The control planes upload to other folders, so that neither's retention deletes the other's backups.
func commandsFolder(s checkedSnapshot) string { return s.clusterUID + "_command" }

func (t bucketTarget) save(ctx context.Context, s checkedSnapshot) (string, error) {
	encrypted, err := s.scratch.Scratch("encrypted-snapshot", func(to io.Writer) error { return s.writeTo(ctx, t.p, to) })
	if err != nil {
		return "", err
	}
	name := path.Join(commandsFolder(s), s.name(t.p))
	return t.folder.URL(name), t.folder.Upload(ctx, name, encrypted)
}

func (t bucketTarget) prune(ctx context.Context, saved checkedSnapshot, older int) (rollout.Action, error) {
	objects, err := t.folder.List(ctx, commandsFolder(saved))
	var names []string
	for _, backup := range t.p.StoredBackups(objects) {
		if path.Base(backup.Name) != saved.name(t.p) {
			names = append(names, backup.Name)
		}
	}
	return rollout.PruneUploads{Folder: t.folder, Names: names[min(older, len(names)):]}, err
}
