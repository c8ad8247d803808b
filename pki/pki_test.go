package pki_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/pki"
)

func TestRetiredFoundingMemberCanOnlyJoinUntilRefound(t *testing.T) {
	c, err := cluster.Load("../examples/ha-metal/cluster.yaml")
	require.NoError(t, err)
	var state pki.State
	now, founder := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), c.Nodes[0]
	update := func() pki.Credentials {
		_, err := state.Update(c, now)
		require.NoError(t, err)
		credentials, err := state.Credentials(founder)
		require.NoError(t, err)
		return credentials
	}
	assert.Equal(t, now.Add(c.Etcd.FoundingWindow), update().FoundUntil)

	lifecycle.Of(&state).MarkRunning()
	lifecycle.Of(&state).Retire(founder.Name)
	replaced := update()
	assert.True(t, lifecycle.Of(&state).Running())
	assert.Equal(t, 2, replaced.Generation)
	assert.Zero(t, replaced.FoundUntil)

	require.NoError(t, lifecycle.Of(&state).Refound(c, now))
	assert.False(t, lifecycle.Of(&state).Running())
	assert.Equal(t, now.Add(c.Etcd.FoundingWindow), update().FoundUntil)

	admin, err := state.Admin(c, now, time.Hour)
	require.NoError(t, err)
	assert.Equal(t, now.Add(time.Hour), admin.NotAfter)
}
