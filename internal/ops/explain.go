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
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// Explain describes a node's rendered config, and returns the config's path too. It needs neither cluster.yaml nor the state.
func Explain(f *project.Folder, name string) (path string, config explain.Config, err error) {
	manifest, err := f.ReadManifest()
	if err != nil {
		return "", config, err
	}
	configs := manifest.Configs()
	i := slices.IndexFunc(configs, func(e output.Entry) bool { return e.Node == strings.ToLower(name) })
	if i < 0 {
		return "", config, refusal.NodeNotInOutput.For(name, "%s has no config of %s", f.OutDir(), strictyaml.Quote(name))
	}
	machine, err := readConfig(f, configs[i])
	if err != nil {
		return "", config, err
	}
	rack, err := netboot.OpenRack(f.OutDir())
	if err != nil {
		return "", config, err
	}
	config = explain.Describe(machine)
	if boot, _ := rack.Named(configs[i].Node); boot.Installs() {
		config.Summary = append(config.Summary, explain.InstallDisk(boot.Disk))
	}
	return filepath.Join(f.OutDir(), configs[i].Path), config, nil
}

func readConfig(f *project.Folder, entry output.Entry) (unpack.Machine, error) {
	path := filepath.Join(f.OutDir(), entry.Path)
	machine, err := unpack.ConfigFile(path)
	if err != nil {
		return machine, refusal.OutputOutdated.For(entry.Node, "%s is missing or damaged", path)
	}
	return machine, nil
}
