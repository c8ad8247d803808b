package manifests

import (
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/component"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/topology"
)

// Etcd returns a member's static pod. etcd.sh fills in each AT_BOOT value, which is always a whole scalar and so
// cannot be mistaken for part of a user's flag.
func Etcd(t *topology.Topology, node cluster.Node, token string) (string, error) {
	const certs = kube.PKIDir + "etcd"
	peerURL := topology.URL(node.Address, 2380)
	flags := map[string]string{
		"name":                        "$(NAME)",
		"data-dir":                    "$(DATA)",
		"initial-cluster":             "$(CLUSTER)",
		"initial-cluster-state":       "$(STATE)",
		"initial-cluster-token":       token,
		"initial-advertise-peer-urls": peerURL,
		"advertise-client-urls":       strings.TrimSuffix(peerURL, "2380") + "$(PORT)",
		"listen-peer-urls":            "https://$(IP):2380",
		"listen-client-urls":          "https://$(IP):$(PORT),https://127.0.0.1:$(PORT),https://[::1]:$(PORT)",
		"listen-metrics-urls":         component.EtcdProbeURL,
		"snapshot-count":              "10000",
	}
	if !t.IPv6First() {
		flags["listen-client-urls"] = "https://$(IP):$(PORT),https://127.0.0.1:$(PORT)"
	}
	for prefix, file := range map[string]string{"": "/server", "peer-": "/peer"} {
		flags[prefix+"cert-file"], flags[prefix+"key-file"] = certs+file+".crt", certs+file+".key"
		flags[prefix+"trusted-ca-file"], flags[prefix+"client-cert-auth"] = certs+"/ca.crt", "true"
	}
	// etcd 3.6 renamed these.
	if kube.Minor(t.Kubernetes.Version) < kube.Etcd36Minor {
		flags["experimental-initial-corrupt-check"], flags["experimental-watch-progress-notify-interval"] = "true", "5s"
	} else {
		flags["watch-progress-notify-interval"] = "5s"
		if _, given := t.Etcd.ExtraArgs["experimental-initial-corrupt-check"]; !given {
			flags["feature-gates"] = "InitialCorruptCheck=true"
		}
	}
	if _, given := t.Etcd.ExtraArgs["listen-metrics-urls"]; t.ExposeMetrics && !given {
		// This listener serves only metrics and health, so a scraper needs no certificate that could read the data.
		flags["listen-metrics-urls"] += ",http://$(IP):2381"
	}
	// etcd refuses cipher suites together with TLS 1.3 alone.
	if t.Hardening == cluster.HardeningCIS && t.Etcd.ExtraArgs["tls-min-version"] != "TLS1.3" {
		flags["cipher-suites"] = strings.Join(kube.CipherSuites(), ",")
	}
	for name, value := range t.Etcd.ExtraArgs {
		addEtcdFlag(flags, name, strings.ReplaceAll(value, "$", "$$")) // or the kubelet would expand it
	}
	// etcd 3.6 refuses a flag together with its older name.
	if _, given := t.Etcd.ExtraArgs["experimental-watch-progress-notify-interval"]; given {
		delete(flags, "watch-progress-notify-interval")
	}
	command := []string{"etcd"}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		command = append(command, "--"+name+"="+flags[name])
	}
	atBoot := map[string]string{}
	for _, name := range []string{"NAME", "DATA", "CLUSTER", "STATE", "IP", "PORT"} {
		atBoot[name] = "AT_BOOT_" + name
	}
	probe := func(path string, period, failures int32) *core.Probe {
		get := &core.HTTPGetAction{Host: "127.0.0.1", Port: intstr.FromInt32(2381), Path: path}
		return &core.Probe{ProbeHandler: core.ProbeHandler{HTTPGet: get}, PeriodSeconds: period, FailureThreshold: failures, TimeoutSeconds: 15}
	}
	pod := staticPod(core.Container{
		Name: "etcd", Image: "AT_BOOT_IMAGE", Command: command, Env: environment(atBoot),
		Resources: core.ResourceRequirements{Requests: core.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("100Mi")}},
		// /livez needs no quorum, so a member that waits for its peers is left alone.
		StartupProbe: probe("/livez", 2, 300), LivenessProbe: probe("/livez", 10, 8), ReadinessProbe: probe("/readyz", 2, 3),
	},
		mount{"etcd-data", "/var/lib/etcd", "/var/lib/etcd", core.HostPathDirectoryOrCreate, true},
		mount{"etcd-certs", certs, certs, core.HostPathDirectory, false},
	)
	pod.Name = "AT_BOOT_POD"
	return patch.Documents(pod)
}

// addEtcdFlag sets a user's flag. Where that is a list, it keeps the item that the pod relies on.
func addEtcdFlag(flags map[string]string, name, value string) {
	items, own := strings.FieldsFunc(value, func(r rune) bool { return r == ',' }), flags[name]
	keepsOwn := name == "listen-metrics-urls" && !slices.ContainsFunc(items, component.ServesEtcdProbes) ||
		name == "feature-gates" && own != "" && !strings.Contains(value, "InitialCorruptCheck")
	if keepsOwn {
		value = strings.Join(append([]string{own}, items...), ",")
	}
	flags[name] = value
}
