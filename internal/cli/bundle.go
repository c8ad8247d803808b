package cli

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/bundle"
	"example.com/bootsmith/internal/containerd"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/kubeadm"
	"example.com/bootsmith/internal/lockfile"
	"example.com/bootsmith/internal/manifests"
	"example.com/bootsmith/internal/topology"
)

func (a *app) bundleCommand() *cobra.Command {
	var to string
	var more []string
	cmd := &cobra.Command{
		Use:   "bundle",
		Short: "Gather every file and image that the cluster needs, and build its sysext",
		Long: "Fill a folder for `bootsmith serve` or a mirror, and pin in cluster.lock what has no digest yet.\n" +
			"It asks the mirrors first, then the public hosts, and fetches nothing twice. The folder holds no secret.",
		Args: cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.bundle(cmd.Context(), c, a.openBundle(c, to), more) })
		}),
	}
	cmd.Flags().StringVar(&to, "to", "", "the bundle's `DIR` (default: bundle, beside the file)")
	cmd.Flags().StringArrayVar(&more, "image", nil, "one more `IMAGE`, such as one that an operator starts; may be repeated")
	return cmd
}

func bundleFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "bundle", "", "the `DIR` of downloads (default: bundle, beside the file)")
}

func (a *app) openBundle(c *cluster.Cluster, flag string) *bundle.Dir {
	return &bundle.Dir{Path: a.beside(flag, "bundle"), Client: downloadClient(c)}
}

func (a *app) bundle(ctx context.Context, c *cluster.Cluster, dir *bundle.Dir, moreImages []string) error {
	lister := download.Kubeadm(c, runtime.GOARCH)
	files, err := a.gather(ctx, c, dir, download.Distinct(download.All(c), download.Netboot(c), []download.File{lister}))
	if err != nil {
		return err
	}
	if _, err := lockfile.Save(c.Lock, c.Lock.CA, files); err != nil {
		return err
	}
	images, err := a.images(ctx, c, dir, lister)
	if err != nil {
		return err
	}
	arches := map[string]bool{}
	for _, node := range c.Configured() {
		arches[node.Arch] = true
	}
	images = topology.Distinct(images, moreImages)
	for _, image := range images {
		a.stderr.printf("Gathering %s\n", image)
		if err := dir.FetchImage(ctx, image, slices.Sorted(maps.Keys(arches)), c.Mirrors.Registries); err != nil {
			return fmt.Errorf("cannot fetch the image %s: %w\n  What was gathered so far is kept. For a private registry, use `docker login` first", image, err)
		}
	}
	a.stdout.printf("%s holds %s and %s. Run `%s` to take in any new digests.\n", dir.Path, plural(len(files), "file"), plural(len(images), "image"), a.command("render"))
	return nil
}

// gather fetches files, and builds the sysexts among them from their programs. It returns all of these, pinned.
func (a *app) gather(ctx context.Context, c *cluster.Cluster, dir *bundle.Dir, wanted []download.File) (files []download.File, err error) {
	for _, file := range wanted {
		if file.Programs == nil {
			a.stderr.printf("Gathering %s\n", file)
			file.Digest, err = dir.Fetch(ctx, file)
		} else {
			programs, gatherErr := a.gather(ctx, c, dir, file.Programs)
			if gatherErr != nil {
				return nil, gatherErr
			}
			a.stderr.printf("Building %s\n", file)
			file.Digest, err = dir.BuildSysext(file, programs)
			files = append(files, programs...)
		}
		if err != nil {
			return nil, cannotPin(c, file, err)
		}
		files = append(files, file)
	}
	return download.Distinct(files), nil
}

// images lists all that the cluster runs of its own accord.
func (a *app) images(ctx context.Context, c *cluster.Cluster, dir *bundle.Dir, lister download.File) ([]string, error) {
	t := topology.Of(c)
	config, err := kubeadm.ImageListConfig(t)
	if err != nil {
		return nil, err
	}
	images, err := dir.KubeadmImages(ctx, lister, config)
	if err != nil {
		return nil, err
	}
	for _, node := range c.Configured() {
		images = topology.Distinct(images, []string{containerd.SandboxImage(c.Kubernetes.Version, t.ContainerdPatches(node))})
	}
	if c.Endpoint.VIP != "" {
		images = append(images, manifests.KubeVIPImage(t))
	}
	texts, err := a.manifestTexts(ctx, c, dir)
	for i := 0; i < len(texts) && err == nil; i++ {
		var listed []string
		listed, err = bundle.ImagesIn(texts[i])
		images = append(images, listed...)
	}
	return images, err
}

func (a *app) manifestTexts(ctx context.Context, c *cluster.Cluster, dir *bundle.Dir) (texts []string, err error) {
	var files []download.File
	if cni, ok := download.CNI(c); ok {
		files = append(files, cni)
	}
	for i, manifest := range c.Manifests {
		if manifest.URL == "" {
			texts = append(texts, manifest.Content)
			continue
		}
		parsed, _ := url.Parse(manifest.URL) // Load has checked it
		file := download.File{Pin: cluster.Pin{Digest: "sha256:" + manifest.SHA256}, URL: manifest.URL, Path: parsed.Hostname() + parsed.Path}
		if path, mirrored := download.OnMirror(c, manifest.URL); mirrored {
			file.Path = path
		} else {
			a.warn(cluster.Problems{c.ProblemAt("nodes fetch this manifest from its own URL, whatever the mirror", "On a closed network, make it MIRROR/"+file.Path+", where MIRROR is mirrors.files.", "manifests", i, "url")})
		}
		if _, err := dir.Fetch(ctx, file); err != nil {
			return nil, cluster.Problems{c.ProblemAt("cannot fetch this manifest: "+err.Error(), "Check its url and sha256.", "manifests", i, "url")}
		}
		files = append(files, file)
	}
	for _, file := range files {
		data, err := os.ReadFile(dir.File(file))
		if err != nil {
			return nil, err
		}
		texts = append(texts, string(data))
	}
	return texts, nil
}
