package output

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// A Manifest is written last, so it never lists a file that is not there yet.
type Manifest struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	CA      string `json:"ca"`
	// What the files are held to, by those who have nothing else.
	Platform string   `json:"platform"`
	APINames []string `json:"apiNames"`
	Files    []Entry  `json:"files"`
}

// An Entry is one file of a node or a pool.
type Entry struct {
	Path   string `json:"path"`
	Node   string `json:"node"`
	Size   int    `json:"size"`
	Digest string `json:"digest"`
}

// ReadManifest leaves out any entry that is not a file of the directory's own.
func ReadManifest(dir string) (m Manifest, err error) {
	file := filepath.Join(dir, ManifestFile)
	data, err := os.ReadFile(file)
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("%s is damaged: %w\n  Run `bootsmith render`", file, err)
	}
	m.Files = slices.DeleteFunc(m.Files, func(e Entry) bool { return !isOutput(e.Path) })
	return m, nil
}

// In lists the files in some parts of the directory.
func (m Manifest) In(parts ...string) []Entry {
	return slices.DeleteFunc(slices.Clone(m.Files), func(e Entry) bool { return !slices.Contains(parts, path.Dir(e.Path)) })
}

// Configs lists the whole configs, of nodes and of pools.
func (m Manifest) Configs() []Entry { return m.In(NodesDir, PoolsDir) }

// Listed gives the paths of the files that the manifest has in one part of the directory.
func Listed(dir, part string) (paths []string, err error) {
	m, err := ReadManifest(dir)
	for _, file := range m.In(part) {
		paths = append(paths, filepath.Join(dir, file.Path))
	}
	return paths, err
}
