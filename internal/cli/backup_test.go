package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
)

const publishAt = " --url https://example.com/"

func (s *site) backUp() string {
	path := filepath.Join(s.TempDir(), "backup.db")
	s.ok("backup --to " + path)
	return path
}

func TestBackupNeedsAQuorumOrForce(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		path := strings.TrimSpace(s.run("backup").stdout)
		assert.Equal(t, beside(s.file, "backups"), filepath.Dir(path))
		s.refuses("backup --to "+path, "a backup never overwrites")
		s.partitionEtcd()
		to := " --to " + t.TempDir()
		s.refuses("backup"+to, "no etcd member answers: 10.0.0.11:2379: no answer")
		s.ok("backup --to " + t.TempDir() + s.viaAPI("cp2"))

		s.fake.Machine("cp3").Heal()
		s.kill("cp1", "cp2")
		s.refuses("backup"+to, "etcd has no quorum")
		assert.Contains(t, s.ok("backup --force"+to), "the data of cp3 may be out of date")
	})
}

func TestRestoreNeedsForceWhileAnyMemberAnswers(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		restore := "restore " + s.backUp() + publishAt
		s.refuses(restore, "the cluster is running")
		s.kill("cp1", "cp2")
		s.refuses(restore, "etcd still answers on cp3", "add --force")
		assert.Contains(t, s.ok(restore+" --force"), "--force overrides: etcd still answers on cp3")
		s.refuses(restore, "etcd still answers on cp3") // with a certificate that the state no longer trusts
	})
}

func TestRestoreAsksForConfirmationWhenClusterIsUnreachable(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		restore := "restore " + s.backUp() + publishAt
		for _, name := range s.members() {
			s.fake.Machine(name).Partition()
		}
		answer := func(text string) result {
			return runIn(t.Context(), cli.Environment{Network: s.fake.Network(), Stdin: strings.NewReader(text), Interactive: true}, s.file, strings.Fields(restore)...)
		}
		before := tree(t, s.file)
		for _, no := range []string{"", "\n", "no\n"} {
			r := answer(no)
			assert.Equal(t, 1, r.status)
			assert.Regexp(t, `(?s)could not reach the cluster.*10\.0\.0\.13:2379: no answer.*\[y/N\]`, r.stderr)
		}
		assert.Equal(t, before, tree(t, s.file))
		assert.Zero(t, answer("Yes\r\n").status)
		// A script cannot be asked, and silence is no proof.
		s.refuses(restore+" --force", "could not reach the cluster", "add --offline")
		s.ok(restore + " --offline")
	})
}

func TestPreRestoreStateIsKeptUntilTheRestoredClusterAnswers(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.ok("render")
		originalConfig := configs(t, s.file)["cp1.ign"]
		restore := "restore " + s.backUp() + " --force" + publishAt
		statePath := beside(s.file, "state/state.json")
		original := Read(t, statePath)
		s.ok(restore + "mistyped/")
		s.ok(restore)
		assert.True(t, original == Read(t, statePath+".before-restore"), "after a second restore")

		// The old cluster's API has the same CA, and is not the restored cluster.
		s.refuses("wait --timeout 0s", "a restore is unfinished, and the old cluster is still running on cp1, cp2, cp3")
		s.refuses("remove w1", "a restore is unfinished")
		s.refuses("backup", "has another CA than this state")
		assert.Contains(t, s.ok("status"), "etcd has another CA than this state")
		s.ok("render --running")
		s.ok(restore)
		assert.True(t, original == Read(t, statePath+".before-restore"), "after being told that it runs")

		rewrite(t, statePath, original)
		assert.Contains(t, s.ok("render"), "that restore is undone")
		assert.Equal(t, originalConfig, configs(t, s.file)["cp1.ign"])
		assert.NotContains(t, s.ok("render"), "warning")

		s.ok(restore)
		s.provision("cp1", "cp2", "cp3")
		s.fake.Machine("w1").PowerOn()
		s.provision("w1")
		s.ok("wait --timeout 30s")
		restored := Read(t, statePath)
		rewrite(t, statePath, original)
		for _, command := range []string{"render", "render --catch-up"} {
			s.refuses(command, "the cluster has been restored since, with a new etcd CA")
		}
		rewrite(t, statePath, restored)
		s.ok(restore)
		assert.True(t, restored == Read(t, statePath+".before-restore"), "once the restored cluster has been seen")
	})
}

func TestRestoredConfigsDoNotGrowWithRevocations(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := strings.Replace(withWorkers(200), "fcos", "debian", 1)
		s := bootSite(t, text)
		backup := s.backUp()
		for i := range 200 {
			s.fake.SetConfigMap("bootsmith", fmt.Sprintf("revoked.extra%d.1", i), nil)
		}
		s.ok("wait --timeout 1m")
		s.ok("render")
		assert.NotContains(t, s.ok("restore --force "+s.backUp()+publishAt), "admits no new worker", "this snapshot has the revocations")
		assert.Contains(t, s.ok("restore --force "+backup+publishAt), "admits no new worker until `bootsmith wait")

		config := []byte(Read(t, outPath(s.file, "nodes", "cp1.yaml")))
		revocations := Decode(t, config).Files["/etc/bootsmith/revocations.yaml"].Content
		assert.NotContains(t, revocations, "extra")
		_, id, found := strings.Cut(revocations, "enrolment-paused.")
		require.True(t, found)
		pause := "enrolment-paused." + id[:8]
		s.fake.Boot(config)
		s.fake.ApplyAs("kubectl-create", revocations)
		require.Contains(t, s.fake.Object("RoleBinding", "bootsmith", pause).Object, "subjects")
		s.run("wait --timeout 0s")
		assert.Contains(t, s.fake.ConfigMaps("bootsmith"), "revoked.extra199.1")
		assert.NotContains(t, s.fake.Object("RoleBinding", "bootsmith", pause).Object, "subjects")
	})
}

// stopMidSnapshot signals a command once it has started to write an unencrypted snapshot.
func (s *site) stopMidSnapshot(command string, signal os.Signal) (staged string) {
	staged = outPath(s.file, ".snapshot.staged")
	process := s.process(command)
	require.NoError(s, process.Start())
	require.Eventually(s, func() bool {
		info, err := os.Stat(staged)
		return err == nil && info.Size() > 0
	}, time.Minute, 10*time.Millisecond)
	assert.NotContains(s, s.run("nodes").stderr, "removed", "a command that is running keeps its file")
	require.NoError(s, process.Process.Signal(signal))
	require.Error(s, process.Wait())
	return staged
}

func TestInterruptedSnapshotIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	s := runningSite(t, Pair)
	s.fake.StallSnapshots()
	pipe := filepath.Join(t.TempDir(), "backup.db")
	require.NoError(t, exec.Command("mkfifo", pipe).Run())
	feed, err := os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(t, err)
	defer func() { _ = feed.Close() }()

	for _, command := range []string{"backup" + s.viaAPI("cp1"), "restore " + pipe + publishAt} {
		for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, os.Kill} {
			if strings.HasPrefix(command, "restore") {
				_, err := feed.WriteString(strings.Repeat("data", 2000))
				require.NoError(t, err)
			}
			staged := s.stopMidSnapshot(command, signal)
			if signal == os.Kill {
				assert.Contains(t, s.ok("verify"), "That backup or restore is unfinished")
			}
			assert.NoFileExists(t, staged, "%s, %s", command, signal)
		}
	}
}

func TestRestoreThatWasKilledAfterSavingIsUnfinished(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		restore := "restore --offline " + s.backUp() + publishAt
		killBeforeTheConfigs := setAside(t, s.file, "out")
		s.ok(restore)
		killBeforeTheConfigs()
		s.fails("verify", "cp1: its config in", "is retired", "the restore is unfinished")
		assert.Contains(t, s.ok("render"), "warning: the restore is unfinished")
		s.fails("verify", "the restore is unfinished")
		s.ok(restore)
		assert.NotContains(t, s.ok("verify"), "unfinished")
	})
}
