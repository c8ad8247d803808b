package cli_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

const withTPM = "encryption: tpm2\n"

func recoveryKey(t *testing.T, file, node string) string {
	key := strings.TrimSuffix(mustRun(t, file, "recovery-key", node), "\n")
	require.Regexp(t, `^\w{8}(-\w{8}){7}$`, key)
	return key
}

func TestRecoveryKeyOutlivesItsNode(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+withTPM)
		key := recoveryKey(t, s.file, "w1")
		assert.NotEqual(t, key, recoveryKey(t, s.file, "cp1"))
		s.ok("certs renew")
		s.ok("replace w1 --offline")
		assert.Contains(t, Read(t, outPath(s.file, "nodes", "w1.ign")), key)
		s.ok("remove w1")
		assert.Equal(t, key, recoveryKey(t, s.file, "W1"))
		s.fails("recovery-key w9", `no recovery key for "w9"`)
	})
}

func TestRecoveryKeyOfAnUnencryptedNodeIsAnError(t *testing.T) {
	file := Write(t, Pair)
	mustRun(t, file, "render")
	r := run(file, "recovery-key", "w1")
	assert.Equal(t, 1, r.status)
	assert.Empty(t, r.stdout)
	assert.Contains(t, r.stderr, "encryption: tpm2")
}

func TestNoOtherCommandShowsARecoveryKey(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+withTPM)
		key := recoveryKey(t, s.file, "w1")
		explained := s.ok("explain w1")
		assert.Contains(t, explained, "It encrypts its root")
		assert.Regexp(t, `recovery.key +opening this node's disks`, explained)
		assert.NotRegexp(t, `(?m)A patch may|yours$`, explained)

		// As an operator might paste it.
		s.edit(Pair + withTPM + "files: [{path: /etc/note, content: 'typed " + key + " today'}]\n")
		s.ok("support --to " + s.file + ".tgz")
		archive, err := exec.Command("gzip", "-dc", s.file+".tgz").Output()
		require.NoError(t, err)
		assert.Contains(t, string(archive), "typed (masked) today")

		s.edit(Pair)
		diff, plan := s.ok("diff"), s.run("apply --dry-run")
		assert.Contains(t, diff, "its encryption is turned off")
		assert.Contains(t, plan.stdout, "must be replaced, because its encryption is turned off")
		assert.NotContains(t, explained+string(archive)+diff+s.ok("diff --json")+plan.stdout+plan.stderr, key[:17])
	})
}

func TestRecoverKeepsTheRecoveryKeysThatItFindsAndApplyEnrolsTheOthers(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+withTPM)
		controlPlanes, workers := recoveryKey(t, s.file, "cp1"), recoveryKey(t, s.file, "w1")
		recoverFrom := func(path string) result {
			require.NoError(t, os.RemoveAll(beside(s.file, "state")))
			r := s.run("recover " + path)
			require.Zero(t, r.status, r.stderr)
			assert.Equal(t, controlPlanes, recoveryKey(t, s.file, "cp1"))
			return r
		}
		assert.NotContains(t, recoverFrom(outPath(s.file)).stderr, "recovery key")
		assert.Equal(t, workers, recoveryKey(t, s.file, "w1"))

		assert.Contains(t, recoverFrom(disk(t, configs(t, s.file)["cp1.ign"])).stderr, "no recovery key of w1,")
		assert.Contains(t, s.ok("apply --yes"), "/etc/bootsmith/recovery.key: changed (secret, not shown)")
		assert.NotEqual(t, workers, recoveryKey(t, s.file, "w1"))
	})
}

func TestAHostThatOnlyRunsEtcdIsReplacedForEncryption(t *testing.T) {
	const text = Pair + "  - {name: e1, roles: [etcd], address: 10.0.0.31}\n"
	file := Write(t, text)
	mustRun(t, file, "render")
	rewrite(t, file, text+withTPM)
	assert.Contains(t, mustRun(t, file, "diff"), "it only runs etcd, and its encryption setting changes")
}
