// Package safefile writes files so that a crash or a full disk leaves either
// the old content or the new. Callers hold a lock on the directory.
package safefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Secret is the mode of files that hold keys.
const Secret fs.FileMode = 0o600

// A Staged file has been written under a temporary name, and is not yet renamed into place.
type Staged struct{ temporary, path string }

// The temporary name is fixed, so that the next run removes any file that a killed run left behind.
const stagedSuffix = ".staged"

// StagedName returns the path that a file has until it is committed.
func StagedName(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+stagedSuffix)
}

// Stage writes data to a temporary file next to path. If durable is set, it syncs the file to disk.
func Stage(path string, data []byte, mode fs.FileMode, durable bool) (Staged, error) {
	return StageStream(path, mode, durable, func(file io.Writer) error {
		_, err := file.Write(data)
		return err
	})
}

// StageStream is like Stage, for content that is too large to hold in memory.
func StageStream(path string, mode fs.FileMode, durable bool, write func(io.Writer) error) (Staged, error) {
	return StageFile(path, mode, durable, func(file *os.File) error { return write(file) })
}

// StageFile is like StageStream, for content that is not written in order.
func StageFile(path string, mode fs.FileMode, durable bool, write func(*os.File) error) (Staged, error) {
	staged := Staged{StagedName(path), path}
	staged.Discard()
	file, err := os.OpenFile(staged.temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return Staged{}, err
	}
	if err = write(file); err == nil && durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		staged.Discard()
		return Staged{}, fmt.Errorf("writing %s: %w", path, err)
	}
	return staged, nil
}

// Temporary returns the file's path until it is committed.
func (s Staged) Temporary() string { return s.temporary }

func (s Staged) Commit() error { return os.Rename(s.temporary, s.path) }

func (s Staged) Discard() { _ = os.Remove(s.temporary) }

// StagedIn lists the files in a directory that were never committed.
func StagedIn(dir string) (paths []string) {
	names, _ := fs.Glob(os.DirFS(dir), ".*"+stagedSuffix) // a directory that cannot be read has none
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// IsStaged reports whether the path is one that a staged file would have.
func IsStaged(path string) bool {
	return path == StagedName(filepath.Join(filepath.Dir(path), FinalName(path)))
}

// FinalName returns the name that a staged file would have had once committed.
func FinalName(staged string) string {
	return strings.TrimSuffix(strings.TrimPrefix(filepath.Base(staged), "."), stagedSuffix)
}

// RemoveStaged removes the uncommitted files in a directory. The directory need not exist.
func RemoveStaged(dir string) (err error) {
	for _, path := range StagedIn(dir) {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

func IsLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// Resolve returns the target of a symbolic link, so that Write replaces the target and not the link. It returns
// any other path unchanged.
func Resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil && IsLink(path) {
		return target
	}
	return path
}

// Write replaces a file atomically, and syncs it to disk.
func Write(path string, data []byte, mode fs.FileMode) error {
	staged, err := Stage(path, data, mode, true)
	if err != nil {
		return err
	}
	return staged.CommitDurably()
}

// CommitDurably is like Commit, and also syncs the directory so that the rename survives a power cut.
func (s Staged) CommitDurably() error {
	if err := s.Commit(); err != nil {
		s.Discard()
		return err
	}
	return syncDir(filepath.Dir(s.path))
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

func unixLines(data []byte) string { return strings.ReplaceAll(string(data), "\r\n", "\n") }

// Shares reports whether dir has a .gitignore other than the default, because Share or the user has changed it.
func Shares(dir string) bool {
	marker, err := os.ReadFile(filepath.Join(dir, ".gitignore"))
	return err == nil && unixLines(marker) != ignoreAll
}

// Share exempts one file from the .gitignore of a secret directory.
func Share(dir, name string) error {
	if Shares(dir) {
		return nil
	}
	return Write(filepath.Join(dir, ".gitignore"), []byte(ignoreAll+"!.gitignore\n!"+name+"\n"), Secret)
}

// CheckSecretDir returns an error if the directory is used for something else, because MakeSecretDir would make
// it private and hide it from Git. own lists the names that bootsmith writes there.
func CheckSecretDir(path string, own ...string) error {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if marker, err := os.ReadFile(filepath.Join(path, ".gitignore")); err == nil && strings.HasPrefix(unixLines(marker), ignoreAll) {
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
