package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/component"
	"example.com/bootsmith/internal/spec/profile"
)

// checkComponents checks the merged settings of each component, by the rules of the chosen Kubernetes version.
func (c *checker) checkComponents() {
	if minor := kube.Minor(c.Kubernetes.Version); minor >= kube.OldestMinor {
		c.findInComponents(minor, func(f component.Finding) {
			report := map[component.Severity]reporter{
				component.Fatal: c.refuse, component.Mistaken: c.refuseIfNew, component.Doubtful: c.doubt,
			}
			report[f.Severity](f.Name, f.At, f.Message, f.Fix)
		})
	}
}

// UpgradeWarnings lists the flags, feature gates, admission plugins and APIs in cluster.yaml that the next Kubernetes
// minor version no longer accepts.
func (c *Cluster) UpgradeWarnings() (warnings Problems) {
	minor := kube.Minor(c.Kubernetes.Version)
	if minor >= component.NewestMinor {
		return nil
	}
	check, already := &checker{Cluster: c}, map[string]bool{}
	check.readIgnoreChecks()
	check.findInComponents(minor, func(f component.Finding) { already[f.Name] = true })
	check.findInComponents(minor+1, func(f component.Finding) {
		if f.Versioned && !already[f.Name] && !check.overruled(f.Name) {
			warnings = append(warnings, c.problemAt(f.At, fmt.Sprintf("change this before you upgrade to Kubernetes 1.%d: %s", minor+1, f.Message), f.Fix))
		}
	})
	return warnings.sorted()
}

// findInComponents reports each finding once, however many nodes it holds for.
func (c *checker) findInComponents(minor int, report func(component.Finding)) {
	seen := map[string]bool{}
	c.mayAppear = map[string]bool{}
	check := component.Checker{Minor: minor, Report: func(f component.Finding) {
		if key := f.Name + " " + f.At.String(); !seen[key] && len(seen) < strictyaml.MaxFindings {
			seen[key] = true
			report(f)
		}
	}}
	patches := c.decodeComponentPatches()
	apiServerFlags := c.checkControlPlane(check, patches)
	c.checkNodeComponents(check, patches)
	checked := map[[3]string]bool{}
	for _, object := range c.objects {
		if key := [3]string{object.At.String(), object.APIVersion, object.Kind}; (!checked[key] || object.Unnamed) && len(seen) < strictyaml.MaxFindings {
			checked[key] = true
			check.CheckObject(object, apiServerFlags)
		}
	}
}

type componentPatch struct {
	*Patch
	at      strictyaml.Path
	nodes   selection
	kubeadm kubeadmPatch
}

func (c *checker) decodeComponentPatches() (patches []*componentPatch) {
	for i := range c.Patches {
		if p := &c.Patches[i]; p.Kubeadm != nil || p.Kubelet != nil || p.KubeProxy != nil || p.Containerd != nil {
			patches = append(patches, &componentPatch{p, at("patches", i), c.index.resolve(p.Selector), decodeFields[kubeadmPatch](p.Kubeadm)})
		}
	}
	return patches
}

// userFlags leaves out the flags that have been refused already.
func userFlags(here strictyaml.Path, args []kube.Arg) (flags []component.Flag) {
	for i, arg := range args {
		if managedFlags[arg.Name] == "" && flagName.MatchString(arg.Name) {
			flags = append(flags, component.Flag{Name: arg.Name, Value: arg.Value, At: here.At(i)})
		}
	}
	return flags
}

func (c *checker) membersWith(role Role) (members []*member) {
	for _, class := range c.index.classes {
		if class.prototype.Has(role) {
			members = append(members, class.members...)
		}
	}
	return members
}

// checkControlPlane returns the API server's flags.
func (c *checker) checkControlPlane(check component.Checker, patches []*componentPatch) []component.Flag {
	controlPlanes, members := c.membersWith(RoleControlPlane), c.membersWith(RoleEtcd)
	podOf := func(key string) component.StaticPod {
		pod := component.StaticPod{Disk: c.diskOf(controlPlanes), Replicas: len(controlPlanes)}
		for _, p := range patches {
			here, added := p.at.At("kubeadm", "cluster", key), p.kubeadm.Cluster[key]
			pod.Flags, pod.Patched = append(pod.Flags, userFlags(here.At("extraArgs"), added.ExtraArgs)...), pod.Patched || p.kubeadm.Init.Patches != nil
			for i, volume := range added.ExtraVolumes {
				volume.At = here.At("extraVolumes", i)
				pod.Volumes = append(pod.Volumes, volume)
			}
		}
		return pod
	}
	apiServer := podOf("apiServer")
	c.addAuditFlags(&apiServer)
	check.CheckAPIServer(apiServer)
	check.CheckControllerManager(podOf("controllerManager"), c.Network.CNI == "flannel" || c.Network.CNI == "cilium")
	check.CheckScheduler(podOf("scheduler"))

	etcd := component.StaticPod{Disk: c.diskOf(members), Replicas: len(members)}
	for _, name := range slices.Sorted(maps.Keys(c.Etcd.ExtraArgs)) {
		if !managedEtcdFlag.MatchString(name) && flagName.MatchString(name) {
			etcd.Flags = append(etcd.Flags, component.Flag{Name: name, Value: c.Etcd.ExtraArgs[name], At: at("etcd", "extraArgs", name)})
		}
	}
	check.CheckEtcd(etcd)
	return apiServer.Flags
}

func (c *checker) checkNodeComponents(check component.Checker, patches []*componentPatch) {
	check.CheckKubeProxy(layersOf(patches, "kubeProxy", func(p *Patch) json.RawMessage { return p.KubeProxy }))
	podAddresses := 0
	if (c.Network.CNI == "flannel" || c.Network.CNI == "cilium") && slices.ContainsFunc(c.Network.Pods, func(cidr string) bool { return !strings.Contains(cidr, ":") }) && c.Network.NodeMask < 30 {
		podAddresses = 1<<(32-c.Network.NodeMask) - 3 // less the network, the bridge and broadcast
	}
	var byNode perNode[*componentPatch]
	for _, p := range patches {
		byNode.add(p, p.nodes)
	}
	for node, own := range byNode.combinations() {
		var flags []component.Flag
		for _, p := range own {
			if key, registration := p.kubeadm.registrationOf(node.class.prototype); key != "" {
				flags = append(flags, userFlags(p.at.At("kubeadm", key, "nodeRegistration", "kubeletExtraArgs"), registration.NodeRegistration.KubeletExtraArgs)...)
			}
		}
		disk := c.diskOf(byNode.standsFor(node))
		check.CheckKubelet(layersOf(own, "kubelet", func(p *Patch) json.RawMessage { return p.Kubelet }), flags, component.KubeletNode{Disk: disk, PodAddresses: podAddresses})
		containerd := c.Versions.Containerd
		if profile.OSes()[node.class.prototype.OS].HasContainerd || c.Kubernetes.Binaries == "preinstalled" {
			containerd = ""
		}
		check.CheckContainerd(layersOf(own, "containerd", func(p *Patch) json.RawMessage { return p.Containerd }), containerd, disk)
	}
}

func layersOf(patches []*componentPatch, key string, field func(*Patch) json.RawMessage) (layers []component.Layer) {
	for _, p := range patches {
		if config := field(p.Patch); config != nil {
			layers = append(layers, component.Layer{JSON: config, At: p.at.At(key)})
		}
	}
	return layers
}
