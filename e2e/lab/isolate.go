// Package lab boots rendered configs on machines made of Linux namespaces,
// each with real systemd. The tests themselves run in a network, mount and
// process namespace of their own that has no way out, so nothing that they
// start can reach the host's network or outlive them.
package lab

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"example.com/bootsmith/e2e/parts"
)

// The test binary runs itself again in each of these roles.
const (
	roleVariable = "BOOTSMITH_LAB_ROLE"
	roleTests    = "tests"
	roleFirmware = "firmware"
)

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

// Main is the body of TestMain.
func Main(runTests func() int) {
	var err error
	status := 0
	switch os.Getenv(roleVariable) {
	case roleFirmware:
		err = firmware()
	case roleTests:
		if err = enterIsolation(); err == nil {
			status = runTests()
		}
	default:
		status, err = supervise()
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// supervise installs what is missing, runs the tests in isolation and cleans up.
func supervise() (status int, err error) {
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
	if err := prepare(); err != nil {
		return 0, err
	}

	runtime.LockOSThread() // the parent-death signal follows this thread
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Env, tests.Stdout, tests.Stderr = append(os.Environ(), roleVariable+"="+roleTests), os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID, Pdeathsig: unix.SIGKILL}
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
		return 1, nil // the tests have said why
	}
	return 0, nil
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

func cleanUp() error { return errors.Join(removeCgroups(""), os.RemoveAll(workPath())) }

func prepare() error {
	needed := []parts.Part{
		parts.CoreOSRoot, parts.CloudRoot, parts.LiveSystem, parts.ImageRoot, parts.NodeTools, parts.Shellcheck, parts.OpenTofu,
		parts.Ignition, parts.Etcd, parts.Etcdutl, parts.OldEtcd, parts.OldEtcdctl, parts.Containerd, parts.Flannel, parts.Kubernetes(KubernetesVersion()),
	}
	for _, version := range parts.PackagedKubernetes {
		needed = append(needed, parts.Kubernetes(version))
	}
	if err := parts.Install(needed...); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-o", workPath("bootsmith"), "./cmd/bootsmith")
	build.Dir, build.Stderr = "..", os.Stderr
	return build.Run()
}

func enterIsolation() error {
	if err := errors.Join(tellOperator("localhost", "127.0.0.1"), os.Mkdir(workPath("disks"), 0o755)); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return errors.Join(
		unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Mount(workPath("hosts"), "/etc/hosts", "", unix.MS_BIND, ""),
		exec.Command("ip", "link", "set", "lo", "up").Run(),
	)
}
