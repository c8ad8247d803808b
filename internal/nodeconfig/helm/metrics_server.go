package helm

import (
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

// The chart keeps its first certificate through every upgrade, and by default that lasts one year.
const metricsServerCertificateDays = 3650

type metricsServerValues struct {
	APIService struct {
		InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify"`
	} `json:"apiService"`
	TLS struct {
		Type          string `json:"type"`
		ClusterDomain string `json:"clusterDomain"`
		Helm          struct {
			Days int `json:"certDurationDays"`
		} `json:"helm"`
	} `json:"tls"`
	Tolerations []core.Toleration `json:"tolerations"`
}

func metricsServer(t *topology.Topology) (v metricsServerValues) {
	// Helm makes a serving certificate, and puts it in the APIService as the only one to trust.
	v.APIService.InsecureSkipTLSVerify = false
	v.TLS.Type = "helm"
	v.TLS.ClusterDomain = t.Network.DNSDomain
	v.TLS.Helm.Days = metricsServerCertificateDays
	// As CoreDNS has them, so that it runs wherever CoreDNS does.
	v.Tolerations = []core.Toleration{
		{Key: "CriticalAddonsOnly", Operator: core.TolerationOpExists},
		{Key: kube.ControlPlaneRole, Operator: core.TolerationOpExists, Effect: core.TaintEffectNoSchedule},
	}
	return v
}
