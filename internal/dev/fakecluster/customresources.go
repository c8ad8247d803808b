package fakecluster

import (
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// definedBy returns the resource of a CustomResourceDefinition. The fake converts nothing and checks no schema,
// so it serves only the storage version.
func definedBy(definition object) (*resource, *field.Error) {
	content := definition.(*unstructured.Unstructured).Object
	spec := func(path ...string) string {
		text, _, _ := unstructured.NestedString(content, append([]string{"spec"}, path...)...)
		return text
	}
	r := &resource{
		version:    schema.GroupVersion{Group: spec("group")},
		plural:     spec("names", "plural"),
		kind:       spec("names", "kind"),
		namespaced: spec("scope") == "Namespaced",
		empty:      &unstructured.Unstructured{},
	}
	versions, _, _ := unstructured.NestedSlice(content, "spec", "versions")
	for _, entry := range versions {
		if version, _ := entry.(map[string]any); version["storage"] == true {
			r.version.Version, _ = version["name"].(string)
		}
	}
	switch name := definition.GetName(); {
	case name != r.plural+"."+r.version.Group:
		return nil, field.Invalid(field.NewPath("metadata", "name"), name, `must be spec.names.plural+"."+spec.group`)
	case r.kind == "":
		return nil, field.Required(field.NewPath("spec", "names", "kind"), "")
	case r.version.Version == "":
		return nil, field.Required(field.NewPath("spec", "versions"), "must have a storage version")
	}
	return r, nil
}

// establish starts to serve a valid definition that is about to be stored, and says so in its status.
func (s *store) establish(definition object) {
	if name := definition.GetName(); s.custom[name] == nil {
		r, _ := definedBy(definition)
		s.custom[name] = r
		s.collections[r] = &collection{objects: map[string]object{}}
	}
	definition.(*unstructured.Unstructured).Object["status"] = map[string]any{"conditions": []any{
		map[string]any{"type": "NamesAccepted", "status": "True"},
		map[string]any{"type": "Established", "status": "True"},
	}}
}

// serveCustomResources builds its routes for each request, because a ServeMux cannot forget one.
func (m *Machine) serveCustomResources(w http.ResponseWriter, r *http.Request) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", serveNotFound)
	m.cluster.locked(func() {
		for _, resource := range m.etcd.store.custom {
			m.route(mux, resource)
		}
	})
	mux.ServeHTTP(w, r)
}
