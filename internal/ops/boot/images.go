package boot

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/deliver/export"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// pickInstallable returns the nodes to boot from images, each with its current config. No names picks all that have a BMC.
func pickInstallable(p *project.Project, names []string) (machines []pxe.Machine, err error) {
	nodes, err := p.PickRendered(names...)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		nodes = slices.DeleteFunc(nodes, func(n cluster.Node) bool { return n.BMC == nil })
	}
	if len(nodes) == 0 {
		return nil, refusal.NoBMC.For("", "no node has a bmc")
	}
	manifest, err := p.ReadManifest()
	if err != nil {
		return nil, err
	}
	audit := p.AuditOutput(manifest)
	if audit.Stale != nil {
		return nil, audit.Stale
	}
	configs := map[string]output.Entry{}
	for _, config := range manifest.Configs() {
		configs[config.Node] = config
	}
	for _, node := range nodes {
		config, isRendered := configs[node.Name]
		if !isRendered || manifest.CA != p.Record().ID() {
			return nil, refusal.OutputOutdated.For(node.Name, "%s has no config of this cluster in %s", node.Name, p.OutDir())
		}
		if err := checkConfigIsCurrent(audit, node.Name); err != nil {
			return nil, err
		}
		m := pxe.DescribeForMedium(p.Cluster, node)
		m.Cluster, m.Generation, m.ConfigSHA256 = manifest.CA, config.Generation, strings.TrimPrefix(config.Digest, "sha256:")
		machines = append(machines, m)
	}
	return machines, nil
}

// openImage opens a machine's installer, unless it would install anything but the node as it is now.
func openImage(dir string, m pxe.Machine) (*os.File, error) {
	path := export.ISOPath(dir, m.Name)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, refusal.InstallerMissing.For(m.Name, "there is no %s", path)
	}
	image, err := export.ReadInstaller(path)
	if err != nil {
		return nil, refusal.InstallerMissing.For(m.Name, "%v", err)
	}
	switch {
	case image.CA != m.Cluster:
		return nil, refusal.InstallerMissing.For(m.Name, "%s installs a node of another cluster", path)
	case image.Node != m.Name:
		return nil, refusal.InstallerMissing.For(m.Name, "%s installs %s, and not %s", path, strictyaml.Printable(image.Node), m.Name)
	case image.Generation != m.Generation || image.ConfigSHA256 != m.ConfigSHA256:
		return nil, refusal.InstallerMissing.For(m.Name, "%s does not hold the current config of %s", path, m.Name)
	case image.Disk != m.Disk || !slices.Equal(image.MACs, m.MACs):
		return nil, refusal.InstallerMissing.For(m.Name, "the mac or the disk of %s has changed since %s was written", m.Name, path)
	}
	return os.Open(path)
}
