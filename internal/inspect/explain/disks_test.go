package explain

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

func TestSummaryNamesEachDiskThatTheConfigMayErase(t *testing.T) {
	c := testkit.Load(t, testkit.Pair+`  - {name: w2, os: debian}
disks:
  - {device: /dev/sdb, path: /var/b, nodes: [w1]}
  - {device: /dev/sdc, path: /var/c, nodes: [w1], keep: false}
  - {device: /dev/sdd, path: /var/d, nodes: [w1], wipe: true, filesystem: xfs}
  - {device: /dev/sde, path: /var/e, roles: [worker], wipe: true, keep: false}
patches:
  - roles: [worker]
    butane:
      storage:
        disks: [{device: /dev/sdf, wipe_table: true}]
        raid: [{name: data, level: raid1, devices: [/dev/sdg, /dev/sdh]}]
        filesystems: [{device: /dev/md/data, format: xfs}]
    cloudInit:
      disk_setup: {/dev/sdf: {layout: true, overwrite: true}}
      fs_setup: [{device: /dev/sdf, partition: 1, filesystem: xfs}, {device: /dev/sdg, filesystem: xfs}]
`)
	const erasesAnything = "It ERASES /dev/sde, whatever that holds, formats it as ext4 and mounts it at /var/e."
	want := map[string][]string{
		"cp1": {},
		"w1": {
			"It formats /dev/sdb as ext4 if that disk is blank, and mounts it at /var/b.",
			"It formats /dev/sdc as ext4 if that disk is blank, ERASES what an earlier install left on it, and mounts it at /var/c.",
			"It ERASES /dev/sdd, unless that holds an xfs filesystem that bootsmith made, and mounts it at /var/d.",
			erasesAnything,
			"A patch may partition, format or ERASE /dev/md/data.",
			"A patch may partition, format or ERASE /dev/sdf.",
			"A patch may partition, format or ERASE /dev/sdg.",
			"A patch may partition, format or ERASE /dev/sdh.",
		},
		"w2": {
			erasesAnything,
			"A patch may partition, format or ERASE /dev/sdf.",
			"A patch may partition, format or ERASE /dev/sdg.",
		},
	}

	var state pki.State
	_, err := state.Update(c, time.Now())
	require.NoError(t, err)
	renderer, err := render.New(c, &state)
	require.NoError(t, err)
	for _, node := range c.Nodes {
		config, err := renderer.Node(node)
		require.NoError(t, err)
		machine, err := unpack.Config(config.Data)
		require.NoError(t, err)
		namesNoDisk := func(line string) bool { return !strings.Contains(line, "/dev/") }
		assert.Equal(t, want[node.Name], slices.DeleteFunc(Describe(machine).Summary, namesNoDisk), node.Name)
	}
}
