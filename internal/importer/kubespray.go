package importer

import (
	"cmp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/importer/sourcetree"
)

var kubeControlPlane, kubeNode = groupSet{"kube_control_plane", "kube_master"}, groupSet{"kube_node"}

func (d *draft) kubespray() dialect {
	return dialect{"Kubespray", kubeControlPlane, groupSet{"etcd"}, kubeNode, d.kubesprayCluster, d.kubesprayNode, kubesprayLostFeatures()}
}

// kubesprayGroups returns the groups that Kubespray derives from a group at run time.
// Their group_vars apply even if the inventory does not define them.
func kubesprayGroups(group string) []string {
	switch {
	case kubeControlPlane.has(group):
		return []string{"kube_control_plane", "k8s_cluster"}
	case kubeNode.has(group):
		return []string{"kube_node", "k8s_cluster"}
	}
	return nil
}

func (d *draft) kubesprayCluster(v variables) {
	d.scope = &v
	// cluster_name is really the DNS domain, and is seldom changed.
	domain := v.text("cluster_name")
	if d.dnsDomain = cmp.Or(v.text("dns_domain"), domain); domain != nil {
		label, _, _ := strings.Cut(domain.Text, ".")
		d.name = domain.Place.Text(label)
	}
	d.version = v.text("kube_version")
	d.cni = d.orDefault(v.text("kube_network_plugin"), "the pod network", "calico")
	d.metricsServer = v.flag("metrics_server_enabled")
	if d.withoutKubeProxy = v.flag("kube_proxy_remove"); strings.EqualFold(d.cni.Text, "cilium") {
		d.withoutKubeProxy = cmp.Or(d.withoutKubeProxy, replacesKubeProxy(v.text("cilium_kube_proxy_replacement")))
	}
	d.kubesprayAccess(v)
	d.kubesprayHardening(v)
	d.kubesprayCloud(v)
	d.kubesprayProxy(v)
	d.kubesprayNTP(v)
	d.kubesprayNetwork(v)
	d.kubesprayEndpoint(v)
	d.kubesprayMirrors(v)
}

func (d *draft) kubesprayCloud(v variables) {
	provider, external := v.text("cloud_provider"), v.text("external_cloud_provider")
	for _, cloud := range []text{provider, external} {
		if cloud != nil && cloud.Text != "external" && cloud.Text != "manual" {
			d.platform = cloud
		}
	}
	// An in-tree provider did the same work, and Kubernetes no longer has any.
	if provider != nil {
		d.warnOfCloudController(provider.Place, "cloud_provider")
	} else if external != nil {
		d.warnOfCloudController(external.Place, "external_cloud_provider")
	}
}

// warnOfCloudController stands in for setting cloud.externalProvider, with which no workload
// is scheduled until the user has added a controller and its credentials.
func (d *draft) warnOfCloudController(at sourcetree.Place, setting string) {
	d.warn(at, setting+" is left behind: no cloud controller manager will run, so Services get no load balancers and Nodes no provider ID",
		"To keep one, set cloud.externalProvider to true and add the external controller's manifest under manifests.")
}

func (d *draft) kubesprayProxy(v variables) {
	http, https := v.text("http_proxy"), v.text("https_proxy")
	d.setProxy(http, https, slices.Concat(v.words("no_proxy"), v.words("additional_no_proxy"), v.words("additional_no_proxy_list"))...)
	if (http == nil) != (https == nil) {
		d.noteGuess(cmp.Or(http, https).Place, "this proxy serves both http and https URLs")
	}
}

func (d *draft) kubesprayNTP(v variables) {
	if v.flag("ntp_manage_config") == nil {
		return
	}
	name, servers := v.get("ntp_servers")
	for _, item := range servers.Elements() {
		for line := range strings.SplitSeq(strings.Trim(d.text(name, item).String(), "[]"), ",") {
			if words := d.words(name, item.Place.Text(line)); len(words) > 0 {
				d.ntp = append(d.ntp, words[0]) // the rest are options, such as iburst
			}
		}
	}
}

func (d *draft) kubesprayNetwork(v variables) {
	n := &d.network
	n.defaults = networkDefaults{
		pods:     [2]string{"10.233.64.0/18", "fd85:ee78:d8a6:8607::1:0/112"},
		services: [2]string{"10.233.0.0/18", "fd85:ee78:d8a6:8607::1000/116"},
		masks:    [2]int{24, 120},
	}
	n.pods = append(v.words("kube_pods_subnet"), v.words("kube_pods_subnet_ipv6")...)
	n.services = append(v.words("kube_service_addresses"), v.words("kube_service_addresses_ipv6")...)
	n.masks = [2]text{v.text("kube_network_node_prefix"), v.text("kube_network_node_prefix_ipv6")}
	withIPv4, stated := v.text("ipv4_stack").Bool()
	n.ipv6Only = stated && !withIPv4
	n.dual = !n.ipv6Only && v.flag("ipv6_stack", "enable_dual_stack_networks") != nil
}

func (d *draft) kubesprayNode(n *node, v variables) {
	d.scope = &v
	n.name = cmp.Or(v.text("kube_override_hostname"), n.name)
	own := []string{"ip", "access_ip"}
	if d.network.ipv6Only {
		own = []string{"ip6", "access_ip6"}
	}
	n.address = v.address(append(own, connectionAddresses...)...)
	if d.network.dual {
		n.secondAddress = v.address("ip6", "access_ip6")
	}
	n.labels, n.taints = d.pairs(v.get("node_labels")), v.words("node_taints")
}
