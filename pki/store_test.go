package pki_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/pki"
)

func saved(t *testing.T) (c *cluster.Cluster, state *pki.State, dir, file string) {
	state, dir = &pki.State{}, filepath.Join(t.TempDir(), "state")
	c, _ = update(t, state, Pair, today)
	require.NoError(t, state.Save(dir))
	return c, state, dir, filepath.Join(dir, "state.json")
}

func TestStateOpensAsItWasSaved(t *testing.T) {
	c, state, dir, file := saved(t)
	first := Read(t, file)
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(first, "\n", "\r\n")), 0o600))
	opened, err := pki.Open(dir, c)
	require.NoError(t, err)
	assert.Equal(t, files(t, state, c.Nodes[0]), files(t, opened, c.Nodes[0]))
	assert.Equal(t, lifecycle.Of(state).FoundingDeadline(), lifecycle.Of(opened).FoundingDeadline())
}

func TestSaveKeepsThePreviousCopyAndSkipsWhatIsUnchanged(t *testing.T) {
	_, state, dir, file := saved(t)
	first := Read(t, file)
	update(t, state, Pair, today.AddDate(0, 0, 1))
	require.NoError(t, state.Save(dir))
	assert.NoFileExists(t, file+".previous")

	update(t, state, Pair+"  - {name: w2}", today)
	require.NoError(t, state.Save(dir))
	assert.Equal(t, first, Read(t, file+".previous"))
	assert.Contains(t, Read(t, file), `"w2"`)
}

func TestSaveRefusesToOverwriteAnotherWriter(t *testing.T) {
	c, state, dir, file := saved(t)
	other, err := pki.Open(dir, c)
	require.NoError(t, err)
	update(t, other, Pair+"  - {name: theirs}", today)
	require.NoError(t, other.Save(dir))

	update(t, state, Pair+"  - {name: mine}", today)
	assert.ErrorContains(t, state.Save(dir), "another bootsmith changed")
	var fresh pki.State
	update(t, &fresh, Pair, today)
	assert.ErrorContains(t, fresh.Save(dir), "another bootsmith changed")
	assert.Contains(t, Read(t, file), `"theirs"`)
}

func TestOpenRefusesDamagedMissingOrForeignState(t *testing.T) {
	rewrite := func(edit func(string) string) func(*testing.T, *cluster.Cluster, string) {
		return func(t *testing.T, _ *cluster.Cluster, file string) {
			require.NoError(t, os.WriteFile(file, []byte(edit(Read(t, file))), 0o600))
		}
	}
	for name, test := range map[string]struct {
		harm func(t *testing.T, c *cluster.Cluster, file string)
		want string
	}{
		"empty":     {rewrite(func(string) string { return "" }), "damaged"},
		"cut short": {rewrite(func(s string) string { return s[:len(s)/2] }), "damaged"},
		"edited":    {rewrite(func(s string) string { return strings.Replace(s, `"generation": 1`, `"generation": 7`, 1) }), "damaged"},
		"newer":     {rewrite(func(s string) string { return strings.Replace(s, `"version": 4`, `"version": 5`, 1) }), "newer bootsmith"},
		"another CA": {func(_ *testing.T, c *cluster.Cluster, _ string) {
			c.Lock.CA = "sha256:" + strings.Repeat("0", 64)
		}, "another cluster's state"},
		"another name": {func(_ *testing.T, c *cluster.Cluster, _ string) { c.Name = "other" }, `state of the cluster "test"`},
		"lost": {func(t *testing.T, c *cluster.Cluster, file string) {
			c.Lock.CA = "sha256:" + strings.Repeat("0", 64)
			require.NoError(t, os.RemoveAll(filepath.Dir(file)))
		}, "there is no state"},
		"only the previous copy": {func(t *testing.T, _ *cluster.Cluster, file string) {
			require.NoError(t, os.Rename(file, file+".previous"))
		}, "is missing"},
		"unreadable": {func(t *testing.T, _ *cluster.Cluster, file string) {
			require.NoError(t, os.Remove(file))
			require.NoError(t, os.Mkdir(file, 0o700))
		}, "cannot read"},
		"dangling link": {func(t *testing.T, _ *cluster.Cluster, file string) {
			require.NoError(t, os.Remove(file))
			require.NoError(t, os.Symlink("unmounted", file))
		}, "broken symbolic link"},
	} {
		t.Run(name, func(t *testing.T) {
			c, _, dir, file := saved(t)
			test.harm(t, c, file)
			_, err := pki.Open(dir, c)
			require.ErrorContains(t, err, test.want)
			assert.NotContains(t, err.Error(), "KEY")
		})
	}
}

func TestOpenAndSaveRefuseASecondCA(t *testing.T) {
	c, _, dir, _ := saved(t)
	require.NoError(t, os.RemoveAll(dir))
	reloaded, err := cluster.Load(filepath.Join(filepath.Dir(c.Lock.Path), "cluster.yaml"))
	require.NoError(t, err)
	for _, c := range []*cluster.Cluster{c, reloaded} {
		_, err = pki.Open(dir, c)
		assert.ErrorContains(t, err, "names this cluster's CA, but there is no state")

		var fresh pki.State
		_, err = fresh.Update(c, today)
		require.NoError(t, err)
		assert.ErrorContains(t, fresh.Save(dir), "these are another cluster's keys")
		assert.NoDirExists(t, dir)
	}
}
