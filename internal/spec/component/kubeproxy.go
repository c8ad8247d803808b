package component

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	proxyconfig "k8s.io/kube-proxy/config/v1alpha1"
)

func (c Checker) CheckKubeProxy(layers []Layer) {
	var config proxyconfig.KubeProxyConfiguration
	s, valid := subject{c, KubeProxy}.merge(layers, &config)
	if !valid {
		return
	}
	gates := s.checkGates(s.gateSettings(config.FeatureGates))
	s.needsGate(gates, "KubeProxyIPVS", "mode", config.Mode == "ipvs")
	s.needsGate(gates, "NFTablesProxyMode", "mode", config.Mode == "nftables")
	s.checkChoices("logging.format", "text json", config.Logging.Format)
	s.checkRanges(false, map[string]span{
		"clientConnection.burst": notNegative, "configSyncPeriod": notNegative, "conntrack.maxPerCore": notNegative, "conntrack.min": notNegative,
		"conntrack.tcpCloseWaitTimeout": notNegative, "conntrack.tcpEstablishedTimeout": notNegative, "conntrack.udpStreamTimeout": notNegative,
		"conntrack.udpTimeout": notNegative, "iptables.masqueradeBit": {0, 31}, "nftables.masqueradeBit": {0, 31}, "oomScoreAdj": {-1000, 1000},
	})

	mode, period, shortest := "iptables", config.IPTables.SyncPeriod, config.IPTables.MinSyncPeriod
	switch config.Mode {
	case "ipvs":
		mode, period, shortest = "ipvs", config.IPVS.SyncPeriod, config.IPVS.MinSyncPeriod
		s.requireCIDRs("ipvs.excludeCIDRs", config.IPVS.ExcludeCIDRs)
	case "nftables":
		mode, period, shortest = "nftables", config.NFTables.SyncPeriod, config.NFTables.MinSyncPeriod
	}
	period.Duration = cmp.Or(period.Duration, 30*time.Second)
	if shortest.Duration > period.Duration {
		s.refuse(fmt.Sprintf("%s.minSyncPeriod cannot be longer than syncPeriod (%s)", mode, period.Duration), "Change one of the two.", mode+".minSyncPeriod", mode+".syncPeriod")
	}

	keywords := []string{"primary"}
	if c.Minor >= 37 {
		keywords = append(keywords, "localhost", "all")
	}
	s.requireCIDRs("nodePortAddresses", slices.DeleteFunc(config.NodePortAddresses, func(text string) bool { return slices.Contains(keywords, text) }))
	for field, address := range map[string]string{"bindAddress": config.BindAddress, "healthzBindAddress": config.HealthzBindAddress, "metricsBindAddress": config.MetricsBindAddress} {
		withPort := field != "bindAddress" && errorOf(netip.ParseAddrPort)(address) == nil
		if address != "" && !withPort && errorOf(netip.ParseAddr)(address) != nil {
			s.refuse(field+" must hold an IP address", "Write it as in 0.0.0.0.", field)
		}
	}
	if local := config.DetectLocal; config.DetectLocalMode == "BridgeInterface" && local.BridgeInterface == "" || config.DetectLocalMode == "InterfaceNamePrefix" && local.InterfaceNamePrefix == "" {
		s.refuse("this detectLocalMode needs an interface", "Set bridgeInterface or interfaceNamePrefix in detectLocal.", "detectLocalMode")
	}
}

func (s settings) requireCIDRs(field string, list []string) {
	for _, text := range list {
		if errorOf(netip.ParsePrefix)(text) != nil {
			s.refuse(quote(text)+" in "+field+" is not a CIDR", "Write it as in 10.0.0.0/24.", field)
		}
	}
}
