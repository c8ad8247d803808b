package rollout

import (
	"context"
	"fmt"
	"os"

	"example.com/bootsmith/internal/base/bucket"
	"example.com/bootsmith/internal/live"
)

// PruneBackups deletes older backups, once a good one is saved. It keeps any that may hold another cluster's data: after
// a cluster has started again empty, those are the ones that matter.
type PruneBackups struct {
	// Paths are newest first, and the first Keep good ones stay.
	Paths []string
	Keep  int
	// ClusterUID is that of the backup which was just saved.
	ClusterUID string
}

func (PruneBackups) impact() impact { return impact{reach: filesOnly} }

func (a PruneBackups) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	if len(a.Paths) <= a.Keep {
		return nil
	}
	for _, path := range a.Paths {
		scratch := r.p.Out.Begin()
		_, summary, err := r.p.StageBackup(ctx, scratch, path, path)
		scratch.Discard()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			r.p.Warn("%s was kept, as it may be of an earlier cluster: %v", path, err)
		case summary.ClusterUID != a.ClusterUID:
			r.p.Warn("%s was kept: it is of an earlier cluster with the same keys, whose data this one lacks.", path)
		case a.Keep > 0:
			a.Keep--
		default:
			if err := os.Remove(path); err != nil {
				return fmt.Errorf("the backup was saved, but an older one was not deleted: %w", err)
			}
			r.p.Progress("Deleted %s", path)
		}
	}
	return nil
}

// PruneUploads deletes older backups from a bucket. They need no check, as each cluster has a folder of its own.
type PruneUploads struct {
	Folder *bucket.Folder
	Names  []string
}

func (PruneUploads) impact() impact { return impact{reach: filesOnly} }

func (a PruneUploads) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	for _, name := range a.Names {
		if err := a.Folder.Delete(ctx, name); err != nil {
			return fmt.Errorf("the backup was saved, but bootsmith %w", err)
		}
		r.p.Progress("Deleted %s", a.Folder.URL(name))
	}
	return nil
}
