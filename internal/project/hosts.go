package project

import (
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodespec"
)

// No command can read the files of a host that only runs etcd, so the state records what each was given.

// eachEtcdHost calls take with the name and the HostDigest of each of the nodes that only runs etcd.
func (p *Project) eachEtcdHost(nodes []cluster.Node, take func(name, digest string)) error {
	hosts := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool { return !nodespec.OnlyRunsEtcd(n) })
	if len(hosts) == 0 {
		return nil
	}
	describer, err := p.Describer()
	if err != nil {
		return err
	}
	for _, host := range hosts {
		spec, err := describer.Spec(host)
		if err != nil {
			return err
		}
		take(host.Name, spec.HostDigest())
	}
	return nil
}

func (p *Project) recordHosts(nodes []cluster.Node) error {
	for _, node := range nodes {
		if node.Has(cluster.RoleEtcd) && !nodespec.OnlyRunsEtcd(node) {
			p.Record().RecordHost(node.Name, lifecycle.HostWithKubelet, "")
		}
	}
	return p.eachEtcdHost(nodes, func(name, digest string) {
		issued, _ := p.State.Credentials(cluster.Node{Name: name, Roles: []cluster.Role{cluster.RoleEtcd}}) // it was just rendered
		p.Record().RecordHost(name, digest, lifecycle.Fingerprint(kube.FirstCertificate(issued.Files["etcd/server.crt"])))
	})
}
