package lab

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A Process runs beside a test, and ends with it.
type Process struct {
	command *exec.Cmd
	log     string
	read    int // how much of the output WaitFor has passed
}

func start(t testing.TB, command *exec.Cmd) *Process {
	log, err := os.CreateTemp(workPath(), filepath.Base(command.Path)+"-*.log")
	require.NoError(t, err)
	command.Stdout, command.Stderr = log, log
	require.NoError(t, errors.Join(command.Start(), log.Close()))
	p := &Process{command: command, log: log.Name()}
	t.Cleanup(func() {
		if _ = p.Stop(); t.Failed() {
			output := p.Output()
			t.Logf("%s:\n%s", command.Path, output[max(len(output)-4000, 0):])
		}
	})
	return p
}

// Output is all that it has printed.
func (p *Process) Output() string {
	data, _ := os.ReadFile(p.log) // empty if it cannot be read
	return strings.ReplaceAll(string(data), "\r", "")
}

// Emulation is slow, and shares two cores with a cluster.
const emulationPatience = 12 * time.Minute

// WaitFor waits until it prints the text, after what the last call found.
func (p *Process) WaitFor(t testing.TB, text string) {
	t.Helper()
	start := time.Now()
	Eventually(t, emulationPatience, strconv.Quote(text), func() error {
		output := p.Output()[p.read:]
		require.NotRegexp(t, "Kernel panic|Ignition failed", output[max(len(output)-4000, 0):])
		i := strings.Index(output, text)
		if i < 0 {
			return errors.New("it has not said so")
		}
		p.read += i + len(text)
		return nil
	})
	t.Logf("%q after %s", text, time.Since(start).Round(time.Second))
}

// Stop ends it with SIGTERM, and returns how it exited.
func (p *Process) Stop() error {
	_ = p.command.Process.Signal(unix.SIGTERM) // it may have ended
	return p.command.Wait()
}
