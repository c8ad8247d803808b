package importer

import (
	"cmp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/importer/sourcetree"
)

func isManifest(root *sourcetree.Value) bool {
	return strings.EqualFold(root.Get("kind").String(), "KubeOneCluster")
}

// readKubeOne reads a manifest, a Terraform output, or a manifest that a Terraform output overrides.
func (d *draft) readKubeOne(root *sourcetree.Value) (err error) {
	d.tool, d.network.defaults = "KubeOne", bootsmithDefaults
	d.network.defaults.pods[1], d.network.defaults.services[1] = "fd01::/48", "fd02::/120"
	var output *sourcetree.Value
	switch {
	case !isManifest(root) && d.options.TerraformOutput != "":
		return root.Refuse("--tfjson needs a KubeOne manifest, but this is a Terraform output", "Import the manifest instead, or remove --tfjson.")
	case !isManifest(root):
		output = root
	default:
		if err := d.readManifest(root); err != nil {
			return err
		}
		if output, err = d.loadTerraformOutput(); err != nil {
			return err
		}
		d.noteUnreadKeys("", root)
	}
	if output != nil {
		if err := d.readTerraformOutput(output); err != nil {
			return err
		}
	}
	first := slices.IndexFunc(d.nodes, func(n *node) bool { return n.controlPlane })
	if first < 0 {
		return root.Refuse("no host is a control plane", "If Terraform makes the hosts, save `terraform output -json` and give it with --tfjson.")
	}
	if d.os = d.nodes[first].os; d.os == nil && d.options.OS == "" {
		d.os = d.orDefault(nil, "the OS", "ubuntu")
	}
	d.cni = d.orDefault(d.cni, "the pod network", "canal")
	return nil
}

// A section is part of a KubeOne file, with its name for messages.
type section struct {
	d    *draft
	name string
	*sourcetree.Value
}

func (s section) at(keys ...string) section {
	return section{s.d, strings.TrimPrefix(s.name+"."+strings.Join(keys, "."), "."), s.Get(keys...)}
}

func (s section) text() text { return s.d.text(s.name, s.Value) }

func (s section) words() []text { return s.d.words(s.name, s.Value) }

func (s section) items() (items []section) {
	for _, item := range s.Elements() {
		items = append(items, section{s.d, s.name, item})
	}
	return items
}

// chosenKey returns whichever of the keys is present, such as canal in cni: {canal: {}}.
func (s section) chosenKey(keys ...string) (choice text) {
	for _, field := range s.Entries() {
		if slices.Contains(keys, strings.ToLower(field.Key)) {
			field.Read, choice = true, field.Text(field.Key)
		}
	}
	return choice
}

func (d *draft) readManifest(root *sourcetree.Value) error {
	m := section{d, "", root}
	if version := m.at("apiVersion").text(); !strings.HasPrefix(version.String(), "kubeone.") || strings.Contains(version.Text, "/v1alpha") {
		return cmp.Or(version, root).Refuse("the apiVersion is not KubeOne's v1beta1 or later", "Bring the manifest up to date with `kubeone config migrate`.")
	}
	d.name, d.version = m.at("name").text(), m.at("versions", "kubernetes").text()
	d.host, d.port, d.sans = m.at("apiEndpoint", "host").text(), m.at("apiEndpoint", "port").text(), m.at("apiEndpoint", "alternativeNames").words()
	if d.port.String() == "0" {
		d.port = nil
	}
	d.platform = m.at("cloudProvider").chosenKey("aws", "azure", "gce", "openstack", "none",
		"digitalocean", "equinixmetal", "hetzner", "kubevirt", "nutanix", "packet", "vmwareclouddirector", "vsphere")
	if external := m.at("cloudProvider", "external"); external.True() {
		d.warnOfCloudController(external.Place, external.name)
	}
	d.kubeOneProxy(m.at("proxy"))
	if bundle := cmp.Or(m.at("certificateAuthority", "bundle").text(), m.at("caBundle").text()); bundle != nil {
		d.trustedCAs = []text{bundle}
	}
	d.kubeOneNetwork(m.at("clusterNetwork"))
	d.kubeOneMirrors(m)
	d.kubeOneAccess(m)
	for _, group := range []string{"controlPlane", "staticWorkers"} {
		for _, host := range m.at(group, "hosts").items() {
			if !host.Is(sourcetree.Mapping) {
				return host.Refuse("each of "+host.name+" must be a mapping", "Give it a privateAddress or a publicAddress.")
			}
			d.nodes = append(d.nodes, d.kubeOneHost(host, group == "controlPlane"))
		}
	}
	d.warnAboutMachinePools(m.at("dynamicWorkers"))
	return nil
}

// kubeOneProxy fills in only what is still unset.
func (d *draft) kubeOneProxy(proxy section) {
	if len(d.noProxy) == 0 {
		d.noProxy = proxy.at("noProxy").words()
	}
	d.setProxy(cmp.Or(d.httpProxy, proxy.at("http").text()), cmp.Or(d.httpsProxy, proxy.at("https").text()), d.noProxy...)
}

func (d *draft) kubeOneNetwork(s section) {
	n := &d.network
	n.pods = append(s.at("podSubnet").words(), s.at("podSubnetIPv6").words()...)
	n.services = append(s.at("serviceSubnet").words(), s.at("serviceSubnetIPv6").words()...)
	n.masks = [2]text{s.at("nodeCIDRMaskSizeIPv4").text(), s.at("nodeCIDRMaskSizeIPv6").text()}
	families := strings.ToLower(s.at("ipFamily").text().String())
	n.ipv6Only, n.dual = families == "ipv6", strings.Contains(families, "+")
	d.dnsDomain = s.at("serviceDomainName").text()
	d.cni = s.at("cni").chosenKey("canal", "cilium", "weavenet", "external")
	d.withoutKubeProxy = cmp.Or(replacesKubeProxy(s.at("cni", "cilium", "kubeProxyReplacement").text()), replacesKubeProxy(s.at("kubeProxy", "skipInstallation").text()))
}

func (d *draft) kubeOneMirrors(m section) {
	registries := m.at("containerRuntime", "containerd", "registries")
	for _, registry := range registries.Entries() {
		registry.Read = true
		for _, mirror := range d.words(registries.name, registry.Value.Get("mirrors")) {
			d.addMirrorEndpoint(registry.Key, mirror, isEmptyOrUnderV2)
		}
	}
	for _, mirror := range m.at("containerRuntime", "docker", "registryMirrors").words() {
		d.addMirrorEndpoint("docker.io", mirror, isServerRoot)
	}
	if all := m.at("registryConfiguration", "overwriteRegistry").text(); all != nil {
		if m.at("registryConfiguration", "insecureRegistry").True() && !strings.Contains(all.Text, "://") {
			all.Text = "http://" + all.Text
			d.noteGuess(all.Place, "this insecure registry uses plain HTTP")
		}
		d.addMirror("*", all)
	}
}

func (d *draft) kubeOneHost(host section, controlPlane bool) *node {
	n := &node{Place: host.Place, controlPlane: controlPlane, worker: !controlPlane, name: host.at("hostname").text(), os: host.at("operatingSystem").text()}
	if n.address = host.at("privateAddress").text(); n.address == nil || host.Get("publicAddress").String() == n.address.Text {
		n.address = host.at("publicAddress").text()
	} else if public := host.Get("publicAddress"); public.String() != "" {
		d.unread.count(public.Place, host.name+".publicAddress")
	}
	d.useIPv6(n, host.at("ipv6Addresses").words())
	labels := host.at("labels")
	n.labels = d.pairs(labels.name, labels.Value)

	// In KubeOne, an explicit list of taints replaces the default control plane taint.
	taints := host.at("taints")
	n.worker = n.worker || taints.Is(sourcetree.List)
	for _, item := range taints.items() {
		taint := kube.Taint{Key: item.at("key").text().String(), Value: item.at("value").text().String(), Effect: item.at("effect").text().String()}
		if reserved := taint.Key == kube.ControlPlaneRole || taint.Key == "node-role.kubernetes.io/master"; controlPlane && reserved && taint.Effect == "NoSchedule" {
			n.worker = false
		} else {
			n.taints = append(n.taints, item.Place.Text(taint.String()))
		}
	}
	return n
}

func (d *draft) useIPv6(n *node, addresses []text) {
	switch {
	case len(addresses) == 0:
	case d.network.ipv6Only:
		n.address = addresses[0]
	case d.network.dual:
		n.secondAddress = addresses[0]
	default:
		d.unread.count(addresses[0].Place, "IPv6 addresses, as the cluster is not dual-stack")
	}
}

func (d *draft) warnAboutMachinePools(pools section) {
	if len(pools.Entries()) > 0 || pools.Is(sourcetree.List) && len(pools.Items) > 0 {
		d.warn(pools.Place, pools.name+" is left behind: these are machine pools, not nodes", "Add each pool to cluster.yaml under pools, and give its config to an autoscaling group.")
		markRead(pools.Value)
	}
}

func markRead(v *sourcetree.Value) {
	for _, item := range v.Items {
		markRead(item)
	}
	for _, field := range v.Fields {
		field.Read = true
		markRead(field.Value)
	}
}

// noteUnreadKeys notes the outermost keys that were never read and have a non-empty value.
func (d *draft) noteUnreadKeys(name string, v *sourcetree.Value) {
	if v == nil {
		return
	}
	for _, item := range v.Items {
		d.noteUnreadKeys(name, item)
	}
	for _, field := range v.Fields {
		inner := strings.TrimPrefix(name+"."+strictyaml.Printable(field.Key), ".")
		if value := field.Value; field.Read {
			d.noteUnreadKeys(inner, value)
		} else if value.Text != "" || len(value.Items)+len(value.Fields) > 0 {
			d.unread.count(field.Place, inner)
		}
	}
}
