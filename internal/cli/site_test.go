package cli_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

// A site is a rendered cluster.yaml, and a fake cluster that was booted from its configs.
type site struct {
	*testing.T
	file string
	fake *fakecluster.Cluster
}

func bootSite(t *testing.T, text string) *site {
	s := &site{t, renderedCluster(t, text), fakecluster.New(t)}
	s.fake.BootAll(outPath(s.file))
	return s
}

// runningSite is like bootSite, but also records the cluster as running.
func runningSite(t *testing.T, text string) *site {
	s := bootSite(t, text)
	s.ok("wait --timeout 30s")
	return s
}

// changeableSite is a running site whose nodes `apply` can change.
func changeableSite(t *testing.T, text string) *site {
	s := bootSite(t, text)
	s.fake.AddSecret("one")
	s.ok("wait --timeout 30s")
	s.ok("apply --yes") // a fake machine boots without the files that kubeadm makes
	return s
}

func (s *site) run(command string) result { return s.runUntil(s.Context(), command) }

func (s *site) runUntil(ctx context.Context, command string) result {
	env := cli.Environment{Network: fakecluster.NetworkOver(s.dial), DialPublishers: onlyLoopback}
	return runIn(ctx, env, s.file, strings.Fields(command)...)
}

// dial reaches the fake, and the servers that a test runs on loopback.
func (s *site) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasPrefix(address, "127.0.0.1:") {
		return onlyLoopback(ctx, network, address)
	}
	return s.fake.Dial(ctx, network, address)
}

// process returns a command that runs in a process of its own, and so in real time. It reaches the fake through a proxy.
func (s *site) process(command string) *exec.Cmd {
	process := exec.Command("bootsmith", append(strings.Fields(command), "-f", s.file)...)
	process.Env = append(os.Environ(), "HTTPS_PROXY="+s.fake.ProxyURL(), "NO_PROXY=", "no_proxy=")
	return process
}

// ok runs a command that must succeed, and returns all that it printed.
func (s *site) ok(command string) string {
	s.Helper()
	r := s.run(command)
	require.Zero(s, r.status, "%s: %s", command, r.stderr)
	return r.stdout + r.stderr
}

// fails runs a command that must exit with 1, and say each of the given things.
func (s *site) fails(command string, want ...string) string {
	s.Helper()
	r := s.run(command)
	assert.Equal(s, 1, r.status, "%s: %s", command, r.stdout+r.stderr)
	for _, text := range want {
		assert.Contains(s, r.stdout+r.stderr, text, command)
	}
	return r.stdout + r.stderr
}

var postsThatRead = []string{"status", "list", "range", "portforward", "snapshot"}

// refuses is like fails, but also checks that the command changed no file and nothing in the cluster.
func (s *site) refuses(command string, want ...string) string {
	s.Helper()
	before, asked := tree(s.T, s.file), len(s.fake.Requests())
	said := s.fails(command, want...)
	assert.True(s, assert.ObjectsAreEqual(before, tree(s.T, s.file)), "%s changed a file", command)
	for _, request := range s.fake.Requests()[asked:] {
		reads := request.Method == http.MethodGet || slices.Contains(postsThatRead, path.Base(request.Path))
		locks := strings.Contains(request.Path, "/kube-system/leases")
		assert.True(s, reads || locks, "%s changed the cluster: %v", command, request)
	}
	return said
}

func (s *site) edit(text string) { rewrite(s.T, s.file, text) }

func (s *site) replaceText(from, to string) {
	require.Contains(s, Read(s, s.file), from)
	s.edit(strings.Replace(Read(s, s.file), from, to, 1))
}

// kill powers machines off, and lets the node controller notice.
func (s *site) kill(names ...string) {
	for _, name := range names {
		s.fake.Machine(name).PowerOff()
		s.fake.Machine(name).MarkNotReady()
	}
}

// provision boots machines from their configs in the output.
func (s *site) provision(names ...string) {
	for _, name := range names {
		s.fake.Boot([]byte(Read(s, outPath(s.file, "nodes", name+".ign"))))
	}
}

// ran names the nodes on which a host script has run, once for each run.
func (s *site) ran(script string) (nodes []string) {
	for _, request := range s.fake.Requests() {
		if node, name := request.Script(); name == script {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (s *site) members() (names []string) {
	for _, member := range s.fake.Members() {
		names = append(names, member.Name)
	}
	return names
}

// viaAPI is the flag that reaches the cluster through one control plane's API server alone.
func (s *site) viaAPI(name string) string { return " --server " + s.fake.Machine(name).APIAddress() }

func (s *site) partitionEtcd() {
	for _, name := range s.members() {
		s.fake.Machine(name).Partition(2379)
	}
}

// setAside copies files or directories from beside cluster.yaml, and returns a function that puts them back as they were.
func setAside(t *testing.T, file string, names ...string) (putBack func()) {
	aside := t.TempDir()
	for _, name := range names {
		copyPath(t, beside(file, name), filepath.Join(aside, name))
	}
	return func() {
		for _, name := range names {
			copyPath(t, filepath.Join(aside, name), beside(file, name))
		}
	}
}

// copyPath makes to an exact copy of from, which may be a file, a directory or absent.
func copyPath(t *testing.T, from, to string) {
	require.NoError(t, os.RemoveAll(to))
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o700))
	if info, err := os.Stat(from); err == nil && info.IsDir() {
		require.NoError(t, os.CopyFS(to, os.DirFS(from)))
	} else if err == nil {
		require.NoError(t, os.WriteFile(to, []byte(Read(t, from)), 0o600))
	}
}
