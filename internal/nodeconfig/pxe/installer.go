package pxe

import (
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/nodeconfig/ignition"
	"example.com/bootsmith/internal/spec/profile"
)

const dir, unitDir = "/etc/bootsmith/", "/etc/systemd/system/"

// An Install says where an installer gets the node's config: in Config itself, or from a boot server.
type Install struct {
	Config                         []byte
	ConfigURL, ReportURL, ServerCA string
	// Reinstall allows overwriting a disk that already holds a node of this cluster.
	Reinstall bool
	// MediumID is in the label of the installer image that the live system boots from. It is "" for a network boot.
	MediumID string
}

// Installer returns the Ignition config of a live system that installs the machine.
func (m Machine) Installer(install Install) ([]byte, error) {
	system := profile.OSes()[m.OS].Netboot
	clusterID, nodeID := m.diskID()
	image := m.asset(system.Image)
	var env nodefiles.Environment
	env.Set("DISK", m.Disk)
	env.Set("INSTALLER", system.Installer)
	env.Set("EFI_PARTITION", strconv.Itoa(system.EFIPartition))
	env.Set("EFI_LOADER", m.EFILoader())
	env.Set("UNIQUE_LABELS", system.UniqueLabels...)
	env.Set("IMAGE_PATH", image.Path)
	env.Set("IMAGE_SHA256", strings.TrimPrefix(image.Digest, "sha256:"))
	env.Set("CLUSTER_ID", clusterID)
	env.Set("NODE_ID", nodeID)
	env.Set("GENERATION", strconv.Itoa(m.Generation))
	env.Set("REINSTALL", strconv.FormatBool(install.Reinstall))
	env.Set("CONFIG_URL", install.ConfigURL)
	env.Set("CONFIG_SHA256", m.ConfigSHA256)
	env.Set("REPORT_URL", install.ReportURL)
	env.Set("MEDIUM_ID", install.MediumID)
	env.Set("NODE_NAME", m.Name)
	env.Set("MACS", m.MACs...)

	const unit = "bootsmith-disk.service"
	p := nodefiles.Plan{Units: []nodefiles.Unit{{Name: unit, Content: assets.Read("units/" + unit), Enabled: true}}}
	p.Add(dir+"disk.env", 0o600, env.String())
	for _, script := range []string{"lib.sh", "disk.sh", "release.sh"} {
		p.Add(dir+script, 0o644, assets.Read("scripts/"+script))
	}
	if install.Config != nil {
		p.Add(dir+"node.ign", 0o600, string(install.Config))
	} else {
		p.Add(dir+"server.pem", 0o644, install.ServerCA)
	}
	if install.MediumID == "" {
		p.Add(unitDir+unit+".d/network.conf", 0o644, assets.Read("units/bootsmith-disk-network.conf"))
		p.Files = append(p.Files, m.NetworkFiles...)
	} else {
		// It needs no network, and in the wrong machine it must not take the node's address.
		p.Add(dir+"medium.sh", 0o644, assets.Read("scripts/medium.sh"))
	}
	return ignition.Plain(m.Name, p)
}

// WithBundle returns a node's config with the script that makes it use the bundle on its disk.
func WithBundle(config []byte) ([]byte, error) {
	var p nodefiles.Plan
	p.Add(dir+"bundle.sh", 0o644, assets.Read("scripts/bundle.sh"))
	return ignition.WithFiles(config, p.Files)
}
