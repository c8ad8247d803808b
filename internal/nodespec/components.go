package nodespec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
)

// The cluster-wide components. The first control plane creates their objects, and only `apply` changes them.
const (
	RBAC = "rbac"
	// Version is the Kubernetes version of kube-proxy, CoreDNS and kubeadm's stored config.
	Version       = "version"
	StoredKubeadm = "kubeadm-config"
	StoredKubelet = "kubelet-config"
	KubeProxy     = "kube-proxy"
	CNI           = helm.PartCNI
	CoreDNS       = "coredns"
	Charts        = helm.PartCharts
	Manifests     = "manifests"
)

// Components lists them all. Pods need the network before anything else.
var Components = []string{RBAC, Version, StoredKubeadm, StoredKubelet, KubeProxy, CNI, CoreDNS, Charts, Manifests}

// AddonManifest returns where a control plane keeps an add-on's manifest.
func AddonManifest(addon Download) string { return EtcDir + "addons/" + addon.Name + "/manifest.yaml" }

// ComponentOfAddon returns the component of an add-on in node.env's ADDONS.
func ComponentOfAddon(name string) string {
	if strings.HasPrefix(name, "manifest-") {
		return Manifests
	}
	return CNI
}

// ComponentSources returns what each cluster-wide component is made from on a control plane, for a comparison that has no cluster.
func ComponentSources(s Settings, files Files) map[string]string {
	files = maps.Clone(files)
	sources := map[string]string{Version: s.Kubernetes}
	for _, addon := range s.Addons {
		// A download is represented by its digest, because another mirror changes no object.
		if addon.SHA256 != Inline {
			delete(files, AddonManifest(addon))
		}
		sources[ComponentOfAddon(addon.Name)] += addon.SHA256 + files.under(EtcDir+"addons/"+addon.Name+"/")
	}
	for _, release := range s.Releases {
		sources[release.Part] += fmt.Sprintln(release) + files.under(helm.Dir+release.Name+"/")
	}
	config := s.Kubeadm
	networking, _ := config.Cluster.Fields["networking"].(map[string]any)
	domain := "  " + kubeadm.Document{Fields: networking}.Section("dnsDomain")
	sources[CoreDNS] = config.Cluster.Section("dns", "imageRepository") + domain + files.under(EtcDir+"patches/")
	sources[KubeProxy] = config.Cluster.Section("proxy", "imageRepository") + config.Proxy.Text
	sources[StoredKubelet] = config.Kubelet.Text
	sources[StoredKubeadm] = strings.TrimSuffix(config.Cluster.Text, "\n")
	sources[RBAC] = files[RBACManifest].Content + files[PoliciesManifest].Content
	return sources
}

func (f Files) under(dir string) (text string) {
	for _, path := range slices.Sorted(maps.Keys(f)) {
		if strings.HasPrefix(path, dir) {
			text += fmt.Sprintf("%q %q\n", path, f[path].Content)
		}
	}
	return text
}
