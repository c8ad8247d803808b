package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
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

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
)

// withStore starts a store, and returns the keys of cluster.yaml that use it, with these more under backup.
func withStore(t *testing.T, site *lab.Site, more string) (*lab.Store, string) {
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(site.Dir, "identity"), []byte(identity.String()), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(site.Dir, "store-key"), []byte(lab.StoreKey+"\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(site.Dir, "store-user"), []byte(lab.StoreUser), 0o600))
	store := site.StartStore(t)
	return store, fmt.Sprintf("secrets: {recipients: [%s]}\nbackup: {endpoint: %q, credentials: {accessKey: {file: store-user}, secretKey: {file: store-key}}, %s}\n",
		identity.Recipient(), store.Endpoint, more)
}

func survey(t *testing.T, c *lab.Cluster) (s live.Survey) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(c.Bootsmith("status", "--json")), &s))
	return s
}

// waitForBackups waits until some node's report passes a check.
func waitForBackups(t *testing.T, c *lab.Cluster, what string, check func(live.BackupReport) bool) {
	t.Helper()
	lab.Eventually(t, 3*time.Minute, what, func() error {
		if reports := survey(t, c).Backups; !slices.ContainsFunc(reports, check) {
			time.Sleep(2 * time.Second)
			return fmt.Errorf("%+v", reports)
		}
		return nil
	})
}

// Each control plane has another OS, and so unpacks rclone with another program.
func TestUpkeepBringsAClusterBackFromItsOwnUploads(t *testing.T) {
	site := lab.NewSite(t).Favoured()
	site.PublishBackupTools(t)
	store, settings := withStore(t, site, "to: s3://backups/prod, every: 1m, keep: 2")
	nodes, members, step := controlPlanes(3), []string{"cp1", "cp2", "cp3"}, inOrder(t)
	nodes[1].OS, nodes[2].OS = "flatcar", "debian"
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Nodes: nodes, More: settings})
	c.PowerOn()
	waitReady(t, c)
	leaveTraces(t, c)
	traced := time.Now()
	uploads := func() []string { return store.Objects(t, "*.db.age") }
	failsWith := func(t *testing.T, cause string) {
		waitForBackups(t, c, "an upload to fail", func(r live.BackupReport) bool { return strings.Contains(r.Error, cause) })
		assert.Contains(t, c.BootsmithWarnings("status"), cause)
	}

	var earlier []string
	step("it uploads once in each period, encrypted, and keeps the newest", func(t *testing.T) {
		waitForBackups(t, c, "an upload", func(r live.BackupReport) bool { return !r.Uploaded.IsZero() })
		first := uploads()
		assert.Len(t, first, 1)
		lab.Eventually(t, 4*time.Minute, "the first upload to be deleted", func() error {
			if earlier = uploads(); slices.Contains(earlier, first[0]) {
				time.Sleep(2 * time.Second)
				return errors.New(strings.Join(earlier, " "))
			}
			return nil
		})
		require.Len(t, earlier, 2)
		older, newer := kube.BackupTime("lab", path.Base(earlier[0])), kube.BackupTime("lab", path.Base(earlier[1]))
		assert.InDelta(t, 60, newer.Sub(older).Seconds(), 30)
		assert.True(t, older.After(traced))
		assert.True(t, strings.HasPrefix(store.Client(t, "cat", earlier[0]), "age-encryption.org/v1"))
		for _, report := range survey(t, c).Backups {
			assert.Empty(t, report.Error, report.Node)
			assert.Equal(t, "600\n600", on(t, c.Machines[report.Node], "stat -c %a /var/lib/bootsmith/snapshots/*.db"))
		}
		assert.Len(t, survey(t, c).Backups, 3)
	})
	step("a snapshot can be fetched from a node, and a new one uploaded", func(t *testing.T) {
		assert.Regexp(t, `lab-\d+-\d+\.db\.age$`, c.Bootsmith("backup", "--from", "cp2"))
		assert.Contains(t, c.Bootsmith("backup", "--to", "s3://backups/other", "--keep", "1"), "s3://backups/other/")
		store.Client(t, "rm", "--recursive", "--force", "lab/backups/other")
	})
	step("a full bucket, a wrong login and a store that is down show in status, and lose nothing", func(t *testing.T) {
		store.Client(t, "quota", "set", "lab/backups", "--size", "1KiB")
		failsWith(t, "quota exceeded")
		earlier = uploads()
		require.Len(t, earlier, 2)
		store.Client(t, "admin", "user", "add", "lab", lab.StoreUser, "another key")
		failsWith(t, "SignatureDoesNotMatch")
		store.Stop()
		failsWith(t, "Bad Gateway")
		for _, name := range members {
			assert.NotContains(t, c.Machines[name].Log(), lab.StoreKey)
			c.Machines[name].PowerOff()
		}
	})
	store.Start(t)
	store.Client(t, "admin", "user", "add", "lab", lab.StoreUser, lab.StoreKey)
	store.Client(t, "quota", "clear", "lab/backups")
	require.Equal(t, earlier, uploads())

	step("with every control plane destroyed, a fresh clone restores the newest backup that is whole", func(t *testing.T) {
		cut := filepath.Join(t.TempDir(), "cut")
		store.Client(t, "cp", earlier[1], cut)
		require.NoError(t, os.Truncate(cut, 100_000))
		store.Client(t, "cp", cut, path.Dir(earlier[1])+"/"+kube.BackupName("lab", time.Now())+".age")
		for _, dir := range []string{"out", "backups"} {
			require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, dir)))
		}
		assert.Contains(t, c.Bootsmith("restore", "s3://backups/prod", "--offline"), "Restoring s3://"+strings.TrimPrefix(earlier[1], "lab/"))
		provisionAgain(c, members...)
		waitReady(t, c)
		checkTraces(t, c)
		assert.Empty(t, store.Objects(t, "*/restore/*"), "wait has withdrawn the snapshot")
	})
	step("the restored cluster uploads, and leaves the old one's backups alone", func(t *testing.T) {
		restored := time.Now()
		waitForBackups(t, c, "an upload", func(r live.BackupReport) bool { return r.Uploaded.After(restored) })
		assert.Subset(t, uploads(), earlier)
	})
}

func TestUpkeepPublishesAndWithdrawsPointers(t *testing.T) {
	site := lab.NewSite(t)
	store, settings := withStore(t, site, "")
	settings += "userData: {pointer: '" + store.Endpoint + "/backups/configs', uploadTo: s3://backups/configs}\n"
	store.Client(t, "anonymous", "set", "download", "lab/backups/configs")
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Platform: "openstack", Nodes: append(controlPlanes(1), workers(1)...), More: settings})
	c.Bootsmith("render", "--upload")
	published := func(node string) string {
		_, name, _ := strings.Cut(read(t, filepath.Join(c.Dir, "out", "user-data", node)), "/backups/configs/")
		name, _, _ = strings.Cut(name, `"`)
		return "lab/backups/configs/" + name
	}
	first, worker := published("cp1"), published("w1")
	assert.Equal(t, strings.TrimSpace(read(t, filepath.Join(c.Dir, "out", "nodes", "cp1.ign"))), store.Client(t, "cat", first))

	c.Bootsmith("replace", "w1", "--offline")
	assert.Subset(t, store.Objects(t, "*"), []string{first, worker, published("w1")})
	c.PowerOn("cp1")
	_, err := c.TryBootsmith("wait", "--timeout", "1s")
	require.Error(t, err)
	assert.Contains(t, store.Objects(t, "*"), first)
	c.Machines["w1"].Wipe(c.Config("w1"))
	c.PowerOn("w1")
	waitReady(t, c)
	assert.ElementsMatch(t, []string{worker, published("w1")}, store.Objects(t, "*"))
}
