// Package manifests writes the Kubernetes objects that bootsmith adds to kubeadm's.
package manifests

import (
	"maps"
	"slices"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type mount struct {
	name, host, inside string
	kind               core.HostPathType
	writable           bool
}

func staticPod(container core.Container, mounts ...mount) core.Pod {
	pod := core.Pod{
		TypeMeta: meta.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: meta.ObjectMeta{
			Name: container.Name, Namespace: "kube-system",
			Labels: map[string]string{"component": container.Name, "tier": "control-plane"},
		},
		Spec: core.PodSpec{
			HostNetwork: true,
			// A standalone kubelet has no API to turn the class into its number.
			PriorityClassName: "system-node-critical", Priority: new(int32(2000001000)),
			SecurityContext: &core.PodSecurityContext{SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault}},
		},
	}
	for _, m := range mounts {
		source := core.VolumeSource{HostPath: &core.HostPathVolumeSource{Path: m.host, Type: &m.kind}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: m.name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{Name: m.name, MountPath: m.inside, ReadOnly: !m.writable})
	}
	pod.Spec.Containers = []core.Container{container}
	return pod
}

func environment(values map[string]string) (env []core.EnvVar) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != "" {
			env = append(env, core.EnvVar{Name: name, Value: values[name]})
		}
	}
	return env
}

func configMap(namespace, name string, data map[string]string) *core.ConfigMap {
	return &core.ConfigMap{
		TypeMeta:   meta.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: meta.ObjectMeta{Name: name, Namespace: namespace},
		Data:       data,
	}
}
