package component

import (
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// EtcdProbeURL is where the probes of etcd's static pod ask.
const EtcdProbeURL = "http://127.0.0.1:2381"

// ServesEtcdProbes reports whether one of etcd's --listen-metrics-urls takes the address of EtcdProbeURL.
func ServesEtcdProbes(listenURL string) bool {
	parsed, err := url.Parse(listenURL)
	if err != nil || parsed.Port() != "2381" {
		return false
	}
	host := parsed.Hostname()
	return host == "127.0.0.1" || host == "localhost" || host == "0.0.0.0" || host == "::"
}

func (c Checker) CheckEtcd(pod StaticPod) {
	cmd := c.checkFlags(Etcd, pod.Flags)
	if gates := cmd.checkGateFlags(); gates.set["LeaseCheckpointPersist"].on {
		gates.require("LeaseCheckpoint", "LeaseCheckpointPersist", gates.set["LeaseCheckpointPersist"].at)
	}
	cmd.checkNamedFiles(pod)
	cmd.checkMetricsURLs(pod.Replicas)
	for _, name := range cmd.namesWithPrefix("experimental-") {
		cmd.excludes(strings.TrimPrefix(name, "experimental-"), name)
	}
	heartbeat, election := cmd.numberOr("heartbeat-interval", 100), cmd.numberOr("election-timeout", 1000)
	if flag, given := cmd.last("election-timeout", "heartbeat-interval"); given && 5*heartbeat > election && election > 0 && !cmd.invalid["election-timeout"] {
		cmd.reportValue(Fatal, flag,
			fmt.Sprintf("etcd's --election-timeout (%g ms) must be at least 5 times its --heartbeat-interval (%g ms)", election, heartbeat),
			fmt.Sprintf("Set election-timeout to %g.", 10*heartbeat))
	}
	if flag, given := cmd.last("auto-compaction-retention"); given && errorOf(strconv.Atoi)(flag.Value) != nil && errorOf(time.ParseDuration)(flag.Value) != nil {
		cmd.reportValue(Fatal, flag, "etcd's --auto-compaction-retention must be a whole number or a duration",
			"Write it as in 8 or 30m.")
	}
	if flag, _ := cmd.last("tls-min-version"); flag.Value == "TLS1.3" {
		cmd.excludes(flag.Name, "cipher-suites")
	}
	if flag, given := cmd.last("enable-grpc-gateway"); given && flag.isFalse() {
		cmd.reportValue(Fatal, flag, "nodes and bootsmith reach etcd through its gRPC gateway", "Remove this flag.")
	}
	if flag, given := cmd.last("listen-client-http-urls"); given {
		cmd.reportName(Fatal, flag, "this moves etcd's gRPC gateway off port 2379, where nodes and bootsmith reach it",
			"Remove this flag.")
	}
	if flag, given := cmd.last("unsafe-no-fsync"); given && !flag.isFalse() {
		cmd.reportValue(Doubtful, flag, "with --unsafe-no-fsync, a power cut destroys etcd's data", "Remove this flag.")
	}
}

func (cmd command) checkMetricsURLs(members int) {
	flag, _ := cmd.last("listen-metrics-urls")
	for _, item := range flag.items() {
		parsed, err := url.Parse(item)
		if err == nil && strings.HasPrefix(parsed.Scheme, "unix") {
			continue
		}
		var address netip.AddrPort
		if err == nil {
			address, err = netip.ParseAddrPort(strings.Replace(parsed.Host, "localhost:", "127.0.0.1:", 1))
		}
		const fix = "To let others read the metrics, use http://0.0.0.0:2381."
		switch {
		case err != nil || parsed.Path != "" || parsed.Scheme != "http" && parsed.Scheme != "https":
			cmd.reportValue(Fatal, flag,
				"each of etcd's --listen-metrics-urls must be http or https, with an IP address, a port and no path",
				fix)
		case address.Port() == 2379 || address.Port() == 2380:
			cmd.reportValue(Fatal, flag, fmt.Sprintf("etcd already listens on port %d", address.Port()), fix)
		case ServesEtcdProbes(item) && parsed.Scheme != "http":
			cmd.reportValue(Fatal, flag,
				"etcd's probes ask "+EtcdProbeURL+", so the kubelet would keep killing an etcd that serves https there",
				"Use another port for https.")
		case members > 1 && !address.Addr().IsLoopback() && !address.Addr().IsUnspecified():
			cmd.reportValue(Fatal, flag,
				fmt.Sprintf("all etcd members get this flag, but only one can listen on %s", address.Addr()), fix)
		}
	}
}
