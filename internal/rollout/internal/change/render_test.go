package change

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const dryRun = `[dryrun] Would perform action GET on resource "configmaps" in API group "core/v1"
[dryrun] Attached object:
kind: Read

[dryrun] Would perform action CREATE on resource "configmaps" in API group "core/v1"
[dryrun] Attached object:
~data:
~  a: |
~    [first]

~    second
~kind: ConfigMap
[addons] Applied essential addon
`

func TestSentObjectsReadsBothOfKubeadmsFormats(t *testing.T) {
	for _, indent := range []string{"", "\t"} {
		assert.Equal(t, []string{"\ndata:\n  a: |\n    [first]\n\n    second\nkind: ConfigMap\n"}, sentObjects(strings.ReplaceAll(dryRun, "~", indent)))
	}
}

func FuzzSentObjects(f *testing.F) {
	f.Add(dryRun)
	f.Fuzz(func(t *testing.T, output string) {
		for _, object := range sentObjects(output) {
			assert.True(t, strings.HasPrefix(object, "\n"))
		}
	})
}
