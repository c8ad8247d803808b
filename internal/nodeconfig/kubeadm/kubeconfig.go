package kubeadm

import (
	api "k8s.io/client-go/tools/clientcmd/api/v1"

	"example.com/bootsmith/internal/spec/patch"
)

type Server struct {
	URL, TLSServerName, CAFile string
	CA                         []byte
}

type User struct {
	CertificateFile, KeyFile string
	Certificate, Key         []byte
}

// Kubeconfig returns a kubeconfig for one user and one cluster. Its entries include the cluster's name, so that
// several kubeconfigs can be merged.
func Kubeconfig(clusterName, userName string, server Server, user User) (string, error) {
	name := userName + "@" + clusterName
	return patch.Documents(api.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []api.NamedCluster{{Name: clusterName, Cluster: api.Cluster{
			Server: server.URL, TLSServerName: server.TLSServerName,
			CertificateAuthority: server.CAFile, CertificateAuthorityData: server.CA,
		}}},
		AuthInfos: []api.NamedAuthInfo{{Name: name, AuthInfo: api.AuthInfo{
			ClientCertificate: user.CertificateFile, ClientCertificateData: user.Certificate,
			ClientKey: user.KeyFile, ClientKeyData: user.Key,
		}}},
		Contexts: []api.NamedContext{{Name: name, Context: api.Context{Cluster: clusterName, AuthInfo: name}}},
	})
}
