package ops

import (
	"path/filepath"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/output"
)

// Explain describes a node's rendered config, and returns the config's path too. It needs neither cluster.yaml nor the state.
func Explain(p *Project, name string) (path string, config explain.Config, err error) {
	manifest, err := p.readManifest()
	if err != nil {
		return "", config, err
	}
	configs := manifest.Configs()
	i := slices.IndexFunc(configs, func(e output.Entry) bool { return e.Node == strings.ToLower(name) })
	if i < 0 {
		return "", config, refuse(NodeNotInOutput, name, "%s has no config of %s", p.OutDir(), strictyaml.Quote(name))
	}
	machine, err := p.readConfig(configs[i])
	if err != nil {
		return "", config, err
	}
	rack, err := netboot.OpenRack(p.OutDir())
	if err != nil {
		return "", config, err
	}
	config = explain.Describe(machine)
	if boot, _ := rack.Named(configs[i].Node); boot.Installs() {
		config.Summary = append(config.Summary, explain.InstallDisk(boot.Disk))
	}
	return filepath.Join(p.OutDir(), configs[i].Path), config, nil
}

func (p *Project) readConfig(entry output.Entry) (unpack.Machine, error) {
	path := filepath.Join(p.OutDir(), entry.Path)
	machine, err := unpack.ConfigFile(path)
	if err != nil {
		return machine, refuse(OutputOutdated, entry.Node, "%s is missing or damaged", path)
	}
	return machine, nil
}
