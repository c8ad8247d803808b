package nodespec

import (
	"maps"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/profile"
)

const encryptionUnit = "bootsmith-encryption.service"

// EncryptedRoot returns how the node's root is encrypted, or nil if it is not.
func (d *Describer) EncryptedRoot(node cluster.Node) *profile.Encryption {
	if d.topology.Encryption == "" {
		return nil
	}
	return profile.OSes()[node.OS].Encryption
}

func (d *Describer) addEncryption(p *nodefiles.Plan, node cluster.Node) {
	root := d.EncryptedRoot(node)
	if root == nil {
		return
	}
	for _, name := range []string{"encryption", "luks", "erase"} {
		addScript(p, name)
	}
	for _, path := range slices.Sorted(maps.Keys(root.Files)) {
		p.Add(path, 0o644, root.Files[path])
	}
	p.Units = append(p.Units, enabledUnit(encryptionUnit))
	if len(d.disksOf(node)) > 0 {
		p.Add(nodefiles.UnitDir+"bootsmith-disks.service.d/10-bootsmith.conf", 0o644, "[Unit]\nAfter="+encryptionUnit+"\n")
	}
}

func (d *Describer) setEncryption(env *nodefiles.Environment, node cluster.Node) {
	root := d.EncryptedRoot(node)
	if root == nil {
		return
	}
	env.Set("ENCRYPTION", d.topology.Encryption)
	env.Set("ROOT_DEVICE", root.Device)
	env.Set("ROOT_VOLUME", root.Volume)
	env.Set("TPM_BINDING", root.Binding)
	env.Set("INSTALLED_CONFIG", root.InstalledConfig)
	env.SetFlag("GROW_ROOT", root.NeedsGrowing)
}
