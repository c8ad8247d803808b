package promises

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// Each folder was written by a release, and is never changed. A new format gets a new folder.
func TestFrozenFoldersOpenWholeAndRender(t *testing.T) {
	t.Setenv("BOOTSMITH_IDENTITY", "testdata/identity.txt")
	soonAfter := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, generations := range map[string]map[string]int{
		"format-1":           {"cp1": 1, "w1": 2},
		"format-2-encrypted": {"cp1": 1, "w1": 2, "general": 1},
	} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
		c, err := cluster.Load(filepath.Join(dir, "cluster.yaml"))
		require.NoError(t, err, name)
		for range 2 { // the second time, as this release has saved it
			state, err := pki.Open(filepath.Join(dir, "state"), c)
			require.NoError(t, err, name)
			stored, err := state.Credentials(c.Nodes[0])
			require.NoError(t, err)
			reissued, err := state.Update(c, soonAfter)
			require.NoError(t, err)
			updated, err := state.Credentials(c.Nodes[0])
			require.NoError(t, err)

			assert.Empty(t, reissued)
			assert.True(t, assert.ObjectsAreEqual(stored, updated), "the control plane keeps every key")
			assert.Equal(t, c.Lock.CA, state.Fingerprint())
			assert.Equal(t, generations, state.Generations())
			assert.True(t, state.Running() && state.FoundingDeadline().After(soonAfter))
			renderer, err := render.New(c, state)
			require.NoError(t, err)
			for _, node := range c.Configured() {
				_, err := renderer.Node(node)
				assert.NoError(t, err)
			}
			require.NoError(t, state.Save(filepath.Join(dir, "state")))
		}
	}
}
