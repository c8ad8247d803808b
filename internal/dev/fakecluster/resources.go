package fakecluster

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A resource is one kind of object that the API serves.
type resource struct {
	version    schema.GroupVersion
	plural     string
	kind       string
	namespaced bool
	empty      object
}

var (
	core       = corev1.SchemeGroupVersion
	apps       = appsv1.SchemeGroupVersion
	rbac       = rbacv1.SchemeGroupVersion
	admission  = admissionv1.SchemeGroupVersion
	extensions = schema.GroupVersion{Group: "apiextensions.k8s.io", Version: "v1"}

	nodes        = &resource{core, "nodes", "Node", false, &corev1.Node{}}
	pods         = &resource{core, "pods", "Pod", true, &corev1.Pod{}}
	configMaps   = &resource{core, "configmaps", "ConfigMap", true, &corev1.ConfigMap{}}
	secrets      = &resource{core, "secrets", "Secret", true, &corev1.Secret{}}
	namespaces   = &resource{core, "namespaces", "Namespace", false, &corev1.Namespace{}}
	leases       = &resource{coordinationv1.SchemeGroupVersion, "leases", "Lease", true, &coordinationv1.Lease{}}
	volumeClaims = &resource{core, "persistentvolumeclaims", "PersistentVolumeClaim", true, &corev1.PersistentVolumeClaim{}}
	roles        = &resource{rbac, "roles", "Role", true, &rbacv1.Role{}}
	roleBindings = &resource{rbac, "rolebindings", "RoleBinding", true, &rbacv1.RoleBinding{}}
	clusterRoles = &resource{rbac, "clusterroles", "ClusterRole", false, &rbacv1.ClusterRole{}}

	deployments         = &resource{apps, "deployments", "Deployment", true, &appsv1.Deployment{}}
	daemonSets          = &resource{apps, "daemonsets", "DaemonSet", true, &appsv1.DaemonSet{}}
	statefulSets        = &resource{apps, "statefulsets", "StatefulSet", true, &appsv1.StatefulSet{}}
	controllerRevisions = &resource{apps, "controllerrevisions", "ControllerRevision", true, &appsv1.ControllerRevision{}}

	definitions = &resource{
		extensions, "customresourcedefinitions", "CustomResourceDefinition", false, &unstructured.Unstructured{},
	}
	certificateRequests = &resource{
		certificatesv1.SchemeGroupVersion, "certificatesigningrequests", "CertificateSigningRequest", false,
		&certificatesv1.CertificateSigningRequest{},
	}

	resources = []*resource{
		nodes, pods, configMaps, secrets, namespaces, leases, roles, roleBindings, clusterRoles, certificateRequests,
		deployments, daemonSets, statefulSets, controllerRevisions, definitions, volumeClaims,
		{core, "services", "Service", true, &corev1.Service{}},
		{core, "serviceaccounts", "ServiceAccount", true, &corev1.ServiceAccount{}},
		{core, "events", "Event", true, &corev1.Event{}},
		{batchv1.SchemeGroupVersion, "jobs", "Job", true, &batchv1.Job{}},
		{rbac, "clusterrolebindings", "ClusterRoleBinding", false, &rbacv1.ClusterRoleBinding{}},
		{
			admission, "validatingadmissionpolicies", "ValidatingAdmissionPolicy", false,
			&admissionv1.ValidatingAdmissionPolicy{},
		},
		{
			admission, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", false,
			&admissionv1.ValidatingAdmissionPolicyBinding{},
		},
	}
)

func (r *resource) groupResource() schema.GroupResource {
	return r.version.WithResource(r.plural).GroupResource()
}

func (r *resource) groupVersionKind() schema.GroupVersionKind { return r.version.WithKind(r.kind) }

func (r *resource) newObject() object {
	o := clone(r.empty)
	o.GetObjectKind().SetGroupVersionKind(r.groupVersionKind())
	return o
}

func (r *resource) isUnstructured() bool {
	_, is := r.empty.(*unstructured.Unstructured)
	return is
}

func (r *resource) isCustom() bool { return !slices.Contains(resources, r) }

// served lists the built-in resources, and then the custom ones.
func (s *store) served() []*resource {
	served := slices.Clone(resources)
	for _, name := range slices.Sorted(maps.Keys(s.custom)) {
		served = append(served, s.custom[name])
	}
	return served
}

func (m *Machine) serveDiscovery(w http.ResponseWriter, r *http.Request) {
	version := schema.GroupVersion{Group: r.PathValue("group"), Version: r.PathValue("version")}
	list := metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: version.String(),
	}
	var served []*resource
	m.cluster.locked(func() { served = m.etcd.store.served() })
	for _, resource := range served {
		if resource.version == version {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name:         resource.plural,
				SingularName: strings.ToLower(resource.kind),
				Kind:         resource.kind,
				Namespaced:   resource.namespaced,
				Verbs:        metav1.Verbs{"create", "delete", "get", "list", "patch", "update", "watch"},
			})
		}
	}
	if len(list.APIResources) == 0 {
		serveNotFound(w, r)
		return
	}
	writeJSON(w, http.StatusOK, list)
}

func (m *Machine) serveGroup(w http.ResponseWriter, r *http.Request) {
	group := metav1.APIGroup{Name: r.PathValue("group")}
	m.cluster.locked(func() {
		for _, resource := range m.etcd.store.served() {
			version := metav1.GroupVersionForDiscovery{GroupVersion: resource.version.String(), Version: resource.version.Version}
			if resource.version.Group == group.Name && !slices.Contains(group.Versions, version) {
				group.Versions = append(group.Versions, version)
			}
		}
	})
	if len(group.Versions) == 0 {
		serveNotFound(w, r)
		return
	}
	writeJSON(w, http.StatusOK, group)
}
