// Package safefile writes files so that a crash or a full disk leaves either
// the old content or the new. Callers hold a lock on the directory.
package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Secret is the mode of files that hold keys.
const Secret fs.FileMode = 0o600

// A Staged file is written out, but not yet under its name.
type Staged struct{ temporary, path string }

// The name of a staged file is fixed, so that the next run clears what a killed one left.
const stagedSuffix = ".staged"

// Stage writes data beside path. If durable, it waits for the disk.
func Stage(path string, data []byte, mode fs.FileMode, durable bool) (Staged, error) {
	staged := Staged{filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+stagedSuffix), path}
	staged.Discard()
	file, err := os.OpenFile(staged.temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return Staged{}, err
	}
	if _, err = file.Write(data); err == nil && durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		staged.Discard()
		return Staged{}, fmt.Errorf("writing %s: %w", path, err)
	}
	return staged, nil
}

// Commit gives the file its name.
func (s Staged) Commit() error { return os.Rename(s.temporary, s.path) }

// Discard removes a file that was not committed.
func (s Staged) Discard() { _ = os.Remove(s.temporary) }

// RemoveStaged clears a directory, if it exists, of files that were never committed.
func RemoveStaged(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, ".") && strings.HasSuffix(name, stagedSuffix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// Write replaces a file, and returns once that would survive a power cut.
func Write(path string, data []byte, mode fs.FileMode) error {
	staged, err := Stage(path, data, mode, true)
	if err != nil {
		return err
	}
	if err := staged.Commit(); err != nil {
		staged.Discard()
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

const ignoreAll = "# bootsmith keeps secrets here.\n*\n"

// CheckSecretDir refuses a directory that is in use for something else, which
// MakeSecretDir would lock others out of and hide from Git. own lists the
// names that bootsmith writes there.
func CheckSecretDir(path string, own ...string) error {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if marker, err := os.ReadFile(filepath.Join(path, ".gitignore")); err == nil && string(marker) == ignoreAll {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && name != "lost+found" && !slices.Contains(own, name) {
			return fmt.Errorf("%s holds other files, such as %q\n  Give bootsmith a directory of its own", path, name)
		}
	}
	return nil
}

// MakeSecretDir makes a directory that only its owner can read and that Git ignores.
func MakeSecretDir(path string) error {
	if err := errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, 0o700)); err != nil {
		return err
	}
	ignore := filepath.Join(path, ".gitignore")
	if _, err := os.Stat(ignore); err == nil {
		return nil
	}
	return errors.Join(Write(ignore, []byte(ignoreAll), Secret), syncDir(filepath.Dir(path)))
}
