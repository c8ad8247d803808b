// Package download lists what a cluster's nodes fetch, from where and with what digest.
package download

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/spec/profile"
)

// A File is one download. Its Digest is empty until it is pinned.
type File struct {
	cluster.Pin
	URL string `json:"url"`
	// Path is the HOST/PATH of the upstream URL, which is also the file's path in a mirror or bundle.
	Path        string `json:"path"`
	ChecksumURL string `json:"-"`
	VersionKey  []any  `json:"-"` // where cluster.yaml chooses its version
	// Binaries lists the binaries that a sysext image is built from.
	Binaries []File `json:"-"`

	// Repository and Chart are set for a chart in a Helm repository. Its URL is empty until it has been looked up there,
	// which also gives the digest that the repository has Published.
	Repository, Chart, Published string `json:"-"`
	// Query is what the repository's index has after the chart's URL. It may be a token, so neither a node nor the lock gets it.
	Query string `json:"-"`
	// source is the upstream URL of a user's chart.
	source string
}

// Upstream returns the file with its upstream URLs in place of the mirror's.
func (f File) Upstream() File {
	if f.source != "" {
		f.URL = f.source
	} else if mirror, mirrored := strings.CutSuffix(f.URL, "/"+f.Path); mirrored && strings.Contains(mirror, "://") {
		f.URL, f.ChecksumURL = "https://"+f.Path, strings.Replace(f.ChecksumURL, mirror+"/", "https://", 1)
	}
	return f
}

// OnMirror returns the HOST/PATH of a URL, and whether the URL is under mirrors.files.
func OnMirror(c *cluster.Cluster, url string) (string, bool) {
	path, ok := strings.CutPrefix(url, c.Mirrors.Files+"/")
	return path, ok && c.Mirrors.Files != ""
}

// Sources lists where to look for a publisher's https URL: under mirrors.files, if that is set, and then there.
func Sources(c *cluster.Cluster, url string) []string {
	if c.Mirrors.Files == "" {
		return []string{url}
	}
	return []string{c.Mirrors.Files + strings.TrimPrefix(url, "https:/"), url}
}

func Kubeadm(c *cluster.Cluster, arch string) File {
	return file(c, "kubeadm", c.Kubernetes.Version, arch, "kubernetes", "version")
}

// Binaries returns the binaries that a node downloads, or the one sysext image that contains them.
func Binaries(c *cluster.Cluster, node cluster.Node) []File {
	if node.Binaries == "preinstalled" {
		return nil
	}
	var files []File
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		files = append(files, file(c, name, c.Kubernetes.Version, node.Arch, "kubernetes", "version"))
	}
	files = append(files, file(c, "cni-plugins", c.Versions.CNIPlugins, node.Arch, "versions", "cniPlugins"))
	if !profile.OSes()[node.OS].HasContainerd {
		files = append(files,
			file(c, "containerd", c.Versions.Containerd, node.Arch, "versions", "containerd"),
			file(c, "runc", c.Versions.Runc, node.Arch, "versions", "runc"))
	}
	if node.Binaries != "sysext" {
		return files
	}
	// The image's version includes a hash of its contents, so that different contents get a different pin.
	contents := sha256.Sum256(fmt.Append(nil, files))
	image := file(c, "sysext", fmt.Sprintf("%s-%x", c.Kubernetes.Version, contents[:4]), node.Arch, "kubernetes", "binaries")
	image.Binaries = files
	return []File{image}
}

// BackupTools lists what a control plane needs to encrypt and upload its snapshots.
func BackupTools(c *cluster.Cluster, arch string) []File {
	return []File{
		file(c, "age", c.Versions.Age, arch, "versions", "age"),
		file(c, "rclone", c.Versions.Rclone, arch, "versions", "rclone"),
	}
}

// OSImage returns one of the files that the vendor of a node's OS publishes.
func OSImage(c *cluster.Cluster, node cluster.Node, artifact string) File {
	return file(c, artifact, c.OSVersion(node), node.Arch, "versions", node.OS)
}

// BootAssets lists what a node needs to network-boot and to install.
func BootAssets(c *cluster.Cluster, node cluster.Node) (files []File) {
	system := profile.OSes()[node.OS].Netboot
	for _, name := range []string{system.Kernel, system.Initramfs, system.Rootfs, system.Image} {
		if name != "" && c.NetworkBoots(node) && (name != system.Image || node.Disk != "") {
			files = append(files, OSImage(c, node, name))
		}
	}
	return files
}

// Installers lists, once each, the files from which the nodes' installer images are made.
func Installers(c *cluster.Cluster, nodes []cluster.Node) (files []File) {
	for _, node := range nodes {
		system := profile.OSes()[node.OS].Netboot
		names := []string{system.ISO}
		if system.ISO == "" {
			names = []string{system.Kernel, system.Initramfs, system.Image}
		}
		for _, name := range names {
			if name != "" && node.Disk != "" {
				files = append(files, OSImage(c, node, name))
			}
		}
	}
	return Distinct(files)
}

// SecureBoot lists, once each, the live ISOs that hold the signed boot loaders of the nodes that network-boot.
func SecureBoot(c *cluster.Cluster) (files []File) {
	for _, node := range c.Nodes {
		if iso := profile.OSes()[node.OS].Netboot.ISO; iso != "" && c.NetworkBoots(node) {
			files = append(files, OSImage(c, node, iso))
		}
	}
	return Distinct(files)
}

// Netboot lists each of the nodes' boot assets once.
func Netboot(c *cluster.Cluster) (files []File) {
	seen := map[string]bool{}
	for _, node := range c.Nodes {
		if kind := fmt.Sprint(node.OS, node.Arch, node.MAC == "", node.Disk == ""); !seen[kind] {
			seen[kind], files = true, append(files, BootAssets(c, node)...)
		}
	}
	return Distinct(files)
}

// CNI returns the CNI's manifest, and whether bootsmith installs a CNI.
func CNI(c *cluster.Cluster) (File, bool) {
	version, ok := map[string]string{"flannel": c.Versions.Flannel, "calico": c.Versions.Calico}[c.Network.CNI]
	if !ok {
		return File{}, false
	}
	return file(c, c.Network.CNI, version, "any", "versions", c.Network.CNI), true
}

// Manifest returns the download of a manifest that cluster.yaml gives by its URL.
func Manifest(c *cluster.Cluster, manifest cluster.Manifest) File {
	parsed, _ := url.Parse(manifest.URL) // Load has checked it
	f := File{Pin: cluster.Pin{Digest: "sha256:" + manifest.SHA256}, URL: manifest.URL, Path: parsed.Hostname() + parsed.Path}
	if path, mirrored := OnMirror(c, manifest.URL); mirrored {
		f.Path, _, _ = strings.Cut(path, "?")
	}
	return f
}

// OfNode lists a node's downloads, apart from the manifests that cluster.yaml gives by their URLs.
func OfNode(c *cluster.Cluster, node cluster.Node) []File {
	files := Binaries(c, node)
	if !node.Has(cluster.RoleControlPlane) {
		return files
	}
	files = append(files, addOns(c)...)
	if len(Charts(c)) > 0 {
		files = append(files, Helm(c, node.Arch))
	}
	if c.Backup.To != "" {
		files = append(files, BackupTools(c, node.Arch)...)
	}
	return files
}

func addOns(c *cluster.Cluster) (files []File) {
	if manifest, ok := CNI(c); ok {
		files = append(files, manifest)
	}
	for _, chart := range Charts(c) {
		files = append(files, chart.Archive)
	}
	return files
}

// All lists each of the cluster's downloads once.
func All(c *cluster.Cluster) []File {
	type kind struct {
		os, arch, binaries string
		isControlPlane     bool
	}
	files, seen := addOns(c), map[kind]bool{}
	for _, node := range c.Configured() {
		if k := (kind{node.OS, node.Arch, node.Binaries, node.Has(cluster.RoleControlPlane)}); !seen[k] {
			seen[k] = true
			files = append(files, OfNode(c, node)...)
		}
	}
	return Distinct(files)
}

// Distinct merges lists into one sorted list without duplicates.
func Distinct(lists ...[]File) []File {
	files := slices.Concat(lists...)
	slices.SortFunc(files, func(a, b File) int { return Compare(a.Pin, b.Pin) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Pin == b.Pin })
}

// Compare orders pins by artifact, version and architecture. It ignores their digests.
func Compare(a, b cluster.Pin) int {
	return cmp.Or(cmp.Compare(a.Artifact, b.Artifact), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Arch, b.Arch))
}

var machineNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// MachineName returns an architecture's name in `uname -m`.
func MachineName(arch string) string { return machineNames[arch] }

func file(c *cluster.Cluster, name, version, arch string, versionKey ...any) File {
	artifact := profile.Artifacts()[name]
	f := File{Pin: cluster.Pin{Artifact: name, Version: version, Arch: arch, Digest: artifact.Pins[version][arch]}, VersionKey: versionKey}
	if i := slices.IndexFunc(c.Lock.Downloads, func(p cluster.Pin) bool { return Compare(p, f.Pin) == 0 }); i >= 0 {
		f.Digest = c.Lock.Downloads[i].Digest
	}
	expand := func(pattern string) string {
		url := strings.ReplaceAll(strings.ReplaceAll(pattern, "{version}", version), "{arch}", arch)
		url = strings.ReplaceAll(url, "{machine}", machineNames[arch])
		if rest, ok := strings.CutPrefix(url, "https://"); ok && c.Mirrors.Files != "" {
			return c.Mirrors.Files + "/" + rest
		}
		return url
	}
	f.URL = expand(artifact.URL)
	f.Path = strings.TrimPrefix(f.URL, cmp.Or(c.Mirrors.Files, "https:/")+"/")
	f.ChecksumURL = expand(strings.ReplaceAll(artifact.ChecksumURL, "{url}", artifact.URL))
	return f
}

// Unpinned returns a problem for each version in cluster.yaml whose downloads have no pinned digest.
func Unpinned(c *cluster.Cluster) (problems cluster.Problems) {
	var keys [][]any
	missing := map[string][]string{}
	for _, f := range All(c) {
		if key := fmt.Sprint(f.VersionKey); !f.Pinned() {
			if missing[key] == nil {
				keys = append(keys, f.VersionKey)
			}
			missing[key] = append(missing[key], f.String())
		}
	}
	for _, key := range keys {
		problems = append(problems, c.ProblemAt("no digest is pinned for "+strings.Join(missing[fmt.Sprint(key)], ", "),
			"Run `bootsmith lock`, which needs the network or mirrors.files.", key...))
	}
	return problems
}

// PinStandIns pins, in memory, a made-up digest for each download that has none. It gives the configs of a trial render their real size.
func PinStandIns(c *cluster.Cluster) {
	for _, f := range slices.DeleteFunc(All(c), File.Pinned) {
		if f.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(f.String()))); f.Repository != "" {
			f.Location = f.Artifact + "-" + f.Version + ".tgz"
		}
		c.Lock.Downloads = append(slices.Clip(c.Lock.Downloads), f.Pin)
	}
}

func (f File) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (%s)", strings.TrimSpace(f.Artifact+" "+f.Version), f.Arch), " (any)")
}
