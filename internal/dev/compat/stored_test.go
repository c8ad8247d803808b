package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// Each directory was written by a release, and is never changed. A new format or release gets a new directory.
// Release 974a24e wrote format-3-with-armings.
func TestFrozenStatesOpenAndRenderWithTheSameKeys(t *testing.T) {
	t.Setenv("BOOTSMITH_IDENTITY", "testdata/identity.txt")
	soonAfter := time.Date(2027, 1, 3, 0, 0, 0, 0, time.UTC)
	for name, frozen := range map[string]struct {
		generations map[string]int
		etcdTag     string // "" for the tag that kubeadm names
	}{
		"format-1":              {generations: map[string]int{"cp1": 1, "w1": 2}},
		"format-1-with-output":  {generations: map[string]int{"cp1": 1, "w1": 2}},
		"format-2-encrypted":    {generations: map[string]int{"cp1": 1, "w1": 2, "general": 1}},
		"format-3":              {generations: map[string]int{"cp1": 1, "w1": 2}},
		"format-3-with-armings": {generations: map[string]int{"cp1": 1, "w1": 2, "w2": 1, "general": 1}, etcdTag: "v3.6.12"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
		c, err := cluster.Load(filepath.Join(dir, "cluster.yaml"))
		require.NoError(t, err, name)
		for round := range 2 { // the second time, as this release has saved it
			state, err := pki.Open(filepath.Join(dir, "state"), c)
			require.NoError(t, err, name)
			stored, err := state.Credentials(c.Nodes[0])
			require.NoError(t, err)
			reissued, err := state.Update(c, soonAfter)
			require.NoError(t, err)
			updated, err := state.Credentials(c.Nodes[0])
			require.NoError(t, err)

			// The one change: an API server's certificate gains the internal name, which older nodes may dial.
			if c.Endpoint.Host != "" && round == 0 {
				assert.Equal(t, []string{"cp1: reissued apiserver, as its names or lifetime changed"}, reissued)
				for _, file := range []string{"apiserver.crt", "apiserver.key"} {
					stored.Files[file] = updated.Files[file]
				}
				stored.NotBefore = updated.NotBefore
			} else {
				assert.Empty(t, reissued)
			}
			assert.Equal(t, frozen.etcdTag, lifecycle.Of(state).EtcdTag(c), "etcd keeps its tag")
			assert.True(t, assert.ObjectsAreEqual(stored, updated), "the control plane keeps every key")
			assert.Equal(t, c.Lock.CA, state.Fingerprint())
			assert.Equal(t, frozen.generations, lifecycle.Of(state).Generations())
			assert.True(t, lifecycle.Of(state).Running() && lifecycle.Of(state).FoundingDeadline().After(soonAfter))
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

// copyFrozen copies a frozen directory. It returns a function that runs a
// command there and returns the exit status and all that it printed.
func copyFrozen(t *testing.T, name string) (dir string, run func(args ...string) (int, string)) {
	t.Setenv("BOOTSMITH_IDENTITY", "testdata/identity.txt")
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	// bootsmith knows its own directory by this file, which under its real name would hide the directory from Git.
	if err := os.Rename(filepath.Join(dir, "out", "gitignore"), filepath.Join(dir, "out", ".gitignore")); err != nil {
		require.ErrorIs(t, err, os.ErrNotExist)
	}
	return dir, func(args ...string) (int, string) {
		var stdout, stderr strings.Builder
		args = append(args, "-f", filepath.Join(dir, "cluster.yaml"))
		status := cli.Run(t.Context(), cli.Environment{Stdout: &stdout, Stderr: &stderr}, args)
		return status, stdout.String() + stderr.String()
	}
}

func TestReleasedStatesGainTheGuardOnFixedSettings(t *testing.T) {
	// With no output, the pod CIDRs are known only from the first render on.
	for name, knownAtOnce := range map[string][]string{
		"format-1-with-output": {"pods", "nodeMask", "services", "dnsDomain", "cni"},
		"format-1":             {"services", "dnsDomain", "cni"},
		"format-2-encrypted":   {"services", "dnsDomain", "cni"},
	} {
		dir, run := copyFrozen(t, name)
		file := filepath.Join(dir, "cluster.yaml")
		released := Read(t, file)
		c, err := cluster.Load(file)
		require.NoError(t, err)
		edits := map[string]string{"pods": "[10.32.0.0/16]", "nodeMask": "25", "services": "[10.112.0.0/16]", "dnsDomain": "prod.local", "cni": "none"}
		refused := func(key string) {
			values := map[string]string{"cni": c.Network.CNI, key: edits[key]}
			text := regexp.MustCompile(`(?m)^network:.*\n`).ReplaceAllString(released, "") + "network:\n"
			for key, value := range values {
				text += "  " + key + ": " + value + "\n"
			}
			require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
			status, said := run("render")
			assert.Equal(t, 1, status, "%s: %s", name, key)
			assert.Contains(t, said, "network."+key+" cannot change on a running cluster", name)
		}
		for _, key := range knownAtOnce {
			refused(key)
		}
		require.NoError(t, os.WriteFile(file, []byte(released), 0o644))
		status, said := run("render")
		require.Zero(t, status, said)
		for key := range edits {
			refused(key)
		}
	}
}

func TestReleasedOutputShowsThatAStateIsStale(t *testing.T) {
	dir, run := copyFrozen(t, "format-1-with-output")
	state := filepath.Join(dir, "state", "state.json")
	require.NoError(t, os.Rename(state+".previous", state))
	for _, command := range []string{"render", "diff"} {
		status, said := run(command)
		assert.Equal(t, 1, status)
		assert.Contains(t, said, "it would hand out retired configs of w1")
	}
}

func TestReleasedEncryptedStateGainsTheOtherGuards(t *testing.T) {
	dir, run := copyFrozen(t, "format-2-encrypted")
	file, state := filepath.Join(dir, "cluster.yaml"), filepath.Join(dir, "state", "state.json.age")
	released, releasedState := Read(t, file), Read(t, state)
	stranger, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, regexp.MustCompile(`age1\w+`).ReplaceAll([]byte(released), []byte(stranger.Recipient().String())), 0o644))
	_, said := run("render")
	assert.Contains(t, said, "you could not open it afterwards")

	require.NoError(t, os.WriteFile(file, []byte(released), 0o644))
	status, said := run("replace", "w1", "--offline")
	require.Zero(t, status, said)
	require.NoError(t, os.WriteFile(state, []byte(releasedState), 0o600))
	_, said = run("render")
	assert.Contains(t, said, "the state is older than")
}

func TestAFrozenRotationKeepsBothSetsOfKeys(t *testing.T) {
	dir, run := copyFrozen(t, "format-3-rotating")
	status, said := run("render")
	require.Zero(t, status, said)
	files := Decode(t, []byte(Read(t, filepath.Join(dir, "out", "nodes", "cp1.ign")))).Files
	for _, name := range []string{"ca.crt", "etcd/ca.crt", "front-proxy-ca.crt", "sa.pub", "apiserver.crt"} {
		assert.Equal(t, 2, strings.Count(files["/etc/kubernetes/pki/"+name].Content, "-----BEGIN"), name)
	}
	assert.Equal(t, 2, strings.Count(files["/etc/kubernetes/pki/encryption.yaml"].Content, "name: key-"))

	c, err := cluster.Load(filepath.Join(dir, "cluster.yaml"))
	require.NoError(t, err)
	state, err := pki.Open(filepath.Join(dir, "state"), c)
	require.NoError(t, err)
	assert.Equal(t, lifecycle.Issue, lifecycle.Of(state).History.Rotation.Pass)
	assert.Empty(t, lifecycle.Of(state).Keyring().ReadSecretsWith([]string{"key1"}), "the oldest backups still open")
	assert.Len(t, lifecycle.Of(state).Keyring().PoolKeys("general"), 2)
}

func TestFrozenArmingsHoldBeforeAndAfterARender(t *testing.T) {
	_, run := copyFrozen(t, "format-3-with-armings")
	checkArmings := func() {
		status, said := run("arm")
		require.Zero(t, status, said)
		assert.Regexp(t, `(?m)^cp1 .* no `, said)
		assert.Regexp(t, `(?m)^w1 .* until 2126-12-09 `, said)
		assert.Regexp(t, `(?m)^w2 .* permanently `, said)
	}
	checkArmings()
	status, said := run("render")
	require.Zero(t, status, said)
	checkArmings()
}

func TestFrozenOutputCanBeExplainedAndCompared(t *testing.T) {
	_, run := copyFrozen(t, "format-3-with-armings")
	status, said := run("explain", "w1")
	require.Zero(t, status, said)
	assert.Contains(t, said, "Config 2 of w1")
	assert.Contains(t, said, "It formats /dev/sdb as xfs")

	status, said = run("diff", "--json")
	require.Zero(t, status, said)
	assert.Contains(t, said, `"verdict"`)
	assert.NotRegexp(t, `"verdict": *"(new|removed|retired|changed|unknown)"`, said)
}
