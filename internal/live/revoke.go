package live

import (
	"context"
	"fmt"
	"maps"
	"slices"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/kube"
)

const (
	revocations = "/api/v1/namespaces/" + kube.RevocationNamespace + "/configmaps"
	policyName  = "bootsmith-revoked-configs"
)

var revocationLabel = map[string]string{"app.kubernetes.io/name": "bootsmith-revocation"}

// Revoked lists each node's revoked generations.
func (c *Client) Revoked(ctx context.Context) (map[string][]int, error) {
	var list meta.PartialObjectMetadataList
	if err := c.get(ctx, revocations, &list); err != nil {
		return nil, fmt.Errorf("reading the revocations: %w", err)
	}
	revoked := map[string][]int{}
	for _, item := range list.Items {
		if node, generation, ok := kube.ParseRevocation(item.Name); ok {
			revoked[node] = append(revoked[node], generation)
		}
	}
	return revoked, nil
}

// Revoke makes the cluster refuse every config older than each node's
// generation, and returns a line for each that it did not already. Each has a
// ConfigMap of its own, so an outdated copy of the state can undo none.
func (c *Client) Revoke(ctx context.Context, generations map[string]int) (revoked []string, err error) {
	existing, err := c.Revoked(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range slices.Sorted(maps.Keys(generations)) {
		for generation := 1; generation < generations[node]; generation++ {
			if slices.Contains(existing[node], generation) {
				continue
			}
			if len(revoked) == 0 {
				err = c.installPolicy(ctx)
			}
			if err == nil {
				err = c.apply(ctx, revocations, &core.ConfigMap{
					TypeMeta:   meta.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
					ObjectMeta: meta.ObjectMeta{Name: kube.Revocation(node, generation), Labels: revocationLabel},
					Data:       map[string]string{"group": kube.EnrolGroup(node, generation)},
				})
			}
			if err != nil {
				return revoked, fmt.Errorf("revoking config %d of %s: %w", generation, node, err)
			}
			revoked = append(revoked, fmt.Sprintf("%s: revoked config %d", node, generation))
		}
	}
	return revoked, nil
}

// installPolicy has the API server refuse a certificate to a revoked worker's
// config, and lets such a worker find out why.
func (c *Client) installPolicy(ctx context.Context) error {
	const admissionAPI = "admissionregistration.k8s.io/v1"
	named := meta.ObjectMeta{Name: policyName}
	requests := admission.NamedRuleWithOperations{RuleWithOperations: admission.RuleWithOperations{
		Operations: []admission.OperationType{admission.Create},
		Rule:       admission.Rule{APIGroups: []string{"certificates.k8s.io"}, APIVersions: []string{"*"}, Resources: []string{"certificatesigningrequests"}},
	}}
	for _, o := range []struct {
		collection string
		object     meta.Object
	}{
		{"/api/v1/namespaces", &core.Namespace{TypeMeta: meta.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: meta.ObjectMeta{Name: kube.RevocationNamespace}}},
		{"/apis/" + admissionAPI + "/validatingadmissionpolicies", &admission.ValidatingAdmissionPolicy{
			TypeMeta: meta.TypeMeta{APIVersion: admissionAPI, Kind: "ValidatingAdmissionPolicy"}, ObjectMeta: named,
			Spec: admission.ValidatingAdmissionPolicySpec{
				ParamKind:        &admission.ParamKind{APIVersion: "v1", Kind: "ConfigMap"},
				MatchConstraints: &admission.MatchResources{ResourceRules: []admission.NamedRuleWithOperations{requests}},
				MatchConditions:  []admission.MatchCondition{{Name: "enrolment", Expression: "'bootsmith:enrol' in request.userInfo.groups"}},
				Validations:      []admission.Validation{{Expression: "!(params.data.group in request.userInfo.groups)", Message: "this config was revoked"}},
			},
		}},
		{"/apis/" + admissionAPI + "/validatingadmissionpolicybindings", &admission.ValidatingAdmissionPolicyBinding{
			TypeMeta: meta.TypeMeta{APIVersion: admissionAPI, Kind: "ValidatingAdmissionPolicyBinding"}, ObjectMeta: named,
			Spec: admission.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: policyName, ValidationActions: []admission.ValidationAction{admission.Deny},
				ParamRef: &admission.ParamRef{
					Namespace: kube.RevocationNamespace, Selector: &meta.LabelSelector{MatchLabels: revocationLabel},
					ParameterNotFoundAction: new(admission.AllowAction),
				},
			},
		}},
		{rbacCollection("Role", kube.RevocationNamespace), &rbac.Role{
			TypeMeta: meta.TypeMeta{APIVersion: rbacAPI, Kind: "Role"}, ObjectMeta: named,
			Rules: []rbac.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}},
		}},
		{rbacCollection("RoleBinding", kube.RevocationNamespace), &rbac.RoleBinding{
			TypeMeta: meta.TypeMeta{APIVersion: rbacAPI, Kind: "RoleBinding"}, ObjectMeta: named,
			Subjects: []rbac.Subject{{Kind: "Group", Name: "bootsmith:enrol"}}, RoleRef: rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "Role", Name: policyName},
		}},
	} {
		if err := c.apply(ctx, o.collection, o.object); err != nil {
			return err
		}
	}
	return nil
}
