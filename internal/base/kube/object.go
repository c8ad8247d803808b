package kube

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// An Object names a Kubernetes object, in any version of its API.
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func ObjectOf(content *unstructured.Unstructured) Object {
	return Object{content.GroupVersionKind().Group, content.GetKind(), content.GetNamespace(), content.GetName()}
}

func (o Object) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// IsWorkload reports whether the object is a Deployment, a DaemonSet or a StatefulSet.
func (o Object) IsWorkload() bool {
	return o.Group == "apps" && (o.Kind == "Deployment" || o.Kind == "DaemonSet" || o.Kind == "StatefulSet")
}

// The add-ons that kubeadm installs.
var (
	KubeProxy = Object{"apps", "DaemonSet", "kube-system", "kube-proxy"}
	CoreDNS   = Object{"apps", "Deployment", "kube-system", "coredns"}
	Corefile  = Object{"", "ConfigMap", "kube-system", "coredns"}
)
