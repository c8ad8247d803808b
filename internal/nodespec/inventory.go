package nodespec

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// unlisted are the files that only a restore or a new cluster uses, and the one that the node edits.
var unlisted = []string{reservations, EtcDir + "restore.sh", EtcDir + "etcd-restore.yaml", EtcDir + "revocations.yaml", EtcDir + "kube-vip.yaml"}

// inventory lists a plan's entries, together with the node's own files. It leaves out
// certificates and keys, which nodes renew.
func (d *Describer) inventory(node cluster.Node, p nodefiles.Plan, own []nodefiles.File, claims []claim) nodefiles.Inventory {
	boot := d.bootSettings(node)
	inventory := nodefiles.Inventory{
		FirstBoot: FirstBootDigest(boot, p.SSHKeys, d.FormatPatches(node)),
		Boot:      boot,
		SSHKeys:   nodefiles.IdentifySSHKeys(p.SSHKeys),
		Units:     map[string]string{},
	}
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
