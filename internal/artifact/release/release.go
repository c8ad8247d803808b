// Package release knows which versions a cluster uses, which their publishers have released since, and which are too old.
package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/kube"
)

// The components that need more than a patch release of the same minor version.
const (
	Kubernetes = "kubernetes"
	Etcd       = "etcd"
	FCOS       = "fcos"
	Flatcar    = "flatcar"
)

// A Component is something whose version cluster.yaml chooses.
type Component struct {
	// Name is Kubernetes, or a key under versions.
	Name    string
	Version string
	// Unpinned marks an OS whose nodes stay on whichever version they booted.
	Unpinned bool
}

// Key returns where cluster.yaml sets the version.
func (c Component) Key() []any {
	if c.Name == Kubernetes {
		return []any{"kubernetes", "version"}
	}
	return []any{"versions", c.Name}
}

// InUse lists the components that the cluster has, Kubernetes first. etcdTag is "" if kubeadm chooses it.
// A Flatcar that is not pinned is left out, as it updates itself.
func InUse(c *cluster.Cluster, etcdTag string) []Component {
	used := map[string]Component{}
	for _, file := range download.All(c) {
		for _, part := range append([]download.File{file}, file.Binaries...) {
			if name := fmt.Sprint(part.VersionKey[1]); part.VersionKey[0] == "versions" {
				used[name] = Component{Name: name, Version: part.Version}
			}
		}
	}
	if c.Endpoint.VIP != "" {
		used["kubeVIP"] = Component{Name: "kubeVIP", Version: c.Versions.KubeVIP}
	}
	for _, node := range c.Configured() {
		if etcdTag != "" && node.Has(cluster.RoleEtcd) {
			used[Etcd] = Component{Name: Etcd, Version: etcdTag}
		}
		switch pinned := c.PinnedImage(node); {
		case pinned != "" && !used[node.OS].Unpinned:
			used[node.OS] = Component{Name: node.OS, Version: pinned}
		case node.OS == FCOS:
			used[FCOS] = Component{Name: FCOS, Version: c.Versions.FCOS, Unpinned: true}
		}
	}
	components := []Component{{Name: Kubernetes, Version: c.Kubernetes.Version}}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		components = append(components, used[name])
	}
	return components
}

// Newer reports whether a is a later version than b. It is false if either is no version.
func Newer(a, b string) bool {
	later, laterErr := version.ParseGeneric(a)
	earlier, earlierErr := version.ParseGeneric(b)
	if laterErr != nil || earlierErr != nil {
		return false
	}
	if later.EqualTo(earlier) {
		// A release follows its release candidates.
		return !strings.Contains(a, "-") && strings.Contains(b, "-") && kube.EtcdVersion(b) == ""
	}
	return later.GreaterThan(earlier)
}

// Major returns the first number of a version.
func Major(version string) string { return number(version, 0) }

// series returns the first two numbers of a version, such as 1.36.
func series(version string) string { return number(version, 0) + "." + number(version, 1) }

func number(version string, index int) string {
	if numbers := strings.Split(strings.TrimPrefix(version, "v"), "."); index < len(numbers) {
		return numbers[index]
	}
	return ""
}

// OnOtherChannel reports whether an OS version is not from the stable channel, which each OS shows in one number.
func (c Component) OnOtherChannel() bool {
	return c.Name == FCOS && number(c.Version, 2) != "3" || c.Name == Flatcar && number(c.Version, 1) != "2"
}
