package downloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/bundle"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/topology"
)

// OSImages are a vendor's files in the bundle.
type OSImages struct {
	Path func(download.File) string
	// Verify must succeed before anything that was made from the files is kept.
	// Hashing takes as long as copying, so it has begun in the background.
	Verify func() error
}

// GatherOSImages downloads those of the pinned files that the bundle lacks.
func GatherOSImages(ctx context.Context, p *project.Project, bundleDir string, files []download.File) (OSImages, error) {
	dir := OpenBundle(p, bundleDir)
	if i := slices.IndexFunc(files, func(f download.File) bool { return !f.Pinned() }); i >= 0 {
		return OSImages{}, refusal.UnpinnedInstaller.For("", "no digest is pinned for %s", files[i])
	}
	var unchecked []download.File
	for _, file := range files {
		if _, err := os.Stat(dir.File(file)); err == nil {
			unchecked = append(unchecked, file)
			continue
		}
		p.Progress("Downloading %s", file.URL)
		if _, err := dir.Fetch(ctx, file); err != nil {
			return OSImages{}, cmp.Or(ctx.Err(), fmt.Errorf("cannot download %s: %s\n"+
				"  Check that this machine reaches that host or mirrors.files, or put the file at %s", file, reason(err), dir.File(file)))
		}
	}
	verify := sync.OnceValue(func() error {
		for _, file := range unchecked {
			if !dir.Has(file) {
				return fmt.Errorf("%s is damaged, or is not %s: it does not have the pinned digest %s\n"+
					"  Delete it, and run this command again", dir.File(file), file, file.Digest)
			}
		}
		return nil
	})
	go func() { _ = verify() }() // the caller gets the same error
	return OSImages{dir.File, verify}, nil
}

// ArchiveFor returns all that a node would download at its first boot, from a bundle that `bundle` has filled.
func ArchiveFor(p *project.Project, bundleDir string, node cluster.Node) (*bundle.Archive, error) {
	c, dir := p.Cluster, OpenBundle(p, bundleDir)
	files := download.OfNode(c, node)
	for _, manifest := range c.Manifests {
		if manifest.URL != "" && node.Has(cluster.RoleControlPlane) {
			files = append(files, download.Manifest(c, manifest))
		}
	}
	if !slices.ContainsFunc(c.Lock.Images, func(pin cluster.ImagePin) bool { return isOfThisKubernetes(c, pin.Image) }) {
		return nil, refusal.BundleIncomplete.For("", "no images of Kubernetes %s have been gathered", c.Kubernetes.Version)
	}
	archive, err := dir.Archive(files, namedImages(c, dir), node.Arch, func(image string) bool { return mayRun(c, node, image) })
	if missing, ok := errors.AsType[bundle.MissingImages](err); ok {
		// By itself, `bundle` gathers neither an old pin's image nor one that was once given with --image.
		return nil, refusal.ImagesNotBundled.For(strings.Join(missing, " --image "), "%s %v", dir.Path, err)
	} else if err != nil {
		return nil, refusal.BundleIncomplete.For("", "%v", err)
	}
	return archive, nil
}

// namedImages lists the cluster's images that are known without kubeadm and Helm, which may not run on this computer.
func namedImages(c *cluster.Cluster, dir *bundle.Dir) []string {
	images := ownImages(topology.Of(c))
	add := func(manifest string) {
		listed, _ := bundle.ImagesIn(manifest)
		images = append(images, listed...)
	}
	addDownload := func(file download.File) {
		text, _ := os.ReadFile(dir.File(file)) // a control plane's archive names a file that is missing or damaged
		add(string(text))
	}
	if cni, ok := download.CNI(c); ok {
		addDownload(cni)
	}
	for _, manifest := range c.Manifests {
		if manifest.URL != "" {
			addDownload(download.Manifest(c, manifest))
		} else if manifest.Secret == nil {
			add(manifest.Content)
		}
	}
	return images
}

func isOfThisKubernetes(c *cluster.Cluster, image string) bool {
	name, tag, _ := strings.Cut(path.Base(image), ":")
	return strings.HasPrefix(name, "kube-") && tag == "v"+c.Kubernetes.Version
}

// mayRun leaves out the large images that a node would keep for ever and never start.
func mayRun(c *cluster.Cluster, node cluster.Node, image string) bool {
	switch name, _, _ := strings.Cut(path.Base(image), ":"); name {
	case "kube-apiserver", "kube-controller-manager", "kube-scheduler":
		return node.Has(cluster.RoleControlPlane) && isOfThisKubernetes(c, image)
	case "kube-proxy":
		return isOfThisKubernetes(c, image)
	}
	return true
}
