package component

import (
	"encoding/csv"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	apiserverv1beta1 "k8s.io/apiserver/pkg/apis/apiserver/v1beta1"
	"k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	auditvalidation "k8s.io/apiserver/pkg/apis/audit/validation"
	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	kubeletv1 "k8s.io/kubelet/config/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/base/strictyaml"
)

type fileKind func(f namedFile, content string)

// fileKindOf returns the kind of the file that a flag names, if it names one that must exist.
func fileKindOf(component, flag string) (fileKind, bool) {
	switch flag {
	case "audit-policy-file":
		return checkAuditPolicy, true
	case "authentication-config":
		return checkAuthenticationConfig, true
	case "authorization-config":
		return checkAuthorizationConfig, true
	case "admission-control-config-file":
		return checkAdmissionConfig, true
	case "egress-selector-config-file":
		return decodes[apiserverv1beta1.EgressSelectorConfiguration]("EgressSelectorConfiguration"), true
	case "tracing-config-file":
		return decodes[apiserverv1beta1.TracingConfiguration]("TracingConfiguration"), true
	case "image-credential-provider-config":
		return decodes[kubeletv1.CredentialProviderConfig]("CredentialProviderConfig"), true
	case "token-auth-file":
		return checkTokenFile, true
	case "config":
		return checkSchedulerConfig, component == Scheduler
	case "kubelet-certificate-authority", "kubelet-client-certificate", "etcd-cafile", "etcd-certfile":
		return holdsPEM("CERTIFICATE"), true
	case "kubelet-client-key", "etcd-keyfile":
		return holdsPEM("KEY"), true
	}
	switch {
	case strings.HasSuffix(flag, "kubeconfig"), strings.HasSuffix(flag, "webhook-config-file"):
		return checkKubeconfig, component != Kubelet // the kubelet writes its own
	case strings.HasSuffix(flag, "-ca-file"), strings.HasSuffix(flag, "-cert-file"):
		return holdsPEM("CERTIFICATE"), true
	case strings.HasSuffix(flag, "-key-file"):
		// A certificate holds a public key.
		return holdsPEM(map[bool]string{false: "KEY"}[flag == "service-account-key-file"]), true
	}
	return func(namedFile, string) {}, strings.HasSuffix(flag, "-crl-file") || flag == "authorization-policy-file"
}

func holdsPEM(blockType string) fileKind {
	return func(f namedFile, content string) {
		for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
			if strings.HasSuffix(block.Type, blockType) {
				return
			}
		}
		f.report(Fatal, strings.TrimSpace("holds no PEM "+strings.ToLower(blockType)), "Give it in PEM, which starts with -----BEGIN.")
	}
}

// apiVersionsOf lists the apiVersions that a kind of configuration file can have, the best first.
func apiVersionsOf(kind string, minor int) []string {
	const group = "apiserver.config.k8s.io/"
	stableSince := map[string]int{"AuthorizationConfiguration": 32, "AuthenticationConfiguration": 34, "TracingConfiguration": 34}
	switch kind {
	case "Policy":
		return []string{"audit.k8s.io/v1"}
	case "KubeSchedulerConfiguration":
		return []string{"kubescheduler.config.k8s.io/v1"}
	case "CredentialProviderConfig":
		return []string{"kubelet.config.k8s.io/v1", "kubelet.config.k8s.io/v1beta1", "kubelet.config.k8s.io/v1alpha1"}
	case "AdmissionConfiguration":
		return []string{group + "v1", "apiserver.k8s.io/v1alpha1"}
	case "EgressSelectorConfiguration":
		return []string{"apiserver.k8s.io/v1beta1", "apiserver.k8s.io/v1alpha1"}
	}
	if minor < stableSince[kind] {
		return []string{group + "v1beta1", group + "v1alpha1"}
	}
	return []string{group + "v1", group + "v1beta1", group + "v1alpha1"}
}

const flowYAMLProblem, flowYAMLFix = "starts with { and so is read as JSON, which it is not", "Write valid JSON, or start the YAML with a line of ---."

func isFlowYAML(content string) bool {
	return strings.HasPrefix(strings.TrimSpace(content), "{") && !json.Valid([]byte(content))
}

var errorLine = regexp.MustCompile(`line \d+`)

// decode reads a configuration file as its component does, and reports whether it could. The file may hold
// secrets, so no message quotes more than a key.
func (f namedFile) decode(content, kind string, unknownKeys Severity, into any) bool {
	if isFlowYAML(content) {
		f.report(Fatal, flowYAMLProblem, flowYAMLFix)
		return false
	}
	var header meta.TypeMeta
	data, err := firstDocument(content)
	if err != nil || strictjson.UnmarshalCaseSensitivePreserveInts(data, &header) != nil {
		f.report(Fatal, "is not a valid YAML mapping"+strings.Replace(errorLine.FindString(fmt.Sprint(err)), "line", "; see its line", 1), "Correct it.")
		return false
	}
	if versions := apiVersionsOf(kind, f.cmd.Minor); header.Kind != kind || !slices.Contains(versions, header.APIVersion) {
		f.report(Fatal, fmt.Sprintf("has kind %s and apiVersion %s, which %s does not read", quote(header.Kind), quote(header.APIVersion), f.cmd.versioned()),
			fmt.Sprintf("Use kind %s and apiVersion %s.", kind, versions[0]))
		return false
	}
	unknown, err := strictjson.UnmarshalStrict(data, into, strictjson.DisallowUnknownFields)
	if err != nil {
		_, field, _ := strings.Cut(err.Error(), " field ")
		f.report(Fatal, strings.TrimSuffix("has a value of the wrong type: "+field, ": "), "Compare it with the reference for "+kind+".")
		return false
	}
	if len(unknown) > 0 {
		if f.cmd.Minor > NewestMinor {
			unknownKeys = Doubtful
		}
		f.report(unknownKeys, "has an "+unknown[0].Error(), "Compare it with the reference for "+kind+".")
	}
	return len(unknown) == 0
}

func decodes[T any](kind string) fileKind {
	return func(f namedFile, content string) { f.decode(content, kind, Mistaken, new(T)) }
}

func checkAuditPolicy(f namedFile, content string) {
	var written auditv1.Policy
	var policy audit.Policy
	if !f.decode(content, "Policy", Mistaken, &written) || auditv1.Convert_v1_Policy_To_audit_Policy(&written, &policy, nil) != nil {
		return
	}
	if problems := auditvalidation.ValidatePolicy(&policy); len(problems) > 0 {
		f.report(Fatal, "is not a valid audit policy: "+problems[0].Error(), "Correct that rule.")
	} else if len(policy.Rules) == 0 {
		f.report(Fatal, "has no rules", "Add one, such as {level: Metadata}.")
	}
}

func checkAuthenticationConfig(f namedFile, content string) {
	var config apiserverv1.AuthenticationConfiguration
	if !f.decode(content, "AuthenticationConfiguration", Fatal, &config) {
		return
	}
	for i, jwt := range config.JWT {
		var problem string
		name, groups := jwt.ClaimMappings.Username, jwt.ClaimMappings.Groups
		switch {
		case !isHTTPS(jwt.Issuer.URL, true):
			problem = "an https URL as issuer.url"
		case len(jwt.Issuer.Audiences) == 0:
			problem = "issuer.audiences"
		case len(jwt.Issuer.Audiences) > 1 && jwt.Issuer.AudienceMatchPolicy != apiserverv1.AudienceMatchPolicyMatchAny:
			problem = "issuer.audienceMatchPolicy: MatchAny, as it has several audiences"
		case (name.Claim == "") == (name.Expression == ""):
			problem = "one of claim and expression in claimMappings.username"
		case name.Claim != "" && name.Prefix == nil, groups.Claim != "" && groups.Prefix == nil:
			problem = `a prefix, which may be "", beside each claim in claimMappings`
		default:
			continue
		}
		f.report(Fatal, fmt.Sprintf("is incomplete: jwt[%d] needs %s", i, problem), "Add it.")
	}
	if config.Anonymous == nil {
		return
	}
	allows := func(path string) bool {
		conditions := config.Anonymous.Conditions
		return config.Anonymous.Enabled && (len(conditions) == 0 || slices.Contains(conditions, apiserverv1.AnonymousAuthCondition{Path: path}))
	}
	if f.cmd.has("anonymous-auth") {
		f.report(Fatal, "has anonymous, which excludes --anonymous-auth", "Remove that flag.")
	} else if !allows("/livez") || !allows("/readyz") {
		f.report(f.pod.fatalUnlessPatched(), "refuses kubeadm's anonymous probes, so the kubelet keeps killing the API server", "Set anonymous.enabled, with conditions for the paths /livez, /readyz and /healthz.")
	}
}

func checkAuthorizationConfig(f namedFile, content string) {
	var config apiserverv1.AuthorizationConfiguration
	if !f.decode(content, "AuthorizationConfiguration", Fatal, &config) {
		return
	}
	var modes []string
	for i, authorizer := range config.Authorizers {
		if modes = append(modes, authorizer.Type); authorizer.Name == "" {
			f.report(Fatal, fmt.Sprintf("is incomplete: authorizers[%d] needs a name", i), "Add it.")
		}
		if hook := authorizer.Webhook; hook != nil && hook.ConnectionInfo.KubeConfigFile != nil {
			f.naming(*hook.ConnectionInfo.KubeConfigFile).check(checkKubeconfig)
		}
	}
	if severity, problem := missingAuthorizer(modes); problem != "" {
		f.report(severity, problem, "Start authorizers with {type: Node, name: node} and {type: RBAC, name: rbac}.")
	}
}

// naming returns a file that this one names, perhaps relative to itself.
func (f namedFile) naming(other string) namedFile {
	if !path.IsAbs(other) {
		other = path.Join(path.Dir(f.path), other)
	}
	f.path = path.Clean(other)
	return f
}

func checkAdmissionConfig(f namedFile, content string) {
	// ImagePolicyWebhook's own file, which has no kind, may stand in for the whole configuration.
	var config apiserverv1.AdmissionConfiguration
	if !strings.Contains(content, "kind") && strings.Contains(content, "imagePolicy") || !f.decode(content, "AdmissionConfiguration", Mistaken, &config) {
		return
	}
	for _, plugin := range config.Plugins {
		// The API server ignores the configuration of a plugin that it does not have.
		known := f.cmd.requireListed(Mistaken, "admission plugin", plugin.Name, f.flag.valueAt(), func(t *Table) []string { return t.AdmissionPlugins })
		if known && plugin.Configuration == nil && plugin.Path != "" {
			f.naming(plugin.Path).check(func(namedFile, string) {})
		}
	}
}

func checkSchedulerConfig(f namedFile, content string) {
	var config schedulerv1.KubeSchedulerConfiguration
	if !f.decode(content, "KubeSchedulerConfiguration", Fatal, &config) {
		return
	}
	if config.ClientConnection.Kubeconfig == "" {
		f.report(Fatal, "has no clientConnection.kubeconfig, and with --config the scheduler ignores kubeadm's --kubeconfig", "Set it to /etc/kubernetes/scheduler.conf.")
	} else {
		f.naming(path.Join("/", config.ClientConnection.Kubeconfig)).check(checkKubeconfig)
	}
}

func checkKubeconfig(f namedFile, content string) {
	var config clientcmd.Config
	if data, _ := firstDocument(content); strictjson.UnmarshalCaseSensitivePreserveInts(data, &config) != nil ||
		!slices.ContainsFunc(config.Clusters, func(c clientcmd.NamedCluster) bool { return c.Cluster.Server != "" }) {
		f.report(Fatal, "is not a kubeconfig that names a server", "Give it clusters, contexts and current-context, as in any kubeconfig.")
	}
}

// firstDocument returns the JSON of a file's first YAML document, which is all that components read.
func firstDocument(content string) ([]byte, error) {
	if finding := strictyaml.CheckSize(content); finding != nil {
		return nil, fmt.Errorf("line %d: %s", finding.Line, finding.Message)
	}
	return yaml.YAMLToJSON([]byte(content))
}

func checkTokenFile(f namedFile, content string) {
	reader := csv.NewReader(strings.NewReader(content))
	reader.FieldsPerRecord = -1
	if rows, err := reader.ReadAll(); err != nil || slices.ContainsFunc(rows, func(row []string) bool { return len(row) < 3 }) {
		f.report(Fatal, "is not a valid token file", "Write each line as TOKEN,USER,UID.")
	}
}
