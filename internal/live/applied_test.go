package live

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/base/kube"
)

const bootInventory = `charts shop store false
charts flux flux-system true
flannel v1        Namespace   <none>         kube-flannel
manifest-2 apps/v1   DaemonSet   kube-system   agent
`

func TestBootInventory(t *testing.T) {
	assert.Equal(t, Inventory{
		Objects: map[string][]ListedObject{
			"cni":       {{Object: kube.Object{Kind: "Namespace", Name: "kube-flannel"}}},
			"manifests": {{Object: daemonSet("kube-system", "agent")}},
		},
		Releases: map[string]string{"store/shop": "charts"},
	}, parseBootInventory(bootInventory))
}

func FuzzBootInventory(f *testing.F) {
	f.Add(bootInventory)
	f.Fuzz(func(t *testing.T, text string) {
		for _, objects := range parseBootInventory(text).Objects {
			for _, object := range objects {
				assert.NotEmpty(t, object.Name, "with no name, a path is that of a whole collection")
			}
		}
	})
}
