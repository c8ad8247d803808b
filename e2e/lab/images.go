package lab

import (
	"cmp"
	_ "embed"
	"path"
	"strings"

	"example.com/bootsmith/e2e/parts"
)

// ToolboxImage has BusyBox, for test pods.
const ToolboxImage = "registry.k8s.io/toolbox:1"

// MetricsServerImage is the image that the chart names. The lab's has the next patch release in it.
const MetricsServerImage = "registry.k8s.io/metrics-server/metrics-server:v0.8.0"

//go:embed scripts/flannel-plugin.sh
var flannelPlugin string

// A recipe is an image: one layer of its own, on the shared base unless it is bare.
type recipe struct {
	binaries    map[string]parts.Part // from a path in the image to the part that has a binary of that name
	scripts     map[string]string
	start, user string
	bare        bool
}

// newerEtcdTags are tags that kubeadm does not name, but that are known to exist, by etcd's minor version.
var newerEtcdTags = map[string][]string{"3.5": {"3.5.32-0"}, "3.6": {"v3.6.12"}}

// The Go modules of these versions' restore tools could not be had. The server is always the tag's own version.
var restoreToolVersions = map[string]string{"3.5.32": "3.5.34", "3.6.12": "3.6.15"}

// recipesFor returns the images that a cluster of a Kubernetes version may pull, each by its exact tag.
func recipesFor(version string) (map[string]recipe, error) {
	all := map[string]recipe{
		ToolboxImage: {scripts: map[string]string{"www/index.html": "hello\n"}},
		"ghcr.io/flannel-io/flannel-cni-plugin:" + parts.FlannelPluginTag: {scripts: map[string]string{"flannel": flannelPlugin}},
		"ghcr.io/flannel-io/flannel:v" + parts.FlannelVersion: {
			binaries: map[string]parts.Part{"opt/bin/flanneld": parts.Flannel, "opt/bin/install-conf": parts.Flannel},
		},
	}
	images, err := parts.KubeadmImages(version)
	for _, image := range images {
		repository, tag, _ := strings.Cut(image, ":")
		switch name := path.Base(repository); name {
		case "pause":
			all[image] = recipe{binaries: map[string]parts.Part{"pause": parts.Pause}, start: "/pause", user: "65535:65535", bare: true}
		case "coredns":
			all[image] = recipe{binaries: map[string]parts.Part{"coredns": parts.CoreDNS(tag[1:])}, start: "/coredns", bare: true}
		case "etcd":
			for _, tag := range append([]string{tag}, newerEtcdTags[tag[:3]]...) {
				all[repository+":"+tag] = etcdRecipe(tag)
			}
		default:
			all[image] = recipe{binaries: map[string]parts.Part{"usr/local/bin/" + name: parts.Kubernetes(version)}}
		}
	}
	return all, err
}

// As in the real images, there is no shell, and kubeadm's for 3.5 have no etcdutl.
func etcdRecipe(tag string) recipe {
	version, _, _ := strings.Cut(strings.TrimPrefix(tag, "v"), "-")
	tool := "etcdutl"
	if strings.HasPrefix(version, "3.5.") {
		tool = "etcdctl"
	}
	return recipe{bare: true, binaries: map[string]parts.Part{
		"usr/local/bin/etcd": parts.Etcd("etcd", version), "usr/local/bin/" + tool: parts.Etcd(tool, cmp.Or(restoreToolVersions[version], version)),
	}}
}

// installKubernetes installs a version's binaries, and those of its images.
func installKubernetes(version string) error {
	if err := parts.Install(parts.Kubernetes(version)); err != nil {
		return err
	}
	recipes, err := recipesFor(version)
	for _, r := range recipes {
		for _, part := range r.binaries {
			if err := parts.Install(part); err != nil {
				return err
			}
		}
	}
	return err
}
