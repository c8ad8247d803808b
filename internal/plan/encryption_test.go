package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/inspect/explain"
)

const encrypted = "encryption: tpm2\n"

func TestSwitchingEncryptionReplacesTheNode(t *testing.T) {
	kept, notKept := withDisks(dataDisk), withDisks("{device: /dev/sdb, path: /var/mnt/data, keep: false}")
	const refusal = " (the new machine will refuse what it keeps at /var/mnt/data; copy that data away, and set keep: false)"
	for _, test := range []struct{ before, after, reason string }{
		{testkit.Pair, testkit.Pair + encrypted, "its encryption is turned on"},
		{testkit.Pair + encrypted, testkit.Pair, "its encryption is turned off"},
		{kept, kept + encrypted, "its encryption is turned on" + refusal},
		{kept + encrypted, kept, "its encryption is turned off" + refusal},
		{kept, notKept + encrypted, "its encryption is turned on"},
	} {
		plan := boot(t, "w1", test.before).planBothWays(test.after)
		assert.Equal(t, Replacement, plan.Cost)
		assert.Equal(t, test.reason, plan.Reason)
	}
}

func TestAnEncryptedNodeTakesADiskInPlace(t *testing.T) {
	m := boot(t, "w1", testkit.Pair+encrypted)
	assert.Equal(t, Unchanged, m.planBothWays(testkit.Pair+encrypted).Cost)
	assert.Equal(t, Nothing, m.planBothWays(withDisks(dataDisk)+encrypted).Cost)
}

func TestAnotherRecoveryKeyIsEnrolledAndNeverReadBack(t *testing.T) {
	m := boot(t, "w1", testkit.Pair+encrypted)
	m.files[nodefiles.RecoveryKeyPath] = nodefiles.File{Path: nodefiles.RecoveryKeyPath, Mode: 0o600, Content: "earlier"}
	c := m.compare(testkit.Pair + encrypted)
	assert.Equal(t, Nothing, c.Node().Cost)
	assert.True(t, c.effect(c.difference()).Restarts.Has("bootsmith-encryption.service"))
	assert.Equal(t, "  /etc/bootsmith/recovery.key: changed (secret, not shown)\n", explain.Text(c.Node().Changes, 9))
	assert.NotContains(t, m.read, nodefiles.RecoveryKeyPath)
}
