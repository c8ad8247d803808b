package change

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/plan"
)

func TestOnlyObjectsThatApplyCreatedCanBePruned(t *testing.T) {
	listed := parseObjects(`apps/v1 Deployment a made 1 2026-01-01T00:00:00Z 2026-01-01T00:00:00Z
v1 ServiceAccount a default 2 2026-01-01T00:00:00Z 2026-01-01T00:00:00Z
v1 Namespace <none> changed 3 2026-01-01T00:00:00Z 2026-02-01T00:00:00Z
v1 ConfigMap a taken-over 4 2026-01-01T00:00:00Z 2026-01-01T00:05:00Z
v1 ServiceAccount a only-a-name 5 2026-01-01T00:00:00Z <none>
v1 ServiceAccount a by-hand 6 2026-01-01T00:00:00Z <none>
`)
	own := ownObjects(listed, []plan.Object{{Kind: "Namespace", Name: "changed", UID: "3"}}, func(o listedObject) bool { return o.Name != "by-hand" })
	assert.Equal(t, "[Deployment a/made Namespace changed ServiceAccount a/only-a-name]", fmt.Sprint(own))
}

func FuzzListedObjects(f *testing.F) {
	f.Add("v1 A <none> a 1 2026-01-01T00:00:00Z <none>\n")
	f.Fuzz(func(t *testing.T, output string) {
		listed := parseObjects(output)
		for _, own := range ownObjects(listed, nil, func(listedObject) bool { return true }) {
			require.True(t, isListed(listed, own))
		}
	})
}
