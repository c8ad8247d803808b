package unpack

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const manifest = `# only a comment
---
apiVersion: v1
kind: ConfigMap
metadata: {name: a, resourceVersion: "7", uid: exported}
status: {}
---
---
apiVersion: v1
kind: List
items: [{apiVersion: v1, kind: Secret, metadata: {name: b}}]
`

func TestObjectsReadsAManifestAsPeopleSaveIt(t *testing.T) {
	want, err := Objects(manifest)
	require.NoError(t, err)
	require.Len(t, want, 2)
	assert.Equal(t, map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}}, want[0].Object)
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(manifest, "\n", "\r\n"), "BOM": "\ufeff" + manifest, "no last newline": strings.TrimSpace(manifest),
		"JSON":        `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}} {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}}`,
		"JSON, a BOM": "\ufeff" + `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}}`,
	} {
		got, err := Objects(text)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestObjectsQuotesNothing(t *testing.T) {
	for _, text := range []string{"password: hunter2", "{kind: Secret, apiVersion: v1, data: hunter2}", "a: hunter2: b", "- hunter2"} {
		_, err := Objects(manifest + "---\n" + text)
		assert.ErrorContains(t, err, "is not a Kubernetes object")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzObjects(f *testing.F) {
	f.Add(manifest)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _ := Objects(text)
		for _, object := range objects {
			assert.NotEmpty(t, object.GetName())
		}
	})
}
