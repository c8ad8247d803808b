package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestGroupSelectsOnlyItsNodes(t *testing.T) {
	for _, system := range []string{"fcos", "debian"} {
		all := machines(t, on(system, "metal", Pair)+`  - {name: w2, group: a}
  - {name: w3, group: b}
pools: [{name: p, group: a}]
groups: [{name: a}, {name: b}, {name: empty}]
disks: [{device: /dev/sdc, path: /var/data/inner, groups: [a]}, {device: /dev/sdb, path: /var/data, filesystem: xfs, options: [noatime, discard], groups: [a, b]}]
files: [{path: /etc/a, content: a, groups: [a]}, {path: /etc/none, content: a, groups: [empty]}]
patches: [{groups: [b], kubelet: {maxPods: 77}}]
`)
		for name, m := range all {
			inA := name == "w2" || name == "p"
			assert.Equal(t, inA, m.Files["/etc/a"].Content == "a", name)
			assert.NotContains(t, m.Files, "/etc/none")
			assert.Equal(t, inA || name == "w3", m.Files["/etc/bootsmith/disks.sh"].Content != "", name)
			assert.Equal(t, inA || name == "w3", m.Files["/etc/bootsmith/release.sh"].Content != "", name)
		}
		assert.Regexp(t, `^/dev/sdb /var/data xfs bs-\w{9} true false noatime,discard\n/dev/sdc /var/data/inner ext4 .* defaults\n$`, all["w2"].Files["/etc/bootsmith/disks"].Content)
		assert.NotContains(t, all["w3"].Files["/etc/bootsmith/disks"].Content, "inner")
		assert.Contains(t, all["w3"].Files[kubeletFile].Content, "maxPods: 77")
		assert.NotContains(t, all["w2"].Files[kubeletFile].Content, "maxPods")
	}
}
