package render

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
var unlisted = []string{etcDir + "restore.sh", etcDir + "etcd-restore.yaml", etcDir + "revocations.yaml", etcDir + "kube-vip.yaml"}

// inventory returns the file that lists a plan's entries, together with the node's own files. It leaves out
// certificates and keys, which nodes renew.
func (r *Renderer) inventory(node cluster.Node, p nodefiles.Plan, own []nodefiles.File, claims []claim) nodefiles.File {
	inventory := nodefiles.Inventory{FirstBoot: r.firstBootDigest(node), Units: map[string]string{}}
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
		if listed(path) && (unit.Masked || unit.Enabled) {
			inventory.Units[unit.Name] = map[bool]string{false: nodefiles.Enabled, true: nodefiles.Masked}[unit.Masked]
		}
	}
	slices.Sort(inventory.Paths)
	return nodefiles.File{Path: nodefiles.InventoryPath, Mode: 0o600, Content: inventory.String()}
}

// firstBootDigest covers what nodes of one class share, and no running node can change.
func (r *Renderer) firstBootDigest(node cluster.Node) string {
	return shortDigest(fmt.Appendf(nil, "%s %s %s %q %q", node.OS, r.topology.Platform, node.Binaries, r.topology.SSHKeys, r.formatPatches(node)))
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
