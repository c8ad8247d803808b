package output

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"
	"sync"
)

// Digest is that of an Entry.
func Digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// A digester is Digest for configs, most of which begin as the last one did. It hashes that part once.
type digester struct {
	last []byte
	// after[i] has taken the first i+1 steps of last.
	after []hash.Cloner
}

const digestStep = 2048

var digesters = sync.Pool{New: func() any { return &digester{} }}

func (d *digester) digest(data []byte) string {
	shared := 0
	for shared < len(d.after) && bytes.HasPrefix(data[shared*digestStep:], d.last[shared*digestStep:][:digestStep]) {
		shared++
	}
	state, ok := sha256.New().(hash.Cloner)
	if d.last, d.after = data, d.after[:shared]; !ok {
		return Digest(data)
	} else if shared > 0 {
		state = clone(d.after[shared-1])
	}
	for data = data[shared*digestStep:]; len(data) >= digestStep; data = data[digestStep:] {
		state.Write(data[:digestStep])
		d.after = append(d.after, clone(state))
	}
	state.Write(data)
	return fmt.Sprintf("sha256:%x", state.Sum(nil))
}

func clone(state hash.Cloner) hash.Cloner {
	copied, _ := state.Clone() // SHA-256's never fails
	return copied
}
