package topology

import (
	"encoding/json"

	"example.com/bootsmith/cluster"
)

// PatchesFor lists one part of each patch that selects the node and has that part.
func (t *Topology) PatchesFor(node cluster.Node, part func(cluster.Patch) json.RawMessage) (parts []json.RawMessage) {
	for _, i := range t.Selecting(node).Patches {
		if found := part(t.Patches[i]); found != nil {
			parts = append(parts, found)
		}
	}
	return parts
}

func (t *Topology) ContainerdPatches(node cluster.Node) []json.RawMessage {
	return t.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.Containerd })
}
