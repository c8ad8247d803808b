package manifests

import (
	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
)

// denyRequests returns a policy that checks new certificate requests against the ConfigMaps that params selects.
// The namespace of those ConfigMaps comes before it, and its binding after it.
func denyRequests(name string, policy admission.ValidatingAdmissionPolicySpec, params admission.ParamRef) []Placed {
	const api = "admissionregistration.k8s.io/v1"
	policy.ParamKind = &admission.ParamKind{APIVersion: "v1", Kind: "ConfigMap"}
	policy.MatchConstraints = newCertificateRequests()
	params.Namespace = kube.RevocationNamespace
	// The parameter is looked up before the match conditions. With Deny, deleting the ConfigMap
	// would stop every kubelet from renewing its certificate.
	params.ParameterNotFoundAction = new(admission.AllowAction)
	return []Placed{
		{"/api/v1/namespaces", &core.Namespace{
			TypeMeta:   meta.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
			ObjectMeta: meta.ObjectMeta{Name: params.Namespace},
		}},
		{"/apis/" + api + "/validatingadmissionpolicies", &admission.ValidatingAdmissionPolicy{
			TypeMeta:   meta.TypeMeta{APIVersion: api, Kind: "ValidatingAdmissionPolicy"},
			ObjectMeta: meta.ObjectMeta{Name: name},
			Spec:       policy,
		}},
		{"/apis/" + api + "/validatingadmissionpolicybindings", &admission.ValidatingAdmissionPolicyBinding{
			TypeMeta:   meta.TypeMeta{APIVersion: api, Kind: "ValidatingAdmissionPolicyBinding"},
			ObjectMeta: meta.ObjectMeta{Name: name},
			Spec: admission.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: name, ParamRef: &params, ValidationActions: []admission.ValidationAction{admission.Deny},
			},
		}},
	}
}

func newCertificateRequests() *admission.MatchResources {
	return &admission.MatchResources{ResourceRules: []admission.NamedRuleWithOperations{{RuleWithOperations: admission.RuleWithOperations{
		Operations: []admission.OperationType{admission.Create},
		Rule:       admission.Rule{APIGroups: []string{"certificates.k8s.io"}, APIVersions: []string{"*"}, Resources: []string{"certificatesigningrequests"}},
	}}}}
}
