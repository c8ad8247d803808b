// Package output manages the directory of rendered configs.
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
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/render"
)

// These are the names within the output directory.
const (
	NodesDir    = "nodes"
	PoolsDir    = "pools"
	UserDataDir = "user-data"
	PublishDir  = "publish"
	BootDir     = "boot"
	NetworkDir  = "network-config"
	// RestoreDir holds the snapshot that the founding members download. The manifest does not list it.
	RestoreDir   = "restore"
	ManifestFile = "manifest.json"
)

var subdirs = []string{NodesDir, PoolsDir, UserDataDir, PublishDir, BootDir, NetworkDir}

// A Dir is an output directory, which need not exist yet.
type Dir struct {
	path   string
	before Manifest
}

// Open checks that the directory is unused, or holds output made with the CA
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
		d.before = Manifest{} // the next render rebuilds a damaged manifest
	}
	if d.before.CA != "" && d.before.CA != ca {
		return nil, fmt.Errorf("%s holds configs of the cluster %q, whose CA is not in this state\n"+
			"  Restore that cluster's state, or choose another directory with -o. To abandon that cluster, delete %[1]s", dir, d.before.Cluster)
	}
	d.before.Files = slices.DeleteFunc(d.before.Files, func(e Entry) bool { return !isOutput(e.Path) })
	d.before.InferGenerations(dir)
	return d, nil
}

// Manifest returns the manifest as of the last commit. It is empty if there was none.
func (d *Dir) Manifest() Manifest { return d.before }

// SnapshotName returns the file name of a restore's snapshot in RestoreDir.
func SnapshotName(sha256 string) string { return fmt.Sprintf("etcd-%.16s.db", sha256) }

// IsSnapshotName reports whether a file name has the form that SnapshotName returns.
var IsSnapshotName = regexp.MustCompile(`^etcd-[0-9a-f]{16}\.db$`).MatchString

// ConfigPath returns the path of a complete config within the directory.
func ConfigPath(config render.Config) string {
	if config.Pool {
		return path.Join(PoolsDir, config.File)
	}
	return path.Join(NodesDir, config.File)
}

// IsPublished reports whether a config belongs in PublishDir.
func IsPublished(config render.Config) bool { return config.PublishAs != "" && !config.Withdrawn }

func filesOf(node string, config render.Config) map[string][]byte {
	files := map[string][]byte{ConfigPath(config): config.Data}
	for file, data := range map[string][]byte{
		path.Join(UserDataDir, node): config.UserData, path.Join(NetworkDir, node): config.NetworkConfig, path.Join(BootDir, node+".json"): config.Boot,
	} {
		if data != nil {
			files[file] = data
		}
	}
	if IsPublished(config) {
		files[path.Join(PublishDir, config.PublishAs)] = config.Data
	}
	return files
}

// DeliveryDigest returns the digest of the files that deliver a config: the
// network-config, the pointer and the boot settings. It returns "" if there are none.
func DeliveryDigest(config render.Config) string {
	beside := slices.Concat(config.NetworkConfig, config.Boot)
	if config.PublishAs != "" {
		beside = append(beside, config.UserData...)
	}
	if len(beside) == 0 {
		return ""
	}
	return Digest(beside)
}

// Holds reports whether a node's files in the directory are up to date.
func (d *Dir) Holds(node string, config render.Config) bool {
	for file, data := range filesOf(node, config) {
		if !d.holds(file, data, false) {
			return false
		}
	}
	return true
}

// isOutput reports whether a path is inside a known subdirectory. It guards against a manifest that names files elsewhere.
func isOutput(file string) bool {
	return filepath.IsLocal(file) && path.Clean(file) == file && slices.Contains(subdirs, path.Dir(file))
}

// ReadConfig reads a node's files from dir. It returns nil if any is missing or was edited after the render.
func ReadConfig(dir string, files []Entry) (*render.Config, error) {
	var config render.Config
	parts := map[string]*[]byte{
		NodesDir: &config.Data, PoolsDir: &config.Data,
		UserDataDir: &config.UserData, NetworkDir: &config.NetworkConfig, BootDir: &config.Boot,
	}
	var publishAs string
	for _, file := range files {
		part := parts[path.Dir(file.Path)]
		if part == nil {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, file.Path))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if Digest(data) != file.Digest {
			return nil, nil
		}
		*part = data
		if part == &config.Data {
			publishAs = strings.TrimPrefix(file.Digest, "sha256:") + path.Ext(file.Path)
		}
	}
	if config.Data == nil {
		return nil, nil
	}
	// The user data tells, because a withdrawn config is not in PublishDir.
	if bytes.Contains(config.UserData, []byte(publishAs)) {
		config.PublishAs = publishAs
	}
	return &config, nil
}
