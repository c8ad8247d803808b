package snapshot

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
)

// snapshotOfConfigMaps writes one revision for each NAMESPACE/NAME and value.
func snapshotOfConfigMaps(t *testing.T, writes [][2]string) string {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "member", "snap"), 0o700))
	db, err := bolt.Open(filepath.Join(dir, "member", "snap", "db"), 0o600, &bolt.Options{NoFreelistSync: true})
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket([]byte("meta"))
		require.NoError(t, err)
		revisions, err := tx.CreateBucket([]byte("key"))
		for i, write := range writes {
			revision := append(binary.BigEndian.AppendUint64(nil, uint64(i+1)), make([]byte, 9)...)
			pair := protowire.AppendString([]byte{1<<3 | 2}, configMaps+write[0])
			require.NoError(t, revisions.Put(revision, protowire.AppendString(append(pair, 5<<3|2), write[1])))
		}
		return err
	}))
	require.NoError(t, db.Close())
	file, err := os.Create(filepath.Join(dir, "snapshot"))
	require.NoError(t, err)
	require.NoError(t, CopyDataDir(t.Context(), file, dir))
	require.NoError(t, file.Close())
	return file.Name()
}

func TestOnlyOutdatedPodCAsAreDropped(t *testing.T) {
	path := snapshotOfConfigMaps(t, [][2]string{
		{"behind/kube-root-ca.crt", "old"},
		{"rotated/kube-root-ca.crt", "old"},
		{"rotated/kube-root-ca.crt", "old new"},
		{"abandoned/kube-root-ca.crt", "old new"},
		{"abandoned/kube-root-ca.crt", "old"},
		{"default/own-kube-root-ca.crt", "old"},
	})
	objectsAfterDrop := func(ca string) int {
		require.NoError(t, DropOutdatedPodCAs(path, ca))
		summary, err := Read(path)
		require.NoError(t, err)
		return summary.Objects
	}
	assert.Equal(t, 4, objectsAfterDrop("old\n"))
	assert.Equal(t, 2, objectsAfterDrop("new\n"))
	assert.Equal(t, 1, objectsAfterDrop(""))
}
