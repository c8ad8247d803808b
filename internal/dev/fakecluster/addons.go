package fakecluster

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// Go code stands in for cluster.sh, with add-ons that are much smaller than the real ones. A fake cluster boots with
// only the user's inline manifests, so the first `apply` creates the rest.

const (
	flannel          = "kube-flannel-ds"
	dryRun           = "[dryrun] Would perform action CREATE on resource \"configmaps\"\n[dryrun] Attached object:\n"
	standInConfigMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: kube-system}\ndata: {%s: %q}\n"
	standInWorkload  = `---
apiVersion: apps/v1
kind: %s
metadata: {name: %s, namespace: kube-system}
spec:
  %s
  selector: {matchLabels: {k8s-app: %s}}
  template:
    metadata: {labels: {k8s-app: %[4]s}}
    spec:
      containers: [{name: %[2]s, image: %[5]q}]
      volumes: [{name: config, configMap: {name: %[2]s}}]
`
)

// runClusterScript takes the arguments and the input of cluster.sh.
func (m *Machine) runClusterScript(args []string, input map[string]nodefiles.File) (string, error) {
	config := kubeadm.ReadConfig(input["kubeadm.yaml"].Content)
	version := kube.StoredVersion([]byte(config.Cluster.Text))
	switch strings.Join(args, " ") {
	case "download":
		url := unpack.Files{unpack.NodeEnv: input["etc/download.env"].Content}.Setting("URL")
		if !strings.Contains(url, "flannel") && !strings.Contains(url, "calico") {
			return "", exitError{22, "curl: (22) The requested URL returned error: 404"}
		}
		return strings.ReplaceAll(fmt.Sprintf(standInWorkload, "DaemonSet", flannel, "", "flannel", "flannel:1"), "kube-system", "kube-flannel"), nil
	case "kustomize":
		config := strings.Replace(fmt.Sprintf(standInConfigMap, flannel, "config", input["kustomization.yaml"].Content), "kube-system", "kube-flannel", 1)
		return "apiVersion: v1\nkind: Namespace\nmetadata: {name: kube-flannel}\n---\n" + config + input["manifest.yaml"].Content, nil
	case "phase addon kube-proxy --print-manifest":
		return fmt.Sprintf(standInConfigMap, "kube-proxy", "config.conf", config.Proxy.Text) +
			fmt.Sprintf(standInWorkload, "DaemonSet", "kube-proxy", "", "kube-proxy", "kube-proxy:v"+version), nil
	case "phase addon coredns --print-manifest":
		dns, _ := config.Cluster.Fields["dns"].(map[string]any)
		return fmt.Sprintf(standInConfigMap, "coredns", "Corefile", ".:53 {}") +
			fmt.Sprintf(standInWorkload, "Deployment", "coredns", "replicas: 2", "kube-dns", fmt.Sprint("coredns:", dns["imageTag"])), nil
	case "phase upload-config kubeadm --dry-run":
		return dryRun + fmt.Sprintf(standInConfigMap, "kubeadm-config", "ClusterConfiguration", config.Cluster.Text), nil
	case "phase upload-config kubelet --dry-run":
		return dryRun + fmt.Sprintf(standInConfigMap, "kubelet-config", "kubelet", config.Kubelet.Text), nil
	case "version", "cluster-info":
		return "", nil
	}
	if args[0] == "charts" {
		return m.runCharts(args[1], args[2], input)
	}
	return "", m.runHelm(args[1], args[3], args[4], args[5:])
}

// applyManifests applies a first control plane's inline manifests, and lists their objects for `apply`.
// A real one would go on trying those that fail.
func (m *Machine) applyManifests() {
	var inventory strings.Builder
	for _, name := range slices.Sorted(maps.Keys(m.files)) {
		if !strings.HasPrefix(name, "/etc/bootsmith/addons/manifest-") {
			continue
		}
		_ = m.etcd.store.applyAs("kubectl", m.files[name].Content)
		for _, o := range objectsIn(m.files[name].Content) {
			if call, err := m.etcd.store.callFor(o.Kind, o.Namespace, o.Name); err == nil {
				fmt.Fprintln(&inventory, path.Base(path.Dir(name)), o.APIVersion, o.Kind, cmp.Or(call.namespace, "<none>"), o.Name)
			}
		}
	}
	if inventory.Len() > 0 {
		m.etcd.store.put(configMaps, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "bootsmith-inventory"},
			Data:       map[string]string{"inventory": inventory.String()},
		})
	}
}
