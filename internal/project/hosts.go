package project

import (
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
)

// No command can read the files of a host that only runs etcd, so the state records what each was given.

// hostDigests returns, by name, the HostDigest of each of the nodes that only runs etcd.
// A digest covers no keys, so it still holds after its host has got new ones.
func (p *Project) hostDigests(nodes []cluster.Node) (map[string]string, error) {
	hosts := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool { return !n.OnlyRunsEtcd() })
	if len(hosts) == 0 {
		return nil, nil
	}
	describer, err := p.Describer()
	if err != nil {
		return nil, err
	}
	digests := map[string]string{}
	for _, host := range hosts {
		spec, err := describer.Spec(host)
		if err != nil {
			return nil, err
		}
		digests[host.Name] = spec.HostDigest()
	}
	return digests, nil
}

func (p *Project) recordHosts(nodes []cluster.Node, hostDigests map[string]string) {
	for _, node := range nodes {
		switch {
		case node.OnlyRunsEtcd():
			p.Record().RecordHost(node.Name, hostDigests[node.Name], p.IssuedEtcdCertificate(node.Name))
		case node.Has(cluster.RoleEtcd):
			p.Record().RecordHost(node.Name, lifecycle.HostWithKubelet, "")
		}
	}
}

// HostCertificate returns the fingerprint of the certificate that a host which only runs etcd serves, if it has booted
// from this state's config. It returns "" if a state of an older format does not know.
func (p *Project) HostCertificate(name string) string {
	if held := p.Record().Nodes[name]; held.Rendered != "" {
		return held.HostCertificate
	}
	return p.IssuedEtcdCertificate(name)
}

// IssuedEtcdCertificate returns the fingerprint of the one in the node's newest config. It must follow a call of prepare, which issues it.
func (p *Project) IssuedEtcdCertificate(name string) string {
	issued, _ := p.State.Credentials(cluster.Node{Name: name, Roles: []cluster.Role{cluster.RoleEtcd}})
	return lifecycle.Fingerprint(kube.FirstCertificate(issued.Files["etcd/server.crt"]))
}
