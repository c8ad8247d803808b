package nodespec

import (
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/topology"
)

func scriptPath(name string) string { return EtcDir + name + ".sh" }

func addScript(p *nodefiles.Plan, name string) {
	p.Add(scriptPath(name), 0o644, assets.Read("scripts/"+name+".sh"))
}

// scriptNames lists the scripts that every node of this node's class has.
func (d *Describer) scriptNames(node cluster.Node) []string {
	names := []string{"lib", "bootstrap", "prepare", "install", "refresh", "hosts", "watch", "crashes", "status"}
	add := func(needed bool, more ...string) {
		if needed {
			names = append(names, more...)
		}
	}
	controlPlane, etcd := node.Has(cluster.RoleControlPlane), node.Has(cluster.RoleEtcd)
	formerFounders, _ := lifecycle.Of(d.state).FormerFounders()
	add(controlPlane || node.Has(cluster.RoleWorker), "report")
	add(etcd && len(formerFounders) > 0, "founders")
	add(slices.Contains(d.topology.APITargets(node), topology.LiveAPIServers), "failover")
	add(etcd || controlPlane, "quorum")
	add(etcd, "etcd")
	add(SavesSnapshots(d.topology.Cluster, node), "snapshots", "backup")
	add(d.uploads(node), "upload")
	add(controlPlane, "control-plane", "renew")
	add(controlPlane && d.topology.HasApprover, "approve")
	add(!controlPlane && node.Has(cluster.RoleWorker), "join")
	add(node.Binaries == "sysext", "sysext")
	add(profile.OSes()[node.OS].ModulePackage != "", "modules")
	add(node.Pool, "name")
	add(controlPlane && d.hasCharts(), "charts")
	add(len(d.topology.Selecting(node).Disks) > 0, "disks", "release")
	return names
}
