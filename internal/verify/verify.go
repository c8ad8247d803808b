// Package verify rehearses a boot from the rendered files alone. It shares no
// logic with what made them, so that it can catch that out too.
package verify

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/parallel"
	"example.com/bootsmith/internal/profile"
	"example.com/bootsmith/internal/unpack"
)

// A Result is what a rehearsal found.
type Result struct {
	Configs, Handshakes int
	// Failures are in order, each as "NODE: what would fail".
	Failures []string
	// Notes are what is no failure, or could not be tried.
	Notes []string
}

type node struct {
	name string
	unpack.Machine
}

type rehearsal struct {
	dir      string
	manifest output.Manifest
	at       time.Time
	// These are kept, as all others talk to them.
	controlPlanes, members []node

	mutex sync.Mutex
	Result
}

func (r *rehearsal) fail(name, format string, args ...any) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.Failures = append(r.Failures, name+": "+fmt.Sprintf(format, args...))
}

// Dir rehearses the configs in an output directory, as if all booted at the given time.
func Dir(dir string, manifest output.Manifest, at time.Time) Result {
	r := &rehearsal{dir: dir, manifest: manifest, at: at}
	r.Configs = len(manifest.Configs())
	// Twice, so that thousands of workers need not be held at once.
	r.eachConfig(func(n node, err error) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if err == nil && n.Has(cluster.RoleControlPlane) {
			r.controlPlanes = append(r.controlPlanes, n)
		}
		if err == nil && n.Has(cluster.RoleEtcd) {
			r.members = append(r.members, n)
		}
	})
	for _, nodes := range [][]node{r.controlPlanes, r.members} {
		slices.SortFunc(nodes, func(a, b node) int { return strings.Compare(a.name, b.name) })
	}
	others := map[string][]output.Entry{}
	for _, entry := range manifest.Files {
		others[entry.Node] = append(others[entry.Node], entry)
	}
	r.eachConfig(func(n node, err error) {
		r.checkFiles(n, others[n.name])
		if err != nil {
			r.fail(n.name, "its config is missing or cannot be decoded")
			return
		}
		r.checkDates(n)
		r.checkReferences(n)
		r.checkKeys(n)
		r.checkConnections(n)
	})
	r.addNotes()
	slices.Sort(r.Failures)
	r.Failures = slices.Compact(r.Failures)
	return r.Result
}

func (r *rehearsal) eachConfig(take func(node, error)) {
	configs := r.manifest.Configs()
	_ = parallel.Each(len(configs), func(i int) error { // none fails
		machine, err := unpack.ConfigFile(filepath.Join(r.dir, configs[i].Path))
		take(node{configs[i].Node, machine}, err)
		return nil
	})
}

// checkFiles holds a node's files to the manifest, and its user data to the platform and to its config.
func (r *rehearsal) checkFiles(n node, entries []output.Entry) {
	var configDigest string
	var userData []byte
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(r.dir, entry.Path))
		if err != nil {
			r.fail(n.name, "%s is missing", entry.Path)
			continue
		}
		digest := output.Digest(data)
		if digest != entry.Digest {
			r.fail(n.name, "%s is not as it was rendered", entry.Path)
		}
		switch path.Dir(entry.Path) {
		case output.NodesDir, output.PoolsDir:
			configDigest = strings.TrimPrefix(digest, "sha256:")
		case output.UserDataDir:
			userData = data
		}
	}
	if userData == nil {
		return
	}
	if limit := profile.Platforms()[r.manifest.Platform].UserDataLimit; limit > 0 && len(userData) > limit {
		r.fail(n.name, "its user data is %d bytes, and %s takes %d", len(userData), r.manifest.Platform, limit)
	}
	if inner, err := unpack.Config(userData); !strings.Contains(string(userData), configDigest) && (err != nil || !maps.Equal(inner.Files, n.Files)) {
		r.fail(n.name, "its user data neither holds its config nor points to it")
	}
}

func (r *rehearsal) checkDates(n node) {
	switch from, until := n.Time("VALID_FROM"), n.Time("VALID_UNTIL"); {
	case r.at.Before(from):
		r.fail(n.name, "its config is not valid until %s", date(from))
	case !r.at.Before(until):
		r.fail(n.name, "its config expired on %s", date(until))
	}
}

func (r *rehearsal) addNotes() {
	if len(r.controlPlanes) == 0 {
		r.Notes = append(r.Notes, "No control plane's config is here, so nothing was tried against an API server.")
	}
	for _, member := range r.members {
		if until := member.Time("FOUND_UNTIL"); !r.at.Before(until) {
			r.Notes = append(r.Notes, member.name+" can then only join a running cluster, so these configs would found none.")
			return
		}
	}
}

func date(t time.Time) string { return t.UTC().Format(time.DateOnly) }
