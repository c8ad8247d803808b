package keyring

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/safefile"
	"example.com/bootsmith/internal/seal"
)

func (s *State) sealTo(c *cluster.Cluster) {
	s.recipients = slices.Compact(slices.Sorted(slices.Values(c.Secrets.Recipients)))
}

func (s *State) seal(plain []byte) ([]byte, error) { return seal.Text(plain, s.recipients) }

func unseal(path string, stored []byte, c *cluster.Cluster) ([]byte, error) {
	if len(c.Secrets.Recipients) == 0 {
		return nil, cluster.Problems{c.ProblemAt(path+" is encrypted, but there are no secrets.recipients",
			"Put them back. To keep a plain state, decrypt that file to "+stateFile+" with `age -d`, and delete it.", "secrets", "recipients")}
	}
	// One that age itself has written again may not be text.
	if bytes.Contains(stored, []byte("-----END AGE")) {
		stored = []byte(seal.Tidy(stored))
	}
	reader, err := seal.Reader(bytes.NewReader(stored))
	if errors.Is(err, seal.ErrDamaged) {
		return nil, damaged(path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	plain, err := io.ReadAll(reader)
	if err != nil {
		return nil, damaged(path)
	}
	return plain, nil
}

// plainFiles lists what a plain state leaves, and where each goes once it is encrypted.
var plainFiles = [][2]string{
	{stateFile + restoreSuffix, sealedFile + restoreSuffix},
	{stateFile + previousSuffix, sealedFile + previousSuffix},
	{stateFile, sealedFile + previousSuffix},
}

func (s *State) needsSealing(dir string) bool {
	return len(s.recipients) > 0 && (!safefile.Shares(dir) || slices.ContainsFunc(plainFiles, func(names [2]string) bool {
		_, err := os.Lstat(filepath.Join(dir, names[0]))
		return err == nil
	}))
}

// finishSealing leaves no plain key in the folder, and then lets Git see the one file.
func (s *State) finishSealing(dir string) error {
	if !s.needsSealing(dir) {
		return nil
	}
	for _, names := range plainFiles {
		data, err := os.ReadFile(filepath.Join(dir, names[0]))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if data, err = s.seal(data); err != nil {
			return err
		}
		if err := safefile.Write(filepath.Join(dir, names[1]), data, safefile.Secret); err != nil {
			return err
		}
		if err := os.Remove(filepath.Join(dir, names[0])); err != nil {
			return err
		}
	}
	if err := safefile.RemoveStaged(dir); err != nil {
		return err
	}
	return safefile.Share(dir, sealedFile)
}
