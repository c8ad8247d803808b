package lifecycle

import (
	"cmp"
	"maps"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
)

// EtcdTag returns the tag of etcd's image, or "" for the tag that kubeadm names.
func (r *Record) EtcdTag(c *cluster.Cluster) string {
	tag := cmp.Or(c.Versions.Etcd, r.chosenEtcdTag(c))
	if tag == kube.KubeadmEtcd {
		return ""
	}
	return tag
}

// LockedEtcdTag is EtcdTag for a command that has cluster.lock, but not the state.
func LockedEtcdTag(c *cluster.Cluster) string { return new(Record).EtcdTag(c) }

// chosenEtcdTag never changes for one Kubernetes version, because the cluster's mirror may hold no other tag.
func (r *Record) chosenEtcdTag(c *cluster.Cluster) string {
	version := c.Kubernetes.Version
	if tag := cmp.Or(r.EtcdTags[version], c.Lock.EtcdTags[version]); tag != "" {
		return tag
	}
	if exists := r.keys != nil || c.Lock.CA != ""; exists && len(r.EtcdTags)+len(c.Lock.EtcdTags) == 0 {
		return kube.KubeadmEtcd // as in every cluster from before the tags were recorded
	}
	return kube.EtcdFor(version).DefaultTag
}

// RecordEtcdTag records the tag that etcd has with a Kubernetes version. "" is the tag that kubeadm names.
func (r *Record) RecordEtcdTag(kubernetes, tag string) {
	if r.EtcdTags == nil {
		r.EtcdTags = map[string]string{}
	}
	r.EtcdTags[kubernetes] = cmp.Or(tag, kube.KubeadmEtcd)
}

func (r *Record) syncEtcdTag(c *cluster.Cluster) {
	tag := r.chosenEtcdTag(c)
	// An upgrade that is called off must find the tag that still runs.
	if len(r.EtcdTags) == 0 && r.Kubernetes.Oldest != "" {
		r.RecordEtcdTag(r.Kubernetes.Oldest, c.Lock.EtcdTags[r.Kubernetes.Oldest])
	}
	r.RecordEtcdTag(c.Kubernetes.Version, tag)
}

// withEtcdTags returns the tags of cluster.lock, with this record's added.
func (r *Record) withEtcdTags(locked map[string]string) map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, locked)
	maps.Copy(tags, r.EtcdTags)
	return tags
}

// IsFormerMember reports whether this etcd member is of a machine that was given up for one with no etcd, which will
// therefore not remove it. roles are the node's in cluster.yaml.
func (r *Record) IsFormerMember(node string, roles []cluster.Role, memberID string) bool {
	return r.Superseded(node, memberID) && !slices.Contains(roles, cluster.RoleEtcd)
}
