package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const cgroupRoot = "/sys/fs/cgroup"

// A hierarchy is one cgroup tree of the host.
type hierarchy struct {
	controllers string // as in /proc/self/cgroup; empty for version 2
	mount       string
	own         string // this process's group, whose limits then cover the lab
}

func hierarchies() ([]hierarchy, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	var found []hierarchy
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		h := hierarchy{controllers: fields[1], mount: filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="))}
		if h.controllers == "" && !unifiedOnly() {
			h.mount = filepath.Join(cgroupRoot, "unified")
		}
		h.own = filepath.Join(h.mount, fields[2])
		if unifiedOnly() {
			h.own = h.mount // a group with processes in it cannot hand controllers on
		}
		if _, err := os.Stat(h.own); err == nil {
			found = append(found, h)
		}
	}
	return found, err
}

func unifiedOnly() bool {
	_, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers"))
	return err == nil
}

const cgroupPrefix = "bootsmith-lab-"

// joinCgroups gives a process a group of its own in every hierarchy.
func joinCgroups(name string, pid int, favoured bool) error {
	all, err := hierarchies()
	for _, h := range all {
		group := filepath.Join(h.own, cgroupPrefix+name)
		err = errors.Join(err, os.MkdirAll(group, 0o755))
		if h.controllers == "cpuset" {
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				value, readErr := os.ReadFile(filepath.Join(h.own, file))
				err = errors.Join(err, readErr, os.WriteFile(filepath.Join(group, file), value, 0))
			}
		}
		if favoured {
			// Four times the default. A group has one of these files at most.
			_ = os.WriteFile(filepath.Join(group, "cpu.shares"), []byte("4096"), 0)
			_ = os.WriteFile(filepath.Join(group, "cpu.weight"), []byte("400"), 0)
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0))
	}
	return err
}

// thawUntil lets a killed machine die or, with no name, all. runc freezes a container
// for a moment as it changes its limits, and under version 1 no signal reaches what is frozen.
func thawUntil(name string, stopped <-chan struct{}) {
	for {
		select {
		case <-stopped:
			return
		case <-time.After(time.Second):
		}
		groups, _ := labGroups(name) // the machine could not have started without them
		for _, group := range groups {
			for _, dir := range subgroups(group) {
				_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0) // only one hierarchy has it
			}
		}
	}
}

// labGroups lists one machine's groups or, with no name, all of the lab's.
func labGroups(name string) (groups []string, err error) {
	all, err := hierarchies()
	for _, h := range all {
		found, _ := filepath.Glob(filepath.Join(h.own, cgroupPrefix+cmp.Or(name, "*"))) // the pattern is valid
		groups = append(groups, found...)
	}
	return groups, err
}

// subgroups lists a group and all below it, parents first.
func subgroups(group string) (dirs []string) {
	_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func removeCgroups(name string) error {
	groups, err := labGroups(name)
	for _, group := range groups {
		err = errors.Join(err, removeTree(group))
	}
	return err
}

// removeTree retries, as the kernel takes a moment to let go of dead processes.
func removeTree(group string) (err error) {
	for range 100 {
		for _, dir := range slices.Backward(subgroups(group)) {
			err = os.Remove(dir)
		}
		if err == nil {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return fmt.Errorf("removing a cgroup: %w", err)
}
