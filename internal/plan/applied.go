package plan

import (
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodespec"
)

// Applied is what the cluster remembers of its cluster-wide components.
type Applied struct {
	Digests map[string]string `json:"digests"`
	// Objects lists, for the CNI and the manifests, the objects that bootsmith has created.
	Objects map[string][]Object `json:"objects"`
	// Releases has the Helm releases that bootsmith manages, as ManagedReleases returns them.
	Releases map[string]string `json:"releases"`
}

// An Object identifies something that a manifest has created.
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

func (o Object) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// ManagedReleases returns the part of each release that bootsmith upgrades and removes, by NAMESPACE/NAME.
func ManagedReleases(releases []helm.Release) map[string]string {
	managed := map[string]string{}
	for _, release := range releases {
		if !release.InstallOnly {
			managed[release.Namespace+"/"+release.Name] = release.Part
		}
	}
	return managed
}

// Applied stands in for the record of a cluster that has none: it takes a control plane's files for what was applied.
// It has no Objects.
func (c *Comparison) Applied() Applied {
	files := nodespec.Files{}
	for path, text := range c.text {
		files[path] = nodefiles.File{Path: path, Content: text}
	}
	return Applied{Digests: nodespec.ComponentDigests(c.had, files), Releases: ManagedReleases(c.had.Releases)}
}

// Outdated lists the components that differ from a control plane's Spec, in the order in which to apply them.
func (a Applied) Outdated(spec nodespec.Spec, storedVersion string) []string {
	wanted := nodespec.ComponentDigests(spec.Settings, spec.Files())
	return slices.DeleteFunc(slices.Clone(nodespec.Components), func(name string) bool {
		return a.Digests[name] == wanted[name] && (name != nodespec.Version || storedVersion == spec.Kubernetes)
	})
}
