package kubeadm

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserver "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/topology"
)

func apiServer(t *topology.Topology, sans []string) component {
	c, patched := component{CertSANs: sans}, patchedFlagsOf(t).APIServer
	flag := func(name, value string) { c.ExtraArgs = append(c.ExtraArgs, kube.Arg{Name: name, Value: value}) }
	mount := func(name, dir string, readOnly bool) {
		c.ExtraVolumes = append(c.ExtraVolumes, volume{name, dir, dir, readOnly, "DirectoryOrCreate"})
	}
	flag("encryption-provider-config", EncryptionConfig)
	mount("bootsmith-config", kube.APIServerConfigDir, true)
	if t.OIDC != nil || limitsAnonymous(patched) {
		flag("authentication-config", kube.AuthenticationConfig)
	}
	if limitsAnonymous(patched) && kube.Minor(t.Kubernetes.Version) < 32 {
		flag("feature-gates", "AnonymousAuthConfigurableEndpoints=true") // the API server merges this with the user's
	}
	if audit := t.Audit; audit != nil {
		mount("bootsmith-audit-log", path.Dir(kube.AuditLog), false)
		flag("audit-policy-file", kube.AuditPolicyFile)
		flag("audit-log-path", kube.AuditLog)
		flag("audit-log-maxsize", strconv.Itoa(audit.MaxSize))
		flag("audit-log-maxbackup", strconv.Itoa(audit.MaxBackups))
		flag("audit-log-maxage", strconv.Itoa(audit.MaxAge))
	}
	if t.Hardening == cluster.HardeningCIS {
		flag(enablePlugins, strings.Join(hardeningPlugins(patched), ","))
	}
	c.ExtraArgs = append(c.ExtraArgs, unlessPatched(patched, apiServerDefaults(t))...)
	return c
}

// KubeletCAFlag has an API server verify the kubelets' serving certificates.
const KubeletCAFlag = "kubelet-certificate-authority"

func apiServerDefaults(t *topology.Topology) []kube.Arg {
	defaults := append(servingDefaults(), kube.Arg{Name: admissionConfigFlag, Value: kube.AdmissionConfig})
	if t.Audit != nil {
		// Otherwise the rotated logs fill a gigabyte, which on some machines is RAM.
		defaults = append(defaults, kube.Arg{Name: "audit-log-compress", Value: "true"})
	}
	if t.CertifiesKubelets {
		defaults = append(defaults, kube.Arg{Name: KubeletCAFlag, Value: kube.PKIDir + "ca.crt"})
	}
	if t.Hardening == cluster.HardeningCIS {
		defaults = append(defaults, kube.Arg{Name: "service-account-extend-token-expiration", Value: "false"})
	}
	return defaults
}

// limitsAnonymous is false if the user's flags exclude bootsmith's authentication config, or its anonymous section.
func limitsAnonymous(patched []kube.Arg) bool {
	return !hasFlag(patched, "anonymous-auth", "authentication-config", "oidc-")
}

// Authentication returns the API server's structured authentication config, or "" if the user's flags replace it.
func Authentication(t *topology.Topology) (string, error) {
	version := "v1"
	if kube.Minor(t.Kubernetes.Version) < 34 {
		version = "v1beta1"
	}
	config := apiserver.AuthenticationConfiguration{
		TypeMeta: meta.TypeMeta{APIVersion: "apiserver.config.k8s.io/" + version, Kind: "AuthenticationConfiguration"},
		JWT:      []apiserver.JWTAuthenticator{},
	}
	if limitsAnonymous(patchedFlagsOf(t).APIServer) {
		// Probes and load balancers have no credentials.
		probes := []apiserver.AnonymousAuthCondition{{Path: "/livez"}, {Path: "/readyz"}, {Path: "/healthz"}}
		config.Anonymous = &apiserver.AnonymousAuthConfig{Enabled: true, Conditions: probes}
	} else if t.OIDC == nil {
		return "", nil
	}
	if t.OIDC != nil {
		config.JWT = append(config.JWT, authenticator(t.OIDC))
	}
	return patch.Documents(config)
}

func authenticator(oidc *cluster.OIDC) apiserver.JWTAuthenticator {
	jwt := apiserver.JWTAuthenticator{Issuer: apiserver.Issuer{URL: oidc.Issuer, Audiences: []string{oidc.ClientID}}}
	if oidc.CA != nil {
		jwt.Issuer.CertificateAuthority = oidc.CA.Content
	}
	jwt.ClaimMappings.Username = apiserver.PrefixedClaimOrExpression{Claim: oidc.UsernameClaim, Prefix: oidc.UsernamePrefix}
	if oidc.GroupsClaim != "" {
		jwt.ClaimMappings.Groups = apiserver.PrefixedClaimOrExpression{Claim: oidc.GroupsClaim, Prefix: oidc.GroupsPrefix}
	}
	for _, claim := range slices.Sorted(maps.Keys(oidc.RequiredClaims)) {
		rule := apiserver.ClaimValidationRule{Claim: claim, RequiredValue: oidc.RequiredClaims[claim]}
		jwt.ClaimValidationRules = append(jwt.ClaimValidationRules, rule)
	}
	return jwt
}
