package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
)

// These list, as lostFeature does, the values from Kubespray's hardening guide that the new cluster has too.
const (
	givenByDefault = `authorization_modes=Node,RBAC kube_apiserver_service_account_lookup=true remove_anonymous_access=true
		kube_profiling=false tls_min_version=VersionTLS12 etcd_deployment_type=kubeadm kube_owner=root kube_cert_group=root
		kube_encrypt_secret_data=true kube_encryption_resources=secrets kube_encryption_algorithm=secretbox
		kube_controller_manager_bind_address=127.0.0.1 kube_scheduler_bind_address=127.0.0.1
		kubelet_authorization_mode_webhook=true kubelet_authentication_token_webhook=true kube_read_only_port=0
		kubelet_rotate_certificates=true kubelet_rotate_server_certificates=true kubelet_make_iptables_util_chains=true
		kubelet_feature_gates=RotateKubeletServerCertificate=true
		kube_controller_feature_gates=RotateKubeletServerCertificate=true`
	givenByCIS = `kube_pod_security_use_default=true kube_pod_security_default_enforce=baseline
		kube_pod_security_exemptions_namespaces=kube-system kube_apiserver_admission_control_config_file=true
		kubelet_protect_kernel_defaults=true kubelet_seccomp_default=true`
)

var (
	// Every API server of bootsmith's runs these admission plugins.
	defaultPlugins = strings.Fields(`CertificateApproval CertificateSigning CertificateSubjectRestriction
		DefaultIngressClass DefaultStorageClass DefaultTolerationSeconds LimitRanger MutatingAdmissionWebhook
		NamespaceLifecycle NodeRestriction PersistentVolumeClaimResize PodSecurity Priority ResourceQuota RuntimeClass
		ServiceAccount StorageObjectInUseProtection TaintNodesByCondition ValidatingAdmissionPolicy
		ValidatingAdmissionWebhook`)
	cisPlugins = []string{"DenyServiceExternalIPs", "EventRateLimit"}

	strongCipher = regexp.MustCompile(`^TLS_(ECDHE_(ECDSA|RSA)_WITH_)?(AES_\d+_GCM|CHACHA20_POLY1305)`)
)

// kubesprayHardening sets hardening if the inventory asks for anything that only it gives.
func (d *draft) kubesprayHardening(v variables) {
	d.give(givenByDefault)
	d.kubesprayCiphers(v)
	asked := cmp.Or(
		enforcesPodSecurity(v),
		v.peekFlag("kubelet_protect_kernel_defaults"),
		v.peekFlag("kubelet_seccomp_default"),
		d.kubesprayAdmission(v),
	)
	if asked == nil {
		return
	}
	d.give(givenByCIS)
	d.hardening = asked.Place.Text("cis")
	d.warn(asked.Place, "this becomes hardening: cis, which may be stricter than the inventory: "+
		"it enforces Pod Security at baseline, gives pods the default seccomp profile, and refuses Services with externalIPs",
		"Check your workloads against docs/hardening.md, or remove hardening from cluster.yaml.")
}

func enforcesPodSecurity(v variables) text {
	if level := v.host.Variable("kube_pod_security_default_enforce"); level != nil && level.Value.String() == "privileged" {
		return nil
	}
	return v.peekFlag("kube_pod_security_use_default")
}

// peekFlag returns a variable that is true, or else nil. Unlike flag, it leaves any other value to be noted as left behind.
func (v variables) peekFlag(name string) text {
	if field := v.host.Variable(name); field != nil && field.Value.True() {
		return field.Value
	}
	return nil
}

// kubesprayAdmission warns of the admission plugins that are lost, and returns one that takes hardening, if there is any.
func (d *draft) kubesprayAdmission(v variables) (needsCIS text) {
	const name = "kube_apiserver_enable_admission_plugins"
	for _, plugin := range v.words(name) {
		switch {
		case slices.Contains(cisPlugins, plugin.Text):
			needsCIS = cmp.Or(needsCIS, plugin)
		case !slices.Contains(defaultPlugins, plugin.Text):
			d.warn(plugin.Place, "the admission plugin "+strictyaml.Printable(plugin.Text)+" in "+name+" is left behind", apiServerFlagFix)
		}
	}
	return needsCIS
}

func (d *draft) kubesprayCiphers(v variables) {
	const name = "tls_cipher_suites"
	ciphers := v.words(name)
	if weak := slices.IndexFunc(ciphers, func(c text) bool { return !strongCipher.MatchString(c.Text) }); weak >= 0 {
		d.warn(ciphers[weak].Place, name+" is left behind, so clients that need this cipher cannot connect", apiServerFlagFix)
	} else if len(ciphers) > 0 {
		d.noteGuess(ciphers[0].Place, "bootsmith's own list of strong ciphers replaces "+name)
	}
}
