// Package containerd writes the container runtime's configuration.
package containerd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/component"
	"example.com/bootsmith/internal/spec/patch"
)

const hostsDir = "/etc/containerd/certs.d"

// config is version 2 of config.toml, the one that containerd 1.x and 2.x both read.
type config struct {
	Version int `json:"version"`
	Plugins struct {
		CRI struct {
			SandboxImage string `json:"sandbox_image"`
			SyncImages   bool   `json:"image_pull_with_sync_fs"`
			CNI          struct {
				BinDir  string `json:"bin_dir"`
				ConfDir string `json:"conf_dir"`
			} `json:"cni"`
			Registry struct {
				ConfigPath string           `json:"config_path"`
				Logins     map[string]login `json:"configs,omitempty"`
			} `json:"registry"`
			Containerd struct {
				Runtimes map[string]runtime `json:"runtimes"`
			} `json:"containerd"`
		} `json:"io.containerd.grpc.v1.cri"`
	} `json:"plugins"`
}

// A login in hosts.toml could only be a fixed header, which a registry that hands out tokens refuses.
type login struct {
	Auth struct {
		Username string `json:"username"`
		Password string `json:"password"`
	} `json:"auth"`
}

type runtime struct {
	Type    string                       `json:"runtime_type"`
	Options struct{ SystemdCgroup bool } `json:"options"`
}

// Config returns config.toml. Only root can read it, because it may hold registry passwords.
func Config(kubernetesVersion string, registries map[string]cluster.Registry, patches []json.RawMessage) (nodefiles.File, error) {
	c := config{Version: 2}
	cri := &c.Plugins.CRI
	// Otherwise a power cut soon after a pull leaves an image of empty files, which containerd never pulls again.
	cri.SyncImages = true
	cri.SandboxImage, cri.Registry.ConfigPath = kube.PauseImage(kubernetesVersion), hostsDir
	cri.Registry.Logins = map[string]login{}
	for host, registry := range registries {
		if host == "docker.io" {
			host = "registry-1.docker.io" // logins go by the host that containerd connects to
		}
		var l login
		l.Auth.Username, l.Auth.Password = registry.Username, registry.Password.Value
		cri.Registry.Logins[host] = l
	}
	// Debian and Fedora look elsewhere, but every pod network installs here.
	cri.CNI.BinDir, cri.CNI.ConfDir = "/opt/cni/bin", "/etc/cni/net.d"
	runc := runtime{Type: component.RuncRuntimeType}
	runc.Options.SystemdCgroup = true
	cri.Containerd.Runtimes = map[string]runtime{"runc": runc}

	merged, err := patch.Apply(c, patch.ReplaceLists, patches...)
	if err != nil {
		return nodefiles.File{}, err
	}
	completeRuntimes(merged)
	text, err := toml.Marshal(merged)
	return nodefiles.File{Path: "/etc/containerd/config.toml", Mode: 0o600, Content: string(text)}, err
}

// completeRuntimes gives every runc-based runtime systemd's cgroups, as the kubelet uses those. It also drops the
// keys that nvidia-ctk writes empty, of which containerd 2 would warn.
func completeRuntimes(merged map[string]any) {
	for _, key := range []string{"plugins", "io.containerd.grpc.v1.cri", "containerd", "runtimes"} {
		merged, _ = merged[key].(map[string]any)
	}
	for _, value := range merged {
		runtime, _ := value.(map[string]any)
		delete(runtime, "runtime_engine")
		delete(runtime, "runtime_root")
		if runtime["runtime_type"] != component.RuncRuntimeType {
			continue
		}
		options := map[string]any{"SystemdCgroup": true}
		given, _ := runtime["options"].(map[string]any)
		maps.Copy(options, given)
		runtime["options"] = options
	}
}

// SandboxImage returns the pause image that Config sets, after patches.
func SandboxImage(kubernetesVersion string, patches []json.RawMessage) string {
	var c config
	c.Plugins.CRI.SandboxImage = kube.PauseImage(kubernetesVersion)
	for _, patch := range patches {
		_ = json.Unmarshal(patch, &c) // it fits its schema
	}
	return c.Plugins.CRI.SandboxImage
}

// PinResolver is where bootsmith-images.socket answers for the tags that cluster.lock pins.
const PinResolver = "http://127.0.0.1:10266"

// HostsFile returns the path of a registry's hosts.toml. * stands for each registry that has none of its own.
func HostsFile(registry string) string {
	return hostsDir + "/" + cmp.Or(strings.TrimPrefix(registry, "*"), "_default") + "/hosts.toml"
}

// Hosts returns a hosts.toml for each mirrored registry. containerd still falls back to the registry itself.
// With pins, it asks the PinResolver first, whatever the registry.
func Hosts(registries map[string]string, hasPins bool) (files []nodefiles.File) {
	servers, hosts := map[string]string{}, map[string]string{}
	for registry, mirror := range registries {
		scheme, rest, _ := strings.Cut(mirror, "://")
		host, prefix, _ := strings.Cut(rest, "/")
		server := scheme + "://" + host
		// Load has limited URLs to ASCII, which Go and TOML quote alike.
		hosts[registry] = fmt.Sprintf("[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n", strings.TrimSuffix(server+"/v2/"+prefix, "/"))
		// An image may name the mirror itself, which must then keep its scheme and not be mirrored again.
		if registries[host] == "" {
			servers[host] = max(servers[host], fmt.Sprintf("server = %q\n", server)) // https, if it is given both ways
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(hosts)), maps.Keys(servers))
	first := ""
	if hasPins {
		names = append(names, "*")
		first = fmt.Sprintf("[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\n", PinResolver)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		files = append(files, nodefiles.File{Path: HostsFile(name), Mode: 0o644, Content: servers[name] + first + hosts[name]})
	}
	return files
}

// Storage says where containerd keeps its containers. Empty fields stand for the defaults.
type Storage struct {
	Root, State string
	Plugins     struct {
		CRI struct {
			Containerd struct{ Snapshotter string }
		} `json:"io.containerd.grpc.v1.cri" toml:"io.containerd.grpc.v1.cri"`
	}
}

func StorageOf(patches []json.RawMessage) (storage Storage) {
	for _, patch := range patches {
		_ = json.Unmarshal(patch, &storage) // it fits its schema
	}
	return storage
}

func ReadStorage(text string) (storage Storage) {
	_ = toml.Unmarshal([]byte(text), &storage) // a damaged file counts as the default
	return storage
}
