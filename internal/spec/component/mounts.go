package component

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
)

// A StaticPod is what users add to one control plane component.
type StaticPod struct {
	Flags   []Flag
	Volumes []Volume
	// Disk is that of the nodes which run the pod, and Replicas is their number.
	Disk     Disk
	Replicas int
	// Patched is set if kubeadm applies patch files, which may change the pod's mounts and probes.
	Patched bool
}

func (p StaticPod) fatalUnlessPatched() Severity {
	if p.Patched {
		return Doubtful
	}
	return Fatal
}

type Volume struct {
	Name, HostPath, MountPath, PathType string
	ReadOnly                            bool
	At                                  strictyaml.Path `json:"-"`
}

// A Disk tells what cluster.yaml writes at a path on some nodes.
type Disk func(path string) Written

type Written struct {
	// Contents has the different texts that the nodes get, as far as they are known.
	Contents []string
	// MissingOn names a node that gets nothing there.
	MissingOn string
	// MayAppear is set if something else, such as a unit, may create the file.
	MayAppear bool
}

func sameMount(name, hostPath string) Volume {
	return Volume{Name: name, HostPath: hostPath, MountPath: hostPath, ReadOnly: true}
}

// ownVolumes returns the mounts that kubeadm, or for etcd bootsmith, gives a component.
func ownVolumes(component string) []Volume {
	switch component {
	case Etcd:
		return []Volume{sameMount("etcd-certs", kube.PKIDir+"etcd"), sameMount("etcd-data", "/var/lib/etcd")}
	case Scheduler:
		return []Volume{sameMount("kubeconfig", "/etc/kubernetes/scheduler.conf")}
	}
	volumes := []Volume{sameMount("k8s-certs", path.Clean(kube.PKIDir)), sameMount("ca-certs", "/etc/ssl/certs")}
	if component == ControllerManager {
		volumes = append(volumes, sameMount("kubeconfig", "/etc/kubernetes/controller-manager.conf"))
	}
	return volumes
}

// trustDirs are mounted as well, where the node has them.
var trustDirs = []string{"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}

// volumes returns a pod's mounts. As in kubeadm, a volume replaces an earlier one of the same name.
func (s subject) volumes(pod StaticPod) []Volume {
	all, last := append(ownVolumes(s.name), pod.Volumes...), map[string]int{}
	for i, volume := range all {
		last[volume.Name] = i
	}
	var kept []Volume
	for _, i := range slices.Sorted(maps.Values(last)) {
		kept = append(kept, all[i])
	}
	return kept
}

func isUnder(file, dir string) bool {
	return file == dir || strings.HasPrefix(file, strings.TrimSuffix(dir, "/")+"/")
}

// volumeFor returns the innermost mount that holds a path in the container.
func (s subject) volumeFor(pod StaticPod, file string) (found Volume, mounted bool) {
	volumes := s.volumes(pod)
	if s.name == APIServer || s.name == ControllerManager {
		for _, dir := range trustDirs {
			volumes = append(volumes, sameMount("", dir))
		}
	}
	for _, volume := range volumes {
		if volume.MountPath = path.Clean(volume.MountPath); isUnder(file, volume.MountPath) && len(volume.MountPath) > len(found.MountPath) {
			found, mounted = volume, true
		}
	}
	return found, mounted
}

func mountFix(file string, readOnly bool) string {
	dir := strictyaml.Printable(path.Dir(file))
	return fmt.Sprintf("Add {name: NAME, hostPath: %s, mountPath: %[1]s, readOnly: %t, pathType: DirectoryOrCreate} to its extraVolumes.", dir, readOnly)
}

func (cmd command) checkVolumes(pod StaticPod) {
	mountedBy := map[string]string{}
	for _, volume := range cmd.volumes(pod) {
		if other, taken := mountedBy[volume.MountPath]; taken {
			cmd.report(Fatal, volume.Name, volume.At.At("mountPath"), fmt.Sprintf("the volume %s is mounted at %s already, so the kubelet would refuse the pod of %s", quote(other), quote(volume.MountPath), cmd.name),
				"Remove this volume.")
		}
		mountedBy[volume.MountPath] = volume.Name
		if volume.PathType == "File" && path.IsAbs(volume.HostPath) {
			cmd.requireWritten(volume.Name, volume.At.At("hostPath"), pod.Disk, volume.HostPath)
		}
	}
}

// ownPKIFiles has the flags that tie a component to the cluster's own keys, each with its file.
var ownPKIFiles = map[string]string{
	"client-ca-file": "ca.crt", "cluster-signing-cert-file": "ca.crt", "root-ca-file": "ca.crt",
	"etcd-cafile": "etcd/ca.crt", "etcd-certfile": "apiserver-etcd-client.crt",
}

// checkNamedFiles checks each file that the component opens when it starts.
func (cmd command) checkNamedFiles(pod StaticPod) {
	for _, name := range slices.Sorted(maps.Keys(cmd.flags)) {
		kind, isFile := fileKindOf(cmd.name, name)
		for _, flag := range cmd.flags[name] {
			if isFile && flag.Value != "" {
				namedFile{cmd, pod, flag, path.Join("/", flag.Value)}.check(kind)
			}
		}
		// Once the cluster has its keys, a user's own file may hold a copy of the one that is needed.
		if own := kube.PKIDir + ownPKIFiles[name]; own != kube.PKIDir && !slices.ContainsFunc(cmd.flags[name], func(f Flag) bool { return path.Clean(f.Value) == own }) {
			cmd.reportValue(Mistaken, cmd.flags[name][0],
				fmt.Sprintf("--%s of %s replaces %s, which the rest of the cluster relies on", name, cmd.name, own),
				"Remove this flag.")
		}
	}
	for _, flag := range cmd.flags["tls-sni-cert-key"] {
		pair, _, _ := strings.Cut(flag.Value, ":") // the names that it is for follow
		certificate, key, _ := strings.Cut(pair, ",")
		namedFile{cmd, pod, flag, path.Join("/", strings.TrimSpace(certificate))}.check(holdsPEM("CERTIFICATE"))
		namedFile{cmd, pod, flag, path.Join("/", strings.TrimSpace(key))}.check(holdsPEM("KEY"))
	}
}

type namedFile struct {
	cmd  command
	pod  StaticPod
	flag Flag
	path string // as the component sees it
}

func (f namedFile) check(kind fileKind) {
	hostPath := f.path
	if f.cmd.name != Kubelet {
		volume, mounted := f.cmd.volumeFor(f.pod, f.path)
		if !mounted {
			fix := mountFix(f.path, true)
			if f.cmd.name == Etcd {
				fix = "Put it under " + kube.PKIDir + "etcd."
			}
			f.report(f.pod.fatalUnlessPatched(), "is outside every mount of the pod, so "+f.cmd.name+" cannot open it", fix)
			return
		}
		hostPath = path.Join(volume.HostPath, strings.TrimPrefix(f.path, volume.MountPath))
	}
	for _, content := range f.cmd.requireWritten(f.flag.Name, f.flag.valueAt(), f.pod.Disk, hostPath) {
		kind(f, content)
	}
}

func (f namedFile) report(severity Severity, problem, fix string) {
	f.cmd.reportValue(severity, f.flag, fmt.Sprintf("the file %s, for %s, %s", quote(f.path), f.flag.Name, problem), fix)
}

// providedFiles come from bootsmith, kubeadm or the OS image.
var providedFiles = regexp.MustCompile(`^/(usr/|etc/ssl/|etc/pki/|etc/ca-certificates/|etc/localtime$|var/lib/kubelet/(config\.yaml$|pki/)|etc/kubernetes/(` +
	`(admin|super-admin|controller-manager|scheduler|(bootstrap-)?kubelet)\.conf|` +
	`pki/(sa\.(key|pub)|encryption\.yaml|(ca|apiserver(-(kubelet|etcd)-client)?|front-proxy-(ca|client)|kubelet-server|etcd/(ca|server|peer|healthcheck-client))\.(crt|key)))$)`)

// requireWritten reports a file that some node lacks, and returns the texts that the others get.
func (s subject) requireWritten(setting string, at strictyaml.Path, disk Disk, hostPath string) []string {
	written := disk(hostPath)
	if written.MissingOn != "" && !providedFiles.MatchString(hostPath) {
		// A running cluster may have the file from a custom image.
		severity := Mistaken
		if written.MayAppear {
			severity = Doubtful
		}
		s.report(severity, setting, at, fmt.Sprintf("%s needs the file %s, but no files entry writes it on %s", s.name, quote(hostPath), written.MissingOn),
			"Add it under files, for every node that runs "+s.name+".")
	}
	return written.Contents
}
