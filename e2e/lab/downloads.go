package lab

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"example.com/bootsmith/e2e/parts"
)

// ContainerdVersion tells the lab's own build from the release, whose digest bootsmith has built in.
const ContainerdVersion = parts.ContainerdVersion + "-lab"

// KubernetesURL is where a Kubernetes program is published, without the scheme.
func KubernetesURL(program string) string { return releaseURL(KubernetesVersion(), program) }

func releaseURL(version, program string) string {
	return fmt.Sprintf("dl.k8s.io/release/v%s/bin/linux/%s/%s", version, runtime.GOARCH, program)
}

// Program is one of the Kubernetes programs, on the host.
func Program(name string) string { return parts.Kubernetes(KubernetesVersion()).Path("bin", name) }

var (
	packOnce sync.Once
	packed   = map[string]string{}
)

// downloads packs the programs and images as their makers publish them, and maps URLs to files.
func downloads(t testing.TB) map[string]string {
	packOnce.Do(func() {
		for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
			for _, version := range slices.Concat([]string{KubernetesVersion()}, parts.PackagedKubernetes, NewestKubernetes) {
				packed[releaseURL(version, program)] = parts.Kubernetes(version).Path("bin", program)
			}
		}
		release := func(project, version, file string) string {
			return fmt.Sprintf("github.com/%s/releases/download/v%s/%s", project, version, fmt.Sprintf(file, version, runtime.GOARCH))
		}
		archive := func(name, dir string, members ...string) string {
			Run(t, append([]string{"tar", "-c", "-I", "gzip -1", "-f", workPath(name), "-C", dir}, members...)...)
			return workPath(name)
		}
		packed[release("containernetworking/plugins", parts.CNIPluginsVersion, "cni-plugins-linux-%[2]s-v%[1]s.tgz")] =
			archive("cni.tgz", parts.NodeTools.Path("lib", "cni"), "./bridge", "./host-local", "./loopback", "./portmap")
		packed[release("containerd/containerd", ContainerdVersion, "containerd-static-%s-linux-%s.tar.gz")] =
			archive("containerd.tgz", parts.Containerd.Path(), "bin")
		packed[release("opencontainers/runc", parts.RuncVersion, "runc.%[2]s")] = parts.NodeTools.Path("bin", "runc")
		packed["raw.githubusercontent.com/flannel-io/flannel/v"+parts.FlannelVersion+"/Documentation/kube-flannel.yml"] = parts.Flannel.Path("kube-flannel.yml")
		buildBaseLayer(t)
		publishImages(t, KubernetesVersion())
	})
	return packed
}

// PublishHelm puts Helm where its makers do, and returns the binary. The test must list parts.Helm among its needs.
func (s *Site) PublishHelm(t testing.TB) string {
	archive := filepath.Join(t.TempDir(), "helm.tgz")
	Run(t, "tar", "-c", "-I", "gzip -1", "-f", archive, "-C", parts.Helm.Path(), "--transform", "s/^bin/linux-"+runtime.GOARCH+"/", "bin/helm")
	s.Mirror.Serve(fmt.Sprintf("get.helm.sh/helm-v%s-linux-%s.tar.gz", parts.HelmVersion, runtime.GOARCH), archive)
	return parts.Helm.Path("bin", "helm")
}

// PublishMetricsServer publishes Helm, and metrics-server's chart and image, where their makers do.
// The test must list parts.Helm and parts.MetricsServer among its needs.
func (s *Site) PublishMetricsServer(t testing.TB) {
	const releases = "github.com/kubernetes-sigs/metrics-server/releases/download/"
	dir, archive := t.TempDir(), "metrics-server-"+parts.MetricsServerChartVersion+".tgz"
	Run(t, s.PublishHelm(t), "package", parts.MetricsServer.Path("metrics-server"), "--destination", dir)
	s.Mirror.Serve(releases+"metrics-server-helm-chart-"+parts.MetricsServerChartVersion+"/"+archive, filepath.Join(dir, archive))

	publishOnce(t, MetricsServerImage, recipe{
		binaries: map[string]parts.Part{"metrics-server": parts.MetricsServer},
		start:    "/metrics-server", user: "65534", bare: true,
	})
}
