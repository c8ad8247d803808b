package plan

import (
	"slices"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/component"
)

// effect returns what must happen for a difference to come into force.
func (c *Comparison) effect(d difference) nodespec.Effect {
	e := c.Spec.EffectOf(c.pathsWithEffect(d), c.podInputs())
	for _, file := range d.downloads {
		if file.Name == component.Kubelet || file.Name == component.Containerd {
			e.Restarts.Insert(file.Name)
		}
	}
	for _, unit := range slices.Concat(d.enable, d.disable, d.mask, d.unmask) {
		e.Reload = true
		if nodespec.IsMountUnit(unit) {
			e.Reboot = unit + " takes effect at boot"
		}
	}
	if reason := c.sysctlChange(d).rebootReason(); reason != "" {
		e.Reboot = reason
	}
	switch {
	case c.had.Containerd != c.Spec.Containerd:
		e.Reboot = "containerd keeps its containers elsewhere"
	case c.diskReboot() != "":
		e.Reboot = c.diskReboot()
	case kube.Minor(c.had.Kubernetes) != kube.Minor(c.Spec.Kubernetes):
		e.Drain = "the kubelet changes its minor version"
	case c.resetsCheckpoints():
		e.Drain = "the kubelet's CPU or memory manager changes"
	}
	if c.derived == nil {
		e.Restarts.Insert(c.estimateRestarts()...)
	}
	// The kubelet's health is the only sign of containerd's.
	if e.Restarts.Has(component.Containerd) {
		e.Restarts.Insert(component.Kubelet)
	}
	return e
}

func (c *Comparison) resetsCheckpoints() bool {
	keys := []string{"cpuManagerPolicy", "cpuManagerPolicyOptions", "memoryManagerPolicy", "reservedMemory", "reservedSystemCPUs"}
	return c.had.Kubelet.Section(keys...) != c.Spec.Kubelet.Section(keys...)
}

// podInputs prefers the pods that kubeadm has made, which also have its own volumes and those of its patches.
func (c *Comparison) podInputs() map[string]nodespec.PodInputs {
	all := c.Spec.PodInputs()
	for _, name := range nodespec.StaticPods {
		if pod := readPod(c.derived[manifestOf(name)].Content); len(pod.Containers) > 0 {
			inputs := nodespec.PodInputs{Flags: pod.Containers[0].Command}
			for _, volume := range pod.Volumes {
				if volume.HostPath != nil {
					inputs.HostPaths = append(inputs.HostPaths, volume.HostPath.Path)
				}
			}
			all[name] = inputs
		}
	}
	return all
}

// readPod is asked for the same manifests with each question about a change.
var readPod = cache.Memoize(func(manifest string) core.PodSpec {
	var pod core.Pod
	_ = yaml.Unmarshal([]byte(manifest), &pod) // a damaged one has no containers
	return pod.Spec
})

// estimateRestarts goes by kubeadm's config, for as long as the files that kubeadm makes from it are not known.
func (c *Comparison) estimateRestarts() (names []string) {
	had, want := c.had.Kubeadm, c.Spec.Kubeadm
	upgrades := c.had.Kubernetes != c.Spec.Kubernetes
	add := func(name string, differs bool) {
		if differs && c.Spec.Runs(name) {
			names = append(names, name)
		}
	}
	differs := func(sections ...string) bool {
		read := func(config kubeadm.Config) string {
			// The SANs are in a certificate, and not in a pod.
			return config.Cluster.With("apiServer", "certSANs", nil).Section(append(sections, "imageRepository", "networking")...)
		}
		return upgrades || c.isControlPlane() && read(had) != read(want)
	}
	add(component.APIServer, differs("apiServer", "etcd"))
	add(component.ControllerManager, differs("controllerManager"))
	add(component.Scheduler, differs("scheduler"))
	add(component.Etcd, c.had.EtcdTag != c.Spec.EtcdTag || upgrades && c.Spec.EtcdTag == "")

	before, after := had.Known().NodeRegistration, want.Known().NodeRegistration
	add(component.Kubelet, had.Kubelet.Text != want.Kubelet.Text)
	add(component.Kubelet, !slices.Equal(runningArgs(before.KubeletExtraArgs), runningArgs(after.KubeletExtraArgs)))
	return names
}
