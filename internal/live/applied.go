package live

import (
	"context"
	"fmt"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodespec"
)

// Applied is what `apply` records in the cluster.
type Applied struct {
	Inventory
	Last *LastApply `json:"last,omitempty"`
}

// An Inventory lists what bootsmith may have to take away again. It says nothing of the state that these things are in.
type Inventory struct {
	// Objects is by component, for the CNI and the manifests. It is nil if no `apply` has made an inventory.
	Objects map[string][]ListedObject `json:"objects"`
	// Releases has the component of each Helm release that bootsmith upgrades and removes, by NAMESPACE/NAME.
	Releases map[string]string `json:"releases"`
}

// A ListedObject is an object that a manifest has named.
type ListedObject struct {
	kube.Object
	// UID is "" if the object was not seen.
	UID types.UID `json:"uid,omitempty"`
	// Adopted means that it was there before any manifest named it.
	Adopted bool `json:"adopted,omitempty"`
	// Digest is that of a Job's manifest. Kubernetes may delete a Job that has run, which then runs again only if that changes.
	Digest string `json:"digest,omitempty"`
}

// LastApply says who has changed the cluster last.
type LastApply struct {
	// Serial counts the runs of `apply` that had something to do.
	Serial int       `json:"serial"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	// Digest is that of its cluster.yaml, with the files that this names.
	Digest   string `json:"digest"`
	Finished bool   `json:"finished"`
}

func (l LastApply) String() string {
	return fmt.Sprintf("%s at %s", wire.Printable(l.By), l.At.UTC().Format("2006-01-02 15:04 MST"))
}

// BootInventory returns what the first control plane has listed of the add-ons that it installed. One of an older release listed nothing.
func (c *Client) BootInventory(ctx context.Context) (Inventory, error) {
	var stored core.ConfigMap
	err := c.conn.Get(ctx, SystemConfigMapsPath+"/bootsmith-inventory", &stored)
	return parseBootInventory(stored.Data["inventory"]), wire.IgnoreNotFound(err)
}

// parseBootInventory reads what control-plane.sh writes: for an object ADDON API_VERSION KIND NAMESPACE NAME, and for
// a release COMPONENT NAME NAMESPACE INSTALL_ONLY.
func parseBootInventory(text string) Inventory {
	inventory := Inventory{Objects: map[string][]ListedObject{}, Releases: map[string]string{}}
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); {
		case len(fields) == 5:
			component, group := nodespec.ComponentOfAddon(fields[0]), schema.FromAPIVersionAndKind(fields[1], "").Group
			object := kube.Object{Group: group, Kind: fields[2], Namespace: strings.TrimPrefix(fields[3], "<none>"), Name: fields[4]}
			inventory.Objects[component] = append(inventory.Objects[component], ListedObject{Object: object})
		case len(fields) == 4 && fields[3] == "false":
			inventory.Releases[fields[2]+"/"+fields[1]] = fields[0]
		}
	}
	return inventory
}
