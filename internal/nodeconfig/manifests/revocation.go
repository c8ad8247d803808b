package manifests

import (
	"maps"
	"slices"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"

	"example.com/bootsmith/internal/base/kube"
)

// A mark is something that the cluster knows of a user or a group. It is stored as a RoleBinding to a Role that allows
// nothing real, because the authorizer is all that a policy with no parameters can consult.
type mark struct{ namespace, verb string }

var (
	revoked = mark{kube.RevocationNamespace, "revoked"}
	paused  = mark{kube.RevocationNamespace, "paused"}
	removed = mark{kube.RemovalNamespace, "removed"}
)

func (m mark) role() *rbac.Role {
	marks := rbac.PolicyRule{APIGroups: []string{"bootsmith"}, Resources: []string{"marks"}, Verbs: []string{m.verb}}
	return role(m.namespace, "bootsmith:"+m.verb, marks)
}

func (m mark) on(name string, subject rbac.Subject) *rbac.RoleBinding {
	b := binding("", subject, "Role", m.role().Name)
	b.Namespace, b.Name = m.namespace, name
	return &b
}

// isAbsent returns CEL that is true unless the requester has the mark. Whoever is allowed every verb has none.
func (m mark) isAbsent() string {
	marks := "authorizer.group('bootsmith').resource('marks').namespace('" + m.namespace + "')"
	return "!" + marks + ".check('" + m.verb + "').allowed() || " + marks + ".check('any').allowed()"
}

// Revocation returns the ConfigMap that records that one generation of a node's config is revoked. A machine that
// boots from that config looks for it, and stops.
func Revocation(node string, generation int) *core.ConfigMap {
	data := map[string]string{"group": kube.EnrolGroup(node, generation)}
	revocation := configMap(kube.RevocationNamespace, kube.Revocation(node, generation), data)
	// The policy of an older release selects by this, and holds until it is replaced.
	revocation.Labels = map[string]string{"app.kubernetes.io/name": "bootsmith-revocation"}
	return revocation
}

// RevocationObjects returns the Revocation, and the mark that refuses a machine that does not stop.
func RevocationObjects(node string, generation int) []Placed {
	record := Revocation(node, generation)
	return []Placed{
		{"/api/v1/namespaces/" + record.Namespace + "/configmaps", record},
		placeBinding(revoked.on(record.Name, rbac.Subject{Kind: "Group", Name: record.Data["group"]})),
	}
}

// Removal returns the mark that shuts out a removed node's kubelet, whose certificate nothing can revoke.
// The next machine that boots under this name, from a valid config, deletes it.
func Removal(node string) Placed {
	return placeBinding(removed.on(node, rbac.Subject{Kind: "User", Name: "system:node:" + node}))
}

// Revocations returns what revokes each given generation of each node. If pause is not empty, it adds a mark of that
// name, which blocks every enrolment until its subjects are deleted.
func Revocations(generations map[string][]int, pause string) (string, error) {
	objects := markPolicy()
	for _, node := range slices.Sorted(maps.Keys(generations)) {
		for _, generation := range generations[node] {
			objects = append(objects, RevocationObjects(node, generation)...)
		}
	}
	if pause != "" {
		objects = append(objects, placeBinding(paused.on(pause, enrol)))
	}
	return manifestOf(objects)
}

// markPolicy keeps a revoked config from enrolling, and a removed node's kubelet from registering and from renewing its
// certificate. With no Node, a kubelet has no pods, and so can read no Secret.
func markPolicy() []Placed {
	const isKubelet = "'system:nodes' in request.userInfo.groups"
	marks := policy{
		name: "bootsmith-marks", rules: append(enrolments(), rule(admission.Create, "", "nodes")),
		when: isEnrolment + " || " + isKubelet,
		checks: slices.Concat(
			onlyIf(isEnrolment,
				admission.Validation{Expression: revoked.isAbsent(), Message: "this config was revoked"},
				admission.Validation{Expression: paused.isAbsent(), Message: "enrolment is paused until bootsmith wait has run"},
			),
			onlyIf(isKubelet, admission.Validation{
				Expression: removed.isAbsent(),
				MessageExpression: "'this node was removed; provision it again, or delete the RoleBinding " +
					kube.RemovalNamespace + "/' + request.userInfo.username.substring(12)",
			}),
			// No node's name has a colon, and the binding that lets enrolments delete has one.
			onlyIf("request.operation == 'DELETE'", admission.Validation{
				Expression: "request.userInfo.username == 'system:node:' + request.name || " + isPool + " && !request.name.contains(':')",
				Message:    "a worker may take only its own name",
			}),
		),
	}
	return slices.Concat(
		[]Placed{
			Namespace(kube.RevocationNamespace), Namespace(kube.RemovalNamespace),
			placeRole(revoked.role()), placeRole(paused.role()), placeRole(removed.role()),
			{PoliciesPath, marks.object()}, policyBinding(marks.name),
		},
		grantToEnrolment(kube.RevocationNamespace, "bootsmith-revoked-configs",
			rbac.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}),
		grantToEnrolment(kube.RemovalNamespace, "bootsmith:enrol",
			rbac.PolicyRule{APIGroups: []string{rbac.GroupName}, Resources: []string{"rolebindings"}, Verbs: []string{"get", "delete"}}),
	)
}
