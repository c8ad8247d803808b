package importer

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/importer/sourcetree"
)

// access holds the settings that say who may reach the API and the registries, and what is recorded of that.
type access struct {
	oidc struct {
		issuer, clientID, usernameClaim, usernamePrefix, groupsClaim, groupsPrefix, ca text
		requiredClaims                                                                 []pair
	}
	audit struct{ policy, maxSize, maxBackups, maxAge text }
	// logins has the username for each registry. Passwords are never imported.
	logins []pair
}

func (d *draft) kubesprayAccess(v variables) {
	if enabled := v.flag("kube_oidc_auth"); enabled != nil {
		o := &d.oidc
		o.usernameClaim, o.groupsClaim = v.text("kube_oidc_username_claim"), v.text("kube_oidc_groups_claim")
		o.usernamePrefix, o.groupsPrefix = v.text("kube_oidc_username_prefix"), v.text("kube_oidc_groups_prefix")
		if encoded := v.text("kube_oidc_ca_cert"); encoded != nil {
			pem, _ := base64.StdEncoding.DecodeString(encoded.Text) // Load then refuses what is no certificate
			o.ca = encoded.Place.Text(string(pem))
		}
		d.setOIDC("kube_oidc_auth", enabled, v.text("kube_oidc_url"), v.text("kube_oidc_client_id"), v.text("kube_oidc_ca_file"))
	}
	if a, enabled := &d.audit, v.flag("kubernetes_audit"); enabled != nil {
		a.maxSize, a.maxBackups, a.maxAge = v.text("audit_log_maxsize"), v.text("audit_log_maxbackups"), v.text("audit_log_maxage")
		if name, rules := v.get("audit_policy_custom_rules"); d.text(name, rules) != nil {
			a.policy = rules.Place.Text("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n" + rules.Text)
		} else {
			d.noteGuess(enabled.Place, "bootsmith's default audit policy replaces Kubespray's")
		}
	}
	for _, list := range []string{"containerd_registry_auth", "crio_registry_auth"} {
		if name, logins := v.get(list); d.usableCollection(name, logins) {
			for _, login := range (section{d, name, logins}).items() {
				d.addLogin(login.at("registry").text(), login)
			}
		}
	}
}

func (d *draft) kubeOneAccess(m section) {
	if feature := m.at("features", "openidConnect"); feature.at("enable").True() {
		o, config := &d.oidc, feature.at("config")
		setting := func(key, usual string) text { return cmp.Or(config.at(key).text(), feature.Place.Text(usual)) }
		o.usernameClaim, o.groupsClaim = setting("usernameClaim", "sub"), setting("groupsClaim", "groups")
		o.usernamePrefix, o.groupsPrefix = setting("usernamePrefix", "oidc:"), setting("groupsPrefix", "oidc:")
		o.requiredClaims = d.pairs(config.name+".requiredClaim", config.Get("requiredClaim"))
		d.setOIDC(feature.name, feature.Value, config.at("issuerUrl").text(), setting("clientId", "kubernetes"), config.at("caFile").text())
	}
	if a, feature := &d.audit, m.at("features", "staticAuditLog"); feature.at("enable").True() {
		config := feature.at("config")
		a.maxSize, a.maxBackups, a.maxAge = config.at("logMaxSize").text(), config.at("logMaxBackup").text(), config.at("logMaxAge").text()
		if file := config.at("policyFilePath").text(); file != nil {
			d.warn(file.Place, "the audit policy's file is left behind, so bootsmith's default policy applies", "Copy it beside cluster.yaml, and name it there as audit.policy.file.")
		}
	}
	registries := m.at("containerRuntime", "containerd", "registries")
	for _, registry := range registries.Entries() {
		if login := registry.Value.Get("auth"); len(login.Entries()) > 0 {
			d.addLogin(registry.Text(registry.Key), section{d, registries.name + "." + strictyaml.Printable(registry.Key) + ".auth", login})
		}
	}
}

// setOIDC completes settings that were given as the API server's flags, whose defaults for the prefixes are not bootsmith's.
func (d *draft) setOIDC(setting string, enabled, issuer, clientID, caFile text) {
	o := &d.oidc
	if issuer == nil || clientID == nil {
		d.warn(enabled.Place, setting+" is left behind, as it lacks its issuer or its client ID", "Add oidc to cluster.yaml, with issuer and clientID.")
		return
	}
	o.issuer, o.clientID = issuer, clientID
	if o.usernamePrefix == nil && o.usernameClaim.String() != "email" {
		o.usernamePrefix = issuer.Place.Text(issuer.Text + "#")
	}
	for _, prefix := range []*text{&o.usernamePrefix, &o.groupsPrefix} {
		if *prefix == nil || (*prefix).Text == "-" {
			*prefix = issuer.Place.Text("")
		}
	}
	if caFile != nil && o.ca == nil {
		d.warn(caFile.Place, "the OIDC provider's CA is left behind, as it is a file on the old nodes", "If the provider has a private CA, copy it beside cluster.yaml, and name it there as oidc.ca.file.")
	}
}

var notInVariableName = regexp.MustCompile(`[^A-Z0-9]+`)

func passwordVariable(registry string) string {
	return "PASSWORD_" + notInVariableName.ReplaceAllString(strings.ToUpper(registry), "_")
}

func (d *draft) addLogin(registry text, login section) {
	username := login.at("username").text()
	if login.Is(sourcetree.Mapping) {
		markRead(login.Value)
	}
	if registry == nil || username == nil {
		d.warn(login.Place, login.name+" is left behind, as it has no plain registry and username", registryLoginFix)
		return
	}
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(registry.Text, "https://"), "http://"), "/")
	host = host[strings.LastIndexByte(host, '@')+1:]
	d.logins = uniqueKeys(append(d.logins, pair{host, username}))
	d.warn(username.Place, "this registry's password is left behind, as passwords are never imported",
		"Set the environment variable "+passwordVariable(host)+" to it, or change password in cluster.yaml to {file: NAME.age}.")
}

// putContent writes an optional text on the line of its key, which is where a problem with it is reported.
func (p *yamlWriter) putContent(prefix string, v text) {
	if v != nil && !p.dropped[v] {
		p.print(prefix+" {content: "+strconv.Quote(v.Text)+"}", origin{v, true})
	}
}

func (d *draft) writeAccess(p *yamlWriter) {
	if o := d.oidc; o.issuer != nil && !p.dropped[o.issuer] {
		// The section stands or falls with its issuer.
		p.section("\noidc:", func() {
			p.putOptional("  issuer:", o.issuer)
			p.print("  clientID: "+scalar(o.clientID.Text), origin{o.issuer, true})
			p.putOptional("  usernameClaim:", o.usernameClaim)
			p.print("  usernamePrefix: "+strconv.Quote(o.usernamePrefix.Text), origin{o.issuer, true})
			p.putOptional("  groupsClaim:", o.groupsClaim)
			p.print("  groupsPrefix: "+strconv.Quote(o.groupsPrefix.Text), origin{o.issuer, true})
			p.mapping("  requiredClaims:", o.requiredClaims)
			p.putContent("  ca:", o.ca)
		})
	}
	p.section("\naudit:", func() {
		limit := func(prefix string, v text, usual string) {
			if v.String() != usual {
				p.number(prefix, v, true)
			}
		}
		limit("  maxSize:", d.audit.maxSize, "100")
		limit("  maxBackups:", d.audit.maxBackups, "10")
		limit("  maxAge:", d.audit.maxAge, "30")
		p.putContent("  policy:", d.audit.policy)
	})
	p.section("\nregistries:", func() {
		for _, login := range d.logins {
			if !p.dropped[login.value] {
				p.print("  "+scalar(login.key)+": {username: "+strconv.Quote(login.value.Text)+", password: {env: "+passwordVariable(login.key)+"}}", origin{login.value, true})
			}
		}
	})
}
