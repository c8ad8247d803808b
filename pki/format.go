package pki

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
)

const formatVersion = 2

// An envelope lets every release tell a newer or a damaged file from its own.
type envelope struct {
	Version  int    `json:"version"`
	Checksum string `json:"checksum"`
	// Recipients is here so that a change to them is a change to the file.
	Recipients []string        `json:"recipients,omitempty"`
	State      json.RawMessage `json:"state"`
}

// checksum ignores white space, so that a copy with other line ends still opens.
func checksum(state json.RawMessage) (string, error) {
	var compact bytes.Buffer
	err := json.Compact(&compact, state)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(compact.Bytes())), err
}

// damaged stands in for the decoders' own errors, which could quote a key.
func damaged(path string) error {
	return fmt.Errorf("%s is damaged\n  Restore it from a backup, or from %s beside it", path, filepath.Base(path)+previousSuffix)
}

func (s *State) decode(path string) error {
	var e envelope
	if err := json.Unmarshal(bytes.TrimPrefix(s.plain, []byte("\ufeff")), &e); err != nil {
		return damaged(path)
	}
	newer := fmt.Errorf("%s has format %d, which only a newer bootsmith reads\n  Upgrade bootsmith", path, e.Version)
	if e.Version > formatVersion {
		return newer
	}
	if sum, err := checksum(e.State); err != nil || sum != e.Checksum || e.Version < 1 {
		return damaged(path)
	}
	if json.Unmarshal(e.State, &s.contents) != nil || s.Nodes == nil || s.loadIssuers() != nil {
		return damaged(path)
	}
	if e.Version > s.format() {
		return newer // it has something that this release passed over
	}
	return nil
}

// format is the oldest that holds the state, so that older releases read what they can.
func (s *State) format() int {
	if s.Adopted() || s.Founding.Snapshot != nil {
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
	data, err := json.MarshalIndent(envelope{s.format(), sum, s.recipients, state}, "", " ")
	return append(data, '\n'), err
}
