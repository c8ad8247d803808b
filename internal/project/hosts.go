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
	return p.eachEtcdHost(nodes, func(name, digest string) { p.Record().RecordHost(name, digest, p.issuedEtcdCertificate(name)) })
}

// HostCertificate returns the fingerprint of the certificate that a host which only runs etcd serves, if it has booted
// from this state's config. It returns "" if a state of an older format does not know.
func (p *Project) HostCertificate(name string) string {
	if held := p.Record().Nodes[name]; held.Rendered != "" {
		return held.HostCertificate
	}
	return p.issuedEtcdCertificate(name)
}

// issuedEtcdCertificate must follow a call of Describer, which issues it.
func (p *Project) issuedEtcdCertificate(name string) string {
	issued, _ := p.State.Credentials(cluster.Node{Name: name, Roles: []cluster.Role{cluster.RoleEtcd}})
	return lifecycle.Fingerprint(kube.FirstCertificate(issued.Files["etcd/server.crt"]))
}
