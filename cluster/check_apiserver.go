package cluster

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/component"
	"example.com/bootsmith/templates"
)

func (c *checker) checkOIDC() {
	o, here := c.OIDC, at("oidc")
	if o == nil {
		return
	}
	switch parsed := c.checkURL(here.At("issuer"), o.Issuer, "https"); {
	case parsed == nil:
	case parsed.User != nil || parsed.RawQuery != "" || strings.Contains(parsed.Path, "/.well-known/"):
		c.fail(here.At("issuer"), "an issuer's URL has no login, no query and no /.well-known/ path", "Copy the issuer field of the provider's /.well-known/openid-configuration.")
	case parsed.Host == "kubernetes.default.svc."+c.Network.DNSDomain:
		c.fail(here.At("issuer"), "this is the issuer of the cluster's own service account tokens", "Give the URL of your identity provider.")
	}
	if o.ClientID == "" || strings.ContainsFunc(o.ClientID, unicode.IsSpace) {
		c.fail(here.At("clientID"), "oidc.clientID is empty or has a space", "Copy the client ID from your identity provider.")
	}
	if _, blank := o.RequiredClaims[""]; blank {
		c.fail(here.At("requiredClaims", ""), "a required claim has no name", "Write it as in {hd: example.com}.")
	}
	o.UsernameClaim, o.UsernamePrefix, o.GroupsPrefix = cmp.Or(o.UsernameClaim, "sub"), cmp.Or(o.UsernamePrefix, new("oidc:")), cmp.Or(o.GroupsPrefix, new("oidc:"))
	if o.CA != nil && c.loadText(here.At("ca"), o.CA) {
		c.checkCertificates(here.At("ca"), o.CA)
	}
}

func (c *checker) checkAudit() {
	if c.Audit == nil && (c.document.Has(at("audit")) || !c.patchesAuditFlags()) {
		c.Audit = &Audit{}
	}
	a := c.Audit
	if a == nil || a.Enabled != nil && !*a.Enabled {
		c.Audit = nil
		return
	}
	a.MaxSize, a.MaxBackups, a.MaxAge = cmp.Or(a.MaxSize, 100), cmp.Or(a.MaxBackups, 10), cmp.Or(a.MaxAge, 30)
	var content *string
	if a.Policy == nil {
		policy, _ := templates.FS.ReadFile("config/audit-policy.yaml") // it is embedded, and the next check would find it empty
		a.Policy = &Text{Content: string(policy)}
	}
	if c.loadText(at("audit", "policy"), a.Policy) {
		a.Policy.Content = strictyaml.Text([]byte(a.Policy.Content))
		content = &a.Policy.Content
	}
	c.recordWritten(kube.AuditPolicyFile, content, c.index.resolve(controlPlanes))
}

var auditFlags = []string{"audit-policy-file", "audit-log-path", "audit-log-maxsize", "audit-log-maxbackup", "audit-log-maxage"}

func (c *checker) patchesAuditFlags() bool {
	return slices.ContainsFunc(c.Patches, func(p Patch) bool {
		flags := decodeFields[kubeadmPatch](p.Kubeadm).Cluster["apiServer"].ExtraArgs
		return slices.ContainsFunc(flags, func(flag kube.Arg) bool { return slices.Contains(auditFlags, flag.Name) })
	})
}

// addAuditFlags has the policy checked as any other that a flag names, and lets users' flags rely on it.
func (c *checker) addAuditFlags(apiServer *component.StaticPod) {
	if c.Audit == nil {
		return
	}
	here := at("audit", "policy")
	for _, flag := range []component.Flag{{Name: "audit-policy-file", Value: kube.AuditPolicyFile, At: here}, {Name: "audit-log-path", Value: kube.AuditLog, At: here}} {
		dir := path.Dir(flag.Value)
		apiServer.Flags = append(apiServer.Flags, flag)
		apiServer.Volumes = append(apiServer.Volumes, component.Volume{Name: flag.Name, HostPath: dir, MountPath: dir, At: here})
	}
}

// keyThatSets returns the key in this cluster.yaml that sets or excludes an API server flag, or "".
func (c *checker) keyThatSets(flag string) string {
	switch {
	case c.OIDC != nil && (flag == "authentication-config" || strings.HasPrefix(flag, "oidc-")):
		return "oidc"
	case c.Audit != nil && slices.Contains(auditFlags, flag):
		return "audit"
	case c.Hardening != "" && flag == "admission-control-config-file":
		return "hardening"
	}
	return ""
}
