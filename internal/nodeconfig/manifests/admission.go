package manifests

import (
	"slices"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/patch"
)

// Placed is an object together with the API path of the collection to create it in.
type Placed struct {
	Collection string
	Object     meta.Object
}

const admissionAPI = "admissionregistration.k8s.io/v1"

// These are the collections of ValidatingAdmissionPolicies and of their bindings.
const (
	PoliciesPath       = "/apis/" + admissionAPI + "/validatingadmissionpolicies"
	PolicyBindingsPath = "/apis/" + admissionAPI + "/validatingadmissionpolicybindings"
)

// Policies returns the objects that decide which machine gets which kubelet certificate, and are the same in every
// cluster. The others are the marks and Reservations.Policy.
func Policies() []Placed {
	return append(markPolicy(), policyBinding(ReservationsPolicy), Placed{PoliciesPath, readyNodesPolicy().object()})
}

// PoliciesManifest returns Policies as YAML.
func PoliciesManifest() (string, error) { return manifestOf(Policies()) }

func manifestOf(placed []Placed) (string, error) {
	var objects []any
	for _, p := range placed {
		objects = append(objects, p.Object)
	}
	return patch.Documents(objects...)
}

func Namespace(name string) Placed {
	return Placed{"/api/v1/namespaces", &core.Namespace{
		TypeMeta:   meta.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: meta.ObjectMeta{Name: name},
	}}
}

// A policy denies the requests that match its rules, unless they pass its checks.
//
// It has no paramKind. Every extension API server loads every policy, and is not ready until it has listed all objects
// of that kind, which it has no right to do.
type policy struct {
	name  string
	rules []admission.NamedRuleWithOperations
	// when is a CEL expression that says whether the checks apply.
	when      string
	variables []admission.Variable
	checks    []admission.Validation
}

func (p policy) object() *admission.ValidatingAdmissionPolicy {
	// This leaves out every other namespace's objects, and none that has no namespace.
	removals := &meta.LabelSelector{MatchLabels: map[string]string{core.LabelMetadataName: kube.RemovalNamespace}}
	return &admission.ValidatingAdmissionPolicy{
		TypeMeta:   meta.TypeMeta{APIVersion: admissionAPI, Kind: "ValidatingAdmissionPolicy"},
		ObjectMeta: meta.ObjectMeta{Name: p.name},
		Spec: admission.ValidatingAdmissionPolicySpec{
			FailurePolicy:    new(admission.Fail),
			MatchConstraints: &admission.MatchResources{ResourceRules: p.rules, NamespaceSelector: removals},
			MatchConditions:  []admission.MatchCondition{{Name: "applies", Expression: p.when}},
			Variables:        p.variables,
			Validations:      p.checks,
		},
	}
}

func policyBinding(name string) Placed {
	return Placed{PolicyBindingsPath, &admission.ValidatingAdmissionPolicyBinding{
		TypeMeta:   meta.TypeMeta{APIVersion: admissionAPI, Kind: "ValidatingAdmissionPolicyBinding"},
		ObjectMeta: meta.ObjectMeta{Name: name},
		Spec: admission.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: name, ValidationActions: []admission.ValidationAction{admission.Deny},
		},
	}}
}

// onlyIf returns checks that pass whenever a CEL condition is false.
func onlyIf(condition string, checks ...admission.Validation) []admission.Validation {
	for i := range checks {
		checks[i].Expression = "!(" + condition + ") || " + checks[i].Expression
	}
	return checks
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

func approvals() admission.NamedRuleWithOperations {
	return rule(admission.Update, "certificates.k8s.io", "certificatesigningrequests/approval")
}

// enrolments are the two requests with which an enrolment certificate takes a node's name.
func enrolments() []admission.NamedRuleWithOperations {
	return []admission.NamedRuleWithOperations{newCertificateRequests(), rule(admission.Delete, rbac.GroupName, "rolebindings")}
}

// These are CEL expressions.
const (
	isEnrolment = "'bootsmith:enrol' in request.userInfo.groups"
	isPool      = "request.userInfo.username.startsWith('" + kube.PoolUserPrefix + "')"
	conditions  = "object.?status.?conditions.orValue([])"
)

// readyNodesPolicy keeps a copy of a config from getting the identity of a machine that works. It holds back the
// approval of an enrolment's request until approve.sh has noted on it that no Ready Node has that name.
// approve.sh also binds it, because no worker could join a cluster that has the binding and not the script.
func readyNodesPolicy() policy {
	const (
		freeName   = "object.metadata.?annotations[?'bootsmith/free-name']"
		isApproved = conditions + ".exists(c, c.type == 'Approved' && c.?reason.orValue('') != 'KubectlApprove')"
	)
	// Kubernetes approves a listed worker's request only for the name in its username.
	wanted := admission.Variable{
		Name:       "wanted",
		Expression: "object.spec.username.startsWith('system:node:') ? object.spec.username.substring(12) : variables.name",
	}
	return policy{
		name: "bootsmith-ready-nodes", rules: []admission.NamedRuleWithOperations{newCertificateRequests(), approvals()},
		when:      "'bootsmith:enrol' in object.spec.?groups.orValue([])",
		variables: append(slices.Concat(decodingTables(), wholeRequest(), requestedName()), wanted),
		checks: slices.Concat(
			onlyIf("request.operation == 'CREATE'", admission.Validation{
				Expression: "!" + freeName + ".hasValue()",
				Message:    "only a control plane may say that a name is free",
			}),
			onlyIf(isApproved, admission.Validation{
				Expression: "variables.wanted != '' && " + freeName + ".orValue('') == variables.wanted",
				Message:    "no control plane has checked yet that no Ready Node has this name",
			}),
		),
	}
}
