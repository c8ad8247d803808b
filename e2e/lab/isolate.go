// Package lab boots rendered configs on machines made of Linux namespaces,
// each with real systemd. The tests themselves run in a network, mount and
// process namespace of their own that has no way out, so nothing that they
// start can reach the host's network or outlive them.
package lab

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"example.com/bootsmith/e2e/parts"
)

// The test binary runs itself again in each of these roles.
const (
	roleVariable = "BOOTSMITH_LAB_ROLE"
	roleTests    = "tests"
	roleFirmware = "firmware"
	roleList     = "list"
)

// OlderKubernetes is the version that upgrades start from.
const OlderKubernetes = "1.33.4"

// NewestKubernetes lists versions that are built from source, which takes a while, and so only for the test that boots them.
var NewestKubernetes = []string{"1.36.8", "1.37.3"}

// KubernetesVersion is the release that clusters run.
func KubernetesVersion() string {
	if version := os.Getenv("BOOTSMITH_LAB_KUBERNETES"); version != "" {
		return version
	}
	return parts.PackagedKubernetes[len(parts.PackagedKubernetes)-1]
}

func workPath(elem ...string) string {
	return filepath.Join(parts.CacheDir(), "work", filepath.Join(elem...))
}

// Main is the body of TestMain. needs is by the name of the test.
func Main(runTests func() int, needs map[string]Needs) {
	var err error
	status := 0
	switch os.Getenv(roleVariable) {
	case roleFirmware:
		err = firmware()
	case roleList:
		status = runTests()
	case roleTests:
		if err = errors.Join(enterIsolation(), enforceNeeds()); err == nil {
			status = runTests()
		}
	default:
		status, err = supervise(needs)
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// supervise installs what is missing, runs the tests in isolation and cleans up.
func supervise(needs map[string]Needs) (status int, err error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("the lab needs root, to make namespaces and mounts")
	}
	unlock, err := lockCache()
	if err != nil {
		return 0, err
	}
	defer unlock()
	// Also before, as a run that was killed outright could not do it after.
	if err := cleanUp(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cleanUp()) }()
	flag.Parse()
	if testFlag("run") == "^"+ShellTest+"$" {
		return superviseShell(needs)
	}
	return superviseTests(needs)
}

func superviseShell(needs map[string]Needs) (status int, err error) {
	if err := prepare([]string{ShellTest}, needs); err != nil {
		return 0, err
	}
	takeBack := lendTerminal()
	defer takeBack()
	return runIsolated(os.Args[1:], os.Stdin, os.Stdout)
}

// superviseTests runs the chosen tests that have not passed yet, and records those that do.
func superviseTests(needs map[string]Needs) (status int, err error) {
	all, err := listTests(".")
	if err != nil {
		return 0, err
	}
	chosen, err := listTests(cmp.Or(stepPatterns.ReplaceAllString(testFlag("run"), ""), "."))
	if err != nil {
		return 0, err
	}
	passed, err := openPasses(all, needs)
	if err != nil {
		return 0, err
	}
	defer passed.summarize(all)
	run, skip := passed.split(chosen)
	if len(skip) > 0 {
		fmt.Printf("Skipping %d tests that have passed on this code. AGAIN=1 runs them too.\n", len(skip))
	}
	if testFlag("bench") != "" {
		run = append(run, Benchmarks)
	}
	if err := prepare(run, needs); err != nil {
		return 0, err
	}

	output, input := io.Pipe()
	followed := make(chan error)
	go func() { followed <- passed.follow(output) }()
	status, err = runIsolated(slices.Concat(os.Args[1:], skipFlag(skip)), nil, input)
	return status, errors.Join(err, input.Close(), <-followed)
}

func testFlag(name string) string { return flag.Lookup("test." + name).Value.String() }

// runIsolated runs the test binary again, in namespaces of its own.
func runIsolated(args []string, stdin io.Reader, stdout io.Writer) (status int, err error) {
	runtime.LockOSThread() // the parent-death signal follows this thread
	tests := exec.Command("/proc/self/exe", args...)
	tests.Env = append(os.Environ(), roleVariable+"="+roleTests)
	tests.Stdin, tests.Stdout, tests.Stderr = stdin, stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID,
		Pdeathsig:  unix.SIGKILL,
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	if err := tests.Start(); err != nil {
		return 0, err
	}
	go func() {
		<-interrupted
		_ = tests.Process.Kill() // and with it, all in its namespace
		thawUntil("", nil)
	}()
	if tests.Wait() != nil {
		status = 1 // the tests have said why
	}
	return status, nil
}

func listTests(pattern string) ([]string, error) {
	list := exec.Command("/proc/self/exe", "-test.list="+pattern)
	list.Env = append(os.Environ(), roleVariable+"="+roleList)
	out, err := list.Output()
	return slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { return !strings.HasPrefix(name, "Test") }), err
}

func lockCache() (unlock func(), err error) {
	if err := os.MkdirAll(parts.CacheDir(), 0o755); err != nil {
		return nil, err
	}
	dir, err := os.Open(parts.CacheDir())
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another lab is using %s: %w", parts.CacheDir(), err)
	}
	return func() { _ = dir.Close() }, nil
}

// What follows a slash in -run picks steps, not tests.
var stepPatterns = regexp.MustCompile(`/(\(.*?\)|[^|])*`)

func cleanUp() error { return errors.Join(removeCgroups(""), os.RemoveAll(workPath())) }

// prepare installs and builds what the tests need, while there is still a network.
func prepare(tests []string, needs map[string]Needs) error {
	if err := os.MkdirAll(workPath(), 0o755); err != nil {
		return err
	}
	if err := installFor(tests, needs); err != nil {
		return err
	}
	if len(tests) == 0 {
		return nil
	}
	build := exec.Command("go", "build", "-o", workPath("bootsmith"), "./cmd/bootsmith")
	build.Dir, build.Stderr = "..", os.Stderr
	return build.Run()
}

func enterIsolation() error {
	if err := errors.Join(tellOperator("localhost", "127.0.0.1"), os.Mkdir(workPath("disks"), 0o755), os.Mkdir(workPath("disk-files"), 0o755)); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return errors.Join(
		unix.Mount("proc", "/proc", "proc", 0, ""),
		// The folder of a disk that is not mounted is then on none of the host's disks.
		unix.Mount("tmpfs", workPath("disks"), "tmpfs", 0, "mode=755"),
		unix.Mount(workPath("hosts"), "/etc/hosts", "", unix.MS_BIND, ""),
		exec.Command("ip", "link", "set", "lo", "up").Run(),
	)
}
