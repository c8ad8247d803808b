package lab

import (
	"bufio"
	_ "embed"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"example.com/bootsmith/e2e/parts"
)

// ShellTest is the name of the test behind `make lab-shell`, which alone gets the lab's standard input.
const ShellTest = "TestShell"

var (
	//go:embed scripts/on.sh
	onScript string
	//go:embed scripts/power.sh
	powerScript string
	//go:embed scripts/ask-lab.sh
	askScript string
)

const shellBanner = `
The cluster is up: %s. Its folder is %s.
  bootsmith, kubectl, helm   are set up for it
  on NODE COMMAND...         runs a command on a machine
  power NODE on|off          starts a machine, or cuts its power
  exit                       removes the cluster
To rebuild bootsmith, run this outside:
  go build -C %s -o %s ./cmd/bootsmith

`

// Shell runs bash in the cluster's folder on the lab's standard input, until it ends. The test needs parts.Helm.
func (c *Cluster) Shell() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(c.t, err)
	defer func() { _ = listener.Close() }()
	source, err := filepath.Abs("..")
	require.NoError(c.t, err)

	// Even a script gets an interactive shell, as any other ends at a syntax error, and the cluster with it.
	shell := exec.Command("bash", "--norc", "+H", "-i")
	shell.Dir, shell.Env = c.Dir, c.shellEnvironment(listener.Addr().(*net.TCPAddr).Port)
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	_, err = unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	typed := err == nil
	if typed {
		// Ctrl-C is then for the shell's commands, and not for the lab.
		shell.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Ctty: unix.Stdin}
		shell.Env = append(shell.Env, `PS1=lab:\W\$ `)
	} else {
		shell.Args = slices.Insert(shell.Args, 1, "--noediting")
		shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		shell.Env = append(shell.Env, "PS1=", "PS2=")
	}
	fmt.Printf(shellBanner, c.machineNames(), c.Dir, source, Bootsmith())
	require.NoError(c.t, shell.Start())

	ended := make(chan error, 1)
	go func() {
		ended <- shell.Wait()
		_ = listener.Close()
	}()
	// On the test's own goroutine, as a machine that cannot start fails the test.
	for {
		conn, err := listener.Accept()
		if err != nil {
			break
		}
		c.answerShell(conn)
	}
	if err := <-ended; !typed {
		require.NoError(c.t, err, "the script failed")
	}
}

func (c *Cluster) machineNames() string {
	return strings.Join(slices.Sorted(maps.Keys(c.Machines)), ", ")
}

// shellEnvironment writes the shell's commands, and returns the variables that they need.
func (c *Cluster) shellEnvironment(port int) []string {
	bin := workPath("shell", "bin")
	writeTree(c.t, bin, map[string]string{
		"bootsmith": "-> " + Bootsmith(),
		"kubectl":   "-> " + Program("kubectl"),
		"helm":      "-> " + parts.Helm.Path("bin", "helm"),
		"on":        onScript,
		"power":     powerScript,
		"ask-lab":   askScript,
	})
	// The lab has no route to the host's proxy.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	return append(inherited,
		"PATH="+bin+":"+os.Getenv("PATH"),
		"BOOTSMITH_IDENTITY="+filepath.Join(c.Dir, "identity"),
		"KUBECONFIG="+c.Kubeconfig(),
		"KUBECACHEDIR="+workPath("shell", "kubectl"),
		"HELM_CACHE_HOME="+workPath("shell", "helm"),
		"HELM_CONFIG_HOME="+workPath("shell", "helm"),
		"HELM_DATA_HOME="+workPath("shell", "helm"),
		"HISTFILE="+workPath("shell", "history"),
		"LAB_NODE_PATH="+nodePath,
		"LAB_PORT="+strconv.Itoa(port),
	)
}

// answerShell serves one call of scripts/ask-lab.sh.
func (c *Cluster) answerShell(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second)) // it fails only if the read does
	request, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return
	}
	verb, name, _ := strings.Cut(strings.TrimSpace(request), " ")
	answer := "ok"
	switch m := c.Machines[name]; {
	case m == nil:
		answer = fmt.Sprintf("error there is no machine %q, only %s", name, c.machineNames())
	case verb == "off":
		m.PowerOff()
	case verb == "on" && !m.running():
		m.PowerOff() // frees what a machine that shut itself down still holds
		m.PowerOn()
	case verb == "pid" && !m.running():
		answer = fmt.Sprintf("error %s is off: run `power %[1]s on`", name)
	case verb == "pid":
		answer = "ok " + strconv.Itoa(m.init.Process.Pid)
	}
	_, _ = fmt.Fprintln(conn, answer) // the caller may have been interrupted
}

func (m *Machine) running() bool {
	select {
	case <-m.stopped:
		return false
	default:
		return m.init != nil
	}
}

// lendTerminal returns a function that takes the terminal back from the shell. The shell cannot
// give it back itself, as the process group that had it is outside the lab's PID namespace.
func lendTerminal() (takeBack func()) {
	group, err := unix.IoctlGetUint32(unix.Stdin, unix.TIOCGPGRP)
	if err != nil {
		return func() {}
	}
	return func() {
		signal.Ignore(unix.SIGTTOU)
		_ = unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCSPGRP, int(group)) // the terminal may have hung up
	}
}
