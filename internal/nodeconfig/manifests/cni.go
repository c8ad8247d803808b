package manifests

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/topology"
)

type kustomization struct {
	meta.TypeMeta
	Resources []string        `json:"resources"`
	Images    []imageOverride `json:"images,omitempty"`
	Patches   []inlinePatch   `json:"patches"`
}

type imageOverride struct {
	Name    string `json:"name"`
	NewName string `json:"newName"`
}

type inlinePatch struct {
	Patch string `json:"patch"`
}

// A podNetwork holds the changes that adapt a CNI's upstream manifest to a cluster.
type podNetwork struct {
	namespace, configMap, daemonSet string
	images                          []string
	config                          map[string]string
	container                       core.Container
}

// Kustomization returns a kustomization.yaml that applies the cluster's pod CIDRs and mirrors to the CNI's upstream manifest.yaml.
func Kustomization(t *topology.Topology) (string, error) {
	if t.Network.CNI == "calico" {
		return calico(t).kustomization(t)
	}
	network, err := flannel(t)
	if err != nil {
		return "", err
	}
	return network.kustomization(t)
}

func (network podNetwork) kustomization(t *topology.Topology) (string, error) {
	// The real DaemonSet type would write a null selector, which deletes it.
	var daemonSet struct {
		meta.TypeMeta
		Metadata meta.ObjectMeta `json:"metadata"`
		Spec     struct {
			Template core.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	daemonSet.TypeMeta = meta.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}
	daemonSet.Metadata = meta.ObjectMeta{Name: network.daemonSet, Namespace: network.namespace}
	daemonSet.Spec.Template.Spec.Containers = []core.Container{network.container}

	k := kustomization{TypeMeta: meta.TypeMeta{APIVersion: "kustomize.config.k8s.io/v1beta1", Kind: "Kustomization"}, Resources: []string{"manifest.yaml"}}
	for _, object := range []any{configMap(network.namespace, network.configMap, network.config), daemonSet} {
		text, err := patch.Documents(object)
		if err != nil {
			return "", err
		}
		k.Patches = append(k.Patches, inlinePatch{text})
	}
	for _, image := range network.images {
		if name := OnMirror(t.Mirrors.Registries, image); name != "" {
			k.Images = append(k.Images, imageOverride{image, name})
		}
	}
	return patch.Documents(k)
}

// OnMirror returns an image's name on its registry's own mirror, or "" if it has none.
func OnMirror(mirrors map[string]string, image string) string {
	registry, repository, _ := strings.Cut(image, "/")
	_, mirror, _ := strings.Cut(mirrors[registry], "://")
	// A first part with no dot or port would be read as a user of docker.io.
	if host, _, _ := strings.Cut(mirror, "/"); !strings.ContainsAny(host, ".:") || strings.Contains(host, "_") {
		return ""
	}
	return mirror + "/" + repository
}

func flannel(t *topology.Topology) (podNetwork, error) {
	var config struct {
		EnableIPv4, EnableIPv6 bool
		Network, IPv6Network   string `json:",omitempty"`
		Backend                struct{ Type string }
	}
	config.Network, config.IPv6Network = t.PodRanges()
	config.EnableIPv4, config.EnableIPv6, config.Backend.Type = config.Network != "", config.IPv6Network != "", "vxlan"
	text, err := json.MarshalIndent(config, "", "  ")
	network := podNetwork{
		namespace: "kube-flannel", configMap: "kube-flannel-cfg", daemonSet: "kube-flannel-ds",
		images:    []string{"ghcr.io/flannel-io/flannel", "ghcr.io/flannel-io/flannel-cni-plugin"},
		config:    map[string]string{"net-conf.json": string(text) + "\n"},
		container: core.Container{Name: "kube-flannel"},
	}
	// Tunnel from the node's address, which need not be on the default route.
	// With both families, Flannel can find an interface only by its IPv4 address.
	if !t.IPv6First() || !config.EnableIPv4 {
		network.container.Env = []core.EnvVar{fieldVariable("FLANNELD_IFACE", "status.hostIP")}
	}
	if hasSecondAddresses(t) {
		order := "v4=$first v6=$second"
		if t.IPv6First() {
			order = "v6=$first v4=$second"
		}
		network.container.Env = append(network.container.Env, fieldVariable("NODE_IPS", "status.hostIPs"))
		network.container.Command = []string{"sh", "-c", fmt.Sprintf(flannelWithBothAddresses, order), "flanneld"}
	}
	return network, err
}

// flannelWithBothAddresses starts Flannel with both of a node's addresses, if it has two.
// Flannel exits if they are on different interfaces, so it is then left to choose.
const flannelWithBothAddresses = `first=${NODE_IPS%%,*} second=${NODE_IPS#*,}
%s
link() { line=$(ip -o addr show to "$1"); echo "${line%%%%:*}"; }
if [ "$v4" != "$v6" ] && [ "$(link "$v4")" = "$(link "$v6")" ]; then export FLANNELD_IFACE="$v4" FLANNELD_PUBLIC_IPV6="$v6"; fi
exec /opt/bin/flanneld "$@"
`

// hasSecondAddresses reports whether any Node has an address of each family. Every other Node, also one that is
// added later, must still get a pod network, so each CNI pod decides for its own node.
func hasSecondAddresses(t *topology.Topology) bool {
	return slices.ContainsFunc(t.Nodes, func(node cluster.Node) bool { return node.SecondAddress != "" })
}

func fieldVariable(name, field string) core.EnvVar {
	return core.EnvVar{Name: name, ValueFrom: &core.EnvVarSource{FieldRef: &core.ObjectFieldSelector{FieldPath: field}}}
}
