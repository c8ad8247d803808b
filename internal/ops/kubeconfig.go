package ops

import (
	"cmp"
	"slices"
	"time"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

type KubeconfigOptions struct {
	Lifetime time.Duration
	// User, unless it is empty, gets only the Groups, and not an administrator's rights.
	User   string
	Groups []string
}

// A kubeconfig that lasts longer than this gets a warning.
const longKubeconfigLifetime = 7 * 24 * time.Hour

// Kubeconfig issues a kubeconfig, which cannot be revoked.
func Kubeconfig(f *project.Folder, options KubeconfigOptions) (string, error) {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return "", err
	}
	defer p.Close()
	var issued pki.Credentials
	file := "admin"
	if options.User == "" {
		issued, err = p.State.Admin(p.Cluster, p.Now, options.Lifetime)
	} else {
		file = "user"
		issued, err = p.State.User(p.Cluster, p.Now, options.Lifetime, options.User, options.Groups)
	}
	if err != nil {
		return "", err
	}
	if options.Lifetime > longKubeconfigLifetime {
		p.Warn("this kubeconfig works until %s and cannot be revoked, short of `bootsmith certs rotate ca`. Prefer a short --ttl, or oidc in cluster.yaml.", words.Date(issued.NotAfter))
	}
	if rotation := p.Record().History.Rotation; rotation.Has(lifecycle.ClusterCA) && rotation.Pass == lifecycle.Trust {
		p.Warn("the CA is being rotated, so this kubeconfig stops working when the old keys are dropped.")
	}
	if slices.Contains(options.Groups, "system:masters") {
		p.Warn("the group system:masters bypasses RBAC, so its rights cannot be taken away. kubeadm:cluster-admins has the same rights through RBAC.")
	}
	server := kubeadm.Server{URL: topology.Of(p.Cluster).ExternalURL(), CA: []byte(issued.Files["ca.crt"])}
	endpoint := cmp.Or(p.Cluster.Endpoint.Host, p.Cluster.Endpoint.VIP)
	if f.Server != "" || endpoint != "" && !p.Record().EveryAPIServerHas(endpoint) {
		// Every API server's certificate has this name, whatever address leads to it.
		server.URL, server.TLSServerName = cmp.Or(f.Server, server.URL), "kubernetes"
	}
	return kubeadm.Kubeconfig(p.Cluster.Name, cmp.Or(options.User, "admin"), server, kubeadm.User{Certificate: []byte(issued.Files[file+".crt"]), Key: []byte(issued.Files[file+".key"])})
}
