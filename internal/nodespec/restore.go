package nodespec

import (
	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/pki"
)

// addRestore adds the files that restore etcd from a snapshot and reapply the revocations made since the snapshot.
func (d *Describer) addRestore(files *fileList, node cluster.Node, credentials pki.Credentials) {
	snapshot := lifecycle.Of(d.state).RestoredFrom()
	if snapshot == nil {
		return
	}
	if node.Has(cluster.RoleEtcd) && !credentials.FoundUntil.IsZero() {
		addScript(&files.Plan, "restore")
		files.addSecret(EtcDir + "etcd-restore.yaml")(manifests.EtcdRestore(d.topology, node, d.clusterToken(credentials), snapshot.RevisionBump))
	}
	if node.Has(cluster.RoleControlPlane) {
		files.addSecret(EtcDir + "revocations.yaml")(manifests.Revocations(snapshot.MissingRevocations(), snapshot.EnrolmentPause))
	}
}
