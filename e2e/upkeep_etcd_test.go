package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/internal/live"
)

func etcdQuota(mebibytes int) string {
	return fmt.Sprintf("etcd: {extraArgs: {quota-backend-bytes: '%d'}}\n", mebibytes<<20)
}

// fillEtcd writes large ConfigMaps, under this many names in turn, until etcd refuses one.
func fillEtcd(t *testing.T, c *lab.Cluster, names int) {
	for i := range 200 {
		object := fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "filler-%d", "labels": {"filler": ""}}, "data": {"a": "%d%s"}}`,
			i%names, i, strings.Repeat("x", 900_000))
		if _, err := c.KubectlWithInput(object, "apply", "--server-side", "--validate=false", "-f", "-"); err != nil {
			require.ErrorContains(t, err, "database space exceeded")
			return
		}
	}
	require.Fail(t, "etcd has not filled up")
}

func TestUpkeepMendsAFullEtcd(t *testing.T) {
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "flatcar", Nodes: controlPlanes(3), More: etcdQuota(32)})
	c.PowerOn()
	waitReady(t, c)
	leaveTraces(t, c)
	step := inOrder(t)

	step("a member that joins saves a snapshot first, with no setting", func(t *testing.T) {
		provisionAgain(c, "cp3")
		c.Machines["cp3"].WaitForLog(t, "starting etcd as existing")
		assert.Regexp(t, `^lab-\d+-\d+\.db$`, on(t, c.Machines["cp3"], "ls /var/lib/bootsmith/snapshots"))
		c.Machines["cp3"].WaitForLog(t, "is in the cluster")
		waitReady(t, c)
		waitForBackups(t, c, "its report", func(r live.BackupReport) bool { return r.Node == "cp3" && !r.Saved.IsZero() })
	})
	step("a snapshot from the future does not count, and a nearly full disk keeps only the newest", func(t *testing.T) {
		const (
			save   = "sleep 2; set -a; . /etc/bootsmith/node.env; BACKUP_EVERY=1 sh /etc/bootsmith/backup.sh save"
			dir    = "/var/lib/bootsmith/snapshots/"
			future = "lab-20990101-000000.db"
		)
		cp3 := c.Machines["cp3"]
		on(t, cp3, "touch "+dir+future)
		for range 3 {
			on(t, cp3, save)
		}
		kept := strings.Fields(on(t, cp3, "ls "+dir))
		require.Len(t, kept, 4)
		on(t, cp3, "fallocate -l $(($(stat -fc '(%a - %b / 10) * %S' /var/lib))) /var/lib/ballast")
		_, err := cp3.Try(save)
		assert.ErrorContains(t, err, "less than 15% of its disk free")
		assert.Equal(t, kept[2:], strings.Fields(on(t, cp3, "rm /var/lib/ballast; ls -A "+dir)))
	})
	step("when its history has filled it, defrag lets it take writes again", func(t *testing.T) {
		fillEtcd(t, c, 1)
		etcd := survey(t, c).Etcd
		assert.Equal(t, []string{live.NoSpace}, etcd.Alarms)
		assert.EqualValues(t, 32<<20, etcd.Members[0].Quota)
		assert.Contains(t, c.BootsmithWarnings("status"), "etcd is full")
		_, err := c.TryBootsmith("apply", "--yes")
		assert.ErrorContains(t, err, "etcd defrag")

		t.Log(c.Bootsmith("etcd", "defrag"))
		kubectl(t, c, "create", "configmap", "after-defrag")
		for _, member := range survey(t, c).Etcd.Members {
			assert.Less(t, member.DBSize, int64(10<<20), member.Name)
		}
		waitReady(t, c)
		assert.NotContains(t, c.Bootsmith("etcd", "defrag"), "alarm")
	})
	step("when objects have filled it, a restore with a larger quota drops the alarm", func(t *testing.T) {
		fillEtcd(t, c, 200)
		backup := c.Bootsmith("backup")
		c.More = etcdQuota(16)
		c.WriteSpec()
		_, err := c.TryBootsmith("restore", backup, "--force", "--url", "https://example.com/")
		assert.ErrorContains(t, err, "would be full at once")
		c.More = etcdQuota(128)
		c.WriteSpec()
		restore(t, c, backup, "--force")
		for _, m := range c.Machines {
			m.PowerOff()
		}
		provisionAgain(c, "cp1", "cp2", "cp3")
		waitReady(t, c)
		checkTraces(t, c)
		assert.Empty(t, survey(t, c).Etcd.Alarms)
		kubectl(t, c, "create", "configmap", "after-restore")
	})
}
