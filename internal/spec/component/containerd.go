package component

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
)

// RuncRuntimeType is the type of every containerd runtime that is runc, or that wraps it as NVIDIA's does.
const RuncRuntimeType = "io.containerd.runc.v2"

type containerdConfig struct {
	Root, State     string
	DisabledPlugins []string `json:"disabled_plugins"`
	RequiredPlugins []string `json:"required_plugins"`
	Plugins         struct {
		CRI struct {
			Containerd struct {
				DefaultRuntime *string `json:"default_runtime_name"`
				Snapshotter    string
				Runtimes       map[string]containerdRuntime
			}
		} `json:"io.containerd.grpc.v1.cri"`
		Devmapper struct {
			PoolName string `json:"pool_name"`
		} `json:"io.containerd.snapshotter.v1.devmapper"`
	}
	ProxyPlugins map[string]struct{} `json:"proxy_plugins"`
	Imports      []string
}

type containerdRuntime struct {
	Type           string `json:"runtime_type"`
	Path           string `json:"runtime_path"`
	Engine         string `json:"runtime_engine"`
	EngineRoot     string `json:"runtime_root"`
	BaseSpec       string `json:"base_runtime_spec"`
	WithoutDevices bool   `json:"privileged_without_host_devices"`
	AllDevices     bool   `json:"privileged_without_host_devices_all_devices_allowed"`
	Options        struct{ SystemdCgroup *bool }
}

const criSettings = "plugins/io.containerd.grpc.v1.cri/containerd"

// criPlugins are the plugins that serve the kubelet.
var criPlugins = []string{"io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images", "io.containerd.runtime.v2.task", "io.containerd.metadata.v1.bolt"}

// removedInContainerd2 lists runtime types and snapshotters.
var removedInContainerd2 = []string{"io.containerd.runtime.v1.linux", "io.containerd.runc.v1", "aufs"}

// CheckContainerd checks the containerd patches that one node gets. version is "" if containerd comes with the OS image.
func (c Checker) CheckContainerd(layers []Layer, version string, disk Disk) {
	var config containerdConfig
	s, valid := subject{c, Containerd}.merge(layers, &config)
	if !valid {
		return
	}
	if cmp.Or(config.Root, "/var/lib/containerd") == cmp.Or(config.State, "/run/containerd") {
		s.refuse("root and state must be different folders", "Remove state.", "state", "root")
	}
	cri := config.Plugins.CRI.Containerd
	snapshotter := cmp.Or(cri.Snapshotter, "overlayfs")
	for field, plugins := range map[string][]string{"disabled_plugins": config.DisabledPlugins, "required_plugins": config.RequiredPlugins} {
		for _, plugin := range plugins {
			needed := plugin == "cri" || slices.Contains(criPlugins, plugin) || plugin == "io.containerd.snapshotter.v1."+snapshotter
			if field == "disabled_plugins" && needed {
				s.flag(Fatal, "the kubelet cannot run pods without containerd's plugin "+quote(plugin), "Take it out of disabled_plugins.", field)
			} else if !strings.Contains(plugin, ".") {
				s.refuse(quote(plugin)+" is not the full name of a plugin", "Write it as in io.containerd.snapshotter.v1.zfs.", field)
			}
		}
	}
	// An imported file may add runtimes and snapshotters.
	if len(config.Imports) == 0 {
		runtime := ptr.Deref(cri.DefaultRuntime, "runc")
		if _, listed := cri.Runtimes[runtime]; !listed && runtime != "runc" {
			s.flag(Fatal, "containerd's CRI plugin does not start: default_runtime_name is not among runtimes", "Add that runtime, or remove the name.", criSettings+".default_runtime_name")
		}
		s.checkSnapshotter(config, snapshotter)
	}
	rejectRemoved := func(field, value string) {
		if slices.Contains(removedInContainerd2, value) && !strings.HasPrefix(version, "1.") {
			s.flag(Mistaken, "containerd 2 has removed "+value, "Use "+RuncRuntimeType+" as a runtime's type, and overlayfs as the snapshotter.", field)
		}
	}
	rejectRemoved(criSettings+".snapshotter", snapshotter)
	for _, name := range slices.Sorted(maps.Keys(cri.Runtimes)) {
		rejectRemoved(criSettings+".runtimes/"+name+"/runtime_type", cri.Runtimes[name].Type)
		s.checkRuntime(name, cri.Runtimes[name], disk)
	}
}

func (s settings) checkSnapshotter(config containerdConfig, name string) {
	const field = criSettings + ".snapshotter"
	if _, proxied := config.ProxyPlugins[name]; !proxied {
		s.checkChoices(field, "overlayfs native btrfs zfs devmapper blockfile erofs aufs", name)
	}
	if name == "devmapper" && config.Plugins.Devmapper.PoolName == "" {
		s.flag(Fatal, "the devmapper snapshotter needs a thin pool", "Set pool_name and base_image_size in the plugin io.containerd.snapshotter.v1.devmapper.", field)
	}
}

func (s settings) checkRuntime(name string, runtime containerdRuntime, disk Disk) {
	field := criSettings + ".runtimes/" + name + "/"
	if name != "runc" && runtime.Type == "" && runtime.Path == "" {
		s.flag(Mistaken, "the runtime "+quote(name)+" has no runtime_type, so its pods cannot start", "Add one, such as "+RuncRuntimeType+".", field)
	}
	if isFalse(runtime.Options.SystemdCgroup) && cmp.Or(runtime.Type, RuncRuntimeType) == RuncRuntimeType {
		s.flag(Mistaken, "the kubelet uses systemd's cgroups, so without SystemdCgroup this runtime's pods are killed again and again", "Remove it.", field+"options.SystemdCgroup")
	}
	if runtime.Engine != "" || runtime.EngineRoot != "" {
		s.flag(Fatal, "runtime_engine and runtime_root were for a runtime type that containerd has removed", "Use BinaryName and Root in options.",
			field+map[bool]string{true: "runtime_engine", false: "runtime_root"}[runtime.Engine != ""])
	}
	if runtime.AllDevices && !runtime.WithoutDevices {
		s.flag(Fatal, "containerd's CRI plugin does not start: this needs privileged_without_host_devices", "Set that too, or remove this.",
			field+"privileged_without_host_devices_all_devices_allowed")
	}
	if _, at, _ := s.origin(field + "base_runtime_spec"); runtime.BaseSpec != "" {
		s.requireWritten("base_runtime_spec", at, disk, path.Clean(runtime.BaseSpec))
	}
}
