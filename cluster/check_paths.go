package cluster

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
)

// managedPaths maps each path that users may not write at or under to the fix that names its replacement.
var managedPaths = map[string]string{
	"/etc/bootsmith":                      "Choose another directory.",
	"/var/lib/bootsmith":                  "Choose another directory.",
	"/var/lib/etcd/member":                "Choose another directory.",
	"/etc/hostname":                       "The hostname comes from the node's name.",
	"/etc/containerd/config.toml":         "Use a containerd patch.",
	"/var/lib/kubelet/config.yaml":        "Use a kubelet patch.",
	"/etc/kubernetes/manifests/etcd.yaml": "Use the etcd role and etcd.extraArgs.",
}

// isUnderAny reports whether a clean path is one of the directories, or is inside one.
func isUnderAny(file string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		rest, ok := strings.CutPrefix(file, dir)
		return ok && (rest == "" || rest[0] == '/')
	})
}

func (c *checker) checkNodePath(here strictyaml.Path, file string, systems []string) {
	if !path.IsAbs(file) || path.Clean(file) != file || file == "/" || strings.ContainsFunc(file, unicode.IsControl) ||
		len(file) > 1024 || slices.ContainsFunc(strings.Split(file, "/"), func(name string) bool { return len(name) > 255 }) {
		c.fail(here, quote(file)+" is not a plain absolute path", "Start it with /, and leave out .., doubled and final slashes, and control characters.")
		return
	}
	under := func(dir string) bool { return isUnderAny(file, dir) }
	for owned, fix := range managedPaths {
		if under(owned) {
			c.fail(here, "bootsmith manages "+owned, fix)
		}
	}
	if slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, under) {
		c.fail(here, quote(file)+" belongs to the kernel", "Write a file in /etc/sysctl.d or /etc/tmpfiles.d that sets it at every boot.")
		return
	}
	for _, system := range systems {
		switch os := profile.OSes()[system]; {
		case os.Butane != nil && isUnderAny(profile.Layouts()[system].Resolve(file), "/run", "/tmp"):
			c.fail(here, quote(file)+" would be lost: /run and /tmp are replaced after Ignition has run", "Put it under /etc or /var.")
		case len(os.Writable) > 0 && !slices.ContainsFunc(os.Writable, under):
			c.fail(here, fmt.Sprintf("%s is read-only on %s", quote(file), system), "Put it under one of "+strings.Join(os.Writable, ", ")+".")
		}
	}
}

func (c *checker) checkWrittenPaths(here strictyaml.Path, all []patch.Written, systems []string) {
	for _, written := range all {
		c.checkNodePath(here.At(written.At...), written.Path, systems)
	}
}
