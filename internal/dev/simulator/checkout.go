package simulator

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/base/agefile"
)

// A commit is what operators share through Git.
type commit struct {
	spec spec
	// files has cluster.lock and the state.
	files files
	// applySeen is the number of the last apply that went into it.
	applySeen int
	// rank is higher for a newer copy, once they are compared.
	rank []int
}

// files has the content of files, by their paths in a checkout.
type files map[string]string

// An operator has a checkout of their own.
type operator struct {
	name, dir string
	spec      spec
	// undo has cluster.yaml as it was before each edit.
	undo []spec
	// base is the index of the commit that the checkout has last pulled or pushed.
	base      int
	applySeen int
	// busy means that a command runs in the checkout.
	busy bool
}

const (
	lockFile = "cluster.lock"
	stateDir = "state"
	outDir   = "out"
)

func (o *operator) path(name ...string) string { return filepath.Join(o.dir, filepath.Join(name...)) }

// read returns the named files, and all files in the named directories.
func (w *world) read(o *operator, names ...string) files {
	found := files{}
	for _, name := range names {
		// A command that runs beside this may rename a file, and the name may not exist at all.
		_ = fs.WalkDir(os.DirFS(o.dir), name, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				content, _ := os.ReadFile(o.path(path))
				found[path] = string(content)
			}
			return nil
		})
	}
	return found
}

// write replaces the named files and directories.
func (w *world) write(o *operator, content files, names ...string) {
	for _, name := range names {
		require.NoError(w.t, os.RemoveAll(o.path(name)))
		for path, text := range content {
			if path == name || strings.HasPrefix(path, name+"/") {
				require.NoError(w.t, os.MkdirAll(filepath.Dir(o.path(path)), 0o700))
				require.NoError(w.t, os.WriteFile(o.path(path), []byte(text), 0o600))
			}
		}
	}
}

func (w *world) setSpec(o *operator, s spec) {
	o.spec = s
	require.NoError(w.t, os.WriteFile(o.path("cluster.yaml"), []byte(s.yaml()), 0o600))
}

func (w *world) commitOf(o *operator) commit {
	return commit{spec: o.spec.clone(), files: w.read(o, lockFile, stateDir), applySeen: o.applySeen}
}

func (w *world) checkOut(o *operator, c commit) {
	w.setSpec(o, c.spec.clone())
	w.write(o, c.files, lockFile, stateDir)
	o.undo, o.applySeen = nil, max(o.applySeen, c.applySeen)
}

// pull takes the newest commit. Git cannot merge two states, so whatever the operator has not pushed goes to a stash.
func (w *world) pull(o *operator) {
	if newest := len(w.commits) - 1; o.base != newest {
		w.stashes = append(w.stashes, w.commitOf(o))
		w.checkOut(o, w.commits[newest])
		o.base = newest
	}
}

// push is refused if the operator has not pulled.
func (w *world) push(o *operator) {
	mine, base := w.commitOf(o), w.commits[o.base]
	switch {
	case mine.spec.yaml() == base.spec.yaml() && maps.Equal(mine.files, base.files):
	case o.base != len(w.commits)-1:
		w.note("%s: git push, which is rejected", o.name)
	default:
		w.note("%s: git push", o.name)
		w.commits = append(w.commits, mine)
		o.base++
	}
}

// everyCopy lists each copy of the files that the team could still find. The checkouts are last.
func (w *world) everyCopy() []commit {
	copies := slices.Concat(w.stashes, w.commits)
	for _, o := range w.operators {
		copies = append(copies, w.commitOf(o))
	}
	return copies
}

// A storedState is what the checks read of a state file.
type storedState struct {
	Authorities map[string]struct{ Certificate string }
	Nodes       map[string]struct{ Generation int }
	KeyHistory  struct {
		Epoch    int
		Rotation *struct{}
	}
	Fixed    struct{ EtcdMembers []string }
	Founding struct {
		ClusterUID string
		Snapshot   *struct{}
	}
}

func (f files) stateName() string {
	if name := stateDir + "/state.json.age"; f[name] != "" {
		return name
	}
	return stateDir + "/state.json"
}

// state returns the zero storedState if the team's key does not open it.
func (f files) state() storedState {
	var stored struct{ State storedState }
	if plain, err := agefile.Reader(bytes.NewReader([]byte(f[f.stateName()]))); err == nil {
		_ = json.NewDecoder(plain).Decode(&stored) // the check of the keys finds a damaged one
	}
	return stored.State
}

func (w *world) stateOf(o *operator) storedState { return w.read(o, stateDir).state() }

// config returns nil if the checkout has none for this node or pool.
func (o *operator) config(name string) []byte {
	folder := "nodes"
	if name == poolName {
		folder = "pools"
	}
	paths, _ := filepath.Glob(o.path(outDir, folder, name+".*")) // the pattern is valid
	if len(paths) == 0 {
		return nil
	}
	config, _ := os.ReadFile(paths[0]) // nil if a render has just deleted it
	return config
}

func (f files) lockedGenerations() map[string]int {
	var lock struct{ Generations map[string]int }
	_ = yaml.Unmarshal([]byte(f[lockFile]), &lock) // there is none before the first render
	return lock.Generations
}
