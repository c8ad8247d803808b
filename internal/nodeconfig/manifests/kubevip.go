package manifests

import (
	"cmp"
	"strconv"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/topology"
)

const KubeVIPKubeconfig = "/etc/bootsmith/kube-vip.conf"

// KubeVIP returns the kube-vip static pod, which holds the virtual IP (VIP).
func KubeVIP(t *topology.Topology, node cluster.Node) (string, error) {
	subnet := "32"
	if t.IPv6First() {
		subnet = "128"
	}
	pod := staticPod(core.Container{
		Name: "kube-vip", Image: KubeVIPImage(t),
		Args: []string{"manager", "--prometheusHTTPServer="},
		Env: environment(map[string]string{
			"address": t.Endpoint.VIP, "port": strconv.Itoa(kube.APIPort), "vip_subnet": subnet,
			"vip_interface": cmp.Or(t.Endpoint.Interface, InterfacePlaceholder), "vip_nodename": node.Name, "cp_namespace": "kube-system",
			"vip_arp": "true", "cp_enable": "true", "vip_leaderelection": "true", "vip_leasename": kubeVIPLease,
		}),
		SecurityContext: &core.SecurityContext{Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}, Add: []core.Capability{"NET_ADMIN", "NET_RAW"}}},
	},
		// Every kube-vip version reads this path. Despite its name, the file has no admin permissions.
		mount{"kubeconfig", KubeVIPKubeconfig, "/etc/kubernetes/admin.conf", core.HostPathFile, false},
		mount{"ca", kube.PKIDir + "ca.crt", kube.PKIDir + "ca.crt", core.HostPathFile, false},
		mount{"certificate", kube.PKIDir + "kube-vip.crt", kube.PKIDir + "kube-vip.crt", core.HostPathFile, false},
		mount{"key", kube.PKIDir + "kube-vip.key", kube.PKIDir + "kube-vip.key", core.HostPathFile, false},
	)
	// kube-vip dials this name, so that it never depends on its own address.
	pod.Spec.HostAliases = []core.HostAlias{{IP: "127.0.0.1", Hostnames: []string{"kubernetes"}}}
	return patch.Documents(pod)
}

func KubeVIPImage(t *topology.Topology) string {
	return "ghcr.io/kube-vip/kube-vip:v" + t.Versions.KubeVIP
}

// InterfacePlaceholder stands in kube-vip's pod for the interface that vip.sh chooses on the node.
const InterfacePlaceholder = "set-by-vip.sh"
