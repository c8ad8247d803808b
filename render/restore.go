package render

import (
	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/pki"
)

// addRestore adds the files that restore etcd from a snapshot and reapply the revocations made since the snapshot.
func (r *Renderer) addRestore(files *fileList, node cluster.Node, credentials pki.Credentials) {
	snapshot := lifecycle.Of(r.state).RestoredFrom()
	if snapshot == nil {
		return
	}
	if node.Has(cluster.RoleEtcd) && !credentials.FoundUntil.IsZero() {
		addScript(&files.Plan, "restore")
		files.addSecret(etcDir + "etcd-restore.yaml")(manifests.EtcdRestore(r.topology, node, r.clusterToken(credentials), snapshot.RevisionBump))
	}
	if node.Has(cluster.RoleControlPlane) {
		files.addSecret(etcDir + "revocations.yaml")(manifests.Revocations(snapshot.MissingRevocations(), snapshot.EnrolmentPause))
	}
}
