package explain

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

const (
	kubeadmConfig = "/etc/bootsmith/kubeadm.yaml"
	rbacManifest  = "/etc/bootsmith/rbac.yaml"
	addonsDir     = "/etc/bootsmith/addons/"
	coreDNSDir    = "/etc/bootsmith/patches/"
)

// A ClusterChange is a change to objects that control-plane.sh creates only once per cluster. Reprovisioning a
// control plane does not update them.
type ClusterChange struct {
	Component string `json:"component"`
	// Advice says how a running cluster gets the change.
	Advice string `json:"advice"`
}

// clusterComponents lists everything that control-plane.sh applies through once_per_cluster, with the part of a
// config that each comes from.
var clusterComponents = []struct {
	ClusterChange
	source func(unpack.Machine) string
}{
	{
		ClusterChange{"manifests", "`kubectl apply --server-side -f` each new or changed manifest, and `kubectl delete` the objects that you took out"},
		func(m unpack.Machine) string { return addonContent(m, true) },
	},
	{
		ClusterChange{helm.PartCharts, "`helm upgrade --install` each new or changed chart, and `helm uninstall` those that you took out"},
		func(m unpack.Machine) string { return chartContent(m, helm.PartCharts) },
	},
	{
		ClusterChange{"cni", "save the CNI's manifest (its URL is in ADDONS) as manifest.yaml beside the kustomization.yaml from " + addonsDir +
			" in the control plane's config, and `kubectl apply --server-side -k` that folder; for Cilium, `helm upgrade` it. To move to another CNI, follow its migration guide"},
		func(m unpack.Machine) string { return addonContent(m, false) + chartContent(m, helm.PartCNI) },
	},
	{
		ClusterChange{"kube-proxy", "`kubectl -n kube-system edit configmap/kube-proxy daemonset/kube-proxy`, then `kubectl -n kube-system rollout restart daemonset/kube-proxy`"},
		func(m unpack.Machine) string { return splitKubeadm(m.Files[kubeadmConfig]).kubeProxy },
	},
	{
		ClusterChange{"coredns", "`kubectl -n kube-system edit configmap/coredns deployment/coredns`"},
		func(m unpack.Machine) string {
			return splitKubeadm(m.Files[kubeadmConfig]).coreDNS + filesUnder(m, coreDNSDir)
		},
	},
	{
		ClusterChange{"kubelet-config", "`kubectl -n kube-system edit configmap/kubelet-config` before you reprovision workers, as they read it when they join"},
		func(m unpack.Machine) string { return splitKubeadm(m.Files[kubeadmConfig]).kubelet },
	},
	{
		ClusterChange{"rbac", "`kubectl apply --server-side -f` the " + rbacManifest + " from the control plane's config; the next Kubernetes upgrade also applies it"},
		func(m unpack.Machine) string { return m.Files[rbacManifest] },
	},
}

// changedComponents names the cluster-wide components that differ between two configs of a node.
func changedComponents(before, after unpack.Machine) (names []string) {
	// A node that gains or loses the role gains or loses these files, which changes nothing in the cluster.
	if !before.Has(cluster.RoleControlPlane) || !after.Has(cluster.RoleControlPlane) {
		return nil
	}
	for _, component := range clusterComponents {
		if component.source(before) != component.source(after) {
			names = append(names, component.Component)
		}
	}
	return names
}

// ComponentDigests returns a digest of the source of each cluster-wide component in a control plane's files.
func ComponentDigests(m unpack.Machine) map[string]string {
	digests := map[string]string{}
	for _, component := range clusterComponents {
		digests[component.Component] = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSuffix(component.source(m), "---\n"))))
	}
	return digests
}

func isAppliedOnce(file string) bool {
	return file == rbacManifest || strings.HasPrefix(file, addonsDir) || strings.HasPrefix(file, coreDNSDir) || strings.HasPrefix(file, helm.Dir)
}

// addonContent returns the content of the user's manifests or, if users is false, of the CNI. A download is
// represented by its digest, because a different mirror changes no object.
func addonContent(m unpack.Machine, users bool) (text string) {
	for addon := range slices.Chunk(strings.Fields(m.Setting("ADDONS")), 3) { // name, digest, URL
		if len(addon) == 3 && strings.HasPrefix(addon[0], "manifest-") == users {
			text += addon[1] + filesUnder(m, addonsDir+addon[0]+"/")
		}
	}
	return text
}

func chartContent(m unpack.Machine, part string) (text string) {
	for _, release := range helm.ReadReleases(m.Files) {
		if release.Part == part {
			text += fmt.Sprintln(release) + filesUnder(m, helm.Dir+release.Name+"/")
		}
	}
	return text
}

func filesUnder(m unpack.Machine, dir string) (text string) {
	for _, file := range slices.Sorted(maps.Keys(m.Files)) {
		if strings.HasPrefix(file, dir) {
			text += fmt.Sprintf("%q %q\n", file, m.Files[file])
		}
	}
	return text
}

// kubeadmParts splits kubeadm's configuration by the component that each part configures. A setting can be in several parts.
type kubeadmParts struct{ node, kubeProxy, coreDNS, kubelet string }

var (
	documentKind = regexp.MustCompile(`(?m)^kind: "?(\w+)`)
	// Sections of the ClusterConfiguration that only `kubeadm init phase addon` reads.
	dnsSection   = regexp.MustCompile(`(?m)^dns:.*\n( .*\n)*`)
	proxySection = regexp.MustCompile(`(?m)^proxy:.*\n( .*\n)*`)
	// Settings that affect both the add-ons and the control plane's static pods.
	imageRepository = regexp.MustCompile(`(?m)^imageRepository:.*\n`)
	dnsDomain       = regexp.MustCompile(`(?m)^  dnsDomain:.*\n`)
)

func splitKubeadm(text string) (parts kubeadmParts) {
	for document := range strings.SplitAfterSeq(text, "\n---\n") {
		var kind string
		if match := documentKind.FindStringSubmatch(document); match != nil {
			kind = match[1]
		}
		switch kind {
		case "KubeProxyConfiguration":
			parts.kubeProxy += document
			continue
		case "KubeletConfiguration":
			parts.kubelet = document
		case "ClusterConfiguration":
			parts.kubeProxy += proxySection.FindString(document) + imageRepository.FindString(document)
			parts.coreDNS = dnsSection.FindString(document) + imageRepository.FindString(document) + dnsDomain.FindString(document)
			document = proxySection.ReplaceAllString(dnsSection.ReplaceAllString(document, ""), "")
		}
		parts.node += document
	}
	return parts
}
