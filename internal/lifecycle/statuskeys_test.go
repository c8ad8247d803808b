package lifecycle_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/pki"
)

func TestStatusKeysFollowTheConfigsThatMachinesMayHave(t *testing.T) {
	c, now := Load(t, Pair+"  - {name: e1, roles: [etcd], address: 10.0.0.31}\n"), time.Now()
	var state pki.State
	_, err := state.Update(c, now)
	require.NoError(t, err)
	life, worker, etcdHost := lifecycle.Of(&state), c.Nodes[1], c.Nodes[2]
	known := func() []string { return slices.Collect(life.StatusKeys(worker.Name)) }
	first, hosts := life.StatusKey(worker), life.StatusKey(etcdHost)
	assert.NotEqual(t, first, life.StatusKey(c.Nodes[0]))
	assert.Equal(t, first, known()[0])
	assert.Contains(t, known(), hosts, "a machine may have another node's config")

	life.Retire(worker.Name)
	second := life.StatusKey(worker)
	assert.NotEqual(t, first, second)
	assert.Contains(t, known(), first, "a revoked config must be able to say so")

	require.NoError(t, life.Keyring().GenerateStandby([]string{lifecycle.ClusterCA}, "1", "ECDSA-P256", now))
	require.NoError(t, life.Keyring().SwapStandby())
	rotated := life.StatusKey(worker)
	assert.NotEqual(t, second, rotated)
	assert.Subset(t, known(), []string{second, rotated})
	life.Keyring().ForgetStandby(lifecycle.ClusterCA)
	assert.NotContains(t, known(), second)
	assert.Equal(t, hosts, life.StatusKey(etcdHost), "that rotation does not reach such a host")

	require.NoError(t, life.Restore(c, lifecycle.Snapshot{}, nil, now, now.Add(time.Hour)))
	assert.Equal(t, rotated, life.StatusKey(worker), "a restore leaves workers alone")
}
