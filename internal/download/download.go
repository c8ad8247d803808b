// Package download lists what a cluster's nodes fetch, from where and with what digest.
package download

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/profile"
)

// A File is one download. Its Digest is empty until it is pinned.
type File struct {
	cluster.Pin
	URL, ChecksumURL string
	VersionKey       []any // where cluster.yaml chooses its version
}

// Programs lists what a node installs.
func Programs(c *cluster.Cluster, node cluster.Node) []File {
	if c.Kubernetes.Binaries != "download" {
		return nil
	}
	var files []File
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		files = append(files, file(c, name, c.Kubernetes.Version, node.Arch, "kubernetes", "version"))
	}
	files = append(files, file(c, "cni-plugins", c.Versions.CNIPlugins, node.Arch, "versions", "cniPlugins"))
	if !profile.OSes()[node.OS].HasContainerd {
		files = append(files,
			file(c, "containerd", c.Versions.Containerd, node.Arch, "versions", "containerd"),
			file(c, "runc", c.Versions.Runc, node.Arch, "versions", "runc"))
	}
	return files
}

// CNI is the pod network's manifest, if bootsmith installs one.
func CNI(c *cluster.Cluster) (File, bool) {
	version, ok := map[string]string{"flannel": c.Versions.Flannel, "calico": c.Versions.Calico}[c.Network.CNI]
	if !ok {
		return File{}, false
	}
	return file(c, c.Network.CNI, version, "any", "versions", c.Network.CNI), true
}

// All lists each of the cluster's downloads once.
func All(c *cluster.Cluster) []File {
	var files []File
	if manifest, ok := CNI(c); ok {
		files = append(files, manifest)
	}
	seen := map[[2]string]bool{}
	for _, node := range c.Configured() {
		if kind := [2]string{node.OS, node.Arch}; !seen[kind] {
			seen[kind] = true
			files = append(files, Programs(c, node)...)
		}
	}
	slices.SortFunc(files, func(a, b File) int { return Compare(a.Pin, b.Pin) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Pin == b.Pin })
}

// Compare orders pins by what they pin, whatever their digests.
func Compare(a, b cluster.Pin) int {
	return cmp.Or(cmp.Compare(a.Artifact, b.Artifact), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Arch, b.Arch))
}

func file(c *cluster.Cluster, name, version, arch string, versionKey ...any) File {
	artifact := profile.Artifacts()[name]
	f := File{Pin: cluster.Pin{Artifact: name, Version: version, Arch: arch, Digest: artifact.Pins[version][arch]}, VersionKey: versionKey}
	if i := slices.IndexFunc(c.Lock.Downloads, func(p cluster.Pin) bool { return Compare(p, f.Pin) == 0 }); i >= 0 {
		f.Digest = c.Lock.Downloads[i].Digest
	}
	expand := func(pattern string) string {
		url := strings.ReplaceAll(strings.ReplaceAll(pattern, "{version}", version), "{arch}", arch)
		if rest, ok := strings.CutPrefix(url, "https://"); ok && c.Mirrors.Files != "" {
			return c.Mirrors.Files + "/" + rest
		}
		return url
	}
	f.URL = expand(artifact.URL)
	f.ChecksumURL = expand(strings.ReplaceAll(artifact.ChecksumURL, "{url}", artifact.URL))
	return f
}

// Unpinned has a problem for each version that lacks a digest.
func Unpinned(c *cluster.Cluster) (problems cluster.Problems) {
	var keys [][]any
	missing := map[string][]string{}
	for _, f := range All(c) {
		if key := fmt.Sprint(f.VersionKey); f.Digest == "" {
			if missing[key] == nil {
				keys = append(keys, f.VersionKey)
			}
			missing[key] = append(missing[key], f.String())
		}
	}
	for _, key := range keys {
		problems = append(problems, c.ProblemAt("no digest is pinned for "+strings.Join(missing[fmt.Sprint(key)], ", "),
			"Run `bootsmith lock`, which needs the network or mirrors.files.", key...))
	}
	return problems
}

func (f File) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s %s (%s)", f.Artifact, f.Version, f.Arch), " (any)")
}
