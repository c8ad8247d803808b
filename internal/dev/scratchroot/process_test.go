//go:build linux

package scratchroot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// A call is one run of a stand-in. Its paths are as the node would see them.
type call struct {
	name string
	args []string
	// dir and searchPath are its working directory and its PATH.
	dir, searchPath string
	// stdin is read only for iptables-restore and its like.
	stdin string
}

func (c call) String() string { return strings.Join(append([]string{c.name}, c.args...), " ") }

// is reports whether the command begins with these words.
func (c call) is(words string) bool { return strings.HasPrefix(c.String()+" ", words+" ") }

func (c call) has(arg string) bool { return slices.Contains(c.args, arg) }

func (c call) last() string { return c.args[len(c.args)-1] }

// after returns the arguments that follow this one.
func (c call) after(arg string) []string { return c.args[slices.Index(c.args, arg)+1:] }

type reply struct {
	status         int
	stdout, stderr string
	// realTool runs in the stand-in's place, if it is set.
	realTool string
}

type program func(call) reply

func succeed(call) reply { return reply{} }

func prints(lines ...string) reply { return reply{stdout: strings.Join(lines, "\n") + "\n"} }

func fails(message string) reply { return reply{status: 1, stderr: message + "\n"} }

// A process is a running script. It stands still at each stand-in until the test answers, so a test needs no goroutines.
type process struct {
	root           *root
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer

	turn, requests, replies *os.File
	reader                  *bufio.Reader
	pending                 *call
}

// maxCommands ends a test whose script loops for ever in virtual time.
const maxCommands = 3000

// start runs sh with these arguments. The script must have been rewritten.
func (r *root) start(stdin []byte, args ...string) *process {
	p := &process{root: r, cmd: exec.Command(r.path("/usr/bin/sh"), args...)}
	theirTurn, turn := r.pipe()
	requests, theirRequests := r.pipe()
	theirReplies, replies := r.pipe()
	p.turn, p.requests, p.replies = turn, requests, replies
	p.reader = bufio.NewReader(requests)

	p.cmd.Dir = r.dir
	p.cmd.Env = []string{"PATH=" + r.path("/usr/bin"), "TMPDIR=" + r.path("/tmp")}
	p.cmd.Stdin = bytes.NewReader(stdin)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	// Descriptors 3 to 6 are left to the scripts.
	p.cmd.ExtraFiles = []*os.File{7 - 3: theirTurn, theirRequests, theirReplies}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(r.t, p.cmd.Start())
	r.t.Cleanup(p.kill)
	require.NoError(r.t, errors.Join(theirTurn.Close(), theirRequests.Close(), theirReplies.Close()))
	return p
}

// startScript runs a script in the way that a command sends one to a node.
func (r *root) startScript(script string, stdin []byte, args ...string) *process {
	return r.start(stdin, append([]string{"-c", r.rewrite(script), "script"}, args...)...)
}

func (r *root) run(script string, stdin []byte, args ...string) result {
	return r.startScript(script, stdin, args...).wait()
}

func (r *root) pipe() (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(r.t, err)
	return reader, writer
}

// runUntil answers calls until stop picks one, which is left waiting. It returns false if the script ends first.
func (p *process) runUntil(stop func(call) bool) bool {
	for {
		if p.pending != nil {
			p.answer(*p.pending)
		}
		p.pending = p.receive()
		if p.pending == nil {
			return false
		}
		if stop(*p.pending) {
			return true
		}
	}
}

// receive returns the next call, or nil once the script and all its children have ended.
func (p *process) receive() *call {
	t := p.root.t
	// This fails only if the script has ended, which the read then shows.
	_, _ = p.turn.WriteString("\n")
	require.NoError(t, p.requests.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := p.reader.Peek(1); errors.Is(err, io.EOF) {
		return nil
	}
	field := func() string {
		text, err := p.reader.ReadString(0)
		require.NoError(t, err, "the script hangs")
		return p.root.withoutRoot(strings.TrimSuffix(text, "\x00"))
	}
	count, err := strconv.Atoi(field())
	require.NoError(t, err)
	c := call{name: field(), dir: field(), searchPath: field(), stdin: field()}
	for range count {
		c.args = append(c.args, field())
	}
	return &c
}

var oneLine = strings.NewReplacer(`\`, `\\`, "\n", `\n`)

func (p *process) answer(c call) {
	r := p.root
	r.commands = append(r.commands, c.String())
	require.Less(r.t, len(r.commands), maxCommands, "the script never ends, and is at: %s", c)
	out := r.programs[c.name](c)
	stdout, stderr := oneLine.Replace(out.stdout), oneLine.Replace(out.stderr)
	_, err := fmt.Fprintf(p.replies, "%d %s\n%s\n%s\n", out.status, out.realTool, stdout, stderr)
	require.NoError(r.t, err)
}

type result struct {
	status         int
	stdout, stderr string
}

// wait lets the script run to its end.
func (p *process) wait() result {
	p.runUntil(func(call) bool { return false })
	return p.collect()
}

// kill ends the script and its children at once, as a power cut does.
func (p *process) kill() {
	if p.cmd.ProcessState == nil {
		require.NoError(p.root.t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL))
		p.collect()
	}
}

func (p *process) collect() result {
	t := p.root.t
	err := p.cmd.Wait()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(p.turn.Close(), p.requests.Close(), p.replies.Close()))
	stderr := p.root.withoutRoot(p.stderr.String())
	// switch.sh goes on after an error, so these could pass unseen.
	require.NotRegexp(t, `(?m)not found$|parameter not set|unbound variable|Illegal number|[Ss]yntax error`, stderr)
	return result{status: p.cmd.ProcessState.ExitCode(), stdout: p.stdout.String(), stderr: stderr}
}
