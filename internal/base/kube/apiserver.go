package kube

// The API server's own files, on a control plane and in its API server's pod.
const (
	APIServerConfigDir   = "/etc/kubernetes/bootsmith"
	AuthenticationConfig = APIServerConfigDir + "/authentication.yaml"
	AdmissionConfig      = APIServerConfigDir + "/admission.yaml"
	AuditPolicyFile      = APIServerConfigDir + "/audit-policy.yaml"
	AuditLog             = "/var/log/kubernetes/audit/audit.log"
)

// CipherSuites are TLS 1.2's suites that have forward secrecy and authenticated encryption. All of TLS 1.3's do.
func CipherSuites() []string {
	return []string{
		"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
		"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
		"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
	}
}

// RequestServingCertificate has the flags that make a kubelet ask for a serving certificate, whatever its config says.
const RequestServingCertificate = "--rotate-server-certificates --tls-cert-file= --tls-private-key-file="
