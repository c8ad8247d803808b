package nodespec

import (
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// kubeadmIssuableCertificates returns the leaf certificates that kubeadm can issue on a control plane at boot.
func kubeadmIssuableCertificates(node cluster.Node) []string {
	names := []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client", "apiserver-etcd-client"}
	// kubeadm would leave a DNS address out of the SANs of these two.
	if node.Has(cluster.RoleEtcd) && topology.IsIP(node.Address) {
		names = append(names, "etcd/server", "etcd/peer")
	}
	if node.Has(cluster.RoleEtcd) {
		names = append(names, "etcd/healthcheck-client")
	}
	return names
}

// omittedLeafCertificates returns the certificates that omitLeafCertificates removed, if any.
func omittedLeafCertificates(credentials pki.Credentials, node cluster.Node) []string {
	return slices.DeleteFunc(kubeadmIssuableCertificates(node), func(name string) bool { return credentials.Files[name+".crt"] != "" })
}

// omitLeafCertificates removes the leaf certificates and keys that kubeadm can issue at boot. The CA keys stay.
func omitLeafCertificates(credentials *pki.Credentials, node cluster.Node) {
	for _, name := range kubeadmIssuableCertificates(node) {
		delete(credentials.Files, name+".crt")
		delete(credentials.Files, name+".key")
	}
	var starts, ends []time.Time
	for name := range credentials.Files {
		if kept := kube.FirstCertificate(credentials.Files[name]); kept != nil {
			starts, ends = append(starts, kept.NotBefore), append(ends, kept.NotAfter)
		}
	}
	credentials.NotBefore, credentials.NotAfter = slices.MaxFunc(starts, time.Time.Compare), slices.MinFunc(ends, time.Time.Compare)
}
