package contract

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

func (s *suite) healthAndVersion(t *testing.T) {
	body, err := s.api.request(http.MethodGet, "/readyz").DoRaw(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "ok", string(body))

	body, err = s.api.request(http.MethodGet, "/version").DoRaw(t.Context())
	require.NoError(t, err)
	var build version.Info
	require.NoError(t, json.Unmarshal(body, &build))
	assert.Equal(t, s.Version, kube.Release(build.GitVersion))
}

func (s *suite) clientCertificates(t *testing.T) {
	server := s.ControlPlanes[0]
	anonymous := s.apiClient(t, s.restConfig(server, ""))
	assert.NoError(t, anonymous.check(t.Context(), "/readyz"))
	requireStatus(t, anonymous.check(t.Context(), nodesPath), http.StatusUnauthorized, metav1.StatusReasonUnauthorized)

	otherCA := s.apiClient(t, s.restConfig(server, "etcd/admin"))
	requireStatus(t, otherCA.check(t.Context(), nodesPath), http.StatusUnauthorized, metav1.StatusReasonUnauthorized)

	etcd := s.etcdClient(t, server)
	_, err := etcd.status(t.Context())
	require.NoError(t, err)
	etcd.transport.TLSClientConfig.Certificates = s.keyPair(t, "admin")
	_, err = etcd.status(t.Context())
	assert.Error(t, err, "etcd trusts only its own CA")
}

func (s *suite) kubeadmObjects(t *testing.T) {
	var stored, authentication corev1.ConfigMap
	require.NoError(t, s.api.get(t.Context(), configMapsPath("kube-system")+"/kubeadm-config", &stored))
	assert.Equal(t, s.Version, kube.StoredVersion([]byte(stored.Data["ClusterConfiguration"])))
	require.NoError(t, s.api.get(t.Context(), configMapsPath("kube-system")+"/extension-apiserver-authentication", &authentication))
	assert.Contains(t, authentication.Data["client-ca-file"], strings.TrimSpace(s.Admin.Files["ca.crt"]))

	for _, binding := range manifests.EnrolBindings() {
		assert.NoError(t, s.api.check(t.Context(), rbacPath(binding.RoleRef.Kind, binding.Namespace)+"/"+binding.RoleRef.Name))
		assert.NoError(t, s.api.apply(t.Context(), rbacPath(binding.Kind, binding.Namespace), &binding).Error())
	}
}

func rbacPath(kind, namespace string) string {
	if namespace != "" {
		namespace = "/namespaces/" + namespace
	}
	return "/apis/rbac.authorization.k8s.io/v1" + namespace + "/" + strings.ToLower(kind) + "s"
}

func (s *suite) statusErrors(t *testing.T) {
	ctx, absent := t.Context(), nodesPath+"/absent"
	for _, err := range []error{s.api.check(ctx, absent), s.api.merge(ctx, absent, "{}").Error(), s.api.delete(ctx, absent, metav1.DeleteOptions{})} {
		status := requireStatus(t, err, http.StatusNotFound, metav1.StatusReasonNotFound)
		assert.Equal(t, `nodes "absent" not found`, status.Message)
	}

	worker := nodesPath + "/" + s.Worker.Name
	otherUID := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions("another")}
	requireStatus(t, s.api.delete(ctx, worker, otherUID), http.StatusConflict, metav1.StatusReasonConflict)
	stale := s.api.merge(ctx, worker, `{"metadata": {"resourceVersion": "1", "labels": {"stale": "yes"}}}`)
	requireStatus(t, stale.Error(), http.StatusConflict, metav1.StatusReasonConflict)
	replaced := s.api.merge(ctx, worker, `{"metadata": {"uid": "another"}}`)
	requireStatus(t, replaced.Error(), http.StatusUnprocessableEntity, metav1.StatusReasonInvalid)

	err := s.api.list(ctx, nodesPath, metav1.ListOptions{FieldSelector: "spec.nodeName=a"}, &corev1.NodeList{})
	requireStatus(t, err, http.StatusBadRequest, metav1.StatusReasonBadRequest)
}

func (s *suite) apply(t *testing.T) {
	ctx, collection := t.Context(), configMapsPath(kube.RevocationNamespace)
	revocation := manifests.Revocation("applied", 1)
	absent := configMapsPath("absent")
	status := requireStatus(t, s.api.apply(ctx, absent, configMap("a", nil)).Error(), http.StatusNotFound, metav1.StatusReasonNotFound)
	assert.Equal(t, `namespaces "absent" not found`, status.Message)
	var none corev1.ConfigMapList
	require.NoError(t, s.api.get(ctx, absent, &none), "a missing namespace can be listed")
	assert.Empty(t, none.Items)

	for _, placed := range manifests.Policies() {
		require.NoError(t, s.api.apply(ctx, placed.Collection, placed.Object).Error())
		assert.NoError(t, s.api.check(ctx, placed.Collection+"/"+placed.Object.GetName()))
	}

	var code int
	var created, repeated, restored corev1.ConfigMap
	require.NoError(t, s.api.apply(ctx, collection, revocation).StatusCode(&code).Into(&created))
	assert.Equal(t, http.StatusCreated, code)
	assert.NotEmpty(t, created.UID)
	require.NoError(t, s.api.apply(ctx, collection, revocation).StatusCode(&code).Into(&repeated))
	assert.Equal(t, http.StatusOK, code)
	assert.Equal(t, created.ResourceVersion, repeated.ResourceVersion, "an apply that changes nothing writes nothing")

	require.NoError(t, s.api.merge(ctx, collection+"/"+revocation.Name, `{"data": {"group": "edited", "other": "kept"}}`).Error())
	require.NoError(t, s.api.apply(ctx, collection, revocation).Into(&restored))
	assert.Equal(t, map[string]string{"group": revocation.Data["group"], "other": "kept"}, restored.Data)
	assert.Equal(t, created.UID, restored.UID)

	noManager := s.api.send(ctx, s.api.request(http.MethodPatch, collection+"/"+revocation.Name), string(types.ApplyYAMLPatchType), revocation)
	requireStatus(t, noManager.Error(), http.StatusUnprocessableEntity, metav1.StatusReasonInvalid)
}

// putConfigMap applies a ConfigMap with a set label, which tells it apart from a real cluster's own ConfigMaps.
func (s *suite) putConfigMap(t *testing.T, set, name, value string) {
	t.Helper()
	require.NoError(t, s.api.apply(t.Context(), configMapsPath("default"), &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"set": set}},
		Data:       map[string]string{"value": value},
	}).Error())
}

func (s *suite) paging(t *testing.T) {
	for _, name := range []string{"page-e", "page-a", "page-d", "page-b", "page-c"} {
		s.putConfigMap(t, "paging", name, "")
	}
	options := metav1.ListOptions{LabelSelector: "set=paging", Limit: 2}
	var first corev1.ConfigMapList
	require.NoError(t, s.api.list(t.Context(), configMapsPath("default"), options, &first))

	// Later pages are of the same moment as the first.
	s.putConfigMap(t, "paging", "page-f", "")
	require.NoError(t, s.api.delete(t.Context(), configMapsPath("default")+"/page-d", metav1.DeleteOptions{}))
	pages := [][]string{namesOf(first)}
	for options.Continue = first.Continue; options.Continue != ""; {
		var page corev1.ConfigMapList
		require.NoError(t, s.api.list(t.Context(), configMapsPath("default"), options, &page))
		assert.Equal(t, first.ResourceVersion, page.ResourceVersion)
		pages, options.Continue = append(pages, namesOf(page)), page.Continue
	}
	assert.Equal(t, [][]string{{"page-a", "page-b"}, {"page-c", "page-d"}, {"page-e"}}, pages)

	var one corev1.ConfigMapList
	require.NoError(t, s.api.list(t.Context(), configMapsPath("default"), metav1.ListOptions{FieldSelector: "metadata.name=page-f"}, &one))
	assert.Equal(t, []string{"page-f"}, namesOf(one))
}

func namesOf(list corev1.ConfigMapList) (names []string) {
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

func describe(t *testing.T, event watch.Event) string {
	t.Helper()
	require.IsType(t, &corev1.ConfigMap{}, event.Object, "%+v", event)
	configMap := event.Object.(*corev1.ConfigMap)
	return string(event.Type) + " " + configMap.Name + "=" + configMap.Data["value"]
}

func (s *suite) watch(t *testing.T) {
	ctx, collection := s.patiently(t), configMapsPath("default")
	options := metav1.ListOptions{LabelSelector: "set=watch"}
	s.putConfigMap(t, "watch", "listed", "1")
	var list corev1.ConfigMapList
	require.NoError(t, s.api.list(ctx, collection, options, &list))

	s.putConfigMap(t, "watch", "later", "1")
	s.putConfigMap(t, "unwatched", "unselected", "1")
	options.ResourceVersion = list.ResourceVersion
	events := s.api.watch(ctx, t, collection, options)
	assert.Equal(t, "ADDED later=1", describe(t, next(t, events)), "a change between the list and the watch")
	s.putConfigMap(t, "watch", "later", "2")
	assert.Equal(t, "MODIFIED later=2", describe(t, next(t, events)))
	require.NoError(t, s.api.delete(ctx, collection+"/later", metav1.DeleteOptions{}))
	deleted := next(t, events)
	assert.Equal(t, "DELETED later=2", describe(t, deleted))

	options.ResourceVersion, options.TimeoutSeconds = deleted.Object.(*corev1.ConfigMap).ResourceVersion, new(int64(1))
	for event := range s.api.watch(ctx, t, collection, options) {
		t.Errorf("a watch from the last event got %+v", event)
	}
	assert.NoError(t, ctx.Err(), "the server ends the watch after timeoutSeconds")

	events = s.api.watch(ctx, t, collection, metav1.ListOptions{LabelSelector: "set=watch"})
	assert.Equal(t, "ADDED listed=1", describe(t, next(t, events)), "a watch from no version starts with what exists")
}

// watchList is how client-go's reflectors start.
func (s *suite) watchList(t *testing.T) {
	s.putConfigMap(t, "stream", "streamed", "1")
	events := s.api.watch(s.patiently(t), t, configMapsPath("default"), metav1.ListOptions{
		LabelSelector: "set=stream", SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	})
	assert.Equal(t, "ADDED streamed=1", describe(t, next(t, events)))
	end := next(t, events)
	require.Equal(t, watch.Bookmark, end.Type)
	assert.Equal(t, "true", end.Object.(*corev1.ConfigMap).Annotations[metav1.InitialEventsAnnotationKey])
}

func (s *suite) expiredWatch(t *testing.T) {
	var list corev1.ConfigMapList
	require.NoError(t, s.api.get(t.Context(), configMapsPath("default"), &list))
	s.putConfigMap(t, "expiry", "missed", "")
	server := s.ControlPlanes[2]
	s.RestartAPIServer(t, server.Name)

	api := s.apiClient(t, s.restConfig(server, "admin"))
	event := next(t, api.watch(s.patiently(t), t, configMapsPath("default"), metav1.ListOptions{ResourceVersion: list.ResourceVersion}))
	require.Equal(t, watch.Error, event.Type)
	status := event.Object.(*metav1.Status)
	assert.EqualValues(t, http.StatusGone, status.Code)
	assert.Equal(t, metav1.StatusReasonExpired, status.Reason)
}
