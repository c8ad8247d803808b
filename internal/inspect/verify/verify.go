// Package verify simulates a boot from the rendered files alone. It shares no logic with the renderer, so that
// it can also catch the renderer's bugs.
package verify

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/spec/profile"
)

type Result struct {
	Configs int
	// Handshakes counts the TLS handshakes that were run. Equivalent workers share one handshake.
	Handshakes int
	// Failures are in order, each as "NODE: what would fail".
	Failures []string
	// Notes describe what could not be checked, and findings that are not failures.
	Notes []string
}

type node struct {
	name string
	unpack.Machine
	// keyPairs holds the pairs that checkKeyPairs has parsed, by their names. It may be nil.
	keyPairs map[string]tls.Certificate
}

type verifier struct {
	dir      string
	manifest output.Manifest
	at       time.Time
	// Every node connects to the control planes or to the etcd members.
	controlPlanes, members []node

	// These hold what was parsed from a file, by the file's text, because most files are the same on every node.
	caPools      cache.Cache[*x509.CertPool]
	enrolServers cache.Cache[*url.URL]
	namedUnits   cache.Cache[[]string]

	mutex    sync.Mutex
	outcomes map[handshakeKey]func() *rejection
	Result
}

func (r *verifier) fail(name, format string, args ...any) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.Failures = append(r.Failures, name+": "+fmt.Sprintf(format, args...))
}

// Dir verifies the configs in an output directory, as if every node booted at the given time.
func Dir(dir string, manifest output.Manifest, at time.Time) Result {
	r := &verifier{dir: dir, manifest: manifest, at: at, outcomes: map[handshakeKey]func() *rejection{}}
	r.Configs = len(manifest.Configs())
	nodes := r.checkConfigs()
	for _, n := range nodes {
		if n.Has(cluster.RoleControlPlane) {
			r.controlPlanes = append(r.controlPlanes, n)
		}
		if n.Has(cluster.RoleEtcd) {
			r.members = append(r.members, n)
		}
	}
	for _, nodes := range [][]node{r.controlPlanes, r.members} {
		slices.SortFunc(nodes, func(a, b node) int { return strings.Compare(a.name, b.name) })
	}
	_ = parallel.Each(len(nodes), func(i int) error { // none fails
		n := nodes[i] // a copy, so that the parsed keys are not kept
		n.keyPairs = r.checkKeyPairs(n)
		r.checkSharedSecrets(n)
		r.checkConnections(n)
		return nil
	})
	r.addNotes()
	slices.Sort(r.Failures)
	r.Failures = slices.Compact(r.Failures)
	return r.Result
}

// checkConfigs decodes each config, and runs the checks that need only that config. It returns the nodes that it could decode.
func (r *verifier) checkConfigs() []node {
	files := map[string][]output.Entry{}
	for _, entry := range r.manifest.Files {
		files[entry.Node] = append(files[entry.Node], entry)
	}
	configs := r.manifest.Configs()
	nodes := make([]node, len(configs))
	_ = parallel.Each(len(configs), func(i int) error { // none fails
		machine, err := unpack.ConfigFile(filepath.Join(r.dir, configs[i].Path))
		n := node{name: configs[i].Node, Machine: machine}
		r.checkFiles(n, files[n.name])
		if err != nil {
			r.fail(n.name, "its config is missing or cannot be decoded")
			return nil //nolint:nilerr // it is reported
		}
		r.checkDates(n)
		r.checkReferences(n)
		nodes[i] = n.credentialsOnly()
		return nil
	})
	return slices.DeleteFunc(nodes, func(n node) bool { return n.Files == nil })
}

// credentialsOnly keeps what the checks of keys and connections read, so that thousands of nodes fit in memory.
func (n node) credentialsOnly() node {
	kept := unpack.Files{}
	for file, text := range n.Files {
		if strings.HasPrefix(file, kube.PKIDir) || file == unpack.NodeEnv || file == kubeadm.EnrolKubeconfig || file == kubeVIPManifest {
			kept[file] = text
		}
	}
	return node{name: n.name, Machine: unpack.Machine{Files: kept}}
}

// checkFiles checks that a node's files match the manifest, and that its user data fits the platform's limit and
// matches its config.
func (r *verifier) checkFiles(n node, entries []output.Entry) {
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
			r.fail(n.name, "%s has changed since it was rendered", entry.Path)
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
		r.fail(n.name, "its user data is %d bytes, but the limit on %s is %d", len(userData), r.manifest.Platform, limit)
	}
	if strings.Contains(string(userData), configDigest) || n.Files != nil && output.Digest(userData) == "sha256:"+configDigest {
		return
	}
	if inner, err := unpack.Config(userData); err != nil || !maps.Equal(inner.Files, n.Files) {
		r.fail(n.name, "its user data neither holds its config nor points to it")
	}
}

func (r *verifier) checkDates(n node) {
	switch from, until := n.Time("VALID_FROM"), n.Time("VALID_UNTIL"); {
	case r.at.Before(from):
		r.fail(n.name, "its config is not valid until %s", words.Date(from))
	case !r.at.Before(until):
		r.fail(n.name, "its config expired on %s", words.Date(until))
	}
}

func (r *verifier) addNotes() {
	if len(r.controlPlanes) == 0 {
		r.Notes = append(r.Notes, "No control plane's config is here, so nothing was tried against an API server.")
	}
	for _, member := range r.members {
		if until := member.Time("FOUND_UNTIL"); !r.at.Before(until) {
			r.Notes = append(r.Notes, member.name+" can then only join a running cluster, so these configs would not bootstrap a new one.")
			return
		}
	}
}
