package ops

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/bucket"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/opensslfile"
	"example.com/bootsmith/internal/base/s3url"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live/snapshot"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

type RestoreOptions struct {
	rollout.Options
	// Snapshot is the path of a backup, or the s3 URL of one or of a folder.
	Snapshot string
	// Before, unless it is zero, leaves out the backups in that folder from that time on.
	Before time.Time
	// URL is where etcd members download the snapshot. If it ends in a slash, the file name is appended.
	URL string
	// Window is how long the new configs may restore the snapshot.
	Window time.Duration
	// Offline skips the check that the cluster is down.
	Offline bool
}

type Restored struct {
	project.Rendered
	Summary snapshot.Summary
	// The operator must publish File at URL, unless File is "". The URL's query is left out, because it may hold a secret.
	File, URL string
	// NewCA means that the cluster CA had expired, so that every machine must be provisioned again.
	NewCA bool
}

// Restore gives every control plane and etcd member new keys, and a config that starts from a snapshot.
func Restore(ctx context.Context, f *project.Folder, options RestoreOptions) (Restored, error) {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return Restored{}, err
	}
	defer p.Close()
	p.AllowExpired(lifecycle.CAs()...)
	if p.Record().Adopted() {
		return Restored{}, refusal.AdoptedCluster.For("", "this cluster was adopted, so bootsmith cannot rebuild its control planes")
	}
	scratch := p.Out.Begin()
	defer scratch.Discard()
	staged, summary, err := stageForRestore(ctx, p, scratch, options)
	if err != nil {
		return Restored{}, err
	}
	if err := checkRestorable(p.Cluster, p.Record().EtcdTag(p.Cluster), summary); err != nil {
		return Restored{}, err
	}
	if p.Record().History.IsBehind(summary.KeyHistory) {
		return Restored{}, refusal.StateOlderThanBackup.For("",
			"%s is from after a rotation of keys that this state lacks, so the restored cluster would refuse the state", options.Snapshot)
	}
	if unknown := p.Record().Keyring().ReadSecretsWith(summary.SecretsKeys); len(unknown) > 0 {
		return Restored{}, fmt.Errorf("%s has Secrets under the key %s, which this state lacks\n  Use a later backup, or a copy of the state that has that key", options.Snapshot, strictyaml.Quote(unknown[0]))
	}
	if err := snapshot.DropOutdatedPodCAs(staged, p.LastingClusterCA()); err != nil {
		return Restored{}, fmt.Errorf("cannot take the old CA out of the snapshot: %w", err)
	}
	published := lifecycle.Snapshot{Key: newSnapshotKey(), RevisionBump: summary.RevisionBump(p.Now)}
	if published.SHA256, err = encryptSnapshot(ctx, scratch, staged, published.Key); err != nil {
		return Restored{}, fmt.Errorf("cannot encrypt the snapshot: %w", err)
	}
	name := output.SnapshotName(published.SHA256)
	var folder *bucket.Folder
	if url := bucketToPublishIn(p, options); url == "" {
		published.URL, err = snapshotURL(p.Cluster, options.URL, name)
	} else if folder, err = p.OpenBucket(url); err == nil {
		published.URL, err = publishSnapshot(ctx, folder, staged, name, options.Window)
	}
	if err != nil {
		return Restored{}, err
	}
	restore := &rollout.Restore{
		Snapshot: published, ClusterUID: summary.ClusterUID, Revoked: summary.Revoked,
		Deadline: p.Now.Add(options.Window), Offline: options.Offline,
	}
	_, ranBefore := p.Record().Versions()
	if err := rollout.Run(ctx, p, options.Options, restore); err != nil {
		if recorded := p.Record().RestoredFrom(); folder != nil && (recorded == nil || recorded.SHA256 != published.SHA256) {
			_ = folder.Delete(ctx, path.Join(restoreFolder, name)) // no config has its key
		}
		return Restored{}, err
	}
	if target := p.Cluster.Kubernetes.Version; kube.Minor(ranBefore) > kube.Minor(target) {
		p.Warn("workers that run Kubernetes %s will be newer than the restored API servers, at %s. `bootsmith wait` names them: replace each.", ranBefore, target)
	}
	result := Restored{Rendered: restore.Rendered, Summary: summary, NewCA: p.Record().RestoreNeedsNewWorkers()}
	result.URL, _, _ = strings.Cut(published.URL, "?")
	if result.File, err = keepSnapshot(p, staged, name); err != nil {
		return Restored{}, refusal.Unfinished.For("", "%v", err)
	}
	if folder != nil {
		result.File, result.URL = "", folder.URL(path.Join(restoreFolder, name))
	}
	warnOfEnrolmentPause(p)
	if p.Record().History.Epoch > 0 && summary.IsOlderThan(p.Record().Keyring().SecretsKeyName(), p.Record().Keyring().ClusterCAs()[1:]) {
		p.Warn("this backup is from before a rotation of keys had finished. Once the cluster is back, run `bootsmith certs rotate secrets`, which encrypts its Secrets again and withdraws its old CAs.")
	}
	return result, nil
}

// stageForRestore stages a snapshot with which etcd will take writes.
func stageForRestore(ctx context.Context, p *project.Project, scratch *output.Batch, options RestoreOptions) (staged string, summary snapshot.Summary, err error) {
	if s3url.Is(options.Snapshot) {
		staged, summary, err = stageFromBucket(ctx, p, scratch, options)
	} else {
		staged, summary, err = p.StageBackup(ctx, scratch, options.Snapshot, options.Snapshot)
	}
	// The new control planes must be able to write.
	quota := kube.EtcdQuota(p.Cluster.Etcd.ExtraArgs)
	limit := quota - quota/20
	if err != nil || !summary.HasAlarm && summary.Size < limit {
		return staged, summary, err
	}
	empty, err := scratch.Scratch("shrinking-snapshot", func(io.Writer) error { return nil })
	if err != nil {
		return "", summary, err
	}
	if staged, err = scratch.Scratch("shrunk-snapshot", func(to io.Writer) error { return snapshot.Shrink(staged, empty, to) }); err != nil {
		return "", summary, err
	}
	shrunk, err := snapshot.Read(staged)
	if err == nil && shrunk.Size >= limit {
		problem := fmt.Sprintf("the snapshot has %s of data, so the restored etcd would be full at once", words.Bytes(shrunk.Size))
		fix := fmt.Sprintf("Set quota-backend-bytes in etcd.extraArgs to %d.", 2*shrunk.Size)
		err = cluster.Problems{p.Cluster.ProblemAt(problem, fix, "etcd", "extraArgs", "quota-backend-bytes")}
	}
	return staged, summary, err
}

func newSnapshotKey() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	return hex.EncodeToString(key)
}

// encryptSnapshot replaces the staged snapshot with its encrypted form, and returns the digest of that.
func encryptSnapshot(ctx context.Context, scratch *output.Batch, staged, key string) (string, error) {
	digest := sha256.New()
	encrypted, err := scratch.Scratch("encrypted-snapshot", func(file io.Writer) error {
		return project.ReadUntilDone(ctx, staged, func(plain io.Reader) error {
			// The key encrypts only this file, so any salt will do.
			return opensslfile.Encrypt(io.MultiWriter(file, digest), plain, key, opensslfile.Salt{})
		})
	})
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(digest.Sum(nil)), os.Rename(encrypted, staged)
}

// keepSnapshot moves the staged snapshot into the output directory for the
// operator to publish, and deletes the snapshots of earlier restores.
func keepSnapshot(p *project.Project, staged, name string) (path string, err error) {
	dir := filepath.Join(p.OutDir(), output.RestoreDir)
	path = filepath.Join(dir, name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	if err := os.Rename(staged, path); err != nil {
		return "", err
	}
	p.Tell(project.FilesWritten, path)
	// Delete only bootsmith's own copies: an operator may have put a backup here.
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if earlier := filepath.Join(dir, entry.Name()); earlier != path && output.IsSnapshotName(entry.Name()) {
			err = errors.Join(err, os.Remove(earlier))
		}
	}
	return path, err
}

func warnOfEnrolmentPause(p *project.Project) {
	if p.Record().RestoredFrom().EnrolmentPause != "" {
		p.Warn("too many configs were retired after the snapshot to list them in the control planes' configs.\n" +
			"  The restored cluster admits no new worker until `bootsmith wait` has revoked them again.")
	}
}

func checkRestorable(c *cluster.Cluster, etcdTag string, summary snapshot.Summary) error {
	target, taken := c.Kubernetes.Version, summary.Kubernetes
	refuse := func(problem, fix string) error {
		return cluster.Problems{c.ProblemAt(problem, fix, "kubernetes", "version")}
	}
	switch step := kube.Minor(target) - kube.Minor(taken); {
	case taken != "" && step != 0 && step != 1:
		return refuse(fmt.Sprintf("the snapshot is of Kubernetes %s, and Kubernetes %s cannot restore it", taken, target), "Restore it with the same minor version, or the next one.")
	case summary.NeedsEtcd36 && kube.Minor(target) < kube.Etcd36Minor:
		return refuse("the snapshot is of etcd 3.6 or later, and Kubernetes "+target+" has etcd 3.5", "Restore it with 1.34 or later.")
	case strings.HasPrefix(etcdTag, "3.6.4-"), etcdTag == "" && kube.Minor(target) == kube.Etcd36Minor && kube.Patch(target) < 2:
		return refuse("the etcd image of Kubernetes "+target+" has no binary that can restore a snapshot", "Set versions.etcd to "+kube.EtcdFor(target).DefaultTag+".")
	}
	return nil
}

func snapshotURL(c *cluster.Cluster, given, name string) (string, error) {
	if given == "" && strings.HasPrefix(c.UserData.Pointer, "https://") {
		given = c.UserData.Pointer + "/"
	} else if given == "" {
		return "", refusal.NoSnapshotURL.For("", "etcd members need a URL to fetch the snapshot from")
	}
	switch parsed, _ := url.Parse(given); { // the caller has validated the URL
	case parsed.RawQuery != "":
		return given, nil
	case parsed.Path == "", strings.HasSuffix(given, "/"):
		return strings.TrimSuffix(given, "/") + "/" + name, nil
	}
	return given, nil
}
