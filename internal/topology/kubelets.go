package topology

import (
	"encoding/json"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
)

// AddApprover sets HasApprover, and what follows from it.
func (t *Topology) AddApprover() {
	t.HasApprover, t.CertifiesKubelets = true, !slices.ContainsFunc(t.Patches, setsServingCertificate)
}

// setsServingCertificate reports whether a patch gives kubelets a certificate that may not be from the cluster's CA.
func setsServingCertificate(p cluster.Patch) bool {
	var kubelet struct {
		ServerTLSBootstrap *bool
		TLSCertFile        string
	}
	var kubeadm struct {
		Init, Join struct {
			NodeRegistration struct{ KubeletExtraArgs []kube.Arg }
		}
	}
	// Each fits its schema, or is absent.
	_ = json.Unmarshal(p.Kubelet, &kubelet)
	_ = json.Unmarshal(p.Kubeadm, &kubeadm)
	flags := slices.Concat(kubeadm.Init.NodeRegistration.KubeletExtraArgs, kubeadm.Join.NodeRegistration.KubeletExtraArgs)
	return kubelet.TLSCertFile != "" ||
		kubelet.ServerTLSBootstrap != nil && !*kubelet.ServerTLSBootstrap ||
		slices.ContainsFunc(flags, func(flag kube.Arg) bool { return flag.Name == "tls-cert-file" })
}
