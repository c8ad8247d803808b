package simulator

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
)

// This file has the events and the checks of backups, their retention, and etcd's space.

const (
	bucketURL = "s3://backups/test"
	// futureBackup is dated by a wrong clock.
	futureBackup = "test-20990101-000000.db"
)

func (a author) etcdGrows() []event {
	history := pick[int64](a.dice, fakecluster.EtcdQuota/2, fakecluster.EtcdQuota, fakecluster.EtcdQuota)
	grow := func(w *world) {
		w.disturb()
		w.note("etcd's history grows to %d MiB", history>>20)
		w.fake.GrowEtcd(0, history)
	}
	return append([]event{grow}, a.one(pick(a.dice, "etcd defrag", "etcd defrag", "etcd defrag", a.takeDownLine()))...)
}

func saveSnapshots(w *world) {
	w.note("the control planes save their snapshots")
	w.sleep(2 * time.Second)
	w.fake.SaveSnapshots()
	w.sleep(2 * time.Second)
}

// emptyClusterUploads takes the control planes' first user data to have named the bucket, as no cluster here starts with one.
func emptyClusterUploads(rebuild event) event {
	return func(w *world) {
		defer w.fake.BackdateUploads()()
		rebuild(w)
		saveSnapshots(w)
	}
}

func (a author) useBucket() []event {
	who := a.operator()
	upload := edit{"backs up to a bucket", func(s *spec) { s.uploads, s.recipients = true, a.w.Team.Own }}
	steps := []event{upload.by(who), a.command(who, "apply --yes"), saveSnapshots}
	if a.oneIn(2) {
		steps = append(steps, a.command(who, "backup --to "+bucketURL+pick(a.dice, "", " --keep 1")))
	}
	if a.oneIn(3) {
		steps = append(steps, emptyClusterUploads(a.rebuildControlPlanes()))
	}
	return a.workflow(who, append(steps, a.command(who, pick(a.dice,
		"restore "+bucketURL+" --force", "restore "+bucketURL+" --offline", "backup --to "+bucketURL+" --keep 1", "backup --to BACKUPS --from "+a.node(),
	)))...)
}

func misdateBackup(w *world) {
	if newest := w.newestBackup(""); newest != noBackup {
		w.note("a machine with a wrong clock leaves a backup in BACKUPS")
		content, err := os.ReadFile(filepath.Join(w.backupDir, path.Base(newest)))
		require.NoError(w.t, err)
		require.NoError(w.t, os.WriteFile(filepath.Join(w.backupDir, futureBackup), content, 0o600))
	}
}

// checkRetention is given the UID of each backup that is left.
func (w *world) checkRetention(c *command, left map[string]string, uid string) {
	flag := slices.Index(c.words, "--keep")
	if flag < 0 || c.status != 0 || c.everSurprised || !c.has("BACKUPS") {
		return
	}
	count := func(backups map[string]string) int {
		return len(slices.DeleteFunc(slices.Collect(maps.Values(backups)), func(of string) bool { return of != uid }))
	}
	keep, _ := strconv.Atoi(c.words[flag+1]) // the command has taken it
	if count(left) < min(keep, count(w.backups)+1) {
		w.violate(Data, "%s leaves fewer backups than it was to keep", c)
	}
}

// uploadsOf returns the names of a cluster's backups in the bucket, oldest first.
func uploadsOf(objects map[string][]byte, uid string) []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(objects)), func(name string) bool { return !strings.HasPrefix(name, "test/"+uid+"_") })
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(path.Base(a), path.Base(b)) })
	return names
}

var restoredUpload = regexp.MustCompile(`Restoring s3://backups/(\S+),`)

func (w *world) checkBucket(c *command, truth fakecluster.Truth) {
	if !c.has(bucketURL) {
		return
	}
	objects := w.fake.Objects()
	for name := range c.objects {
		mayGo := c.has("--keep") && strings.HasPrefix(name, "test/"+truth.Etcd.UID+"_command/") || strings.HasPrefix(name, "test/restore/")
		if objects[name] == nil && !mayGo && !c.everSurprised {
			w.violate(Data, "%s has deleted %s from the bucket", c, name)
		}
	}
	restored, uid := restoredUpload.FindStringSubmatch(c.output), c.state.Founding.ClusterUID
	if restored != nil && uid != "" && !slices.Contains(uploadsOf(objects, uid), restored[1]) {
		w.violate(Data, "%s has taken %s, a backup of another cluster", c, restored[1])
	}
}
