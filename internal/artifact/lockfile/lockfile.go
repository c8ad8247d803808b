// Package lockfile writes cluster.lock, and finds the digests that go in it.
package lockfile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/base/strictyaml"
)

// Save writes the lock with these files' digests added, and says whether that changed the file.
// It keeps the pins that the lock has, as nodes may still run those versions.
func Save(before, after cluster.Lock, files []download.File) (changed bool, err error) {
	after.Downloads = slices.Clone(after.Downloads)
	for i, pin := range after.Downloads {
		after.Downloads[i] = pin.WithoutToken()
	}
	for _, file := range files {
		if !slices.Contains(after.Downloads, file.Pin) {
			after.Downloads = append(after.Downloads, file.Pin)
		}
	}
	text := encode(after)
	if text == encode(before) {
		return false, nil
	}
	return true, safefile.Write(safefile.Resolve(after.Path), []byte(text), 0o644)
}

// encode gives each node and pin a line of its own, so that Git can merge two people's changes.
func encode(lock cluster.Lock) string {
	version := 1
	if lock.EtcdCA != "" || lock.KeyEpoch > 0 || len(lock.Generations)+len(lock.EtcdTags) > 0 || slices.ContainsFunc(lock.Downloads, func(p cluster.Pin) bool { return p.Location != "" }) {
		version = 2
	}
	if lock.LastApply > 0 || len(lock.Images) > 0 {
		version = 3
	}
	var text strings.Builder
	fmt.Fprintf(&text, "# Written by bootsmith. It holds no secret: keep it in Git with cluster.yaml.\nversion: %d\n", version)
	for _, field := range [][2]string{{"ca", lock.CA}, {"firstCA", lock.FirstCA}, {"etcdCA", lock.EtcdCA}, {"etcdCABeforeRestore", lock.EtcdCABeforeRestore}} {
		if field[1] != "" {
			fmt.Fprintf(&text, "%s: %q\n", field[0], field[1])
		}
	}
	if lock.KeyEpoch > 0 {
		fmt.Fprintf(&text, "keyEpoch: %d\n", lock.KeyEpoch)
	}
	if lock.LastApply > 0 {
		fmt.Fprintf(&text, "lastApply: %d # in a merge conflict, keep the higher number\n", lock.LastApply)
	}
	if len(lock.Generations) > 0 {
		text.WriteString("generations: # in a merge conflict, keep each node's higher number\n")
	}
	for _, node := range slices.Sorted(maps.Keys(lock.Generations)) {
		fmt.Fprintf(&text, "  %q: %d\n", node, lock.Generations[node])
	}
	if len(lock.EtcdTags) > 0 {
		text.WriteString("etcdTags: # by Kubernetes version; versions.etcd in cluster.yaml overrides them\n")
	}
	for _, version := range slices.Sorted(maps.Keys(lock.EtcdTags)) {
		fmt.Fprintf(&text, "  %q: %q\n", version, strings.ToLower(lock.EtcdTags[version]))
	}
	text.WriteString("downloads:\n")
	for _, pin := range slices.SortedStableFunc(slices.Values(lock.Downloads), download.Compare) {
		fmt.Fprintf(&text, "  - {artifact: %q, version: %q, arch: %q, digest: %q", pin.Artifact, pin.Version, pin.Arch, pin.Digest)
		if pin.Location != "" {
			fmt.Fprintf(&text, ", location: %q", pin.Location)
		}
		text.WriteString("}\n")
	}
	if len(lock.Images) > 0 {
		text.WriteString("images: # nodes take no other content for these tags\n")
	}
	byName := func(a, b cluster.ImagePin) int { return strings.Compare(a.Image, b.Image) }
	for _, pin := range slices.SortedFunc(slices.Values(lock.Images), byName) {
		fmt.Fprintf(&text, "  - {image: %q, digest: %q, size: %d, mediaType: %q}\n", pin.Image, pin.Digest, pin.Size, pin.MediaType)
	}
	return text.String()
}

// Read returns the lock file's current content, which may be newer than what cluster.Load read. The lock is
// empty if there is no file.
func Read(path string) (cluster.Lock, error) {
	lock := cluster.Lock{Path: path}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return lock, nil
	} else if err != nil {
		return lock, err
	}
	document, finding := strictyaml.Parse(data)
	if finding != nil {
		return lock, fmt.Errorf("%s:%d: %s\n  %s", path, finding.Line, finding.Message, finding.Fix)
	}
	if findings, _ := document.Decode(strictyaml.Reflect(&lock, "json", nil), &lock); len(findings) > 0 {
		return lock, fmt.Errorf("%s:%d: %s\n  %s", path, findings[0].Line, findings[0].Message, findings[0].Fix)
	}
	for _, fingerprint := range []*string{&lock.CA, &lock.FirstCA, &lock.EtcdCA, &lock.EtcdCABeforeRestore} {
		*fingerprint = strings.ToLower(*fingerprint)
	}
	return lock, nil
}
