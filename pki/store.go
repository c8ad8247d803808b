package pki

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/gofrs/flock"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/lockfile"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/lifecycle"
)

const (
	stateFile     = "state.json"
	encryptedFile = stateFile + ".age"
	lockFile      = ".lock"
	// These suffixes mark copies of the state: from before the last change, from before a restore, and from just after each restore.
	previousSuffix      = ".previous"
	beforeRestoreSuffix = ".before-restore"
	restoreSuffix       = ".restore-"
)

// restoreCopies says which copies of the state a restore needs. They keep
// every etcd CA in some file, whichever state is later put back.
type restoreCopies struct {
	// undo is false while an earlier restore is unconfirmed, because the copy from before that restore still matches the live cluster.
	undo, result bool
}

var conflictMarker = regexp.MustCompile(`(?m)^<{7} `)

// readStored reads the state file. It prefers the encrypted file, because an unencrypted one next to it is older.
func readStored(dir string) (path string, stored []byte, err error) {
	path = filepath.Join(dir, encryptedFile)
	if _, err := os.Lstat(path); err != nil {
		path = filepath.Join(dir, stateFile)
	}
	stored, err = os.ReadFile(path)
	return path, stored, err
}

// Open reads the cluster's state from dir, and writes nothing. The State is
// empty only if nothing shows that the cluster ever had one. For an encrypted
// state, the variable BOOTSMITH_IDENTITY must name a recipient's key file.
func Open(dir string, c *cluster.Cluster) (*State, error) {
	path, stored, err := readStored(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err := checkAbsent(path, c); err != nil {
			return nil, err
		}
		return &State{lockPath: c.Lock.Path}, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	if bytes.Contains(stored, []byte("<<<<<<< ")) && conflictMarker.Match(stored) {
		return nil, fmt.Errorf("%s has a Git merge conflict, and two states cannot be merged\n"+
			"  Keep one side unchanged, with `git checkout --ours -- %[1]s` or --theirs; after a restore, keep the side that ran the restore.\n"+
			"  Then run `bootsmith render --catch-up`, which learns from cluster.lock which configs the other side retired", path)
	}
	s, plain := &State{stored: stored, encrypted: filepath.Base(path) == encryptedFile}, stored
	if s.useSettings(c); s.encrypted {
		if plain, err = decrypt(path, stored, c); err != nil {
			return nil, err
		}
	}
	if err := s.decode(path, plain); err != nil {
		return nil, err
	}
	if !s.belongsWith(c.Lock) {
		return nil, fmt.Errorf("%s is another cluster's state: its CA is %s, but %s names %s\n  Point --state at this cluster's state, or restore that state from a backup",
			path, s.Fingerprint(), c.Lock.Path, c.Lock.CA)
	}
	if s.clusterName != c.Name {
		return nil, cluster.Problems{c.ProblemAt(
			fmt.Sprintf("%s is the state of the cluster %q, not of %q", path, s.clusterName, c.Name),
			"A cluster cannot be renamed. Change the name back, or start the new cluster in a separate directory.", "name")}
	}
	return s, nil
}

// belongsWith reports whether cluster.lock is this cluster's. If the lock is from a later rotation, the state
// cannot know its CA; Update then refuses the state as stale.
func (s *State) belongsWith(lock cluster.Lock) bool {
	isLocked := func(text string) bool {
		ca, err := parseCertificate(text)
		return err == nil && lifecycle.Fingerprint(ca) == lock.CA
	}
	known := lock.CA == s.life().ID() || slices.ContainsFunc(s.keys.ClusterCAs(), isLocked)
	// A restore may have replaced an expired CA.
	known = known || lock.FirstCA != "" && s.life().GivesUpRestore(lifecycle.LockWatermark(lock))
	return lock.CA == "" || lifecycle.LockedID(lock) == s.life().ID() && (known || lock.KeyEpoch > s.life().History.Epoch)
}

func checkAbsent(path string, c *cluster.Cluster) error {
	dir := filepath.Dir(path)
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s is a broken symbolic link\n  Restore the file that it points to", path)
	}
	for _, name := range []string{encryptedFile, stateFile} {
		if _, err := os.Lstat(filepath.Join(dir, name+previousSuffix)); err == nil {
			return fmt.Errorf("%s is missing\n  Restore it from a backup, or copy %s to that name", filepath.Join(dir, name), name+previousSuffix)
		}
	}
	// An earlier Save by this program may have written the lock since c was loaded.
	lock, err := lockfile.Read(c.Lock.Path)
	if err != nil {
		return err
	}
	if cmp.Or(c.Lock.CA, lock.CA) != "" {
		return fmt.Errorf("%s names this cluster's CA, but there is no state in %s\n"+
			"  Restore the state from a backup, or point --state at it: new keys would not work with the existing cluster.\n"+
			"  With no backup, `bootsmith recover` rebuilds it from a control plane's config or files.\n"+
			"  To start an unrelated cluster, delete the ca line from cluster.lock, and delete the old output directory", c.Lock.Path, dir)
	}
	return safefile.CheckSecretDir(dir, stateFile)
}

// Save writes the state to dir atomically, unless nothing has changed. The file is encrypted if the cluster
// has recipients. Save then records the CA in cluster.lock, if that file's directory is writable.
//
// It fails, and writes nothing, if the state's file is no longer the one that was read, or if cluster.lock names another CA.
func (s *State) Save(dir string) error {
	if s.keys == nil {
		return errEmpty
	}
	before, err := lockfile.Read(s.lockPath)
	if err != nil {
		return err
	}
	if !s.belongsWith(before) {
		return fmt.Errorf("these are another cluster's keys: their CA is %s, but %s names %s\n  Use this cluster's own state, or give the other cluster a separate directory",
			s.Fingerprint(), before.Path, before.CA)
	}
	if err := s.saveFile(dir); err != nil || s.lockPath == "" {
		return err
	}
	if _, err := lockfile.Save(before, s.life().Lock(before), nil); !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		return err
	}
	return nil
}

func (s *State) saveFile(dir string) (err error) {
	header, encode, err := s.encode()
	if err != nil || header.equal(s.saved) && !s.needsEncrypting(dir) {
		return err
	}
	if err := s.checkRecipientChange(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(safefile.Secret))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("locking the state: %w", err)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	path, current, err := readStored(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !bytes.Equal(current, s.stored) {
		return fmt.Errorf("another bootsmith changed %s while this command ran, so nothing was written\n  Run the command again", path)
	}
	if err := safefile.MakeSecretDir(dir); err != nil {
		return err
	}
	// A file that was decrypted by hand still names its recipients.
	if !header.equal(s.saved) || len(s.recipients) > 0 && filepath.Base(path) != encryptedFile {
		if err := s.commit(path, encode); err != nil {
			return err
		}
		s.saved = header
	}
	return s.finishEncrypting(dir)
}

// commit writes the new state file, and the copies of the old one that was read from path.
func (s *State) commit(path string, encode func() ([]byte, error)) error {
	data, err := encode()
	if err != nil {
		return err
	}
	target, before := path, s.stored
	if len(s.recipients) > 0 {
		target = filepath.Join(filepath.Dir(path), encryptedFile)
		if data, err = s.encrypt(data); err != nil {
			return err
		}
	} else if filepath.Base(path) == encryptedFile {
		return errors.New("the state is encrypted, and cluster.yaml has no secrets.recipients")
	}
	if target != path {
		before = nil // finishEncrypting keeps it
	}
	for _, file := range []struct {
		wanted bool
		path   string
		data   []byte
	}{
		{before != nil, target + previousSuffix, before},
		// Beside the file that was read, so that finishEncrypting encrypts a plain one.
		{s.keys.restored.undo, path + beforeRestoreSuffix, s.stored},
		{s.keys.restored.result, target + restoreSuffix + s.life().RestoreID(), data},
		{true, safefile.Resolve(target), data},
	} {
		if file.wanted {
			if err := safefile.Write(file.path, file.data, safefile.Secret); err != nil {
				return err
			}
		}
	}
	s.stored, s.encrypted, s.keys.restored = data, len(s.recipients) > 0, restoreCopies{}
	return nil
}
