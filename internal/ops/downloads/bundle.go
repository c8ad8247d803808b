// Package downloads gathers and pins what nodes download: `bundle` and `lock`.
package downloads

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/bundle"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/artifact/lockfile"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/containerd"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/topology"
)

// OpenBundle returns the bundle in dir or, by default, next to cluster.yaml.
func OpenBundle(p *project.Project, dir string) *bundle.Dir {
	c := p.Cluster
	return &bundle.Dir{
		Path: p.PathOrDefault(dir, "bundle"), Client: downloadClient(p),
		Logins: registryLogins(c.Registries), Mirrors: c.Mirrors.Registries, Pins: c.Lock.Images,
	}
}

type BundleOptions struct {
	// To overrides the directory bundle next to cluster.yaml.
	To         string
	MoreImages []string
	// SecureBoot adds the live ISOs from which `serve` takes shim and GRUB.
	SecureBoot bool
	// Installer gathers the OS's files for installer images, in place of those that machines network-boot.
	Installer bool
}

// Bundle downloads every file and image that the cluster needs, and pins them in cluster.lock.
func Bundle(ctx context.Context, f *project.Folder, options BundleOptions) error {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return err
	}
	defer p.Close()
	c, dir := p.Cluster, OpenBundle(p, options.To)
	lister := download.Kubeadm(c, runtime.GOARCH)
	tools := []download.File{lister}
	if len(download.Charts(c)) > 0 {
		tools = append(tools, download.Helm(c, runtime.GOARCH))
	}
	systems := download.Netboot(c)
	if options.Installer {
		systems = download.Installers(c, c.Nodes)
	}
	if options.SecureBoot {
		systems = append(systems, download.SecureBoot(c)...)
	}
	files, err := gather(ctx, p, dir, download.Distinct(download.All(c), systems, tools))
	if err != nil {
		return err
	}
	if _, err := lockfile.Save(c.Lock, c.Lock, files); err != nil {
		return err
	}
	if c.Lock, err = lockfile.Read(c.Lock.Path); err != nil {
		return err
	}
	images, err := images(ctx, p, dir, lister)
	if err != nil {
		return err
	}
	images = topology.Distinct(images, options.MoreImages)
	lock := c.Lock
	if lock.Images, err = gatherImages(ctx, p, dir, images); err != nil {
		return err
	}
	if _, err := lockfile.Save(c.Lock, lock, nil); err != nil {
		return err
	}
	warnOfUnpinnedRegistries(p, lock.Images)
	p.Changed("%s holds %s and %s. Run `bootsmith render` to put any new digests into the configs.", dir.Path, words.Plural(len(files), "file"), words.Plural(len(images), "image"))
	return nil
}

// gatherImages returns the lock's pins with those of these images. The others stay, as nodes may still run them.
func gatherImages(ctx context.Context, p *project.Project, dir *bundle.Dir, images []string) ([]cluster.ImagePin, error) {
	arches := map[string]bool{}
	for _, node := range p.Cluster.Configured() {
		arches[node.Arch] = true
	}
	pins := slices.Clone(p.Cluster.Lock.Images)
	for _, image := range images {
		p.Progress("Gathering %s", image)
		pin, err := dir.FetchImage(ctx, image, slices.Sorted(maps.Keys(arches)))
		if err != nil {
			return nil, fmt.Errorf("cannot fetch the image %s: %s\n"+
				"  The downloads so far are kept. For a private registry, add its login under registries", image, reason(err))
		}
		if pin != nil {
			pins = slices.DeleteFunc(pins, func(old cluster.ImagePin) bool { return old.Image == pin.Image })
			pins = append(pins, *pin)
		}
	}
	return pins, nil
}

// warnOfUnpinnedRegistries finds a user's hosts.toml that keeps containerd from asking the node about pinned tags.
func warnOfUnpinnedRegistries(p *project.Project, pins []cluster.ImagePin) {
	for i, file := range p.Cluster.Files {
		covers := func(pin cluster.ImagePin) bool {
			registry, _, _ := strings.Cut(pin.Image, "/")
			return file.Path == containerd.HostsFile(registry)
		}
		if file.Secret == nil && slices.ContainsFunc(pins, covers) && !strings.Contains(file.Content, containerd.PinResolver) {
			p.WarnOfProblems(cluster.Problems{p.Cluster.ProblemAt("with this file, nodes take any content for that registry's pinned images",
				`Put the line [host."`+containerd.PinResolver+`"] before its other hosts.`, "files", i, "path")})
		}
	}
}

// gather downloads the wanted files, and builds each sysext from its
// binaries. It returns the files and binaries with their digests.
func gather(ctx context.Context, p *project.Project, dir *bundle.Dir, wanted []download.File) (files []download.File, err error) {
	for _, file := range wanted {
		if file.Binaries == nil {
			p.Progress("Gathering %s", file)
			file, err = fetch(ctx, p.Cluster, dir, file)
		} else {
			binaries, gatherErr := gather(ctx, p, dir, file.Binaries)
			if gatherErr != nil {
				return nil, gatherErr
			}
			p.Progress("Building %s", file)
			file.Digest, err = dir.BuildSysext(file, binaries)
			files = append(files, binaries...)
		}
		if err != nil {
			return nil, cannotPin(p.Cluster, file, err)
		}
		files = append(files, file)
	}
	return download.Distinct(files), nil
}

// fetch puts a file in the bundle, and returns it with its digest.
func fetch(ctx context.Context, c *cluster.Cluster, dir *bundle.Dir, file download.File) (_ download.File, err error) {
	if file.Repository != "" && file.Pinned() && !dir.Has(file) {
		// Only the index has the query that the URL may need. Without an index, the mirror may still have the chart.
		unlocated := file
		unlocated.URL = ""
		if found, err := lockfile.Locate(ctx, dir.Client, c, unlocated); err == nil && found.Location == file.Location {
			file.Query = found.Query
		}
	}
	if file, err = lockfile.Locate(ctx, dir.Client, c, file); err == nil {
		file.Digest, err = dir.Fetch(ctx, file)
	}
	return file, err
}

// images lists the container images that the cluster runs before any workload is deployed.
func images(ctx context.Context, p *project.Project, dir *bundle.Dir, lister download.File) ([]string, error) {
	c := p.Cluster
	t := topology.Of(c)
	t.EtcdTag = lifecycle.LockedEtcdTag(c)
	config, err := kubeadm.ImageListConfig(t)
	if err != nil {
		return nil, err
	}
	images, err := dir.KubeadmImages(ctx, lister, config)
	if err != nil {
		return nil, err
	}
	images = topology.Distinct(images, ownImages(t))
	texts, err := manifestTexts(ctx, p, dir)
	if err == nil {
		texts, err = addChartTexts(ctx, p, dir, texts)
	}
	for i := 0; i < len(texts) && err == nil; i++ {
		var listed []string
		listed, err = bundle.ImagesIn(texts[i])
		images = append(images, listed...)
	}
	return images, err
}

// ownImages lists the images that bootsmith itself puts in the configs.
func ownImages(t *topology.Topology) (images []string) {
	for _, node := range t.Configured() {
		images = topology.Distinct(images, []string{containerd.SandboxImage(t.Kubernetes.Version, t.ContainerdPatches(node))})
	}
	if t.Endpoint.VIP != "" {
		images = append(images, manifests.KubeVIPImage(t))
	}
	return images
}

func manifestTexts(ctx context.Context, p *project.Project, dir *bundle.Dir) (texts []string, err error) {
	c := p.Cluster
	var files []download.File
	if cni, ok := download.CNI(c); ok {
		files = append(files, cni)
	}
	for i, manifest := range c.Manifests {
		if manifest.Secret != nil {
			continue
		} else if manifest.URL == "" {
			texts = append(texts, manifest.Content)
			continue
		}
		file := download.Manifest(c, manifest)
		if _, mirrored := download.OnMirror(c, manifest.URL); !mirrored {
			p.WarnOfProblems(cluster.Problems{c.ProblemAt("nodes fetch this manifest from its own URL, not from the mirror", "On an air-gapped network, change the url to MIRROR/"+file.Path+", where MIRROR is mirrors.files.", "manifests", i, "url")})
		}
		if _, err := dir.Fetch(ctx, file); err != nil {
			return nil, cluster.Problems{c.ProblemAt("cannot fetch this manifest: "+reason(err), "Check its url and sha256.", "manifests", i, "url")}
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

// addChartTexts renders each chart with the real Helm.
func addChartTexts(ctx context.Context, p *project.Project, dir *bundle.Dir, texts []string) ([]string, error) {
	c, charts := p.Cluster, download.Charts(p.Cluster)
	if len(charts) == 0 {
		return texts, nil
	}
	program, err := dir.UnpackHelm(download.Helm(c, runtime.GOARCH))
	if err != nil {
		return nil, err
	}
	defer program.Close()
	for _, chart := range charts {
		// With no mirrors, images keep the names under which a bundle holds them.
		text, err := helm.Values(topology.Of(c), chart, nil)
		if err == nil {
			text, err = program.Template(ctx, chart, text, c.Kubernetes.Version)
		}
		if err != nil {
			return nil, cluster.Problems{c.ProblemAt(fmt.Sprintf("Helm cannot render the chart %s: %v", chart.Name, err), "Correct its values.", chart.Archive.VersionKey...)}
		}
		texts = append(texts, text)
	}
	return texts, nil
}

// registryLogins gives the logins under registries, and otherwise those of `docker login`. It reads a password only when it is needed.
type registryLogins map[string]cluster.Registry

func (logins registryLogins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	host := strings.Replace(target.RegistryStr(), name.DefaultRegistry, "docker.io", 1)
	login, has := logins[host]
	if !has {
		return authn.DefaultKeychain.Resolve(target)
	}
	password := login.Password.Value
	if password == "" {
		text, err := login.Password.Read()
		if err != nil {
			return nil, fmt.Errorf("reading the password of %s: %w", host, err)
		}
		password = strings.TrimRight(strictyaml.Text([]byte(text)), "\n")
	}
	return &authn.Basic{Username: login.Username, Password: password}, nil
}
