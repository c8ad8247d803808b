package snapshot

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
)

func TestShrinkDropsAlarmsAndFreePages(t *testing.T) {
	dir := t.TempDir()
	full, err := bolt.Open(filepath.Join(dir, "full"), 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, full.Update(func(tx *bolt.Tx) error {
		for name, size := range map[string]int{"key": 0, "meta": 0, "alarm": 1, "freed": 4 << 20} {
			bucket, err := tx.CreateBucket([]byte(name))
			require.NoError(t, err)
			if size > 0 {
				require.NoError(t, bucket.Put([]byte("a"), make([]byte, size)))
			}
		}
		return nil
	}))
	require.NoError(t, full.Update(func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte("freed")) }))
	var before Summary
	require.NoError(t, full.View(before.scan))
	require.NoError(t, full.Close())
	require.True(t, before.HasAlarm)
	require.Greater(t, before.Size, int64(4<<20))

	shrunk, err := os.Create(filepath.Join(dir, "shrunk"))
	require.NoError(t, err)
	require.NoError(t, Shrink(filepath.Join(dir, "full"), filepath.Join(dir, "scratch"), shrunk))
	require.NoError(t, shrunk.Close())
	after, err := Read(shrunk.Name())
	require.NoError(t, err)
	assert.False(t, after.HasAlarm)
	assert.Less(t, after.Size, int64(1<<20))
}
