package export

import (
	"errors"
	"os"
	"path/filepath"

	"example.com/bootsmith/internal/base/safefile"
)

// A Tree maps slash-separated paths to the content of secret files.
type Tree map[string][]byte

// AssetsDir is the directory of a tree that holds kernels and OS images, as HOST/PATH.
const AssetsDir = "assets"

// nodeDirs hold per-node files. A file there that the new tree lacks belongs to a removed node.
var nodeDirs = []string{"groups", "profiles", "ignition", "ipxe", "configs", "nocloud", AssetsDir + "/nocloud"}

// Write writes the tree to a directory that is empty or holds an earlier export. Call CleanTree first, to check
// that the earlier export is this cluster's.
func (t Tree) Write(dir string) error {
	if err := safefile.CheckSecretDir(dir); err != nil {
		return err
	}
	if err := safefile.MakeSecretDir(dir); err != nil {
		return err
	}
	for name, data := range t {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := writeSecret(path, data); err != nil {
			return err
		}
	}
	files, err := nodeFiles(dir)
	for _, name := range files {
		if _, kept := t[name]; !kept {
			err = errors.Join(err, os.Remove(filepath.Join(dir, filepath.FromSlash(name))))
		}
	}
	return err
}

func writeSecret(path string, data []byte) error {
	staged, err := safefile.Stage(path, data, safefile.Secret, false)
	if err != nil {
		return err
	}
	return staged.Commit()
}
