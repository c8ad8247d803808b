package pxe

import (
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/nodeconfig/ignition"
	"example.com/bootsmith/internal/spec/profile"
)

// An Install says where an installer gets the node's config: in Config itself, or from a boot server.
type Install struct {
	Config                         []byte
	ConfigURL, ReportURL, ServerCA string
	// Reinstall allows overwriting a disk that already holds a node of this cluster.
	Reinstall bool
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

	const dir, unit = "/etc/bootsmith/", "bootsmith-disk.service"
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
	p.Files = append(p.Files, m.NetworkFiles...)
	return ignition.Plain(m.Name, p)
}
