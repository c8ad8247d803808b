package unpack

import (
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
)

// Network returns the cluster's network settings from a control plane's files. ok is false for any other node.
func (f Files) Network() (network cluster.Network, ok bool) {
	config := kubeadm.ReadConfig(f["/etc/bootsmith/kubeadm.yaml"]).Known()
	if config.Networking.PodSubnet == "" {
		return network, false
	}
	network = cluster.Network{
		Pods:      strings.Split(config.Networking.PodSubnet, ","),
		Services:  strings.Split(config.Networking.ServiceSubnet, ","),
		DNSDomain: config.Networking.DNSDomain,
		CNI:       "none",
	}
	for _, arg := range config.ControllerManager.ExtraArgs {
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
