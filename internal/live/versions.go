package live

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/topology"
)

// Registered reports whether the node has a Node object.
func (n Node) Registered() bool { return n.object != nil }

// IsControlPlane reports whether the Node is a control plane's, which also covers nodes that cluster.yaml does not list.
// A kubelet that creates its Node anew gives it the taint, and cannot give it the label.
func (n Node) IsControlPlane() bool {
	if n.object == nil {
		return false
	}
	_, labelled := n.object.Labels[kube.ControlPlaneRole]
	tainted := slices.ContainsFunc(n.object.Spec.Taints, func(taint core.Taint) bool { return taint.Key == kube.ControlPlaneRole })
	return labelled || tainted && (!n.Listed || slices.Contains(n.Roles, cluster.RoleControlPlane))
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
	err := c.conn.Get(ctx, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config", &stored)
	return kube.StoredVersion([]byte(stored.Data["ClusterConfiguration"])), err
}

// ClusterUID returns the UID of the Namespace kube-system, which is new whenever etcd starts empty.
func (c *Client) ClusterUID(ctx context.Context) (string, error) {
	var namespace core.Namespace
	err := c.conn.Get(ctx, "/api/v1/namespaces/kube-system", &namespace)
	return string(namespace.UID), err
}

// RecordIn records the cluster as running, with its identity, versions, etcd members and machines, so that later
// commands can refuse unsafe edits offline. It reports whether the record changed.
func (s Survey) RecordIn(life *lifecycle.Record) (changed bool) {
	// During a restore, the old cluster's API server looks the same as the new one's. Only the etcd CA tells them apart.
	if !s.Etcd.HasQuorum && (!s.API.Ready || life.Restoring()) || life.IsOtherCluster(s.ClusterUID) {
		return false
	}
	known := func() string {
		oldest, newest := life.Versions()
		return fmt.Sprint(life.Running(), life.Founding.ClusterUID, life.RestoreUnconfirmed(), oldest, newest, life.EtcdMembers())
	}
	before := known()
	life.MarkRunning()
	life.RecordClusterUID(s.ClusterUID)
	if oldest, newest := s.ControlPlaneVersions(); oldest != "" {
		life.RecordVersions(oldest, newest)
	}
	var voters, servers []string
	for _, member := range s.Etcd.Members {
		if !member.Learner && member.Name != "" {
			voters = append(voters, member.Name)
			servers = append(servers, strings.TrimSuffix(member.PeerURL, ":2380")+":2379")
		}
	}
	if s.Etcd.HasQuorum {
		life.ConfirmEtcdCA()
		life.RecordEtcdMembers(voters, servers...)
	}
	for _, node := range s.Nodes {
		member, _ := s.Etcd.Member(node.Name)
		if life.Superseded(node.Name, member.ID) {
			member = Member{}
		}
		if node.Registered() || member.Healthy {
			changed = life.RecordSeen(node.Name, member.ID) || changed
		}
	}
	return changed || known() != before
}

// Unlisted names the Nodes and etcd members that are neither in cluster.yaml nor machines of one of its pools.
func (s Survey) Unlisted(c *cluster.Cluster) (names []string) {
	for _, node := range s.Nodes {
		inPool := slices.ContainsFunc(c.Pools, func(pool cluster.Pool) bool { return pool.Name == node.Pool })
		if !node.Listed && (!inPool || node.IsControlPlane()) {
			names = append(names, node.Name)
		}
	}
	for _, member := range s.Etcd.Members {
		// A learner that never started holds no data and no key.
		if node, _ := s.Node(member.Node); !node.Listed && (member.Node != "" || !member.Learner) {
			names = append(names, cmp.Or(member.Node, member.PeerURL))
		}
	}
	return topology.Distinct(names)
}
