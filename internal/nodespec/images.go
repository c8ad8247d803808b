package nodespec

import (
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// ImagePins is the list from which images.sh tells containerd the digest of each pinned tag.
const ImagePins = EtcDir + "images"

// ImagePinList returns the content of ImagePins.
func ImagePinList(c *cluster.Cluster) string {
	var lines []string
	for _, pin := range c.Lock.Images {
		// The CNI's pods name their images on the mirror.
		for _, name := range []string{pin.Image, manifests.OnMirror(c.Mirrors.Registries, pin.Image)} {
			if name != "" {
				lines = append(lines, fmt.Sprintln(name, pin.Digest, pin.Size, pin.MediaType))
			}
		}
	}
	// So that the order of cluster.lock's lines changes no node.
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func addImagePins(p *nodefiles.Plan, c *cluster.Cluster) {
	if len(c.Lock.Images) == 0 {
		return
	}
	p.Add(ImagePins, 0o644, ImagePinList(c))
	addScript(p, "images")
	p.Add(nodefiles.UnitDir+"containerd.service.d/30-bootsmith-images.conf", 0o644, assets.Read("units/containerd-images.conf"))
	p.Units = append(p.Units, unit("bootsmith-images.socket"), unit("bootsmith-images@.service"))
}
