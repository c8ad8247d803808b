package unpack

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/helm"
)

// Network returns the cluster's network settings from a control plane's files. ok is false for any other node.
func (f Files) Network() (network cluster.Network, ok bool) {
	var config struct {
		Networking struct {
			Pods     string `yaml:"podSubnet"`
			Services string `yaml:"serviceSubnet"`
			Domain   string `yaml:"dnsDomain"`
		}
		ControllerManager struct {
			Args []kube.Arg `yaml:"extraArgs"`
		} `yaml:"controllerManager"`
	}
	for documents := yaml.NewDecoder(strings.NewReader(f["/etc/bootsmith/kubeadm.yaml"])); config.Networking.Pods == ""; {
		if documents.Decode(&config) != nil {
			return network, false
		}
	}
	network = cluster.Network{
		Pods: strings.Split(config.Networking.Pods, ","), Services: strings.Split(config.Networking.Services, ","), DNSDomain: config.Networking.Domain, CNI: "none",
	}
	for _, arg := range config.ControllerManager.Args {
		mask, _ := strconv.Atoi(arg.Value) // 0 for the flags that are no mask
		switch arg.Name {
		case "node-cidr-mask-size":
			network.NodeMask, network.NodeMaskIPv6 = mask, mask
		case "node-cidr-mask-size-ipv4":
			network.NodeMask = mask
		case "node-cidr-mask-size-ipv6":
			network.NodeMaskIPv6 = mask
		}
	}
	if first, _, _ := strings.Cut(f.Setting("ADDONS"), " "); first == "flannel" || first == "calico" {
		network.CNI = first
	} else if releases := helm.ReadReleases(f); len(releases) > 0 && releases[0].Part == helm.PartCNI {
		network.CNI = releases[0].Name
	}
	return network, true
}
