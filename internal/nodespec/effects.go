package nodespec

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/spec/component"
)

// KubeVIP is the name of kube-vip's static pod.
const KubeVIP = "kube-vip"

// StaticPods are in the order in which they are switched.
var StaticPods = []string{component.Etcd, component.APIServer, component.ControllerManager, component.Scheduler}

// An Effect is what must happen for changed files to come into force.
type Effect struct {
	// Restarts names static pods, the kubelet, containerd and systemd units.
	Restarts sets.Set[string]
	// Reload is systemd's daemon-reload, and Prepare a run of prepare.sh.
	Reload, Prepare bool
	// Drain and Reboot hold the reason, if there is one.
	Drain, Reboot string
}

// A fileEffect gives the Effect of the files whose paths match.
type fileEffect struct {
	paths           *regexp.Regexp
	restarts        []string
	prepare, reboot bool
}

func restarts(pattern string, names ...string) fileEffect {
	return fileEffect{paths: regexp.MustCompile(pattern), restarts: names}
}

// fileEffects is read from the top, and the first match wins.
var fileEffects = []fileEffect{
	// Components read the shared keys and their kubeconfigs only as they start.
	restarts(`^/etc/kubernetes/pki/ca\.crt$`,
		component.APIServer, component.ControllerManager, component.Scheduler, component.Kubelet, KubeVIP),
	restarts(`^/etc/kubernetes/(pki/ca\.key|controller-manager\.conf)$`, component.ControllerManager),
	restarts(`^/etc/kubernetes/pki/etcd/ca\.crt$`, component.Etcd, component.APIServer),
	restarts(`^/etc/kubernetes/pki/(front-proxy-ca\.crt|sa\.key)$`, component.APIServer, component.ControllerManager),
	restarts(`^/etc/kubernetes/pki/(sa\.pub$|encryption\.yaml$|apiserver|front-proxy-client)`, component.APIServer),
	restarts(`^/etc/kubernetes/pki/kube-vip\.crt$`, KubeVIP),
	restarts(`^/etc/kubernetes/scheduler\.conf$`, component.Scheduler),
	restarts(`^/etc/kubernetes/(kubelet\.conf$|kubelet\.conf\.d/|pki/kubelet-server\.)`, component.Kubelet),

	restarts(`^/var/lib/kubelet/|^/etc/bootsmith/(metadata|vip)\.sh$`, component.Kubelet),
	restarts(`^/etc/(containerd/config\.toml|bootsmith/proxy\.env)$`, component.Containerd),
	// As it starts, containerd loses each pinned tag that has other content.
	restarts(`^/etc/bootsmith/images$`, component.Containerd),
	restarts(`^/etc/bootsmith/etcd\.yaml$`, component.Etcd),
	restarts(`^/etc/bootsmith/((node|upload)\.env|[^/]*\.sh)$`, "bootsmith-watch.service", "bootsmith-renew.service"),
	restarts(`^/etc/bootsmith/recovery\.key$`, encryptionUnit),
	restarts(`^/(etc|var/lib)/bootsmith/`),
	{
		paths:    regexp.MustCompile(`^/(usr/local/share/ca-certificates|etc/pki/ca-trust|etc/ssl/certs)/`),
		restarts: []string{component.Containerd}, prepare: true,
	},
	{
		paths: regexp.MustCompile(`^/etc/((sysctl\.d|modules-load\.d|chrony|NetworkManager/conf\.d|systemd/timesyncd\.conf\.d)/|` +
			`(chrony|ntp)\.conf$)`),
		prepare: true,
	},
	{
		paths: regexp.MustCompile(`^/etc/(fstab$|crypttab$|systemd/(system\.conf|zram-generator)|` +
			`(modprobe\.d|udev|tmpfiles\.d|selinux|NetworkManager/system-connections|netplan|systemd/network)/)`),
		reboot: true,
	},
}

// IsMountUnit reports whether a unit takes effect only at boot.
var IsMountUnit = regexp.MustCompile(`\.(mount|automount|swap)$|^swap\.target$`).MatchString

// PodInputs are the flags and the host paths through which a static pod reads the node's files.
type PodInputs struct{ Flags, HostPaths []string }

// PodInputs returns, by static pod, the inputs that cluster.yaml adds to kubeadm's own.
func (s Spec) PodInputs() map[string]PodInputs {
	known, all := s.Kubeadm.Known(), map[string]PodInputs{}
	for name, section := range map[string]kubeadm.Component{
		component.APIServer: known.APIServer, component.ControllerManager: known.ControllerManager, component.Scheduler: known.Scheduler,
	} {
		var inputs PodInputs
		for _, arg := range section.ExtraArgs {
			inputs.Flags = append(inputs.Flags, arg.Value)
		}
		for _, volume := range section.ExtraVolumes {
			inputs.HostPaths = append(inputs.HostPaths, volume.HostPath)
		}
		all[name] = inputs
	}
	return all
}

func (p PodInputs) reads(file string) bool {
	// The PKI directory is mounted in several pods, but a file in it is read only by one that names it.
	if strings.HasPrefix(file, kube.PKIDir) {
		return slices.ContainsFunc(p.Flags, func(flag string) bool { return strings.Contains(flag, file) })
	}
	return slices.ContainsFunc(p.HostPaths, func(mounted string) bool {
		return strings.HasPrefix(file+"/", strings.TrimSuffix(mounted, "/")+"/")
	})
}

// EffectOf returns what it takes to write or delete these files on a running node.
func (s Spec) EffectOf(paths []string, pods map[string]PodInputs) Effect {
	e := Effect{Restarts: sets.New[string]()}
	files := s.Files()
	for _, file := range paths {
		i := slices.IndexFunc(fileEffects, func(f fileEffect) bool { return f.paths.MatchString(file) })
		switch {
		case i >= 0:
			e.Restarts.Insert(fileEffects[i].restarts...)
			e.Prepare = e.Prepare || fileEffects[i].prepare
			if fileEffects[i].reboot {
				e.Reboot = file + " is read at boot"
			}
		case strings.HasPrefix(file, nodefiles.UnitDir):
			e.Reload = true
			e.restartUnitOf(file)
		case path.Dir(file)+"/" == ManifestsDir:
			// The kubelet restarts any static pod by itself. Only the control plane's are waited for.
			if name := strings.TrimSuffix(path.Base(file), ".yaml"); slices.Contains(StaticPods, name) || name == KubeVIP {
				e.Restarts.Insert(name)
			}
		default:
			s.addReaders(&e, file, files, pods)
		}
	}
	for name := range e.Restarts {
		if !s.Runs(name) {
			e.Restarts.Delete(name)
		}
	}
	return e
}

// Runs reports whether the node has a static pod or one of bootsmith's units. For any other name, it returns true.
func (s Spec) Runs(name string) bool {
	switch name {
	case component.Etcd:
		return s.Node.Has(cluster.RoleEtcd)
	case component.APIServer, component.ControllerManager, component.Scheduler, "bootsmith-renew.service":
		return s.Node.Has(cluster.RoleControlPlane)
	case KubeVIP:
		return s.Node.Has(cluster.RoleControlPlane) && s.Topology.Endpoint.VIP != ""
	}
	return true
}

// Restarting either of the last two would restart containerd, which requires them.
var neverRestarted = []string{"bootsmith-status.socket", "bootsmith-disks.service", "bootsmith-images.socket"}

// restartUnitOf restarts the unit that a unit file or a drop-in belongs to.
func (e *Effect) restartUnitOf(file string) {
	unit, _, _ := strings.Cut(strings.TrimPrefix(file, nodefiles.UnitDir), ".d/")
	isTemplate := strings.Contains(unit, "@.")
	isUnit := strings.Contains(unit, ".") && !strings.Contains(unit, "/")
	switch {
	case unit == "kubelet.service":
		e.Restarts.Insert(component.Kubelet)
	case unit == "containerd.service":
		e.Restarts.Insert(component.Containerd)
	case IsMountUnit(unit):
		e.Reboot = unit + " takes effect at boot"
	case isUnit && !isTemplate && !slices.Contains(neverRestarted, unit):
		e.Restarts.Insert(unit)
	}
}

// addReaders restarts each component and unit whose settings name a user's file.
func (s Spec) addReaders(e *Effect, file string, files Files, pods map[string]PodInputs) {
	for name, inputs := range pods {
		if inputs.reads(file) {
			e.Restarts.Insert(name)
		}
	}
	if strings.Contains(s.Kubelet.Text+s.Kubeadm.Node.Section("nodeRegistration"), file) {
		e.Restarts.Insert(component.Kubelet)
	}
	isImported := strings.HasPrefix(file, "/etc/containerd/") && !strings.Contains(file, "/certs.d/")
	if isImported || strings.Contains(files[ContainerdConfig].Content, file) {
		e.Restarts.Insert(component.Containerd)
	}
	for _, unit := range files {
		if strings.HasPrefix(unit.Path, nodefiles.UnitDir) && strings.Contains(unit.Content, file) {
			e.restartUnitOf(unit.Path)
		}
	}
}
