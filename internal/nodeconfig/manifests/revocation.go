package manifests

import (
	"maps"
	"slices"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/spec/patch"
)

var revocationLabel = map[string]string{"app.kubernetes.io/name": "bootsmith-revocation"}

// Revocation returns the ConfigMap that revokes one generation of a node's config.
func Revocation(node string, generation int) *core.ConfigMap {
	data := map[string]string{"group": kube.EnrolGroup(node, generation)}
	revocation := configMap(kube.RevocationNamespace, kube.Revocation(node, generation), data)
	revocation.Labels = revocationLabel
	return revocation
}

// ResumedKey is the key that lifts an enrolment pause when it is set in the pause's ConfigMap. Control planes
// never set it, so reapplying the ConfigMap does not remove it.
const ResumedKey = "resumed"

// Revocations returns the revocation policy, and a revocation for each given generation of each node. If pause
// is not empty, it adds a ConfigMap of that name, which blocks every enrolment until the pause is lifted.
func Revocations(generations map[string][]int, pause string) (string, error) {
	var objects []any
	for _, placed := range append([]Placed{Namespace(kube.RevocationNamespace)}, revocationPolicy()...) {
		objects = append(objects, placed.Object)
	}
	for _, node := range slices.Sorted(maps.Keys(generations)) {
		for _, generation := range generations[node] {
			objects = append(objects, Revocation(node, generation))
		}
	}
	if pause != "" {
		paused := Revocation("", 0)
		paused.Name, paused.Data = pause, map[string]string{"group": "", "paused": ""}
		objects = append(objects, paused)
	}
	return patch.Documents(objects...)
}

// revocationPolicy keeps a revoked worker config from enrolling, and lets the worker find out why.
func revocationPolicy() []Placed {
	const name = "bootsmith-revoked-configs"
	reading := rbac.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}
	return slices.Concat(
		policy{
			name: name, rules: enrolments(),
			paramKind: "ConfigMap",
			params:    admission.ParamRef{Namespace: kube.RevocationNamespace, Selector: &meta.LabelSelector{MatchLabels: revocationLabel}},
			when:      isEnrolment,
			checks: []admission.Validation{
				{Expression: "!(params.data.group in request.userInfo.groups)", Message: "this config was revoked"},
				{Expression: "!('paused' in params.data) || '" + ResumedKey + "' in params.data", Message: "enrolment is paused until bootsmith wait has run"},
			},
		}.objects(),
		grantToEnrolment(kube.RevocationNamespace, name, reading),
	)
}
