package importer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/importer"
)

// importVariables imports a control plane and a worker with the given variables, one on each line.
func importVariables(t *testing.T, variables ...string) (c *cluster.Cluster, warnings, notes string) {
	t.Helper()
	result, err := importText("all:\n  children:\n    kube_control_plane: {hosts: {m: {ansible_host: 192.0.2.1}}}\n" +
		"    kube_node: {hosts: {a: {ansible_host: 192.0.2.2}}}\n  vars:\n    " + strings.Join(variables, "\n    "))
	require.NoError(t, err)
	for _, note := range result.Notes {
		if note.Kind == importer.Warning {
			warnings += note.String() + "\n"
		}
	}
	assert.NotContains(t, fmt.Sprint(result), "hunter2")
	return testkit.Load(t, result.Text), warnings, fmt.Sprint(result.Notes)
}

func TestKubespraysDefaultsDrawNoWarning(t *testing.T) {
	c, warnings, _ := importVariables(t,
		`dns_domain: "{{ cluster_name }}"`, `kube_override_hostname: "{{inventory_hostname}}"`, `kubeadm_image_repo: "{{ kube_image_repo }}"`,
		`ipv6_stack: "{{ enable_dual_stack_networks | default(false) }}"`, `cloud_provider: ""`, "kube_apiserver_port: 6443", "kube_proxy_mode: ipvs",
		"kube_api_anonymous_auth: yes", "metallb_enabled: no", "authorization_modes: [Node, RBAC]", "kube_feature_gates: []", "etcd_extra_vars: {}",
		"kubeadm_patches: {enabled: false, source_dir: patches}", "kubelet_max_pods: 110", "kube_vip_enabled: false", "kube_encrypt_secret_data: true",
		"containerd_registries_mirrors: [{prefix: docker.io, mirrors: [{host: 'https://registry-1.docker.io', skip_verify: false}]}]")
	assert.Empty(t, warnings)
	assert.Equal(t, "cluster.local", c.Network.DNSDomain)
	assert.Equal(t, []string{"m", "a"}, nodeNames(c))
	assert.Empty(t, c.Mirrors.Registries)
}

func TestReferencesToKubespraysVariablesAreFollowed(t *testing.T) {
	c, warnings, _ := importVariables(t,
		"cluster_name: shop.internal", `dns_domain: "k8s.{{ cluster_name }}"`, `ip: "{{ ansible_host }}"`,
		`kube_override_hostname: "{{ inventory_hostname }}.{{ cluster_name }}"`, "registry_host: images.example.com", `quay_image_repo: "{{ registry_host }}/quay"`,
		"loadbalancer_apiserver: {address: 192.0.2.9}", `supplementary_addresses_in_ssl_keys: ["api.{{ dns_domain }}"]`,
		"kube_vip_enabled: true", "kube_vip_controlplane_enabled: true", `kube_vip_address: "{{ loadbalancer_apiserver.address }}"`)
	assert.Empty(t, warnings)
	assert.Equal(t, "k8s.shop.internal", c.Network.DNSDomain)
	assert.Equal(t, []string{"a.shop.internal", "192.0.2.2"}, []string{c.Nodes[1].Name, c.Nodes[1].Address})
	assert.Equal(t, "https://images.example.com/quay", c.Mirrors.Registries["quay.io"])
	assert.Equal(t, []string{"192.0.2.9", "api.k8s.shop.internal"}, append([]string{c.Endpoint.VIP}, c.Endpoint.SANs...))
}

func TestOtherReferencesAreLeftBehind(t *testing.T) {
	for _, expression := range []string{"{{ dns_domain }}", "{{ token }}", "{{ http_proxy }}", "{{ cluster_name | upper }}", "{{ registry_host }}"} {
		_, warnings, _ := importVariables(t, "token: hunter2", "http_proxy: http://me:hunter2@proxy.example.com", `dns_domain: "`+expression+`"`)
		assert.Contains(t, warnings, "dns_domain is left behind, as it is a Jinja expression", expression)
	}
}

func TestChangedVariableThatIsLostDrawsAWarning(t *testing.T) {
	for _, variable := range []string{
		"kube_oidc_auth: true", "kube_api_anonymous_auth: false", "kube_proxy_mode: nftables", "kubelet_max_pods: 250", "kube_feature_gates: [Gone=true]",
		"kube_kubeadm_apiserver_extra_args: {token: hunter2}", "containerd_registry_auth: [{password: hunter2}]", "metallb_enabled: '{{ edge }}'",
		"authorization_modes: [AlwaysAllow]", "container_manager: crio", "kube_apiserver_port: 443", "kube_vip_enabled: true", "ipv6_stack: perhaps",
		"cloud_provider: external", "external_cloud_provider: vsphere", "containerd_insecure_registries: [images.example.com]",
	} {
		name, _, _ := strings.Cut(variable, ":")
		_, warnings, _ := importVariables(t, variable)
		assert.Regexp(t, `:6:\d+: warning: `+name+" is left behind", warnings)
	}
}

func TestOnlyAValueThatANodeSeesDrawsAWarning(t *testing.T) {
	_, notes := mustImport(t, oneMaster+"[kube_node]\nw1 kubelet_max_pods=200\n[k8s_cluster:children]\nkube_node\nkube_control_plane\n"+
		"[all:vars]\nmetallb_enabled=true\n[k8s_cluster:vars]\nmetallb_enabled=false\n")
	assert.Contains(t, notes, ":4:4: warning: kubelet_max_pods")
	assert.NotContains(t, notes, "warning: metallb_enabled")
}

func TestCloudProviderSetsThePlatformAndDrawsAWarning(t *testing.T) {
	for platform, variables := range map[string][]string{
		"openstack": {"cloud_provider: external", "external_cloud_provider: openstack"},
		"azure":     {"cloud_provider: azure"},
		"metal":     {"cloud_provider: external", "external_cloud_provider: manual"},
	} {
		c, warnings, notes := importVariables(t, variables...)
		assert.Equal(t, platform, c.Platform)
		assert.Contains(t, warnings, "no cloud controller manager will run")
		assert.NotContains(t, notes, "no profile")
	}
}

func TestKubeVIPModesThatAreLostDrawAWarning(t *testing.T) {
	vip := func(more ...string) (*cluster.Cluster, string, string) {
		return importVariables(t, append(more, "kube_vip_enabled: true", "kube_vip_controlplane_enabled: true")...)
	}
	c, warnings, _ := vip("kube_vip_address: 198.51.100.7", "kube_vip_bgp_enabled: true", "kube_vip_interface: lo", "kube_vip_services_enabled: true")
	assert.Equal(t, []string{"198.51.100.7", ""}, []string{c.Endpoint.VIP, c.Endpoint.Interface})
	assert.Contains(t, warnings, "endpoint.vip 198.51.100.7 will be moved by ARP, not announced by BGP")
	assert.Contains(t, warnings, "none for Services")

	_, warnings, _ = vip()
	assert.Contains(t, warnings, "kube_vip_address gives no address")
	_, warnings, _ = vip("kube_vip_address: 192.0.2.7", "kube_vip_arp_enabled: true", "kube_vip_bgp_enabled: false")
	assert.Empty(t, warnings)
}

func TestLoadBalancerPortDefaultsToThatOfTheAPIServers(t *testing.T) {
	for balancer, port := range map[string]int{"": 7443, ", port: 443": 443, ", port: 6443": 6443, ", port: '{{ kube_apiserver_port }}'": 7443} {
		c, warnings, _ := importVariables(t, "kube_apiserver_port: 7443", "loadbalancer_apiserver: {address: 192.0.2.9"+balancer+"}")
		assert.Equal(t, []any{"192.0.2.9", port}, []any{c.Endpoint.Host, c.Endpoint.Port})
		assert.Contains(t, warnings, "backends at port 6443")
	}
	_, _, notes := importVariables(t, "loadbalancer_apiserver: {address: 192.0.2.9, prot: 443}")
	assert.Contains(t, notes, "left behind: loadbalancer_apiserver.prot")
}

func TestMirrorIsKeptOnlyIfItsURLMeansTheSame(t *testing.T) {
	containerd := func(mirror string) string {
		return "containerd_registries_mirrors: [{prefix: quay.io, mirrors: [{" + mirror + "}]}]"
	}
	const otherAPI, unverified = "not at /v2", "verify this registry's certificate"
	for _, test := range []struct{ variable, mirror, warning string }{
		{containerd("host: 'https://m.example/'"), "https://m.example", ""},
		{containerd("host: 'https://m.example/v2'"), "https://m.example", ""},
		{containerd("host: 'https://m.example/v2/q', override_path: true"), "https://m.example/q", ""},
		{containerd("host: 'https://m.example/api/q/v2', override_path: true"), "", otherAPI},
		{containerd("host: 'https://m.example', override_path: true"), "", otherAPI},
		{containerd("host: 'https://m.example/repository/q'"), "", otherAPI},
		{containerd("host: 'https://m.example/v2/q'"), "", otherAPI},
		{containerd("host: 'https://m.example', skip_verify: true"), "https://m.example", unverified},
		{containerd("host: 'http://m.example', skip_verify: true"), "http://m.example", ""},
		{containerd("host: 'https://m.example', ca: /etc/ca.pem"), "https://m.example", "trustedCAs"},
		{"containerd_registries_mirrors: [{prefix: quay.io, server: 'https://m.example'}]", "https://m.example", ""},
		{"containerd_registries: {quay.io: 'https://m.example/v2/q'}", "https://m.example/q", ""},
		{"containerd_registries: {quay.io: 'https://m.example/q'}", "", otherAPI},
		{"containerd_insecure_registries: {quay.io: 'm.example:5000'}", "https://m.example:5000", unverified},
		{"crio_registries: [{prefix: quay.io, location: m.example/q}]", "https://m.example/q", ""},
		{"crio_registries: [{location: quay.io, mirrors: [{location: m.example, insecure: true}]}]", "https://m.example", unverified},
		{"docker_registry_mirrors: ['https://m.example/hub']", "", otherAPI},
	} {
		c, warnings, _ := importVariables(t, test.variable)
		assert.Equal(t, test.mirror, c.Mirrors.Registries["quay.io"]+c.Mirrors.Registries["docker.io"], test.variable)
		assert.Contains(t, warnings, test.warning, test.variable)
		assert.Equal(t, test.warning == "", warnings == "", test.variable)
	}
	c, _, _ := importVariables(t, "containerd_registries_mirrors: [{prefix: _default, mirrors: [{host: m.example}]}]")
	assert.Equal(t, map[string]string{"*": "https://m.example"}, c.Mirrors.Registries)
}

func TestSettingThatIsNoMirrorIsLeftBehindWithANote(t *testing.T) {
	for _, variables := range [][]string{
		{"kube_image_repo: k8s.gcr.io"}, {"kube_image_repo: gcr.io/google_containers"}, {`kube_image_repo: "{{ gcr_image_repo }}/google-containers"`},
		{"docker_registry_mirrors: ['https://m.example']", "container_manager: containerd"}, {"containerd_registries_mirrors: ['https://m.example']"},
	} {
		c, warnings, notes := importVariables(t, variables...)
		assert.Empty(t, c.Mirrors.Registries, variables)
		assert.Empty(t, warnings)
		assert.Regexp(t, `:6:\d+: left behind`, notes)
	}
}

func TestEveryNTPServerInOneTextIsKept(t *testing.T) {
	c, _, _ := importVariables(t, "ntp_manage_config: true", `ntp_servers: "a.example.com iburst, b.example.com"`)
	assert.Equal(t, []string{"a.example.com", "b.example.com"}, c.NTP)
}

func TestCiliumOIDCAuditAndRegistriesComeFromKubespray(t *testing.T) {
	c, warnings, _ := importVariables(t, "kube_network_plugin: cilium", "cilium_kube_proxy_replacement: strict",
		"kube_oidc_auth: true", "kube_oidc_url: https://login.example.com", "kube_oidc_client_id: k8s", "kube_oidc_groups_claim: roles",
		"kubernetes_audit: true", "audit_log_maxage: 7", `audit_policy_custom_rules: "- level: Metadata\n"`,
		"containerd_registry_auth: [{registry: 'images.example.com:5000', username: robot, password: hunter2}]")
	assert.Equal(t, "cilium", c.Network.CNI)
	assert.False(t, *c.Network.KubeProxy)
	assert.Equal(t, &cluster.OIDC{Issuer: "https://login.example.com", ClientID: "k8s", UsernameClaim: "sub", GroupsClaim: "roles",
		UsernamePrefix: new("https://login.example.com#"), GroupsPrefix: new("")}, c.OIDC, "RBAC bindings keep their subjects")
	assert.Equal(t, 7, c.Audit.MaxAge)
	assert.Contains(t, c.Audit.Policy.Content, "rules:\n- level: Metadata\n")
	assert.Equal(t, cluster.Registry{Username: "robot", Password: &cluster.Secret{Env: "PASSWORD_IMAGES_EXAMPLE_COM_5000"}}, c.Registries["images.example.com:5000"])
	assert.Equal(t, 1, strings.Count(warnings, "left behind"), warnings)

	c, warnings, _ = importVariables(t, "kube_proxy_remove: true", "kube_oidc_auth: true", "kube_oidc_url: http://login", "kube_oidc_client_id: k8s",
		"kubernetes_audit: true", "audit_policy_custom_rules: nonsense")
	assert.True(t, *c.Network.KubeProxy)
	assert.Nil(t, c.OIDC)
	assert.Equal(t, testkit.Load(t, testkit.Pair).Audit, c.Audit, "the defaults")
	assert.Equal(t, 3, strings.Count(warnings, "left behind"), warnings)
}

func TestKubespraysHardeningGuideBecomesCIS(t *testing.T) {
	carried := []string{
		"kube_pod_security_use_default: true", "kubelet_protect_kernel_defaults: true", "kubelet_seccomp_default: true",
		"kube_apiserver_admission_control_config_file: true", "kube_profiling: false", "remove_anonymous_access: true",
		"tls_min_version: VersionTLS12", "kube_encryption_resources: [secrets]", "kube_read_only_port: 0",
		"kubelet_rotate_server_certificates: true", "kubelet_feature_gates: [RotateKubeletServerCertificate=true]",
		"kubernetes_audit: true", "audit_log_maxage: 30", "audit_log_maxbackups: 10", "audit_log_maxsize: 100",
		"metrics_server_enabled: true",
	}
	c, warnings, notes := importVariables(t, append(carried,
		"kube_apiserver_enable_admission_plugins: [EventRateLimit, AlwaysPullImages, NodeRestriction, PodSecurity]",
		"tls_cipher_suites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305]",
		"kube_pod_security_default_enforce: restricted", "kubelet_systemd_hardening: true", "kubelet_event_record_qps: 1")...)
	assert.Equal(t, "cis", c.Hardening)
	assert.Equal(t, []string{"metrics-server"}, c.Addons)
	assert.Equal(t, testkit.Load(t, testkit.Pair).Audit, c.Audit, "the defaults")
	for _, variable := range carried {
		name, _, _ := strings.Cut(variable, ":")
		assert.NotContains(t, notes, name)
	}
	for _, warning := range []string{
		":6:36: warning: this becomes hardening: cis", "the admission plugin AlwaysPullImages in",
		"kube_pod_security_default_enforce is left behind", "kubelet_systemd_hardening is left behind",
	} {
		assert.Contains(t, warnings, warning)
	}
	assert.Equal(t, 4, strings.Count(warnings, ": warning: "), warnings)
	assert.Contains(t, notes, "left behind: kubelet_event_record_qps")
	assert.Contains(t, notes, "strong ciphers replaces tls_cipher_suites")
}

func TestOnlyWhatTheDefaultsLackTurnsHardeningOn(t *testing.T) {
	for _, test := range []struct{ variables, hardening, note string }{
		{"kubelet_seccomp_default: true", "cis", ""},
		{"kubelet_protect_kernel_defaults: yes", "cis", ""},
		{"kube_apiserver_enable_admission_plugins: [DenyServiceExternalIPs]", "cis", ""},
		{"kube_pod_security_use_default: true; kube_pod_security_exemptions_namespaces: [kube-system, mesh]", "cis", "exemptions_namespaces is left"},
		{"kube_pod_security_use_default: true; kubelet_seccomp_default: false", "cis", "left behind: kubelet_seccomp_default"},
		{"kube_pod_security_use_default: true; kube_pod_security_default_enforce: privileged", "", "use_default is left behind"},
		{"kubelet_seccomp_default: '{{ strict }}'", "", "kubelet_seccomp_default is left behind"},
		{"kube_profiling: true; metrics_server_enabled: false", "", "left behind: kube_profiling"},
		{"tls_cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]", "", "need this cipher"},
		{"tls_min_version: VersionTLS13", "", "tls_min_version is left behind"},
	} {
		c, _, notes := importVariables(t, strings.Split(test.variables, "; ")...)
		assert.Equal(t, test.hardening, c.Hardening, test.variables)
		assert.Contains(t, notes, test.note, test.variables)
		assert.Empty(t, c.Addons)
	}
}
