package render_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/pki"
)

// flagsOf returns all the values that cp1 gives each flag of a component.
func flagsOf(t *testing.T, text string) (apiServer, controllerManager, scheduler map[string][]string) {
	known := kubeadm.ReadConfig(machines(t, text)["cp1"].Files[kubeadmFile].Content).Known()
	byName := func(component kubeadm.Component) map[string][]string {
		flags := map[string][]string{}
		for _, flag := range component.ExtraArgs {
			flags[flag.Name] = append(flags[flag.Name], flag.Value)
		}
		return flags
	}
	return byName(known.APIServer), byName(known.ControllerManager), byName(known.Scheduler)
}

func apiServerFlag(name, value string) string {
	return "patches: [{kubeadm: {cluster: {apiServer: {extraArgs: [{name: " + name + ", value: '" + value + "'}]}}}}]\n"
}

func TestDefaultsHardenEveryComponent(t *testing.T) {
	apiServer, controllerManager, scheduler := flagsOf(t, Pair)
	for _, flags := range []map[string][]string{apiServer, controllerManager, scheduler} {
		assert.Equal(t, []string{"false"}, flags["profiling"])
		assert.NotContains(t, flags["tls-cipher-suites"][0], "CBC")
		assert.NotContains(t, flags, "bind-address")
	}
	assert.Equal(t, []string{kube.AuditLog}, apiServer["audit-log-path"])
	assert.Equal(t, []string{"/etc/kubernetes/pki/ca.crt"}, apiServer["kubelet-certificate-authority"])
	cp1 := machines(t, Pair)["cp1"]
	assert.Contains(t, cp1.Files[kube.AdmissionConfig].Content, "{warn: baseline, audit: baseline}")
	assert.Equal(t, 0o600, cp1.Files["/etc/systemd/system/kubelet.service"].Mode)
}

func TestAnonymousRequestsReachOnlyTheProbes(t *testing.T) {
	const oidc = "oidc: {issuer: https://login.example.com, clientID: k}\n"
	for _, more := range []string{"", oidc} {
		config := machines(t, Pair+more)["cp1"].Files[kube.AuthenticationConfig].Content
		assert.Equal(t, 3, strings.Count(config, "path: "), config)
		assert.Equal(t, more != "", strings.Contains(config, "login.example.com"))
	}
	config := machines(t, Pair+oidc+apiServerFlag("anonymous-auth", "true"))["cp1"].Files[kube.AuthenticationConfig].Content
	assert.NotContains(t, config, "anonymous", "the API server refuses that section together with the flag")
}

func TestAUsersFlagReplacesTheDefaultsThatItExcludes(t *testing.T) {
	for flag, gone := range map[[2]string]string{
		{"anonymous-auth", "true"}: "authentication-config",
		{"audit-log-path", "-"}:    "audit-policy-file",
	} {
		apiServer, _, _ := flagsOf(t, Pair+apiServerFlag(flag[0], flag[1]))
		assert.NotContains(t, apiServer, gone)
	}
	apiServer, _, _ := flagsOf(t, Pair+apiServerFlag("profiling", "true"))
	assert.Equal(t, []string{"true"}, apiServer["profiling"])
	apiServer, _, _ = flagsOf(t, Pair+"audit: {enabled: false}\n")
	assert.NotContains(t, apiServer, "audit-log-path")
	apiServer, _, _ = flagsOf(t, Pair+"hardening: cis\n"+apiServerFlag("disable-admission-plugins", "DenyServiceExternalIPs"))
	assert.Equal(t, []string{"NodeRestriction,EventRateLimit"}, apiServer["enable-admission-plugins"])
}

func TestOnlyKubeletsWithNoKnownAddressRequestAServingCertificate(t *testing.T) {
	text := Pair + "  - {name: w2, address: 10.0.0.22}\n  - {name: w3, address: w3.example.com}\npools: [{name: general}]\n"
	m := machines(t, text)
	for name, requests := range map[string]bool{"cp1": false, "w2": false, "w3": true, "general": true} {
		config := m[name].Files[kubeletFile].Content
		assert.Equal(t, requests, document(t, config, "KubeletConfiguration", "serverTLSBootstrap"), name)
		assert.Equal(t, !requests, strings.Contains(config, "tlsCertFile"), name)
	}
	assert.Contains(t, env(m["w2"], "node.env")["OTHER_ADDRESS_FLAGS"], "--rotate-server-certificates")

	apiServer, _, _ := flagsOf(t, text+"patches: [{pools: [general], kubelet: {serverTLSBootstrap: false}}]\n")
	assert.NotContains(t, apiServer, "kubelet-certificate-authority", "those kubelets sign their own certificates")
}

func TestAClusterOfAnOlderReleaseGetsNoConfigThatNeedsAnApprover(t *testing.T) {
	var state pki.State
	text := Pair + "pools: [{name: general}]\n"
	renderAll(t, text, &state)
	lifecycle.Of(&state).Approver = false
	for name, config := range renderAll(t, text, &state) {
		files := Decode(t, config.Data).Files
		assert.NotContains(t, files[kubeletFile].Content+files[kubeadmFile].Content, "serverTLSBootstrap", name)
		assert.NotContains(t, files[kubeadmFile].Content, "kubelet-certificate-authority", name)
	}
}

func TestANewClusterWithAPoolCarriesItsNodesNames(t *testing.T) {
	reserved := func(text string) string {
		return machines(t, text)["cp1"].Files["/etc/bootsmith/reserved.yaml"].Content
	}
	assert.Contains(t, reserved(Pair+"pools: [{name: general}]\n"), `cp1\\nw1`)
	assert.NotContains(t, reserved(Pair), "names_0", "the policy then refuses every pool")
}

func TestExposedMetricsLeaveEtcdsDataBehindItsCertificates(t *testing.T) {
	text := Pair + "exposeMetrics: true\n"
	_, controllerManager, scheduler := flagsOf(t, text)
	assert.Equal(t, []string{"0.0.0.0", "0.0.0.0"}, append(controllerManager["bind-address"], scheduler["bind-address"]...))
	etcd := machines(t, text)["cp1"].Files["/etc/bootsmith/etcd.yaml"].Content
	assert.Contains(t, etcd, "--listen-metrics-urls=http://127.0.0.1:2381,http://$(IP):2381")
	assert.Contains(t, etcd, "--client-cert-auth=true")
}

func TestAWorkerThatWouldRequestTheAPIsNameIsRefused(t *testing.T) {
	const endpoint = "endpoint: {host: lb.example.com}\n"
	_, err := cluster.Load(Write(t, Pair+"  - {name: lb.example.com}\n"+endpoint))
	assert.ErrorContains(t, err, "the API server has this name too")
	Load(t, Pair+"  - {name: lb.example.com, address: 10.0.0.5}\n"+endpoint)
}
