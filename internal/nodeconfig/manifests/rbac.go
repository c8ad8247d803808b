package manifests

import (
	"strings"

	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/spec/patch"
)

const kubeVIPLease = "plndr-cp-lock"

var enrol = rbac.Subject{Kind: "Group", Name: "bootsmith:enrol"}

// RBAC returns the roles and bindings for bootsmith's certificates. They are the same in every cluster, so that
// a VIP can be added to a running cluster.
func RBAC() (string, error) {
	leases := func(names []string, verbs ...string) rbac.PolicyRule {
		return rbac.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, ResourceNames: names, Verbs: verbs}
	}
	findAPIServers := binding("api-servers", rbac.Subject{Kind: "Group", Name: "system:nodes"}, "Role", "bootsmith:api-servers")
	findAPIServers.Namespace = "default"
	objects := []any{
		role("kube-system", "bootsmith:kube-vip", leases(nil, "create"), leases([]string{kubeVIPLease}, "get", "update")),
		role("default", "bootsmith:api-servers", rbac.PolicyRule{
			APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"},
			ResourceNames: []string{"kubernetes"}, Verbs: []string{"get"},
		}),
		findAPIServers,
		binding("kube-vip", rbac.Subject{Kind: "User", Name: "bootsmith:kube-vip"}, "Role", "bootsmith:kube-vip"),
		// Newer patch versions of kubeadm make the same binding, and renew the certificate to need it.
		binding("kubelet-api", rbac.Subject{Kind: "User", Name: "kube-apiserver-kubelet-client"}, "ClusterRole", "system:kubelet-api-admin"),
	}
	for _, b := range EnrolBindings() {
		objects = append(objects, b)
	}
	return patch.Documents(objects...)
}

// EnrolBindings returns the bindings that let an enrolment certificate join a cluster. They refer to roles that
// already exist in a kubeadm cluster.
func EnrolBindings() []rbac.RoleBinding {
	return []rbac.RoleBinding{
		binding("enrol:request", enrol, "ClusterRole", "system:node-bootstrapper"),
		// "self" approves a request only for the name in the requester's own certificate.
		binding("enrol:approve", enrol, "ClusterRole", "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"),
		binding("enrol:nodes", enrol, "ClusterRole", "kubeadm:get-nodes"),
		binding("enrol:kubeadm-config", enrol, "Role", "kubeadm:nodes-kubeadm-config"),
		// Last, as join.sh takes this one to mean that all are in place.
		binding("enrol:kubelet-config", enrol, "Role", "kubeadm:kubelet-config"),
	}
}

// grantToEnrolment returns a Role, and its binding to every enrolment certificate.
func grantToEnrolment(namespace, name string, rule rbac.PolicyRule) []Placed {
	granted, bound := role(namespace, name, rule), binding("", enrol, "Role", name)
	bound.ObjectMeta = granted.ObjectMeta
	return []Placed{placeRole(granted), placeBinding(&bound)}
}

func placeRole(r *rbac.Role) Placed { return Placed{RBACCollection(r.Kind, r.Namespace), r} }

func placeBinding(b *rbac.RoleBinding) Placed { return Placed{RBACCollection(b.Kind, b.Namespace), b} }

// RBACCollection returns the API path of the roles or bindings of a kind.
func RBACCollection(kind, namespace string) string {
	if namespace != "" {
		namespace = "/namespaces/" + namespace
	}
	return "/apis/" + rbac.SchemeGroupVersion.String() + namespace + "/" + strings.ToLower(kind) + "s"
}

func rbacKind(kind string) meta.TypeMeta {
	return meta.TypeMeta{APIVersion: rbac.SchemeGroupVersion.String(), Kind: kind}
}

func role(namespace, name string, rules ...rbac.PolicyRule) *rbac.Role {
	return &rbac.Role{TypeMeta: rbacKind("Role"), ObjectMeta: meta.ObjectMeta{Name: name, Namespace: namespace}, Rules: rules}
}

// binding returns a RoleBinding or, for a ClusterRole, a ClusterRoleBinding, which has the same fields.
func binding(name string, subject rbac.Subject, roleKind, role string) rbac.RoleBinding {
	b := rbac.RoleBinding{
		TypeMeta: rbacKind(roleKind + "Binding"), ObjectMeta: meta.ObjectMeta{Name: "bootsmith:" + name},
		Subjects: []rbac.Subject{subject}, RoleRef: rbac.RoleRef{APIGroup: rbac.GroupName, Kind: roleKind, Name: role},
	}
	if roleKind == "Role" {
		b.Namespace = "kube-system"
	}
	return b
}
