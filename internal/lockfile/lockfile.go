// Package lockfile writes cluster.lock, and finds the digests that go in it.
package lockfile

import (
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/safefile"
)

// Save records the CA and the files' digests. It keeps the pins that the lock
// has, as nodes may still run those versions, and says whether anything was new.
func Save(lock cluster.Lock, ca string, files []download.File) (changed bool, err error) {
	pins := slices.Clone(lock.Downloads)
	for _, file := range files {
		if !slices.Contains(pins, file.Pin) {
			pins = append(pins, file.Pin)
		}
	}
	if ca == lock.CA && len(pins) == len(lock.Downloads) {
		return false, nil
	}
	slices.SortStableFunc(pins, download.Compare)
	var text strings.Builder
	text.WriteString("# Written by bootsmith. It holds no secret: keep it in Git with cluster.yaml.\nversion: 1\n")
	if ca != "" {
		fmt.Fprintf(&text, "ca: %q\n", ca)
	}
	text.WriteString("downloads:\n")
	for _, pin := range pins {
		fmt.Fprintf(&text, "  - {artifact: %q, version: %q, arch: %q, digest: %q}\n", pin.Artifact, pin.Version, pin.Arch, pin.Digest)
	}
	return true, safefile.Write(lock.Path, []byte(text.String()), 0o644)
}
