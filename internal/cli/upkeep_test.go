package cli_test

import (
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

const storeKey = "the-stores-secret-key"

// usingStore returns keys of cluster.yaml for the fake's store, with these more under backup.
func usingStore(t *testing.T, more string) string {
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	t.Setenv(agefile.IdentityVariable, Write(t, identity.String()))
	t.Setenv("S3_ID", "the-stores-user")
	t.Setenv("S3_KEY", storeKey+"\r\n")
	return "secrets: {recipients: [" + identity.Recipient().String() + "]}\n" +
		"backup: {endpoint: '" + fakecluster.StoreEndpoint + "', credentials: {accessKey: {env: S3_ID}, secretKey: {env: S3_KEY}}, " + more + "}\n"
}

func (s *site) objects(part string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.fake.Objects())), func(name string) bool { return !strings.Contains(name, part) })
}

func (s *site) saveSnapshots() {
	time.Sleep(time.Minute)
	s.fake.SaveSnapshots()
	time.Sleep(time.Minute)
}

func TestBackupStreams(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		r := s.run("backup --to -")
		require.Contains(t, r.stderr, "Checked")
		assert.NoFileExists(t, "-")
		assert.NoDirExists(t, beside(s.file, "backups"))
		s.ok("restore --force " + Write(t, r.stdout) + publishAt)
	})
}

func TestAPathFlagTakesNoURL(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		for _, command := range []string{
			"render --state s3://bucket/prod", "render -o gs://bucket", "render -o -", "support --to -", "bundle --to https://example.com",
			"export terraform --to s3://bucket", "backup --to gs://bucket/prod",
		} {
			assert.Regexp(t, "takes (a path|no other URL)", s.run(command).stderr, command)
		}
		s.fails("backup --to s3://backups/prod", "always encrypted")
	})
}

func TestKeepCountsOnlyGoodBackupsThatAreNotFromTheFuture(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		backUp := func(flags string) string {
			time.Sleep(time.Minute)
			return strings.TrimSpace(s.run("backup" + flags).stdout)
		}
		oldest, previous := backUp(""), backUp("")
		named := func(offset time.Duration) string {
			return filepath.Join(filepath.Dir(oldest), kube.BackupName("test", time.Now().Add(offset)))
		}
		future, damaged := named(time.Hour), named(time.Second)
		require.NoError(t, os.Link(oldest, future))
		require.NoError(t, os.WriteFile(damaged, nil, 0o600))
		newest := backUp(" --keep 2")
		left, err := filepath.Glob(filepath.Join(filepath.Dir(oldest), "*.db"))
		require.NoError(t, err)
		assert.Equal(t, []string{previous, damaged, newest, future}, left)
	})
}

func TestBackupFetchesANodesOwnSnapshot(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.fails("backup --from cp1", "cp1 has no snapshot")
		first := kube.BackupName("test", time.Now().Add(time.Minute))
		s.saveSnapshots()
		second := kube.BackupName("test", time.Now().Add(time.Minute))
		s.saveSnapshots()
		assert.Contains(t, s.ok("backup --from CP1"), second)
		assert.Contains(t, s.ok("backup --from cp1 --before 2m"), first)
		s.fails("backup --from cp1", "never overwrites")
		s.fails("backup --from cp9", "has no node")
	})
}

func TestABackupPrecedesARotationAndAMembersRemoval(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		assert.Regexp(t, `(?s)Saved a backup.*Generated the new keys`, s.ok("certs rotate secrets --yes"))
		time.Sleep(time.Second)
		assert.NotContains(t, s.ok("remove w1"), "backup")
		assert.Regexp(t, `(?s)Saved a backup.*removed its etcd member`, s.ok("remove cp3"))
	})
}

func TestRestoreTakesTheNewestWholeBackupOfThisCluster(t *testing.T) {
	settings := usingStore(t, "")
	AloneInVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+settings)
		s.fails("restore s3://backups/prod --force", "has no backup of test")
		s.fails("restore s3://other/prod --force", "cannot list s3://other/prod")
		for range 3 {
			time.Sleep(time.Minute)
			s.ok("backup --to s3://backups/prod --keep 2")
		}
		own := s.objects(".db.age")
		require.Len(t, own, 2)
		content := s.fake.Objects()[own[1]]
		require.True(t, agefile.IsEncrypted(content))

		time.Sleep(time.Minute)
		newer := kube.BackupName("test", time.Now()) + ".age"
		s.fake.PutObject(path.Dir(own[1])+"/"+newer, content[:len(content)/2])
		s.fake.PutObject("prod/00000000-0000-0000-0000-000000000000_1/"+newer, content)
		before := s.objects("")
		s.fails("restore s3://backups/prod", "the cluster is running")
		assert.Equal(t, before, s.objects(""), "a refusal leaves nothing in the bucket")

		s.fake.RefuseInStore(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, own[1]) })
		assert.NotContains(t, s.fails("restore s3://backups/prod --force", "cannot download"), own[0], "a store's error is no reason to lose data")
		s.fake.RefuseInStore(nil)

		undo := setAside(t, s.file, "state", "out", "cluster.lock")
		assert.Contains(t, s.ok("restore s3://backups/prod --force --before 90s"), "Restoring s3://backups/"+own[0])
		undo()
		said := s.ok("restore s3://backups/prod --force")
		assert.Contains(t, said, "An older backup is tried")
		assert.Contains(t, said, "Restoring s3://backups/"+own[1])
		assert.NotContains(t, said, "Signature")
		s.provision("cp1")
		s.ok("wait --timeout 1m")
	})
}

func TestRestoreAsksWhichClusterIfTheStateDoesNotKnow(t *testing.T) {
	settings := usingStore(t, "")
	AloneInVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, Pair+settings)
		url := strings.TrimSpace(s.run("backup --to s3://backups/prod").stdout)
		s.fake.PutObject("prod/00000000-0000-0000-0000-000000000000_1/"+path.Base(url), nil)
		s.fails("restore s3://backups/prod --force", "does not say which of these folders")
		s.ok("restore --force " + url)
	})
}

func TestStatusTellsOfBackups(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+"backup: {every: 10m}\n")
		assert.Contains(t, s.ok("status"), "No node has reported a backup")
		s.saveSnapshots()
		said := s.ok("status")
		assert.Regexp(t, `cp1 +60s ago +- +working`, said)
		assert.NotContains(t, said, "warning")

		old := kube.BackupName("test", time.Now().Add(-time.Hour))
		s.fake.ReportBackup("cp1", old+"||its disk is full")
		s.fake.ReportBackup("gone", "||unheard")
		said = s.ok("status")
		assert.Contains(t, said, "warning: the backup on cp1 has failed: its disk is full")
		assert.Contains(t, said, "warning: the newest snapshot on a node is 60m old")
		assert.NotContains(t, said, "unheard")
	})
}

func TestDefragGoesThroughTheGate(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.fake.GrowEtcd(fakecluster.EtcdQuota*9/10, 0)
		assert.Contains(t, s.ok("status"), "raise quota-backend-bytes")
		s.fake.GrowEtcd(0, 0)
		assert.Contains(t, s.ok("status"), "Run `bootsmith etcd defrag")
		assert.Regexp(t, `(?s)cp2: its database had 1.8 GiB, and now has 5.0 MiB.*cp3: .*cp1: `, s.ok("etcd defrag"))
		assert.NotContains(t, s.ok("status"), "warning")
		s.kill("cp3")
		s.fails("etcd defrag", "etcd would have 1 healthy member")
		s.fake.Machine("cp1").StopAPIServer()
		s.fake.Machine("cp2").StopAPIServer()
		s.fails("etcd defrag --allow-quorum-loss", "Fix the API server first")
	})
}

func TestDefragMendsAFullEtcdThatHasLostAMember(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.kill("cp3")
		s.fake.GrowEtcd(fakecluster.EtcdQuota, 0)
		assert.Contains(t, s.ok("status"), "alarm: NOSPACE")
		s.fails("replace cp3", "etcd is full", "etcd defrag")
		s.fails("etcd defrag", "still has 2.0 GiB of data")
		s.fake.GrowEtcd(0, fakecluster.EtcdQuota)
		assert.Contains(t, s.ok("etcd defrag"), "etcd takes writes again")
		s.ok("replace cp3")
	})
}

func TestCommandsUploadAndWithdrawPointers(t *testing.T) {
	settings := usingStore(t, "") + "userData: {pointer: 'https://example.com/configs', uploadTo: s3://backups/configs}\n"
	AloneInVirtualTime(t, func(t *testing.T) {
		s := &site{t, Write(t, strings.Replace(highlyAvailable, "platform: metal", "platform: openstack", 1)+settings), fakecluster.New(t)}
		assert.Contains(t, s.ok("render"), "bootsmith render --upload")
		assert.Empty(t, s.objects(""))
		assert.Contains(t, s.ok("render --upload"), "Uploaded 4 configs")
		s.fake.BootAll(outPath(s.file))
		outdate := setAside(t, s.file, "state", "out", "cluster.lock")
		s.ok("wait")
		require.Len(t, s.objects(""), 1, "only the worker's is left")

		s.kill("cp3")
		assert.NotContains(t, s.ok("replace cp3"), "Copy the files")
		successors := s.objects("/cp3/2/")
		require.Len(t, successors, 1)
		assert.Equal(t, Read(t, outPath(s.file, "nodes", "cp3.ign")), string(s.fake.Objects()["configs/"+path.Base(successors[0])]))
		outdate()
		s.run("render --upload")
		assert.Len(t, s.objects(path.Base(successors[0])), 2, "an outdated checkout withdraws no newer config")
	})
}
