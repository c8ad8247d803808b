package pki

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/safefile"
)

func (s *State) encrypt(plain []byte) ([]byte, error) { return agefile.Text(plain, s.recipients) }

func decrypt(path string, stored []byte, c *cluster.Cluster) ([]byte, error) {
	if len(c.Secrets.Recipients) == 0 {
		return nil, cluster.Problems{c.ProblemAt(path+" is encrypted, but there are no secrets.recipients",
			"Put the recipients back. To keep the state unencrypted, decrypt that file to "+stateFile+" with `age -d`, and delete the encrypted file.", "secrets", "recipients")}
	}
	plain, err := agefile.Decrypt(stored)
	if errors.Is(err, agefile.ErrDamaged) {
		return nil, damaged(path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	return plain, nil
}

// Recipients lists the public keys to which the stored state is encrypted.
func (s *State) Recipients() []string {
	if !s.encrypted {
		return nil
	}
	return slices.Clone(s.saved.Recipients)
}

// checkRecipientChange refuses a change of recipients after which the operator could not open the state in dir.
func (s *State) checkRecipientChange(dir string) error {
	if s.stored == nil || agefile.Same(s.Recipients(), s.recipients) {
		return nil
	}
	if err := agefile.CheckOwnKey(s.recipients); err != nil {
		return fmt.Errorf("the state was not encrypted to secrets.recipients, as you could not open it afterwards: %w\n"+
			"  List your own public key in secrets.recipients, and set %s to the path of your private key. To remove your own key, have another recipient do it", err, agefile.IdentityVariable)
	}
	if plain := filepath.Join(dir, stateFile); !s.encrypted && safefile.IsLink(plain) {
		return fmt.Errorf("%s is a symbolic link, so encrypting the state would leave the unencrypted file behind\n  Replace the link with that file, or point --state at the file's directory", plain)
	}
	return nil
}

// plainFiles lists the unencrypted state files in dir, each with the name that it gets once it is encrypted.
func plainFiles(dir string) (moves [][2]string) {
	copies, _ := fs.Glob(os.DirFS(dir), stateFile+restoreSuffix+"*") // fails only on a bad pattern
	for _, name := range append(copies, stateFile+beforeRestoreSuffix, stateFile+previousSuffix, stateFile) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			moves = append(moves, [2]string{name, encryptedFile + cmp.Or(strings.TrimPrefix(name, stateFile), previousSuffix)})
		}
	}
	return moves
}

func (s *State) needsEncrypting(dir string) bool {
	return len(s.recipients) > 0 && (!safefile.Shares(dir) || len(plainFiles(dir)) > 0)
}

// finishEncrypting encrypts every unencrypted state file in dir, and then lets Git track the encrypted state.
func (s *State) finishEncrypting(dir string) error {
	if !s.needsEncrypting(dir) {
		return nil
	}
	for _, names := range plainFiles(dir) {
		data, err := os.ReadFile(filepath.Join(dir, names[0]))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if data, err = s.encrypt(data); err != nil {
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
	return safefile.Share(dir, encryptedFile)
}
