package nodespec

import (
	"crypto/sha256"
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

// Components are in the order in which they are applied. Pods need the network before anything else.
var Components = []string{RBAC, Version, StoredKubeadm, StoredKubelet, KubeProxy, CNI, CoreDNS, Charts, Manifests}

// AddonManifest returns where a control plane keeps an add-on's manifest.
func AddonManifest(addon Download) string { return EtcDir + "addons/" + addon.Name + "/manifest.yaml" }

// ComponentDigests returns a digest of the source of each cluster-wide component on a control plane.
// Clusters store these digests, so a change in how they are made would apply every component again.
func ComponentDigests(s Settings, files Files) map[string]string {
	files = maps.Clone(files)
	sources := map[string]string{CNI: "", Charts: "", Manifests: ""}
	for _, addon := range s.Addons {
		// A download is represented by its digest, because another mirror changes no object.
		if addon.SHA256 != Inline {
			delete(files, AddonManifest(addon))
		}
		part := CNI
		if strings.HasPrefix(addon.Name, "manifest-") {
			part = Manifests
		}
		sources[part] += addon.SHA256 + files.under(EtcDir+"addons/"+addon.Name+"/")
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
	sources[RBAC] = files[RBACManifest].Content

	digests := map[string]string{}
	for name, source := range sources {
		digests[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(source)))
	}
	return digests
}

func (f Files) under(dir string) (text string) {
	for _, path := range slices.Sorted(maps.Keys(f)) {
		if strings.HasPrefix(path, dir) {
			text += fmt.Sprintf("%q %q\n", path, f[path].Content)
		}
	}
	return text
}
