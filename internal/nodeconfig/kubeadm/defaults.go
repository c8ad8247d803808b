package kubeadm

import (
	"encoding/json"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

// patchedFlags has the flags that the user's patches give each component. Any of them replaces a default.
type patchedFlags struct{ APIServer, ControllerManager, Scheduler []kube.Arg }

func patchedFlagsOf(t *topology.Topology) (all patchedFlags) {
	for _, document := range kubeadmPatches(t, t.ControlPlanes[0], "cluster") {
		var patch Known
		_ = json.Unmarshal(document, &patch) // it fits its schema
		all.APIServer = append(all.APIServer, patch.APIServer.ExtraArgs...)
		all.ControllerManager = append(all.ControllerManager, patch.ControllerManager.ExtraArgs...)
		all.Scheduler = append(all.Scheduler, patch.Scheduler.ExtraArgs...)
	}
	return all
}

// hasFlag reports whether any flag's name starts with one of the prefixes.
func hasFlag(flags []kube.Arg, prefixes ...string) bool {
	return slices.ContainsFunc(flags, func(flag kube.Arg) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(flag.Name, prefix) })
	})
}

// unlessPatched returns those of the defaults that the user has not set.
func unlessPatched(patched, defaults []kube.Arg) []kube.Arg {
	return slices.DeleteFunc(defaults, func(flag kube.Arg) bool { return hasFlag(patched, flag.Name) })
}

// servingDefaults are for the port of each of the three control plane components.
func servingDefaults() []kube.Arg {
	return []kube.Arg{{Name: "profiling", Value: "false"}, {Name: "tls-cipher-suites", Value: strings.Join(kube.CipherSuites(), ",")}}
}

// controllerDefaults are for the controller manager and the scheduler, whose metrics need a token wherever they listen.
func controllerDefaults(t *topology.Topology) []kube.Arg {
	if t.ExposeMetrics {
		return append(servingDefaults(), kube.Arg{Name: "bind-address", Value: everyAddress(t)})
	}
	return servingDefaults()
}

func everyAddress(t *topology.Topology) string {
	if t.IPv6First() {
		return "::"
	}
	return "0.0.0.0"
}

func controllerManager(t *topology.Topology) component {
	defaults := controllerDefaults(t)
	if t.Hardening == cluster.HardeningCIS {
		defaults = append(defaults, kube.Arg{Name: "terminated-pod-gc-threshold", Value: "1000"})
	}
	return component{ExtraArgs: slices.Concat(
		nodeMaskArgs(t), []kube.Arg{{Name: "flex-volume-plugin-dir", Value: volumePluginDir}}, providerArgs(t), signerArgs(t),
		unlessPatched(patchedFlagsOf(t).ControllerManager, defaults),
	)}
}

func scheduler(t *topology.Topology) component {
	return component{ExtraArgs: unlessPatched(patchedFlagsOf(t).Scheduler, controllerDefaults(t))}
}
