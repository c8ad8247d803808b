package cluster

import (
	"path"
	"strings"

	"example.com/bootsmith/internal/spec/component"
)

// ownStaticPods maps each static pod that control planes write to the fix that names its replacement.
var ownStaticPods = map[string]string{
	"kube-apiserver.yaml":          "Use apiServer in a kubeadm patch.",
	"kube-controller-manager.yaml": "Use controllerManager in a kubeadm patch.",
	"kube-scheduler.yaml":          "Use scheduler in a kubeadm patch.",
	"kube-vip.yaml":                "Remove it, or remove endpoint.vip.",
}

func (c *checker) checkStaticPod(file writtenFile, nodes selection) {
	dir, name := path.Split(file.path)
	// The kubelet skips dot files, and etcd.yaml is refused as a managed path.
	if dir != "/etc/kubernetes/manifests/" || strings.HasPrefix(name, ".") || managedPaths[file.path] != "" {
		return
	}
	onControlPlanes := len(nodes.only(func(n Node) bool { return n.Has(RoleControlPlane) }).systems()) > 0
	if fix, taken := ownStaticPods[name]; taken && onControlPlanes && (name != "kube-vip.yaml" || c.Endpoint.VIP != "") {
		c.refuseIfNew("static-pod:"+name, file.pathAt, "control planes write "+file.path+" themselves", fix)
	} else if file.content != nil {
		if problem, fix := component.StaticPodProblem(*file.content); problem != "" {
			c.refuseIfNew("static-pod:"+name, file.pathAt, "the kubelet cannot run "+quote(file.path)+": "+problem, fix)
		}
	}
}
