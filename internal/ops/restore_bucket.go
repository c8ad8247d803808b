package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/bucket"
	"example.com/bootsmith/internal/base/s3url"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live/snapshot"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
)

// isObjectURL tells the URL of one backup from that of a folder.
func isObjectURL(url string) bool { return strings.HasSuffix(strings.TrimSuffix(url, ".age"), ".db") }

// stageFromBucket stages the newest backup that is whole. Any other failure ends it, as an older backup would lose data.
func stageFromBucket(ctx context.Context, p *project.Project, scratch *output.Batch, options RestoreOptions) (string, snapshot.Summary, error) {
	folder, err := p.OpenBucket(options.Snapshot)
	if err != nil {
		return "", snapshot.Summary{}, err
	}
	candidates := []project.StoredBackup{{}}
	if !isObjectURL(options.Snapshot) {
		if candidates, err = ownBackups(ctx, p, folder, options.Before); err != nil {
			return "", snapshot.Summary{}, err
		}
	}
	for _, backup := range candidates {
		url := folder.URL(backup.Name)
		var failed error
		file, err := scratch.Scratch("downloaded-snapshot", func(to io.Writer) error {
			failed = folder.Download(ctx, backup.Name, to)
			return failed
		})
		if err != nil {
			return "", snapshot.Summary{}, cmp.Or(failed, err)
		}
		staged, summary, err := p.StageBackup(ctx, scratch, file, url)
		_, isLocalFault := errors.AsType[*fs.PathError](err)
		switch {
		case err == nil && backup.Name != "":
			p.Changed("Restoring %s, which is %s old.", url, words.Age(p.Now.Sub(backup.Taken)))
			fallthrough
		case err == nil, backup.Name == "", ctx.Err() != nil, isLocalFault, errors.Is(err, agefile.ErrOtherKey):
			return staged, summary, err
		}
		cause, _, _ := strings.Cut(err.Error(), "\n")
		p.Warn("%s. An older backup is tried.", cause)
	}
	return "", snapshot.Summary{}, fmt.Errorf("no backup in %s can be restored\n  Use another backup", folder)
}

// ownBackups lists the backups of the cluster that the state records, newest first.
func ownBackups(ctx context.Context, p *project.Project, folder *bucket.Folder, before time.Time) ([]project.StoredBackup, error) {
	objects, err := folder.List(ctx, "")
	if err != nil {
		return nil, err
	}
	all := slices.DeleteFunc(p.StoredBackups(objects), func(b project.StoredBackup) bool { return !before.IsZero() && !b.Taken.Before(before) })
	if len(all) == 0 {
		return nil, fmt.Errorf("%s has no backup of %s that fits\n  Check the URL, the cluster's name and --before", folder, p.Cluster.Name)
	}
	var own []project.StoredBackup
	uids, folders := sets.New[string](), sets.New[string]()
	for _, backup := range all {
		folders.Insert(folder.URL(path.Dir(backup.Name)))
		if !p.Record().IsOtherCluster(backup.ClusterUID()) {
			own = append(own, backup)
			uids.Insert(backup.ClusterUID())
		}
	}
	// One that has started again empty has the same keys, and newer backups.
	if len(own) == 0 || len(uids.Delete("")) > 1 {
		return nil, fmt.Errorf("the state does not say which of these folders has the backups to restore: %s\n  Give the URL of one of them",
			words.Some(sets.List(folders)))
	}
	return own, nil
}

// restoreFolder is where the etcd members download their snapshot.
const restoreFolder = "restore"

// bucketToPublishIn returns "" if the operator is to publish the snapshot.
func bucketToPublishIn(p *project.Project, options RestoreOptions) string {
	switch {
	case options.URL != "":
		return ""
	case !s3url.Is(options.Snapshot), p.Cluster.Backup.To != "":
		return p.Cluster.Backup.To
	case isObjectURL(options.Snapshot):
		return options.Snapshot[:strings.LastIndex(options.Snapshot, "/")]
	}
	return options.Snapshot
}

// publishSnapshot uploads the encrypted snapshot. It returns a URL that works for as long as the configs may restore it.
func publishSnapshot(ctx context.Context, folder *bucket.Folder, staged, name string, window time.Duration) (string, error) {
	if window > bucket.LongestSignature {
		return "", errors.New("a bucket's signed URL lasts seven days at most\n  Give a shorter --for, or publish the snapshot yourself at --url")
	}
	if err := folder.Upload(ctx, path.Join(restoreFolder, name), staged); err != nil {
		return "", err
	}
	return folder.SignedURL(ctx, path.Join(restoreFolder, name), window)
}

// withdrawSnapshot deletes a restored cluster's snapshot from backup.to, once every member has joined.
func withdrawSnapshot(ctx context.Context, p *project.Project) error {
	restored := p.Record().RestoredFrom()
	if restored == nil || p.Cluster.Backup.To == "" || !strings.Contains(restored.URL, "/"+restoreFolder+"/") ||
		p.Now.After(p.Record().FoundingDeadline()) {
		return nil
	}
	folder, err := p.OpenBucket(p.Cluster.Backup.To)
	if err != nil {
		return err
	}
	return folder.Delete(ctx, path.Join(restoreFolder, output.SnapshotName(restored.SHA256)))
}
