package contract

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

func (s *suite) discovery(t *testing.T) {
	for path, want := range map[string]metav1.APIResource{
		"/api/v1":                       {Name: "services", Kind: "Service", Namespaced: true},
		"/apis/apps/v1":                 {Name: "daemonsets", Kind: "DaemonSet", Namespaced: true},
		"/apis/apiextensions.k8s.io/v1": {Name: "customresourcedefinitions", Kind: "CustomResourceDefinition"},
	} {
		body, err := s.api.request(http.MethodGet, path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(t.Context())
		require.NoError(t, err)
		var list metav1.APIResourceList
		require.NoError(t, json.Unmarshal(body, &list))
		var served []metav1.APIResource
		for _, r := range list.APIResources {
			served = append(served, metav1.APIResource{Name: r.Name, Kind: r.Kind, Namespaced: r.Namespaced})
		}
		assert.Contains(t, served, want, path)
	}
	err := s.api.check(t.Context(), "/apis/absent.example.com/v1")
	requireStatus(t, err, http.StatusNotFound, metav1.StatusReasonNotFound)
}

type data = map[string]string

func configMap(name string, content data) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       content,
	}
}

// write sends a ConfigMap to the default namespace. PATCH means apply, and params are names and values in turn.
func (s *suite) write(t *testing.T, method, manager string, body *corev1.ConfigMap, params ...string) rest.Result {
	path, contentType := configMapsPath("default"), runtime.ContentTypeJSON
	if method != http.MethodPost {
		path += "/" + body.Name
	}
	if method == http.MethodPatch {
		contentType = string(types.ApplyYAMLPatchType)
	}
	request := s.api.request(method, path).Param("fieldManager", manager)
	for i := 0; i < len(params); i += 2 {
		request.Param(params[i], params[i+1])
	}
	return s.api.send(t.Context(), request, contentType, body)
}

func written(t *testing.T, result rest.Result) *corev1.ConfigMap {
	t.Helper()
	var stored corev1.ConfigMap
	require.NoError(t, result.Into(&stored))
	return &stored
}

func managersOf(o metav1.Object) (managers []string) {
	for _, entry := range o.GetManagedFields() {
		managers = append(managers, entry.Manager+" "+string(entry.Operation))
	}
	return managers
}

func (s *suite) fieldOwnership(t *testing.T) {
	apply := func(manager string, content data, params ...string) rest.Result {
		return s.write(t, http.MethodPatch, manager, configMap("owned", content), params...)
	}
	written(t, apply("first", data{"taken": "1", "shared": "1", "dropped": "1"}))
	both := written(t, apply("second", data{"shared": "1"}))
	assert.ElementsMatch(t, []string{"first Apply", "second Apply"}, managersOf(both))
	assert.Equal(t, both.ObjectMeta, written(t, apply("second", data{"shared": "1"})).ObjectMeta)

	taking := data{"shared": "1", "taken": "2"}
	status := requireStatus(t, apply("second", taking).Error(), http.StatusConflict, metav1.StatusReasonConflict)
	assert.Contains(t, status.Message, `conflict with "first"`)
	written(t, apply("second", taking, "force", "true"))

	left := written(t, apply("first", data{"new": "1"}))
	assert.Equal(t, data{"new": "1", "shared": "1", "taken": "2"}, left.Data, "only a field with no other owner goes")
}

func (s *suite) update(t *testing.T) {
	created := written(t, s.write(t, http.MethodPost, "creator", configMap("updated", data{"old": "1"})))
	require.Equal(t, []string{"creator Update"}, managersOf(created))

	created.ManagedFields[0].Manager = "heir"
	created.ManagedFields[0].Operation = metav1.ManagedFieldsOperationApply
	handedOver := written(t, s.write(t, http.MethodPut, "editor", created))
	assert.Equal(t, []string{"heir Apply"}, managersOf(handedOver))
	stale := s.write(t, http.MethodPut, "editor", created)
	requireStatus(t, stale.Error(), http.StatusConflict, metav1.StatusReasonConflict)

	handedOver.Data["edited"] = "1"
	edited := written(t, s.write(t, http.MethodPut, "editor", handedOver))
	assert.ElementsMatch(t, []string{"heir Apply", "editor Update"}, managersOf(edited))
	applied := written(t, s.write(t, http.MethodPatch, "heir", configMap("updated", data{"new": "1"})))
	assert.Equal(t, data{"edited": "1", "new": "1"}, applied.Data)
}

func (s *suite) dryRun(t *testing.T) {
	path, tried := configMapsPath("default")+"/tried", configMap("tried", data{"value": "tried"})
	try := func(method string) {
		result := written(t, s.write(t, method, "contract", tried, "dryRun", metav1.DryRunAll))
		assert.Equal(t, tried.Data, result.Data, method)
	}
	try(http.MethodPost)
	try(http.MethodPatch)
	requireStatus(t, s.api.check(t.Context(), path), http.StatusNotFound, metav1.StatusReasonNotFound)

	before := written(t, s.write(t, http.MethodPatch, "contract", configMap("tried", data{"value": "stored"})))
	try(http.MethodPatch)
	try(http.MethodPut)
	assert.Equal(t, before, written(t, s.api.request(http.MethodGet, path).Do(t.Context())))
}
