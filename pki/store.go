package pki

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/safefile"
)

const (
	formatVersion = 2
	stateFile     = "state.json"
	previousFile  = "state.json.previous"
	lockFile      = ".lock"
)

// An envelope lets every release tell a newer or a damaged file from its own.
type envelope struct {
	Version  int             `json:"version"`
	Checksum string          `json:"checksum"`
	State    json.RawMessage `json:"state"`
}

// checksum ignores white space, so that a copy with other line ends still opens.
func checksum(state json.RawMessage) (string, error) {
	var compact bytes.Buffer
	err := json.Compact(&compact, state)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(compact.Bytes())), err
}

// Open reads the cluster's state from dir, and writes nothing. The State is
// empty only if nothing shows that the cluster ever had one.
func Open(dir string, c *cluster.Cluster) (*State, error) {
	path := filepath.Join(dir, stateFile)
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return openAbsent(dir, c)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	s := &State{stored: stored}
	if err := s.decode(path); err != nil {
		return nil, err
	}
	if c.Lock.CA != "" && c.Lock.CA != s.Fingerprint() {
		return nil, fmt.Errorf("%s is another cluster's state: its CA is %s, but %s names %s\n  Point --state at this cluster's own, or restore it from a backup",
			path, s.Fingerprint(), c.Lock.Path, c.Lock.CA)
	}
	if s.Cluster != c.Name {
		return nil, cluster.Problems{c.ProblemAt(
			fmt.Sprintf("%s is the state of the cluster %q, not of %q", path, s.Cluster, c.Name),
			"A cluster keeps its name. Change it back, or start the new cluster in a folder of its own.", "name")}
	}
	return s, nil
}

func openAbsent(dir string, c *cluster.Cluster) (*State, error) {
	path := filepath.Join(dir, stateFile)
	if _, err := os.Lstat(path); err == nil {
		return nil, fmt.Errorf("%s is a link to nothing\n  Restore the file that it points to", path)
	}
	if _, err := os.Lstat(filepath.Join(dir, previousFile)); err == nil {
		return nil, fmt.Errorf("%s is missing\n  Restore it from a backup, or copy %s to that name", path, previousFile)
	}
	if c.Lock.CA != "" {
		return nil, fmt.Errorf("%s names this cluster's CA, but there is no state in %s\n"+
			"  Restore the state from a backup, or point --state at it: new keys would not fit the cluster.\n"+
			"  With no backup, `bootsmith recover` rebuilds it from a control plane's config or files.\n"+
			"  To start an unrelated cluster, delete the ca line from the lock, and the old output", c.Lock.Path, dir)
	}
	return &State{}, safefile.CheckSecretDir(dir, stateFile)
}

func (s *State) decode(path string) error {
	// The decoder's own errors could quote a key.
	damaged := fmt.Errorf("%s is damaged\n  Restore it from a backup, or from %s beside it", path, previousFile)
	var e envelope
	if err := json.Unmarshal(bytes.TrimPrefix(s.stored, []byte("\ufeff")), &e); err != nil {
		return damaged
	}
	newer := fmt.Errorf("%s has format %d, which only a newer bootsmith reads\n  Upgrade bootsmith", path, e.Version)
	if e.Version > formatVersion {
		return newer
	}
	if sum, err := checksum(e.State); err != nil || sum != e.Checksum || e.Version < 1 {
		return damaged
	}
	if json.Unmarshal(e.State, &s.contents) != nil || s.Nodes == nil || s.loadIssuers() != nil {
		return damaged
	}
	if e.Version > s.format() {
		return newer // it has something that this release passed over
	}
	return nil
}

// format is the oldest that holds the state, so that older releases read what they can.
func (s *State) format() int {
	if s.Adopted() {
		return 2
	}
	for _, node := range s.Nodes {
		if node.Spared > 0 {
			return 2
		}
	}
	return 1
}

func (s *State) encode() ([]byte, error) {
	state, err := json.Marshal(s.contents)
	if err != nil {
		return nil, err
	}
	sum, err := checksum(state)
	if err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(envelope{s.format(), sum, state}, "", " ")
	return append(data, '\n'), err
}

// Save commits the state to dir in one step, unless nothing has changed. It
// fails, and writes nothing, if the file there is no longer the one that was read.
func (s *State) Save(dir string) (err error) {
	if s.issuers == nil {
		return errors.New("the state is empty; it needs an Update")
	}
	data, err := s.encode()
	if err != nil || bytes.Equal(data, s.stored) {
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

	path := filepath.Join(dir, stateFile)
	current, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !bytes.Equal(current, s.stored) {
		return fmt.Errorf("another bootsmith changed %s meanwhile, so nothing was written\n  Run the command again", path)
	}
	if err := safefile.MakeSecretDir(dir); err != nil {
		return err
	}
	if current != nil {
		if err := safefile.Write(filepath.Join(dir, previousFile), current, safefile.Secret); err != nil {
			return err
		}
	}
	if err := safefile.Write(path, data, safefile.Secret); err != nil {
		return err
	}
	s.stored = data
	return nil
}
