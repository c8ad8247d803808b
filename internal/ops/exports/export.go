// Package exports hands the rendered configs to other tools.
package exports

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/deliver/export"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/render"
)

// currentConfigs returns the named nodes and their configs. It refuses if a
// config in the output directory is missing or out of date.
func currentConfigs(p *project.Project, names ...string) ([]cluster.Node, map[string]render.Config, error) {
	nodes, err := p.PickRendered(names...)
	if err != nil {
		return nil, nil, err
	}
	configs, err := p.Configs(nodes, project.Every)
	if err != nil {
		return nil, nil, err
	}
	if i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return !p.Out.Holds(n.Name, configs[n.Name]) }); i >= 0 {
		return nil, nil, refusal.OutputOutdated.For(nodes[i].Name, "the config of %s in %s is missing or out of date", nodes[i].Name, p.OutDir())
	}
	return nodes, configs, nil
}

// Terraform writes the nodes and pools as a Terraform local value, to a file in the directory to.
func Terraform(f *project.Folder, to string) error {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return err
	}
	defer p.Close()
	if err := p.WithdrawJoined(); err != nil {
		return err
	}
	_, configs, err := currentConfigs(p)
	if err != nil {
		return err
	}
	path := filepath.Join(to, export.TerraformFile)
	if err := export.CheckTerraform(path, p.Cluster.Name, p.Record().ID()); err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	outDir, err := relativePath(to, p.OutDir())
	if err != nil {
		return err
	}
	text, err := export.Terraform(p.Cluster, p.Record().ID(), configs, filepath.ToSlash(outDir))
	if err == nil {
		err = safefile.Write(safefile.Resolve(path), text, 0o644)
	}
	if err == nil {
		p.Changed("Wrote %s, which defines local.bootsmith.", path)
		p.Progress("Terraform keeps user data in the Terraform state, so keep that state as secret as %s.", p.OutDir())
	}
	return err
}

// relativePath returns the path from one existing directory to another, after resolving symbolic links.
func relativePath(from, to string) (path string, err error) {
	ends := []string{from, to}
	for i := range ends {
		if ends[i], err = filepath.Abs(ends[i]); err == nil {
			ends[i], err = filepath.EvalSymlinks(ends[i])
		}
		if err != nil {
			return "", err
		}
	}
	return filepath.Rel(ends[0], ends[1])
}

// cleanExport deletes from an earlier export the configs that are retired, or whose node is not among the given nodes.
// It runs before the check that the output is up to date: retired keys must be deleted even if nothing can be exported yet.
func cleanExport(p *project.Project, nodes []cluster.Node, dir string, clean func(string, export.Owner) (export.Cleanup, error)) (export.Owner, error) {
	owner := export.Owner{
		CA: p.Record().ID(), Oldest: p.Record().Generations(), Newest: map[string]int{},
		Exported: map[string]bool{}, Withdrawn: map[string]bool{},
	}
	for _, text := range p.Record().Keyring().ClusterCAs() {
		if ca := kube.FirstCertificate(text); ca != nil {
			owner.AllCAs = append(owner.AllCAs, lifecycle.Fingerprint(ca))
		}
	}
	for _, node := range nodes {
		owner.Exported[node.Name] = true
		owner.Withdrawn[node.Name] = p.Record().Joined(node.Name) && !runsFromRAM(p, node)
	}
	for name := range owner.Oldest {
		owner.Newest[name] = p.Record().Newest(name)
	}
	cleanup, err := clean(dir, owner)
	for _, deleted := range cleanup.Deleted {
		p.Changed("Deleted %s", deleted)
	}
	p.Tell(project.Warning, cleanup.Warnings...)
	return owner, err
}

// runsFromRAM reports whether the node's machine needs its config at every boot. A disk that cluster.yaml has gained
// since the machine booted makes no difference until the node is replaced.
func runsFromRAM(p *project.Project, node cluster.Node) bool {
	return p.Cluster.RunsFromRAM(node) || p.Record().Nodes[node.Name].InRAM
}

// ISO writes a seed disk for each named node and pool, or for all, to the
// directory to. If layout is empty, each node gets its default layout.
func ISO(f *project.Folder, to, layout string, names []string) error {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return err
	}
	defer p.Close()
	nodes, configs, owner, err := cleanISOs(p, to, names)
	if err != nil {
		return err
	}
	c := p.Cluster
	if i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return profile.OSes()[n.OS].Butane != nil }); i >= 0 && layout == export.NoCloud {
		return fmt.Errorf("%s runs %s, and Ignition does not read NoCloud disks\n  Leave out --layout", nodes[i].Name, nodes[i].OS)
	} else if i >= 0 && !profile.Platforms()[c.Platform].ConfigDrive {
		p.Warn("Ignition reads a config drive only in the OpenStack image of an OS. Boot that image, even under QEMU.")
	}
	if err := checkISOs(to, owner, export.SeedDisk, nodes, configs); err != nil {
		return err
	}
	if err := makeISODir(to); err != nil {
		return err
	}
	var written []string
	defer func() { p.Tell(project.FilesWritten, written...) }()
	for _, node := range nodes {
		path, err := export.WriteISO(to, owner, node, configs[node.Name], cmp.Or(layout, export.DefaultLayout(c, node)))
		if err != nil {
			return err
		}
		written = append(written, path)
	}
	p.Progress("Each disk holds its node's keys. Detach it once the machine has joined.")
	return nil
}

// cleanISOs deletes the retired images in a directory, and then returns the named nodes and their current configs.
func cleanISOs(p *project.Project, dir string, names []string) ([]cluster.Node, map[string]render.Config, export.Owner, error) {
	if _, err := p.Pick(names...); err != nil { // a mistyped name deletes nothing
		return nil, nil, export.Owner{}, err
	}
	owner, err := cleanExport(p, p.Cluster.Configured(), dir, export.CleanISOs)
	if err != nil {
		return nil, nil, owner, err
	}
	nodes, configs, err := currentConfigs(p, names...)
	return nodes, configs, owner, err
}

func checkISOs(dir string, owner export.Owner, kind export.Kind, nodes []cluster.Node, configs map[string]render.Config) error {
	for _, node := range nodes {
		if err := export.CheckISO(dir, owner, kind, node.Name, configs[node.Name]); err != nil {
			return err
		}
	}
	return nil
}

// makeISODir lets an existing directory, such as a hypervisor's, keep its permissions.
func makeISODir(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return safefile.MakeSecretDir(dir)
	}
	return nil
}
