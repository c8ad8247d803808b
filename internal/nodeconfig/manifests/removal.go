package manifests

import (
	"slices"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
)

var removalLabel = map[string]string{"app.kubernetes.io/name": "bootsmith-removal"}

// Removal returns the ConfigMap that shuts out a removed node's kubelet, whose certificate nothing can revoke.
// The next machine that boots under this name, from a valid config, deletes it.
func Removal(node string) *core.ConfigMap {
	removal := configMap(kube.RemovalNamespace, node, nil)
	removal.Labels = removalLabel
	return removal
}

// removalPolicy keeps a removed node's kubelet from registering and from renewing its certificate. With no Node it has
// no pods, and so can read no Secret.
func removalPolicy() []Placed {
	const name = "bootsmith-removed-nodes"
	deletion := rbac.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "delete"}}
	return slices.Concat(
		policy{
			name: name, rules: append(enrolments(), rule(admission.Create, "", "nodes")),
			paramKind: "ConfigMap",
			params:    admission.ParamRef{Namespace: kube.RemovalNamespace, Selector: &meta.LabelSelector{MatchLabels: removalLabel}},
			when:      "'system:nodes' in request.userInfo.groups || request.operation == 'DELETE' && " + isEnrolment + " && !" + isPool,
			checks: []admission.Validation{
				{
					Expression: "request.operation == 'DELETE' || request.userInfo.username != 'system:node:' + params.metadata.name",
					MessageExpression: "'this node was removed; provision it again, or delete the ConfigMap " +
						kube.RemovalNamespace + "/' + params.metadata.name",
				},
				{
					Expression: "request.operation != 'DELETE' || request.userInfo.username == 'system:node:' + request.name",
					Message:    "a worker may take only its own name",
				},
			},
		}.objects(),
		grantToEnrolment(kube.RemovalNamespace, name, deletion),
	)
}
