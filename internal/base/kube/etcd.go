package kube

import (
	"regexp"
	"strings"
)

// KubeadmEtcd stands for whichever tag of etcd's image kubeadm names. Only kubeadm knows that tag.
const KubeadmEtcd = "kubeadm"

// Etcd36Minor is the first Kubernetes minor version that uses etcd 3.6.
const Etcd36Minor = 34

type EtcdSeries struct {
	Name string
	// DefaultTag is the image that a new cluster gets. A tag that does not exist stops every cluster,
	// so each has been seen in public use: 3.5.32-0 in KubeOne, and v3.6.12 in Talos.
	DefaultTag string
	// Oldest is the first version that has the health checks and restore flags that nodes use.
	Oldest string
	// UpgradesFrom is the oldest version from which etcd's guides allow a rolling upgrade to this series.
	UpgradesFrom string
}

// EtcdFor returns the series that kubeadm pairs with a Kubernetes version.
func EtcdFor(kubernetes string) EtcdSeries {
	switch minor := Minor(kubernetes); {
	case minor < Etcd36Minor:
		return EtcdSeries{"3.5", "3.5.32-0", "3.5.15", ""}
	case minor < 37:
		return EtcdSeries{"3.6", "v3.6.12", "3.6.4", "3.5.32"}
	}
	return EtcdSeries{"3.7", KubeadmEtcd, "3.7.0", "3.6.11"}
}

// Includes reports whether an etcd version, such as 3.6.12, is of this series.
func (s EtcdSeries) Includes(version string) bool { return strings.HasPrefix(version, s.Name+".") }

var etcdTag = regexp.MustCompile(`^(?:v(3\.\d{1,2}\.\d{1,3})|(3\.\d{1,2}\.\d{1,3})-\d{1,2})$`)

// EtcdVersion returns the version in a tag of registry.k8s.io/etcd, which is like v3.6.12 or 3.6.8-0. It returns "" for any other text.
func EtcdVersion(tag string) string {
	if match := etcdTag.FindStringSubmatch(tag); match != nil {
		return match[1] + match[2]
	}
	return ""
}
