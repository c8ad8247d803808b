package pki

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"example.com/bootsmith/internal/lifecycle"
)

const (
	// Earlier formats only lack some optional fields. Older releases would drop those, so every save writes this format.
	formatVersion = 4
	// Nobody reads a larger state, and indenting it would slow every render.
	maxIndentedBytes = 256 << 10
)

// A header lets every bootsmith release recognise a state file that is damaged or has a newer format.
type header struct {
	Version  int    `json:"version"`
	Checksum string `json:"checksum"`
	// Recipients is in the header so that changing the recipients makes Save rewrite the file.
	Recipients []string `json:"recipients,omitempty"`
}

func (h header) equal(other header) bool {
	return h.Version == other.Version && h.Checksum == other.Checksum && slices.Equal(h.Recipients, other.Recipients)
}

type envelope[T any] struct {
	header
	State T `json:"state"`
}

type contents struct {
	Cluster string `json:"cluster"`
	keyring
	lifecycle.Record
	Nodes map[string]storedNode `json:"nodes"`
}

type storedNode struct {
	lifecycle.Node
	Certificates map[string]keyPair `json:"certificates"`
}

func checksum(compactJSON []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(compactJSON)) }

// readHeader returns the header, and whether the checksum matches. The checksum
// ignores white space, so that a copy with other line endings still opens.
func readHeader(data []byte) (h header, whole bool) {
	var e envelope[json.RawMessage]
	if json.Unmarshal(data, &e) != nil || e.Version < 1 {
		return e.header, false
	}
	if checksum(e.State) == e.Checksum { // a large state is written compact
		return e.header, true
	}
	var compact bytes.Buffer
	return e.header, json.Compact(&compact, e.State) == nil && checksum(compact.Bytes()) == e.Checksum
}

// damaged returns the error for a damaged state. It replaces the decoders' own errors, which could quote a key.
func damaged(path string) error {
	return fmt.Errorf("%s is damaged\n  Restore it from a backup, or from %s in the same directory", path, filepath.Base(path)+previousSuffix)
}

func (s *State) decode(path string, data []byte) error {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var whole bool
	var checked sync.WaitGroup // each pass takes a while, for thousands of nodes
	checked.Go(func() { s.saved, whole = readHeader(data) })
	var stored contents
	err := json.Unmarshal(data, &envelope[*contents]{State: &stored})
	checked.Wait()
	switch {
	case s.saved.Version > formatVersion:
		return fmt.Errorf("%s has format %d, which only a newer bootsmith reads\n  Upgrade bootsmith", path, s.saved.Version)
	case !whole || err != nil || stored.Nodes == nil:
		return damaged(path)
	}
	stored.leaves, stored.Record.Nodes = make(map[string]map[string]keyPair, len(stored.Nodes)), make(map[string]lifecycle.Node, len(stored.Nodes))
	for name, node := range stored.Nodes {
		// In formats 1 and 2, a node without certificates is all that `remove` left.
		node.Removed = node.Removed || s.saved.Version < 3 && node.Certificates == nil
		stored.leaves[name], stored.Record.Nodes[name] = node.Certificates, node.Node
	}
	if s.fill(stored.Cluster, &stored.keyring, stored.Record) != nil {
		return damaged(path)
	}
	return nil
}

// encode returns the file's header, and a function that builds the file. Save calls that function only if the header has changed.
func (s *State) encode() (header, func() ([]byte, error), error) {
	nodes := make(map[string]storedNode, len(s.life().Nodes))
	for name, node := range s.life().Nodes {
		nodes[name] = storedNode{node, s.keys.leaves[name]}
	}
	stored := contents{s.clusterName, *s.keys, *s.life(), nodes}
	compact, err := json.Marshal(stored)
	file := envelope[contents]{header{formatVersion, checksum(compact), s.recipients}, stored}
	return file.header, func() ([]byte, error) {
		var data bytes.Buffer
		encoder := json.NewEncoder(&data)
		if len(compact) < maxIndentedBytes {
			encoder.SetIndent("", " ")
		}
		err := encoder.Encode(file)
		return data.Bytes(), err
	}, err
}
