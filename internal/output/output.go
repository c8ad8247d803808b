// Package output keeps the directory of rendered configs.
package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/safefile"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/render"
)

// The directory's parts.
const (
	NodesDir    = "nodes"
	PoolsDir    = "pools"
	UserDataDir = "user-data"
	PublishDir  = "publish"
	BootDir     = "boot"
	NetworkDir  = "network-config"
	// RestoreDir holds the snapshot for founders to fetch. The manifest leaves it out.
	RestoreDir   = "restore"
	ManifestFile = "manifest.json"
)

var subdirs = []string{NodesDir, PoolsDir, UserDataDir, PublishDir, BootDir, NetworkDir}

// A Dir is an output directory, which need not exist yet.
type Dir struct {
	path   string
	before Manifest
}

// Open checks that the directory is free, or holds output made with the CA
// that has this fingerprint. It writes nothing.
func Open(dir, ca string) (*Dir, error) {
	d := &Dir{path: dir}
	if err := safefile.CheckSecretDir(dir, slices.Concat(subdirs, []string{ManifestFile, RestoreDir})...); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(dir, ManifestFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if json.Unmarshal(data, &d.before) != nil {
		d.before = Manifest{} // it holds nothing that cannot be made again
	}
	if d.before.CA != "" && d.before.CA != ca {
		return nil, fmt.Errorf("%s holds configs of the cluster %q, whose CA is not in this state\n"+
			"  Restore that cluster's state, or choose another directory with -o. To give that cluster up, delete %[1]s", dir, d.before.Cluster)
	}
	return d, nil
}

// A Render is the result of one run.
type Render struct {
	Cluster *cluster.Cluster
	CA      string
	Configs map[string]render.Config // by node
	// Kept says whether to leave alone the files of a node that is not in Configs.
	Kept func(node string) bool
}

// Changes lists paths within the directory, in order.
type Changes struct{ Written, Removed []string }

// Write brings the directory up to date, and touches no file that already is.
// Files are all written out before any takes its name, so a full disk changes nothing.
func (d *Dir) Write(r Render) (changes Changes, err error) {
	after, contents := Manifest{Version: 1, Cluster: r.Cluster.Name, CA: r.CA, Platform: r.Cluster.Platform, APINames: topology.Of(r.Cluster).SharedAPINames()}, map[string][]byte{}
	for node, config := range r.Configs {
		for file, data := range filesOf(node, config) {
			contents[file] = data
			after.Files = append(after.Files, Entry{file, node, len(data), Digest(data)})
		}
	}
	for _, old := range d.before.Files {
		_, rendered := r.Configs[old.Node]
		switch {
		case contents[old.Path] != nil || !isOutput(old.Path):
		case !rendered && r.Kept(old.Node):
			after.Files = append(after.Files, old)
		default:
			changes.Removed = append(changes.Removed, old.Path)
		}
	}
	slices.SortFunc(after.Files, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	listing, err := json.MarshalIndent(after, "", "  ")
	if err != nil {
		return Changes{}, err
	}
	contents[ManifestFile] = append(listing, '\n')
	changes.Written, err = d.commit(contents, changes.Removed)
	return changes, err
}

// ConfigPath is where a whole config goes within the directory.
func ConfigPath(config render.Config) string {
	if config.Pool {
		return path.Join(PoolsDir, config.File)
	}
	return path.Join(NodesDir, config.File)
}

func filesOf(node string, config render.Config) map[string][]byte {
	files := map[string][]byte{ConfigPath(config): config.Data}
	for file, data := range map[string][]byte{
		path.Join(UserDataDir, node): config.UserData, path.Join(NetworkDir, node): config.NetworkConfig, path.Join(BootDir, node+".json"): config.Boot,
	} {
		if data != nil {
			files[file] = data
		}
	}
	if config.PublishAs != "" {
		files[path.Join(PublishDir, config.PublishAs)] = config.Data
	}
	return files
}

// Holds says whether a node's files in the directory are up to date.
func (d *Dir) Holds(node string, config render.Config) bool {
	for file, data := range filesOf(node, config) {
		if current, err := os.ReadFile(filepath.Join(d.path, file)); err != nil || !bytes.Equal(current, data) {
			return false
		}
	}
	return true
}

// isOutput guards against a manifest that names files elsewhere.
func isOutput(file string) bool {
	return filepath.IsLocal(file) && path.Clean(file) == file && slices.Contains(subdirs, path.Dir(file))
}

func (d *Dir) commit(contents map[string][]byte, stale []string) (written []string, err error) {
	if err := d.prepare(contents); err != nil {
		return nil, err
	}
	for file, data := range contents {
		if file != ManifestFile && !d.holds(file, data) {
			written = append(written, file)
		}
	}
	slices.Sort(written)
	order := written
	if !d.holds(ManifestFile, contents[ManifestFile]) {
		order = slices.Concat(written, []string{ManifestFile})
	}
	var staged []safefile.Staged
	defer func() {
		for _, file := range staged {
			file.Discard()
		}
	}()
	for _, file := range order {
		// Not durable: after a power cut, the next render finds and mends any of these.
		next, err := safefile.Stage(filepath.Join(d.path, file), contents[file], safefile.Secret, false)
		if err != nil {
			return nil, err
		}
		staged = append(staged, next)
	}
	for _, file := range stale {
		if err := os.Remove(filepath.Join(d.path, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	for ; len(staged) > 0; staged = staged[1:] {
		if err := staged[0].Commit(); err != nil {
			return nil, err
		}
	}
	return written, nil
}

// prepare makes the directories, and clears what a killed run left in them.
func (d *Dir) prepare(contents map[string][]byte) error {
	if err := safefile.MakeSecretDir(d.path); err != nil {
		return err
	}
	needed := map[string]bool{}
	for file := range contents {
		needed[path.Dir(file)] = true
	}
	for _, dir := range subdirs {
		full := filepath.Join(d.path, dir)
		if needed[dir] {
			if err := os.MkdirAll(full, 0o700); err != nil {
				return err
			}
		}
		if err := safefile.RemoveStaged(full); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dir) holds(file string, data []byte) bool {
	full := filepath.Join(d.path, file)
	info, err := os.Lstat(full)
	if err != nil || info.Size() != int64(len(data)) || runtime.GOOS != "windows" && info.Mode() != safefile.Secret {
		return false
	}
	current, err := os.ReadFile(full)
	return err == nil && bytes.Equal(current, data)
}
