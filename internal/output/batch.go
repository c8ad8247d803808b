package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// A Batch updates the output directory, and leaves unchanged files alone. It stages every file on disk
// before it renames any into place, so a full disk changes nothing and no file stays in memory.
// A subdirectory that does not exist yet is staged whole, which saves a rename for each file.
type Batch struct {
	*Dir
	prepare func() error

	mutex   sync.Mutex
	entries []Entry
	written []string                       // every file that is staged, alone or in a new subdirectory
	staged  map[string]safefile.Staged     // the files that are staged alone
	dirs    map[string]*safefile.StagedDir // the subdirectories in use; nil for one that already exists
	isNew   bool                           // whether this batch created the output directory itself
}

// Changes lists the files that a commit wrote and removed, by their sorted paths within the directory.
type Changes struct{ Written, Removed []string }

// Begin starts a Batch, which must end with Discard.
func (d *Dir) Begin() *Batch {
	b := &Batch{Dir: d, staged: map[string]safefile.Staged{}, dirs: map[string]*safefile.StagedDir{}}
	b.prepare = sync.OnceValue(func() error {
		_, err := os.Lstat(d.path)
		b.isNew = errors.Is(err, fs.ErrNotExist)
		err = safefile.MakeSecretDir(d.path)
		for _, dir := range subdirs { // remove what a killed run left
			full := filepath.Join(d.path, dir)
			err = errors.Join(err, safefile.RemoveStaged(full), safefile.StagedDirFor(full).Discard())
		}
		return err
	})
	return b
}

// Add stages the files of a node's config, and returns the config's digest. It is safe for concurrent use.
func (b *Batch) Add(node string, generation int, config render.Config) (string, error) {
	digest := Digest(config.Data)
	for file, data := range filesOf(node, config) {
		entry := Entry{file, node, len(data), digest, generation}
		if !bytes.Equal(data, config.Data) {
			entry.Digest = Digest(data)
		}
		b.mutex.Lock()
		b.entries = append(b.entries, entry)
		b.mutex.Unlock()
		if err := b.stage(file, data); err != nil {
			return "", err
		}
	}
	return digest, nil
}

func (b *Batch) stage(file string, data []byte) error {
	if b.holds(file, data, true) {
		return nil
	}
	newDir, err := b.stageDir(path.Dir(file))
	if err != nil {
		return err
	}
	// The file is not synced: after a power cut, the next render finds and fixes any damaged file.
	var staged safefile.Staged
	if newDir != nil {
		err = newDir.Write(path.Base(file), data)
	} else {
		staged, err = safefile.Stage(filepath.Join(b.path, file), data, safefile.Secret, false)
	}
	if err != nil {
		return err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.written = append(b.written, file)
	if newDir == nil {
		b.staged[file] = staged
	}
	return nil
}

// stageDir returns the staged form of a subdirectory, or nil if the subdirectory already exists.
func (b *Batch) stageDir(dir string) (*safefile.StagedDir, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if err := b.prepare(); err != nil {
		return nil, err
	}
	if staged, known := b.dirs[dir]; known {
		return staged, nil
	}
	var staged *safefile.StagedDir
	full := filepath.Join(b.path, dir)
	_, err := os.Lstat(full)
	if errors.Is(err, fs.ErrNotExist) {
		staged = new(safefile.StagedDirFor(full))
		err = staged.Create()
	}
	if err == nil {
		b.dirs[dir] = staged
	}
	return staged, err
}

// Scratch writes a secret file that lasts until Discard, and returns its path.
func (b *Batch) Scratch(name string, write func(io.Writer) error) (string, error) {
	if err := b.prepare(); err != nil {
		return "", err
	}
	staged, err := safefile.StageStream(filepath.Join(b.path, name), safefile.Secret, true, write)
	if err == nil {
		b.staged[name] = staged
	}
	return staged.Temporary(), err
}

// Discard leaves the directory as it was, unless the batch was committed.
func (b *Batch) Discard() {
	for _, file := range b.staged {
		file.Discard()
	}
	for _, dir := range b.dirs {
		if dir != nil {
			_ = dir.Discard() // the next batch tries again
		}
	}
	if left, _ := os.ReadDir(b.path); b.isNew && len(left) == 1 {
		_ = os.RemoveAll(b.path) // only its .gitignore
	}
}

// Commit renames the staged files into place. kept says whether to keep an existing file of a node that is not in the batch.
func (b *Batch) Commit(c *cluster.Cluster, state *pki.State, kept func(Entry) bool) (changes Changes, err error) {
	changes.Written = slices.Compact(slices.Sorted(slices.Values(b.written)))
	after := Manifest{Version: 1, Cluster: c.Name, CA: lifecycle.Of(state).ID(), Platform: c.Platform, APINames: topology.Of(c).SharedAPINames(), Watermark: lifecycle.Of(state).Watermark()}
	after.Files, changes.Removed = b.merge(kept)
	listing, err := json.MarshalIndent(after, "", "  ")
	if err == nil {
		err = b.prepare()
	}
	if err == nil {
		err = b.stage(ManifestFile, append(listing, '\n'))
	}
	if err != nil {
		return Changes{}, err
	}
	for _, file := range changes.Removed {
		if err := os.Remove(filepath.Join(b.path, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Changes{}, err
		}
	}
	for _, file := range append(slices.Clip(changes.Written), ManifestFile) {
		if err := b.commitFile(file); err != nil {
			return Changes{}, err
		}
	}
	b.before = after
	return changes, nil
}

// commitFile renames a file into place, or the new subdirectory that holds it. It does nothing if neither is staged.
func (b *Batch) commitFile(file string) error {
	if dir := b.dirs[path.Dir(file)]; dir != nil {
		if err := dir.Commit(); err != nil {
			return err
		}
		b.dirs[path.Dir(file)] = nil
	} else if staged, ok := b.staged[file]; ok {
		if err := staged.Commit(); err != nil {
			return err
		}
		delete(b.staged, file)
	}
	return nil
}

// merge returns the files of the new manifest, and the paths from the old manifest that must be deleted.
func (b *Batch) merge(kept func(Entry) bool) (files []Entry, stale []string) {
	paths, nodes := map[string]bool{}, map[string]bool{}
	for _, entry := range b.entries {
		paths[entry.Path], nodes[entry.Node] = true, true
	}
	files = b.entries
	for _, old := range b.before.Files {
		switch {
		case paths[old.Path]:
		case !nodes[old.Node] && kept(old):
			files = append(files, old)
		default:
			stale = append(stale, old.Path)
		}
	}
	slices.SortFunc(files, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return files, stale
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// holds reports whether a file has this content and, if private is set, whether only its owner can read it.
func (d *Dir) holds(name string, data []byte, private bool) bool {
	full := filepath.Join(d.path, name)
	info, err := os.Lstat(full)
	if err != nil || info.Size() != int64(len(data)) || private && runtime.GOOS != "windows" && info.Mode() != safefile.Secret {
		return false
	}
	file, err := os.Open(full)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for part := range slices.Chunk(data, len(buffer)) {
		if _, err := io.ReadFull(file, buffer[:len(part)]); err != nil || !bytes.Equal(buffer[:len(part)], part) {
			return false
		}
	}
	return true
}
