//go:build linux

package scratchroot

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/nodeconfig/assets"
)

// realTools act only on the files that they are given. Any other program must be a stand-in.
var realTools = strings.Fields(`base64 cat chmod cmp cp cut find grep head install ln mkdir mktemp mv readlink rm sed
	seq sh sha256sum sort stat tail tar tee touch tr xargs`)

const (
	// Every sleep lasts this many times too long, as the scripts go by the uptime and each poll costs real time.
	oversleep = 10
	// Linux has no PID this high, so none in the scratch /proc is that of a real process.
	firstPID = 5_000_000
)

// A root is the file system, the clock and the process table of a machine.
type root struct {
	t   *testing.T
	dir string

	programs map[string]program
	// commands has every call of a stand-in, with paths as the node would see them.
	commands []string

	now, bootedAt time.Time
	// afterSleep lets the rest of the machine catch up with the clock.
	afterSleep func()

	pids    map[string]int
	lastPID int
}

func newRoot(t *testing.T) *root {
	// The name of t.TempDir has that of the test, with characters that the scripts would have to quote.
	dir, err := os.MkdirTemp("", "node")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	require.Regexp(t, `^/[\w./-]+$`, dir, "TMPDIR must be absolute and need no quoting")

	start := time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)
	r := &root{
		t:          t,
		dir:        dir,
		programs:   map[string]program{},
		now:        start,
		bootedAt:   start.Add(-time.Hour),
		afterSleep: func() {},
		pids:       map[string]int{},
		lastPID:    firstPID,
	}
	r.mkdir("/usr/bin", "/tmp", "/var/lib/bootsmith", "/var/log/pods", "/etc/kubernetes/manifests")
	r.install(realTools...)
	r.linkStandIn("timeout")
	r.linkStandIn("unshare")
	r.play("sleep", r.sleep)
	r.play("date", r.date)
	r.play("sync", succeed) // the real one would flush the host's disks
	r.link("net:[1]", "/proc/1/ns/net")
	r.advance(0)
	r.write("/etc/bootsmith/lib.sh", r.rewrite(assets.Read("scripts/lib.sh")))
	return r
}

var (
	absolutePath = regexp.MustCompile(`(?m)(^|[^\w/.*})])` +
		`(/(?:bin|boot|dev|etc|home|lib|lib64|media|mnt|oem|opt|proc|root|run|sbin|srv|sys|tmp|usr|var)\b[\w/.-]*)`)
	killBuiltin = regexp.MustCompile(`(?m)(^|[\s;&|(])kill `)
)

// rewrite confines a script to the root.
func (r *root) rewrite(script string) string {
	script = killBuiltin.ReplaceAllString(script, "${1}/usr/bin/kill ")
	script = absolutePath.ReplaceAllStringFunc(script, func(match string) string {
		before, path, _ := strings.Cut(match, "/")
		if path == "dev/null" || path == "bin/sh" {
			return match
		}
		return before + r.path("/"+path)
	})
	// pid_of counts the slashes in /proc/PID/comm.
	skipRoot := strings.Repeat("_ ", strings.Count(r.dir, "/"))
	return strings.ReplaceAll(script, "read -r _ _ pid _", "read -r _ _ "+skipRoot+"pid _")
}

// path returns where a path of the node is on the host.
func (r *root) path(onNode string) string { return r.dir + onNode }

func (r *root) withoutRoot(text string) string { return strings.ReplaceAll(text, r.dir, "") }

func (r *root) mkdir(paths ...string) {
	for _, path := range paths {
		require.NoError(r.t, os.MkdirAll(r.path(path), 0o755))
	}
}

func (r *root) write(path, content string) {
	r.mkdir(filepath.Dir(path))
	// Some file systems flush a file that is truncated, and a script may be reading it.
	next := r.path("/.next")
	require.NoError(r.t, os.WriteFile(next, []byte(content), 0o644))
	require.NoError(r.t, os.Rename(next, r.path(path)))
}

// absent is the content of a file that does not exist.
const absent = "(absent)"

// read returns a file's text without its last newline, or absent.
func (r *root) read(path string) string {
	data, err := os.ReadFile(r.path(path))
	if err != nil {
		require.ErrorIs(r.t, err, fs.ErrNotExist)
		return absent
	}
	return strings.TrimSuffix(r.withoutRoot(string(data)), "\n")
}

func (r *root) remove(path string) { require.NoError(r.t, os.RemoveAll(r.path(path))) }

func (r *root) link(target, path string) {
	r.mkdir(filepath.Dir(path))
	r.remove(path)
	require.NoError(r.t, os.Symlink(target, r.path(path)))
}

func (r *root) realTool(name string) string {
	path, err := exec.LookPath(name)
	require.NoError(r.t, err)
	return path
}

// install puts some of the host's programs on the node's PATH.
func (r *root) install(names ...string) {
	for _, name := range names {
		r.link(r.realTool(name), "/usr/bin/"+name)
	}
}

func (r *root) linkStandIn(name string) {
	standIn, err := filepath.Abs("testdata/stand-in.sh")
	require.NoError(r.t, err)
	require.FileExists(r.t, standIn) // which also makes go test's cache depend on it
	r.link(standIn, "/usr/bin/"+name)
}

// play puts a stand-in on the node's PATH.
func (r *root) play(name string, p program) {
	r.programs[name] = p
	r.linkStandIn(name)
}

// intercept lets the test see each call of some real tools before it runs.
func (r *root) intercept(names ...string) {
	for _, name := range names {
		tool := r.realTool(name)
		r.play(name, func(call) reply { return reply{realTool: tool} })
	}
}

// unexpected ends the test, since a script could take a stand-in's mere failure for an answer.
func (r *root) unexpected(c call) reply {
	r.t.Fatalf("no stand-in knows this command: %s", c)
	return reply{}
}

func (r *root) advance(d time.Duration) {
	r.now = r.now.Add(d)
	r.write("/proc/uptime", fmt.Sprintf("%.2f 0.00\n", r.now.Sub(r.bootedAt).Seconds()))
}

func (r *root) sleep(c call) reply {
	d, err := time.ParseDuration(c.args[0] + "s")
	require.NoError(r.t, err)
	r.advance(oversleep * d)
	r.afterSleep()
	return reply{}
}

// microTime is the format of a Lease's renewTime.
const microTime = "2006-01-02T15:04:05.000000Z"

func (r *root) date(c call) reply {
	// What has happened before this call must have an earlier time.
	r.now = r.now.Add(time.Millisecond)
	switch {
	case c.is("date +%s"):
		return prints(strconv.FormatInt(r.now.Unix(), 10))
	case c.is("date -u +%FT%T.%6NZ"):
		return prints(r.now.Format(microTime))
	case c.is("date -ud") && c.has("+%F"):
		seconds, err := strconv.ParseInt(strings.TrimPrefix(c.args[1], "@"), 10, 64)
		require.NoError(r.t, err)
		return prints(time.Unix(seconds, 0).UTC().Format(time.DateOnly))
	}
	return r.unexpected(c)
}

// spawn shows a process in /proc, in the host's network namespace.
func (r *root) spawn(name string) {
	r.lastPID++
	r.pids[name] = r.lastPID
	r.write(fmt.Sprintf("/proc/%d/comm", r.lastPID), fmt.Sprintf("%.15s\n", name))
	r.link("net:[1]", fmt.Sprintf("/proc/%d/ns/net", r.lastPID))
}

func (r *root) reap(name string) {
	r.remove(fmt.Sprintf("/proc/%d", r.pids[name]))
	delete(r.pids, name)
}

func (r *root) isRunning(name string) bool { return r.pids[name] != 0 }

// ran returns the commands that contain some text.
func (r *root) ran(text string) []string {
	return slices.DeleteFunc(slices.Clone(r.commands), func(command string) bool {
		return !strings.Contains(command, text)
	})
}

// assertRanInOrder asserts that commands with these texts ran in this order. Others may lie between them.
func (r *root) assertRanInOrder(texts ...string) {
	r.t.Helper()
	rest := r.commands
	for _, text := range texts {
		i := slices.IndexFunc(rest, func(command string) bool { return strings.Contains(command, text) })
		if i < 0 {
			r.t.Errorf("%q is missing or out of order in:\n%s", text, strings.Join(r.commands, "\n"))
			return
		}
		rest = rest[i+1:]
	}
}

func TestRewriteConfinesAScript(t *testing.T) {
	r := newRoot(t)
	for script, want := range map[string]string{
		`export PATH=/opt/bin:/sbin HOME=/var/lib/x`: `export PATH=ROOT/opt/bin:ROOT/sbin HOME=ROOT/var/lib/x`,
		`echo 1 >/proc/sys/x 2>/dev/null </dev/vda`:  `echo 1 >ROOT/proc/sys/x 2>/dev/null <ROOT/dev/vda`,
		`cp "/usr$path" "${to:-/etc/x}" '/run/x'`:    `cp "ROOT/usr$path" "${to:-ROOT/etc/x}" 'ROOT/run/x'`,
		`grep /etcd: "$scratch/bin" "${1%/*}/lib"`:   `grep /etcd: "$scratch/bin" "${1%/*}/lib"`,
		`true || kill -KILL "$2"`:                    `true || ROOT/usr/bin/kill -KILL "$2"`,
	} {
		assert.Equal(t, want, strings.ReplaceAll(r.rewrite(script), r.dir, "ROOT"))
	}
}

func TestScriptsFindNoProgramOfTheHostButTheListedTools(t *testing.T) {
	r := newRoot(t)
	const script = `for name in cat ls curl systemctl; do command -v $name || true; done`
	result := r.run(assets.Read("host/lib.sh")+script, nil)
	assert.Equal(t, "/usr/bin/cat\n", r.withoutRoot(result.stdout))
	assert.Contains(t, result.stdout, r.dir)
}
