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

// Needs is what a test needs installed beyond what all tests get. Tests themselves have no network.
type Needs struct {
	Kubernetes []string
	Parts      []parts.Part
}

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

// Benchmarks is the name under which Main looks up the needs of all benchmarks.
const Benchmarks = "benchmarks"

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
		if err = enterIsolation(); err == nil {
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
	passed, err := openPasses()
	if err != nil {
		return 0, err
	}
	all, err := listTests(".")
	if err != nil {
		return 0, err
	}
	if err := prepare(needs); err != nil {
		return 0, err
	}

	if slices.Contains(all, ShellTest) && flag.Lookup("test.run").Value.String() == "^"+ShellTest+"$" {
		defer lendTerminal()()
		return runIsolated(os.Args[1:], os.Stdin, os.Stdout)
	}
	defer func() { passed.summarize(all) }()
	output, input := io.Pipe()
	followed := make(chan error)
	go func() { followed <- passed.follow(output) }()
	status, err = runIsolated(append(passed.skipFlag(), os.Args[1:]...), nil, input)
	return status, errors.Join(err, input.Close(), <-followed)
}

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

func prepare(needs map[string]Needs) error {
	needed := []parts.Part{
		parts.CoreOSRoot, parts.CloudRoot, parts.LiveSystem, parts.ImageRoot, parts.Chrony, parts.NodeTools, parts.Shellcheck, parts.OpenTofu, parts.Ignition, parts.Containerd,
	}
	for _, version := range parts.PackagedKubernetes {
		needed = append(needed, parts.Kubernetes(version))
	}
	selected, err := listTests(cmp.Or(stepPatterns.ReplaceAllString(flag.Lookup("test.run").Value.String(), ""), "."))
	if flag.Lookup("test.bench").Value.String() != "" {
		selected = append(selected, Benchmarks)
	}
	versions := []string{KubernetesVersion()}
	for _, name := range selected {
		needed, versions = append(needed, needs[name].Parts...), append(versions, needs[name].Kubernetes...)
	}
	err = errors.Join(err, parts.Install(needed...))
	for _, version := range versions {
		err = errors.Join(err, installKubernetes(version))
	}
	if err != nil {
		return err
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
