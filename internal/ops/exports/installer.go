package exports

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/deliver/bootimage"
	"example.com/bootsmith/internal/deliver/export"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/ops/downloads"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/render"
)

type InstallerOptions struct {
	To string
	// With no Nodes, every node that can be installed gets an image.
	Nodes []string
	// WithBundle adds every download and container image that a node needs.
	WithBundle bool
	// BundleDir overrides the default directory, which is bundle next to cluster.yaml.
	BundleDir string
}

// Installers writes an image for each node, which installs it from a USB stick, a CD or virtual media.
func Installers(ctx context.Context, f *project.Folder, options InstallerOptions) error {
	if info, err := os.Stat(options.To); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory\n  Export to a directory, and then write NAME.iso to the USB stick with dd", options.To)
	}
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return err
	}
	defer p.Close()
	nodes, configs, owner, err := cleanISOs(p, options.To, options.Nodes)
	if err != nil {
		return err
	}
	if nodes, err = installable(p, nodes, len(options.Nodes) > 0); err != nil {
		return err
	}
	if err := checkISOs(options.To, owner, export.InstallerISO, nodes, configs); err != nil {
		return err
	}
	images := make([]export.InstallerImage, len(nodes))
	for i, node := range nodes {
		if images[i], err = describeInstaller(p, node, configs[node.Name], options); err != nil {
			return err
		}
	}
	vendors, err := downloads.GatherOSImages(ctx, p, options.BundleDir, download.Installers(p.Cluster, nodes))
	if err != nil {
		return err
	}
	for i, node := range nodes {
		// A wrong digest explains any other error.
		if err := addSystem(&images[i], p.Cluster, node, vendors); err != nil {
			return cmp.Or(vendors.Verify(), fmt.Errorf("cannot make the image of %s: %w", node.Name, err))
		}
	}
	return writeInstallers(ctx, p, images, vendors, options.To)
}

// HasInstaller reports whether Installers can write an image for the node.
func HasInstaller(c *cluster.Cluster, node cluster.Node) bool {
	return !isCloud(c) && node.Disk != "" && profile.OSes()[node.OS].Netboot.Installer != ""
}

func isCloud(c *cluster.Cluster) bool { return profile.Platforms()[c.Platform].UserDataLimit > 0 }

// installable returns the nodes that have an installer. Any other is an error if it was named.
func installable(p *project.Project, nodes []cluster.Node, named bool) (kept []cluster.Node, err error) {
	c := p.Cluster
	if isCloud(c) {
		return nil, cluster.Problems{c.ProblemAt("on "+c.Platform+", machines boot the cloud's images, and need no installer",
			"Create each machine with its user data, or set platform: metal.", "platform")}
	}
	var problems cluster.Problems
	for _, node := range nodes {
		i := slices.IndexFunc(c.Nodes, func(n cluster.Node) bool { return n.Name == node.Name })
		switch {
		case node.Pool:
			problems = append(problems, c.ProblemAt("the pool "+node.Name+" has no disk to install on", "List each machine under nodes.", "pools"))
		case profile.OSes()[node.OS].Netboot.Installer == "":
			problems = append(problems, c.ProblemAt(node.Name+" runs "+node.OS+", which bootsmith does not install",
				"Use fcos or flatcar, or give that OS's own image a seed disk from `bootsmith export iso`.", "nodes", i))
		case node.Disk == "":
			problems = append(problems, c.ProblemAt(node.Name+" has no disk to install on",
				"Add one, such as disk: /dev/nvme0n1, and run `bootsmith render`. The install erases it.", "nodes", i))
		default:
			kept = append(kept, node)
		}
	}
	if len(problems) > 0 && (named || len(kept) == 0) {
		return nil, problems
	}
	p.WarnOfProblems(problems)
	return kept, nil
}

func describeInstaller(p *project.Project, node cluster.Node, config render.Config, options InstallerOptions) (export.InstallerImage, error) {
	m := pxe.DescribeForMedium(p.Cluster, node)
	m.Cluster, m.Generation = p.Record().ID(), p.Record().Newest(node.Name)
	m.ConfigSHA256 = fmt.Sprintf("%x", sha256.Sum256(config.Data))
	image := export.InstallerImage{Machine: m, Config: config.Data}
	if options.WithBundle {
		archive, err := downloads.ArchiveFor(p, options.BundleDir, node)
		if err != nil {
			return image, err
		}
		image.Bundle = archive.Write
	}
	return image, nil
}

// addSystem gives the image its vendor's files, and checks that the node fits.
func addSystem(image *export.InstallerImage, c *cluster.Cluster, node cluster.Node, vendors downloads.OSImages) (err error) {
	system := profile.OSes()[node.OS].Netboot
	path := func(artifact string) string { return vendors.Path(download.OSImage(c, node, artifact)) }
	if system.ISO != "" {
		image.System, err = bootimage.OpenCoreOS(path(system.ISO))
	} else {
		image.System, err = bootimage.OpenUEFI(node.Arch, path(system.Kernel), path(system.Initramfs), system.ConfigInInitramfs)
		image.DiskImage = path(system.Image)
	}
	if err != nil {
		return err
	}
	return image.Check()
}

func writeInstallers(ctx context.Context, p *project.Project, images []export.InstallerImage, vendors downloads.OSImages, to string) error {
	if err := makeISODir(to); err != nil {
		return err
	}
	for _, image := range images {
		staged, err := image.Stage(ctx, to)
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if err := cmp.Or(vendors.Verify(), ctx.Err()); err != nil {
			staged.Discard()
			return err
		}
		if err := staged.CommitDurably(); err != nil {
			return err
		}
		m, machine := image.Machine, "any machine that boots it"
		if len(m.MACs) > 0 {
			machine = "the machine that boots it, if that has the MAC address " + m.MACs[0]
		}
		p.Changed("Wrote %s, which erases %s of %s.", export.ISOPath(to, m.Name), m.Disk, machine)
	}
	p.Progress("Each image holds its node's keys. Erase or detach the medium once the machine has joined.")
	return nil
}
