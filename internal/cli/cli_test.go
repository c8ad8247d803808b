package cli_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

// This puts bootsmith on the PATH, for the tests that need a process.
func TestMain(m *testing.M) {
	// os/signal makes its channels when it is first used, which must not be in virtual time.
	_, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	stop()
	testscript.Main(m, map[string]func(){"bootsmith": func() {
		env := cli.ProcessEnvironment()
		env.Network.Dial, env.DialPublishers = onlyLoopback, onlyLoopback
		env.Today = time.Time{} // or transcripts would gain warnings as their versions age
		os.Exit(cli.Run(context.Background(), env, os.Args[1:]))
	}})
}

// onlyLoopback keeps a test's commands from dialling the addresses in its cluster.yaml.
func onlyLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); host != "127.0.0.1" && host != "localhost" {
		return nil, os.ErrDeadlineExceeded
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}

func TestTranscripts(t *testing.T) { testscript.Run(t, testscript.Params{Dir: "testdata"}) }

type result struct {
	status         int
	stdout, stderr string
}

func run(file string, args ...string) result {
	return runIn(context.Background(), cli.Environment{Network: fakecluster.NetworkOver(onlyLoopback)}, file, args...)
}

func runIn(ctx context.Context, env cli.Environment, file string, args ...string) result {
	var stdout, stderr strings.Builder
	env.Stdout, env.Stderr = &stdout, &stderr
	// A command tries the publisher once the mirror has failed.
	if env.DialPublishers == nil {
		env.DialPublishers = onlyLoopback
	}
	status := cli.Run(ctx, env, append([]string{"-f", file}, args...))
	return result{status, stdout.String(), stderr.String()}
}

func mustRun(t *testing.T, file string, args ...string) string {
	t.Helper()
	r := run(file, args...)
	require.Zero(t, r.status, r.stderr)
	return r.stdout
}

// tree has each file's mode, time and content, by its path in the directory of cluster.yaml.
func tree(t *testing.T, file string) map[string]string {
	files, dir := map[string]string{}, filepath.Dir(file)
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		if files[path] = info.Mode().String(); !entry.IsDir() {
			files[path] += fmt.Sprint(" ", info.ModTime().UnixNano(), " ", Read(t, filepath.Join(dir, path)))
		}
		return nil
	}))
	return files
}

func rewrite(t *testing.T, file, text string) {
	require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
}

func TestInitWritesAFileThatRendersUnedited(t *testing.T) {
	for system := range profile.OSes() {
		for platform := range profile.Platforms() {
			file := filepath.Join(t.TempDir(), "new", "cluster.yaml")
			mustRun(t, file, "init", "--os", system, "--platform", platform)
			r := run(file, "render")
			assert.Zero(t, r.status)
			assert.Empty(t, r.stderr, "%s on %s", system, platform)
		}
	}
}

func TestExitStatus(t *testing.T) {
	file := Write(t, Pair)
	for command, status := range map[string]int{
		"": 0, "version": 0, "--version": 0, "schema": 0, "completion zsh": 0, "render --help": 0,
		"init": 1, "kubeconfig": 1, "refound": 1, "render w9": 1, "render --running": 1, "validate -f gone.yaml": 1,
		"rendre": 2, "render --nope": 2, "validate extra": 2, "init --os windows": 2, "completion": 2, "completion tcsh": 2,
		"kubeconfig --ttl 0": 2, "kubeconfig --server http://a": 2,
	} {
		r := run(file, strings.Fields(command)...)
		assert.Equal(t, status, r.status, command)
		assert.Equal(t, status == 0, r.stdout != "", command)
		assert.Equal(t, status == 0, r.stderr == "", command)
	}
	assert.Len(t, tree(t, file), 2, "none of these writes anything")
}

func TestBadInputWritesNothing(t *testing.T) {
	for want, bad := range map[string]string{
		":9:1: unknown key":      Pair + "netwrok: {}",
		":5:23: no digest":       strings.Replace(Pair, "1.36.4", "1.37.3", 1),
		":7:5: the user data":    strings.Replace(Pair, "metal", "aws", 1) + "userData: {inline: true}",
		":4:11: the user data":   strings.Replace(Pair, "metal", "gce", 1),
		":9:16: \"/etc/kubernet": Pair + "files: [{path: /etc/kubernetes}]",
	} {
		for _, renderedBefore := range []bool{false, true} {
			file := Write(t, Pair)
			if renderedBefore {
				mustRun(t, file, "render")
			}
			rewrite(t, file, bad)
			before := tree(t, file)
			r := run(file, "render")
			assert.Equal(t, 1, r.status)
			assert.Contains(t, r.stderr, file+want)
			assert.Equal(t, before, tree(t, file))

			r = run(file, "validate")
			assert.Contains(t, strings.Replace(r.stderr, "warning: ", "", 1), file+want)
			assert.Equal(t, strings.Contains(want, "digest"), r.status == 0, "a missing pin is no fault of the file")
		}
	}
}

func TestOutputIsPrivateListedAndStable(t *testing.T) {
	file := Write(t, strings.Replace(Pair, "metal", "openstack", 1))
	said := run(file, "render")
	assert.NotContains(t, said.stdout+said.stderr, "BEGIN")
	first := tree(t, file)
	for path, description := range first {
		if strings.HasPrefix(path, "out") || strings.HasPrefix(path, "state") {
			assert.Regexp(t, "^(drwx------|-rw------- )", description, path)
		}
	}
	var manifest struct {
		Files []struct {
			Path, Digest string
			Size         int
		}
	}
	out := filepath.Join(filepath.Dir(file), "out")
	require.NoError(t, json.Unmarshal([]byte(Read(t, filepath.Join(out, "manifest.json"))), &manifest))
	require.Len(t, manifest.Files, 4)
	for _, listed := range manifest.Files {
		content := Read(t, filepath.Join(out, listed.Path))
		assert.Equal(t, fmt.Sprintf("%d sha256:%x", len(content), sha256.Sum256([]byte(content))), fmt.Sprint(listed.Size, " ", listed.Digest))
	}
	mustRun(t, file, "render")
	assert.Equal(t, first, tree(t, file), "not even a time changes")
}

func TestKubeconfigIsAShortLivedAdmin(t *testing.T) {
	file := Write(t, Pair)
	mustRun(t, file, "render")
	before := tree(t, file)
	var config struct {
		Clusters []struct{ Cluster map[string]string }
		Users    []struct{ User map[string][]byte }
	}
	for server, want := range map[string]string{
		"": "https://10.0.0.11:6443", "203.0.113.9": "https://203.0.113.9:6443", "2001:db8::9": "https://[2001:db8::9]:6443",
		"localhost:8443": "https://localhost:8443", "https://api.example.com": "https://api.example.com",
	} {
		require.NoError(t, yaml.Unmarshal([]byte(mustRun(t, file, "kubeconfig", "--ttl", "2h", "--server", server)), &config))
		assert.Equal(t, want, config.Clusters[0].Cluster["server"])
	}
	pair, err := tls.X509KeyPair(config.Users[0].User["client-certificate-data"], config.Users[0].User["client-key-data"])
	require.NoError(t, err)
	assert.Equal(t, []string{"kubeadm:cluster-admins"}, pair.Leaf.Subject.Organization)
	assert.WithinDuration(t, time.Now().Add(2*time.Hour), pair.Leaf.NotAfter, 10*time.Minute)
	assert.Equal(t, before, tree(t, file))
}
