package project

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/live/snapshot"
	"example.com/bootsmith/internal/output"
)

const BackupsDir = "backups"

const stagedSnapshot = "snapshot"

// StageSnapshot writes a snapshot to a temporary file and checks it. The file is in the output directory,
// the only place that may hold unencrypted secrets. It is deleted when the batch is discarded.
func (p *Project) StageSnapshot(ctx context.Context, batch *output.Batch, name string, write func(io.Writer) error) (path string, summary snapshot.Summary, err error) {
	var failed error // returned as it is, to keep the temporary file's name out of the message
	path, err = batch.Scratch(stagedSnapshot, func(file io.Writer) error {
		failed = write(file)
		return failed
	})
	if err != nil {
		return "", summary, cmp.Or(ctx.Err(), failed, err)
	}
	if summary, err = snapshot.Read(path); err == nil {
		err = summary.CheckCluster(p.Cluster.Name, p.Record().Keyring().ClusterCAs()...)
	}
	if err != nil {
		return "", summary, fmt.Errorf("%s: %w", name, err)
	}
	return path, summary, ctx.Err()
}

// StageBackup is StageSnapshot for a backup, which may be encrypted, or for a copy of an etcd member's data directory.
// Messages call it by the name.
func (p *Project) StageBackup(ctx context.Context, batch *output.Batch, path, name string) (string, snapshot.Summary, error) {
	return p.StageSnapshot(ctx, batch, name, func(to io.Writer) error {
		if snapshot.IsDataDir(path) {
			return snapshot.CopyDataDir(ctx, to, path)
		}
		return ReadUntilDone(ctx, path, func(file io.Reader) error {
			plain, err := agefile.Reader(file)
			if err == nil {
				_, err = io.Copy(to, plain)
			}
			if err != nil {
				return fmt.Errorf("cannot read %s: %w", name, err)
			}
			return nil
		})
	})
}

// ReadUntilDone opens a file and passes it to read. Reads fail once the context has ended.
func ReadUntilDone(ctx context.Context, path string, read func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	return cmp.Or(read(file), ctx.Err())
}

// removeLeftoverSnapshots deletes the temporary files of a killed backup or
// restore. It does nothing while another command holds the lock.
func (p *Project) removeLeftoverSnapshots() {
	leftovers := slices.DeleteFunc(safefile.StagedIn(p.OutDir()), func(path string) bool { return !strings.HasSuffix(safefile.FinalName(path), stagedSnapshot) })
	leftovers = append(leftovers, safefile.StagedIn(p.PathOrDefault("", BackupsDir))...)
	if len(leftovers) == 0 {
		return
	}
	if !p.dirLock.Locked() {
		if locked, err := p.dirLock.TryLock(); err == nil && !locked {
			return
		}
		defer p.Close()
	}
	for _, path := range leftovers {
		if os.Remove(path) == nil {
			p.Warn("removed %s, a copy of etcd's data that an interrupted backup or restore left behind. That backup or restore is unfinished: run it again.", path)
		}
	}
}

// MissingSnapshot returns a message if a restore is under way and its
// snapshot is not in the output directory. Otherwise it returns "".
func (p *Project) MissingSnapshot() string {
	if !p.Record().Restoring() || !p.Now.Before(p.Record().FoundingDeadline()) {
		return ""
	}
	path := filepath.Join(p.OutDir(), output.RestoreDir, output.SnapshotName(p.Record().RestoredFrom().SHA256))
	if _, err := os.Stat(path); err == nil {
		return ""
	}
	return "the restore is unfinished: the configs need the snapshot " + path + ", which is missing"
}
