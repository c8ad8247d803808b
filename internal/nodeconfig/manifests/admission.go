package manifests

import (
	"slices"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/patch"
)

// Placed is an object together with the API path of the collection to create it in.
type Placed struct {
	Collection string
	Object     meta.Object
}

// Policies returns the admission policies that decide which machine gets which kubelet certificate, with their
// namespaces and RBAC. They are the same in every cluster: what differs is in the ConfigMaps and Nodes that they read.
func Policies() []Placed {
	return slices.Concat(
		[]Placed{Namespace(kube.RevocationNamespace), Namespace(kube.RemovalNamespace)},
		revocationPolicy(), reservedNamesPolicy(), readyNodesPolicy(), servingPolicies(), removalPolicy(),
	)
}

// PoliciesManifest returns Policies as YAML.
func PoliciesManifest() (string, error) {
	var objects []any
	for _, placed := range Policies() {
		objects = append(objects, placed.Object)
	}
	return patch.Documents(objects...)
}

func Namespace(name string) Placed {
	return Placed{"/api/v1/namespaces", &core.Namespace{
		TypeMeta:   meta.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: meta.ObjectMeta{Name: name},
	}}
}

// A policy denies the requests that match its rules, unless each of its parameters passes the checks.
type policy struct {
	name  string
	rules []admission.NamedRuleWithOperations
	// paramKind is a kind of the core API.
	paramKind string
	params    admission.ParamRef
	// when is a CEL expression that says whether the checks apply.
	when      string
	variables []admission.Variable
	checks    []admission.Validation
}

// objects returns the ValidatingAdmissionPolicy and its binding.
func (p policy) objects() []Placed {
	const api = "admissionregistration.k8s.io/v1"
	// This leaves out every other namespace's objects, and none that has no namespace.
	removals := &meta.LabelSelector{MatchLabels: map[string]string{core.LabelMetadataName: kube.RemovalNamespace}}
	// The parameter is looked up before the match conditions. With Deny, deleting the last one
	// would stop every kubelet from renewing its certificate.
	p.params.ParameterNotFoundAction = new(admission.AllowAction)
	return []Placed{
		{"/apis/" + api + "/validatingadmissionpolicies", &admission.ValidatingAdmissionPolicy{
			TypeMeta:   meta.TypeMeta{APIVersion: api, Kind: "ValidatingAdmissionPolicy"},
			ObjectMeta: meta.ObjectMeta{Name: p.name},
			Spec: admission.ValidatingAdmissionPolicySpec{
				FailurePolicy:    new(admission.Fail),
				MatchConstraints: &admission.MatchResources{ResourceRules: p.rules, NamespaceSelector: removals},
				ParamKind:        &admission.ParamKind{APIVersion: "v1", Kind: p.paramKind},
				MatchConditions:  []admission.MatchCondition{{Name: "applies", Expression: p.when}},
				Variables:        p.variables,
				Validations:      p.checks,
			},
		}},
		{"/apis/" + api + "/validatingadmissionpolicybindings", &admission.ValidatingAdmissionPolicyBinding{
			TypeMeta:   meta.TypeMeta{APIVersion: api, Kind: "ValidatingAdmissionPolicyBinding"},
			ObjectMeta: meta.ObjectMeta{Name: p.name},
			Spec: admission.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: p.name, ParamRef: &p.params, ValidationActions: []admission.ValidationAction{admission.Deny},
			},
		}},
	}
}

func rule(operation admission.OperationType, group, resource string) admission.NamedRuleWithOperations {
	return admission.NamedRuleWithOperations{RuleWithOperations: admission.RuleWithOperations{
		Operations: []admission.OperationType{operation},
		Rule:       admission.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource}},
	}}
}

func newCertificateRequests() admission.NamedRuleWithOperations {
	return rule(admission.Create, "certificates.k8s.io", "certificatesigningrequests")
}

// enrolments are the two requests with which an enrolment certificate takes a node's name.
func enrolments() []admission.NamedRuleWithOperations {
	return []admission.NamedRuleWithOperations{newCertificateRequests(), rule(admission.Delete, "", "configmaps")}
}

// These are CEL expressions.
const (
	isEnrolment = "'bootsmith:enrol' in request.userInfo.groups"
	isPool      = "request.userInfo.username.startsWith('" + kube.PoolUserPrefix + "')"
	// paramIsReady is for a policy whose parameters are the Nodes.
	paramIsReady = "params.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')"
)

func everyNode() admission.ParamRef { return admission.ParamRef{Selector: &meta.LabelSelector{}} }

// readyNodesPolicy keeps a copy of a config from getting the identity of a machine that works. A machine that was
// wiped gets it once its Node is no longer Ready.
func readyNodesPolicy() []Placed {
	const isOwnNode = "request.userInfo.username == 'system:node:' + params.metadata.name"
	return policy{
		name: "bootsmith-ready-nodes", rules: []admission.NamedRuleWithOperations{newCertificateRequests()},
		paramKind: "Node", params: everyNode(),
		when: isEnrolment + " && (" + isOwnNode + " || " + isPool + ") && " + paramIsReady,
		// reservedNamesPolicy refuses a pool's request that these cannot read.
		variables: slices.Concat(decodingTables(), mayNameParam(), wholeRequest(), requestedName()),
		checks: []admission.Validation{{
			Expression:        isPool + " && !(variables.mayNameParam && variables.name == params.metadata.name)",
			MessageExpression: "'the Node ' + params.metadata.name + ' is Ready, so no other machine gets its certificate'",
		}},
	}.objects()
}
