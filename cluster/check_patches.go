package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/component"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
)

// checkPatches checks that the patches fit this cluster, which their schemas cannot check.
func (c *checker) checkPatches() {
	for i := range c.Patches {
		p, here := &c.Patches[i], at("patches", i)
		nodes := c.checkSelector(here, &p.Selector)
		if p.Butane != nil {
			c.checkButanePatch(here.At("butane"), p.Butane, nodes)
		}
		if p.CloudInit != nil {
			systems := c.systemsForPatchFormat(here.At("cloudInit"), false, nodes.systems())
			c.checkWrittenPaths(here.At("cloudInit"), patch.WrittenByCloudInit(p.CloudInit), systems)
		}
		c.checkKubeadmPatch(here.At("kubeadm"), p, nodes)
		c.checkKubeletPatch(here.At("kubelet"), p.Kubelet)
		if p.KubeProxy != nil && !*c.Network.KubeProxy {
			c.warn(here.At("kubeProxy"), "network.kubeProxy is false, so this patch changes nothing", "Remove it.")
		} else if p.KubeProxy != nil && nodes.omitsAny(isKubernetesNode) {
			c.fail(here.At("kubeProxy"), "all nodes share one kube-proxy config, but this patch does not select every node", "Move kubeProxy to a patch with no roles and no nodes.")
		}
	}
}

func decodeFields[T any](patch json.RawMessage) (fields T) {
	_ = json.Unmarshal(patch, &fields) // it fits its schema, or is absent
	return fields
}

// systemsForPatchFormat returns the operating systems that use Ignition or, if ignition is false, cloud-init. It
// reports a problem if there are none.
func (c *checker) systemsForPatchFormat(here strictyaml.Path, ignition bool, systems []string) []string {
	known := true
	kept := slices.DeleteFunc(slices.Clone(systems), func(system string) bool {
		os, ok := profile.OSes()[system]
		known = known && ok
		return !ok || (os.Butane != nil) != ignition
	})
	if known && len(kept) == 0 && len(systems) > 0 {
		c.fail(here, fmt.Sprintf("none of this patch's nodes reads %s", here[len(here)-1]), "Use butane for fcos and flatcar, and cloudInit for the others.")
	}
	return kept
}

// managedFlags maps each component flag that users may not set to the fix that names its replacement.
var managedFlags = map[string]string{
	"advertise-address":          "Use the node's address.",
	"node-ip":                    "Use the node's address.",
	"hostname-override":          "Use the node's name.",
	"node-labels":                "Use the node's labels.",
	"register-with-taints":       "Use the node's taints.",
	"service-cluster-ip-range":   "Use network.services.",
	"cluster-cidr":               "Use network.pods.",
	"node-cidr-mask-size":        "Use network.nodeMask.",
	"node-cidr-mask-size-ipv4":   "Use network.nodeMask.",
	"node-cidr-mask-size-ipv6":   "Use network.nodeMaskIPv6.",
	"cluster-dns":                "Use clusterDNS in a kubelet patch.",
	"cluster-domain":             "Use network.dnsDomain.",
	"etcd-servers":               "Use the etcd role.",
	"etcd-prefix":                "Nodes look for revocations under the default prefix. Remove it.",
	"secure-port":                "For another port, use a load balancer and endpoint.port.",
	"config-dir":                 "Use a kubelet patch.",
	"pod-infra-container-image":  "The kubelet removed this flag in 1.35. Use sandbox_image in a containerd patch.",
	"encryption-provider-config": "Secrets are encrypted with a key from the state. Remove it.",
}

type kubeadmPatch struct {
	Cluster map[string]struct {
		ExtraArgs    []kube.Arg
		ExtraVolumes []component.Volume
		Disabled     bool
	}
	Init, Join registration
}

type registration struct {
	NodeRegistration struct{ KubeletExtraArgs []kube.Arg }
	Patches          *struct{}
}

// registrationOf returns the part that a node reads, and its key. A node that only runs etcd reads none.
func (p kubeadmPatch) registrationOf(node Node) (string, registration) {
	switch {
	case node.Has(RoleControlPlane):
		return "init", p.Init
	case node.Has(RoleWorker):
		return "join", p.Join
	}
	return "", registration{}
}

func (c *checker) checkKubeadmPatch(here strictyaml.Path, p *Patch, nodes selection) {
	fields := decodeFields[kubeadmPatch](p.Kubeadm)
	if fields.Cluster != nil && nodes.omitsAny(func(n Node) bool { return n.Has(RoleControlPlane) }) {
		c.fail(here.At("cluster"), "the control planes share one ClusterConfiguration, but this patch does not select every control plane", "Move it to a patch with roles: [control-plane].")
	}
	if fields.Init.Patches != nil && c.Cloud.ExternalProvider {
		c.warn(here.At("init", "patches"), "this replaces the patch that lets CoreDNS run before the cloud controller manager",
			"Add a corednsdeployment patch there that tolerates "+kube.UninitializedTaint+".")
	}
	if disabled := fields.Cluster["proxy"].Disabled; disabled && c.Network.CNI == "cilium" {
		c.fail(here.At("cluster", "proxy", "disabled"), "Cilium would not know that it must replace kube-proxy", "Remove this, and set network.kubeProxy to false.")
	} else if disabled && c.Network.CNI != "none" {
		// A cluster that is running this way has a replacement for kube-proxy among its manifests.
		c.refuseIfNew("kube-proxy:disabled", here.At("cluster", "proxy", "disabled"), c.Network.CNI+" reaches the API server through a Service, so without kube-proxy no node gets a pod network",
			"Remove this. To run without kube-proxy, set network.cni to cilium and network.kubeProxy to false.")
	}
	for name, added := range fields.Cluster {
		c.checkComponentFlags(here.At("cluster", name, "extraArgs"), added.ExtraArgs)
		for i, volume := range added.ExtraVolumes {
			if !dnsLabel.MatchString(volume.Name) {
				c.fail(here.At("cluster", name, "extraVolumes", i, "name"), quote(volume.Name)+" is not a valid volume name", nameFix(strings.ToLower(volume.Name)))
			}
			if !path.IsAbs(volume.HostPath) || !path.IsAbs(volume.MountPath) {
				c.fail(here.At("cluster", name, "extraVolumes", i), "a volume needs an absolute hostPath and mountPath", "Start both with /.")
			}
		}
	}
	for name, config := range map[string]registration{"init": fields.Init, "join": fields.Join} {
		args, argsPath := config.NodeRegistration.KubeletExtraArgs, here.At(name, "nodeRegistration", "kubeletExtraArgs")
		c.checkComponentFlags(argsPath, args)
		for i, arg := range args {
			// kubeadm writes these into an environment file as they are.
			if strings.ContainsAny(arg.Value, " \"'\\") {
				c.fail(argsPath.At(i, "value"), "a kubelet flag cannot hold spaces, quotes or backslashes", "Set it in a kubelet patch instead.")
			}
		}
	}
}

func (c *checker) checkComponentFlags(here strictyaml.Path, args []kube.Arg) {
	for i, arg := range args {
		if fix, owned := managedFlags[arg.Name]; owned {
			c.fail(here.At(i, "name"), "the flag --"+arg.Name+" cannot be set", fix)
		}
		if key := c.keyThatSets(arg.Name); key != "" {
			c.fail(here.At(i, "name"), "the flag --"+arg.Name+" cannot be set together with "+key, "Remove the flag, or remove "+key+" and set all of its flags yourself.")
		}
		c.checkFlag(here.At(i, "name"), arg.Name, arg.Value)
	}
}

func (c *checker) checkKubeletPatch(here strictyaml.Path, config json.RawMessage) {
	minor := kube.Minor(c.Kubernetes.Version)
	for _, field := range slices.Sorted(maps.Keys(decodeFields[map[string]json.RawMessage](config))) {
		if since := patch.KubeletFieldSince[field]; minor >= kube.OldestMinor && minor < since {
			c.refuse("kubelet:"+field, here.At(field), fmt.Sprintf("the kubelet setting %s requires Kubernetes 1.%d or later", field, since), "Remove it, or raise kubernetes.version.")
		}
	}
	for i, server := range decodeFields[struct{ ClusterDNS []string }](config).ClusterDNS {
		ip := parseIP(server)
		inServices := slices.ContainsFunc(c.Network.Services, func(text string) bool { return netip.MustParsePrefix(text).Contains(ip) })
		// A node-local cache listens on a link-local address or, in IPv6, a private one.
		nodeLocal := ip.IsLinkLocalUnicast() || ip.Is6() && ip.IsPrivate()
		if len(c.Network.Services) > 0 && !inServices && !nodeLocal {
			c.fail(here.At("clusterDNS", i), fmt.Sprintf("%s is not in the service CIDR %s, so DNS would fail in pods", quote(server), c.Network.Services[0]),
				fmt.Sprintf("Remove clusterDNS to get %s, or give a node-local cache's address, such as 169.254.20.10.", kube.DNSAddress(c.Network.Services[0])))
		}
	}
}
