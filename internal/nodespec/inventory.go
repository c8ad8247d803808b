package nodespec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// unlisted are the files that only a restore uses, and the one that the node edits.
var unlisted = []string{EtcDir + "restore.sh", EtcDir + "etcd-restore.yaml", EtcDir + "revocations.yaml", EtcDir + "kube-vip.yaml"}

// inventory lists a plan's entries, together with the node's own files. It leaves out
// certificates and keys, which nodes renew.
func (d *Describer) inventory(node cluster.Node, p nodefiles.Plan, own []nodefiles.File, claims []claim) nodefiles.Inventory {
	inventory := nodefiles.Inventory{FirstBoot: d.firstBootDigest(node), Units: map[string]string{}}
	users, patched := map[string]bool{}, map[string]bool{}
	for _, c := range claims {
		if c.origin != nil {
			users[c.path], patched[c.path] = true, c.origin[0] == "patches"
		}
	}
	for _, file := range pxe.NetworkFiles(node) {
		patched[file.Path] = true // like a patch's, it is applied only at the first boot
	}
	listed := func(path string) bool {
		own := !strings.HasPrefix(path, kube.PKIDir) && !slices.Contains(unlisted, path)
		return !patched[path] && (users[path] || own)
	}
	for _, file := range slices.Concat(p.Files, own, []nodefiles.File{{Path: nodefiles.InventoryPath}}) {
		if listed(file.Path) {
			inventory.Paths = append(inventory.Paths, file.Path)
		}
	}
	for _, unit := range p.Units {
		path := nodefiles.UnitDir + unit.Name
		if listed(path) && unit.Content != "" {
			inventory.Paths = append(inventory.Paths, path)
		}
		if listed(path) && unitState(unit) != "" {
			inventory.Units[unit.Name] = unitState(unit)
		}
	}
	slices.Sort(inventory.Paths)
	return inventory
}

// firstBootDigest covers what nodes of one class share, and no running node can change.
func (d *Describer) firstBootDigest(node cluster.Node) string {
	return shortDigest(fmt.Appendf(nil, "%s %s %s %q %q", node.OS, d.topology.Platform, node.Binaries, d.topology.SSHKeys, d.FormatPatches(node)))
}

// machineDigest covers a node's install disk and static networking. It is "" for a node that has neither.
func machineDigest(node cluster.Node) string {
	if node.Disk == "" && len(node.Interfaces) == 0 {
		return ""
	}
	interfaces, _ := json.Marshal(node.Interfaces) // they came from JSON
	// With no empty values, a key that cluster.yaml gains later changes no node's digest.
	return shortDigest(append(emptyValue.ReplaceAll(interfaces, nil), node.Disk...))
}

var emptyValue = regexp.MustCompile(`,"\w+":(""|null|false|0\b)`)

func shortDigest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data))[:10] }

func unitState(unit nodefiles.Unit) string {
	switch {
	case unit.Masked:
		return nodefiles.Masked
	case unit.Enabled:
		return nodefiles.Enabled
	}
	return ""
}
