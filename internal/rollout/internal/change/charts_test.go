package change

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLatestIsOwn(t *testing.T) {
	assert.True(t, latestIsOwn("1 1\n10 10\n9 1\n"))
	assert.False(t, latestIsOwn("1 1\n2 1\n"), "another tool's upgrade inherits the label")
	assert.False(t, latestIsOwn("1 \n"))
}

func TestFirstWithDataHeedsHelmsResourcePolicy(t *testing.T) {
	const kept = "---\nkind: CustomResourceDefinition\nmetadata: {name: a, annotations: {helm.sh/resource-policy: keep}}\n---\nkind: Service\nmetadata: {name: b}\n"
	assert.Empty(t, firstWithData(kept))
	assert.Equal(t, "PersistentVolumeClaim c", firstWithData(kept+"---\n# Source: c.yaml\nkind: PersistentVolumeClaim\nmetadata: {name: c}\n"))
}
