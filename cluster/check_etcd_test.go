package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestEtcdThatIsOnlyInRAMGetsAWarning(t *testing.T) {
	const want = "every etcd member runs from RAM"
	sole := func(mark, more string) string {
		return Header + "nodes:\n  - {name: w1, mac: 52:54:00:00:00:21}\n" +
			"  - " + mark + "{name: cp1, roles: [control-plane], mac: 52:54:00:00:00:11" + more + "}\n"
	}
	dataDisk := func(keys string) string { return "disks: [{device: /dev/sdb, " + keys + "}]\n" }
	checkVerdicts(t, map[string]verdict{
		"fcos":                 warned(sole("»", ""), want),
		"flatcar":              warned(sole("»", ", os: flatcar"), want),
		"a disk not kept":      warned(sole("»", "")+dataDisk("path: /var/lib/etcd, keep: false"), want),
		"another node's disk":  warned(sole("»", "")+dataDisk("path: /var/lib/etcd, nodes: [w1]"), want),
		"another path":         warned(sole("»", "")+dataDisk("path: /var/data"), want),
		"a kept disk":          accepted(sole("", "") + dataDisk("path: /var/lib/etcd, roles: [etcd]")),
		"an install disk":      accepted(sole("", ", disk: /dev/sda")),
		"the group's disk":     accepted(sole("", ", group: a") + "groups: [{name: a, disk: /dev/sda}]\n"),
		"no network boot":      accepted(sole("", ", os: debian")),
		"etcd on another host": accepted(sole("", "") + "  - {name: e1, roles: [etcd]}\n"),
	})
}

func TestEtcdDataInRAMIsJudgedForEachMember(t *testing.T) {
	c := Load(t, Header+`nodes:
  - {name: cp1, roles: [control-plane], mac: 52:54:00:00:00:11}
  - {name: cp2, roles: [control-plane], mac: 52:54:00:00:00:12}
  - {name: cp3, roles: [control-plane], mac: 52:54:00:00:00:13, disk: /dev/sda}
  - {name: w1, mac: 52:54:00:00:00:21}
disks: [{device: /dev/sdb, path: /var/lib/etcd, nodes: [cp2]}]
`)
	assert.Empty(t, c.Warnings)
	for _, node := range c.Nodes {
		assert.Equal(t, node.Name == "cp1", c.EtcdDataInRAM(node), node.Name)
	}
}
