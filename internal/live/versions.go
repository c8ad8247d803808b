package live

import (
	"context"
	"regexp"
	"slices"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/kube"
)

// Registered reports whether the node has a Node object.
func (n Node) Registered() bool { return n.object != nil }

// IsControlPlane reports whether the Node has the control-plane label, which also covers nodes that cluster.yaml does not list.
func (n Node) IsControlPlane() bool {
	if n.object == nil {
		return false
	}
	_, labelled := n.object.Labels["node-role.kubernetes.io/control-plane"]
	return labelled
}

var imageRelease = regexp.MustCompile(`^(?:Fedora CoreOS|Flatcar)\D* (\d+(?:\.\d+){2,3})\b`)

// Image returns the Fedora CoreOS or Flatcar version that the node reports, or "".
func (n Node) Image() string {
	if n.object != nil {
		if match := imageRelease.FindStringSubmatch(n.object.Status.NodeInfo.OSImage); match != nil {
			return match[1]
		}
	}
	return ""
}

// ControlPlaneVersions returns the oldest and newest Kubernetes version on the control planes, or "" if none has registered.
func (s Survey) ControlPlaneVersions() (oldest, newest string) {
	var versions []string
	for _, node := range s.Nodes {
		if node.IsControlPlane() && node.Version != "" {
			versions = append(versions, kube.Release(node.Version))
		}
	}
	if len(versions) == 0 {
		return "", ""
	}
	return slices.MinFunc(versions, kube.CompareVersions), slices.MaxFunc(versions, kube.CompareVersions)
}

// StoredVersion returns the Kubernetes version in kubeadm's stored config. A
// control plane raises it after upgrading kube-proxy and CoreDNS.
func (c *Client) StoredVersion(ctx context.Context) (string, error) {
	var stored core.ConfigMap
	err := c.get(ctx, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config", &stored)
	return kube.StoredVersion([]byte(stored.Data["ClusterConfiguration"])), err
}

// ClusterUID returns the UID of the Namespace kube-system, which is new whenever etcd starts empty.
func (c *Client) ClusterUID(ctx context.Context) (string, error) {
	var namespace core.Namespace
	err := c.get(ctx, "/api/v1/namespaces/kube-system", &namespace)
	return string(namespace.UID), err
}
