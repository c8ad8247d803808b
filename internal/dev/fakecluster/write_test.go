package fakecluster_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	. "example.com/bootsmith/internal/dev/testkit"
)

const shop = `# Only a comment.
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true}]
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: shop}, spec: {size: 1}}
---
{apiVersion: v1, kind: Secret, metadata: {name: one, namespace: shop}, stringData: {key: text}}
---
{apiVersion: v1, kind: Service, metadata: {name: one, namespace: shop}, spec: {ports: [{port: 80}]}}
---
`

func TestApplyingAgainWritesNothing(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	documents := shop + workload("Deployment", "v1", "")
	snapshot := func() []any {
		return []any{
			f.Object("CustomResourceDefinition", "", "widgets.example.com"),
			f.Object("Widget", "shop", "one"),
			f.Object("Secret", "shop", "one"),
			f.Object("Service", "shop", "one"),
			f.Object("Deployment", "default", "web"),
		}
	}
	f.ApplyAs("test", documents)
	before := snapshot()
	f.ApplyAs("test", documents)
	assert.Equal(t, before, snapshot())
	assert.Equal(t, map[string]any{"key": "dGV4dA=="}, f.Object("Secret", "shop", "one").Object["data"])
}

func TestContainersMergeByName(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	f.ApplyAs("test", workload("Deployment", "v1", ""))
	f.ApplyAs("injector", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
spec: {template: {spec: {containers: [{name: sidecar, image: proxy}]}}}}`)
	assert.Len(t, decode[appsv1.Deployment](t, f.get(appsURL+"deployments/web")).Spec.Template.Spec.Containers, 2)
}

func TestObjectsGoWithTheirNamespaceOrDefinition(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	const group, widget = cp1API + "/apis/example.com/v1", "/namespaces/shop/widgets/one"
	f.ApplyAs("test", shop)
	assert.Contains(t, f.get(group).body, `"kind":"Widget"`)
	assert.Contains(t, f.get(group+"/widgets").body, `"size":1`)
	f.PatchAs("editor", "Widget", "shop", "one", `{"spec": {"size": 2}}`)
	assert.Contains(t, f.get(group+widget).body, `"generation":2`)
	f.DeleteObject("Namespace", "", "shop")
	assert.Equal(t, http.StatusNotFound, f.get(group+widget).code)

	f.ApplyAs("test", shop)
	f.DeleteObject("CustomResourceDefinition", "", "widgets.example.com")
	assert.Equal(t, http.StatusNotFound, f.get(group).code)
	assert.Nil(t, f.Object("Widget", "shop", "one"))
}

func TestCreate(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	post := func(url, spec string) answer {
		got, err := try(f.apiClient(), http.MethodPost, url, `{"metadata": {"name": "web"}, "spec": `+spec+`}`)
		require.NoError(t, err)
		return got
	}
	assert.Equal(t, http.StatusNotFound, post(cp1API+"/apis/apps/v1/namespaces/absent/deployments", "{}").code)
	assert.Equal(t, http.StatusUnprocessableEntity, post(appsURL+"deployments", `{"replicas": -1}`).code)
	assert.Contains(t, post(appsURL+"deployments", `{"replicas": 0}`).body, `"manager":"Go-http-client"`)
}
