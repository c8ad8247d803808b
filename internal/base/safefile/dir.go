package safefile

import (
	"fmt"
	"os"
	"path/filepath"
)

// A StagedDir is a new, secret directory that is filled under a temporary name. One rename then puts all its files in place.
type StagedDir struct{ temporary, path string }

// StagedDirFor names the temporary directory for path, and creates nothing.
func StagedDirFor(path string) StagedDir { return StagedDir{StagedName(path), path} }

// Create makes the temporary directory, which must not exist.
func (d StagedDir) Create() error { return os.Mkdir(d.temporary, 0o700) }

// Write adds a secret file, and does not sync it.
func (d StagedDir) Write(name string, data []byte) error {
	if err := os.WriteFile(filepath.Join(d.temporary, name), data, Secret); err != nil {
		return fmt.Errorf("writing %s: %w", filepath.Join(d.path, name), err)
	}
	return nil
}

func (d StagedDir) Commit() error { return os.Rename(d.temporary, d.path) }

// Discard removes a directory that was not committed, if there is one.
func (d StagedDir) Discard() error { return os.RemoveAll(d.temporary) }
