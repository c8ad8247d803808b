package cli_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/deliver/export"
	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/internal/dev/fakeimage"
	. "example.com/bootsmith/internal/dev/testkit"
)

const (
	installedNodes = `nodes:
  - {name: cp1, roles: [control-plane], address: 10.0.0.11, disk: /dev/nvme0n1}
  - {name: w1, address: 10.0.0.21, disk: /dev/vda, mac: "52:54:00:00:00:21"}
  - {name: flat, address: 10.0.0.22, disk: /dev/vdb, os: flatcar}
`
	// This version of Fedora CoreOS has no built-in digests.
	vendorVersion = "versions: {fcos: 44.20260801.3.0}\n"

	liveISO          = "/builds.coreos.fedoraproject.org/prod/streams/stable/builds/44.20260801.3.0/x86_64/fedora-coreos-44.20260801.3.0-live-iso.x86_64.iso"
	flatcarRelease   = "/stable.release.flatcar-linux.net/amd64-usr/4593.2.5/flatcar_production_"
	flatcarKernel    = flatcarRelease + "pxe.vmlinuz"
	flatcarInitramfs = flatcarRelease + "pxe_image.cpio.gz"
	flatcarDisk      = flatcarRelease + "image.bin.bz2"
)

// vendorFiles returns stand-ins for what installer images are made from, by their paths on a mirror.
func vendorFiles(t testing.TB) map[string]string {
	return map[string]string{
		liveISO:          string(fakeimage.ISO(t, fakeimage.CoreOSFiles())),
		flatcarKernel:    string(fakeimage.Kernel("amd64", 5000)),
		flatcarInitramfs: string(fakeimage.Noise(6001)),
		flatcarDisk:      string(fakeimage.Noise(7001)),
	}
}

// An installerSite is a cluster.yaml whose mirror has the vendors' files, and a directory for its images.
type installerSite struct {
	*site
	dir string

	mutex  sync.Mutex
	vendor map[string]string
}

// newInstallerSite pins nothing, and renders nothing.
func newInstallerSite(t *testing.T, nodes string) *installerSite {
	s := &installerSite{dir: t.TempDir(), vendor: vendorFiles(t)}
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if s.vendor[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(s.vendor[r.URL.Path]))
	}))
	t.Cleanup(mirror.Close)
	s.site = siteWithoutMachines(t, Write(t, Header+vendorVersion+"mirrors: {files: "+mirror.URL+"}\n"+nodes))
	return s
}

func siteWithoutMachines(t *testing.T, file string) *site { return &site{t, file, fakecluster.New(t)} }

func renderedInstallerSite(t *testing.T, nodes string) *installerSite {
	s := newInstallerSite(t, nodes)
	s.ok("lock --installer")
	s.ok("render")
	return s
}

func (s *installerSite) publish(path, content string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.vendor[path] = content
}

func (s *installerSite) export(more string) string {
	return "export installer --to " + s.dir + " " + more
}

func (s *installerSite) image(node string) string { return filepath.Join(s.dir, node+".iso") }

func (s *installerSite) images() string { return namesIn(s.T, s.dir) }

func (s *installerSite) inBundle(path string) string { return beside(s.file, "bundle", "files", path) }

func namesIn(t *testing.T, dir string) string {
	return strings.Join(slices.Sorted(maps.Keys(dirContent(t, dir)))[1:], " ")
}

// liveSystem returns what the Ignition config in an image gives its live system.
func (s *installerSite) liveSystem(node string) Machine {
	var packed []byte
	if node == "flat" {
		packed = fakeimage.ReadFAT(s, s.image(node), "INITRD")[len(s.vendor[flatcarInitramfs]):]
	} else {
		packed = fakeimage.ReadISO(s, s.image(node), fakeimage.IgnitionFile)
	}
	members := fakeimage.Initramfs(s, packed)
	return Decode(s, []byte(members[len(members)-1].Content))
}

func (s *installerSite) installedConfig(node string) string {
	return s.liveSystem(node).Files["/etc/bootsmith/node.ign"].Content
}

func (s *installerSite) renderedConfig(node string) string {
	return Read(s, outPath(s.file, "nodes", node+".ign"))
}

// appended follows an image's label, as medium.sh does.
func (s *installerSite) appended(node string) (mediumID, diskImage, bundle string) {
	image := Read(s, s.image(node))
	var diskOffset, diskSize, bundleOffset, bundleSize int
	var digest string
	_, err := fmt.Sscanf(image[12*2048:], "bootsmith-installer %s %d %d %d %d %s\n", &mediumID, &diskOffset, &diskSize, &bundleOffset, &bundleSize, &digest)
	require.NoError(s, err)
	bundle = image[bundleOffset:][:bundleSize]
	assert.Equal(s, sum(bundle), digest)
	assert.Zero(s, len(image)%2048, "a CD has whole sectors")
	return mediumID, image[diskOffset:][:diskSize], bundle
}

func TestInstallerImagesHoldTheirNodes(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes+"netboot: {kernelArgs: [console=ttyS0]}\n")
	s.dir = filepath.Join(s.dir, "new", "images")
	said := s.ok(s.export(""))
	assert.Contains(t, said, "Wrote "+s.image("cp1")+", which erases /dev/nvme0n1 of any machine that boots it.")
	assert.Contains(t, said, "which erases /dev/vda of the machine that boots it, if that has the MAC address 52:54:00:00:00:21.")
	require.Equal(t, ".gitignore cp1.iso flat.iso w1.iso", s.images())
	for name, description := range dirContent(t, s.dir) {
		mode, _, _ := strings.Cut(description, " ")
		assert.Contains(t, []string{"drwx------", "-rw-------"}, mode, name)
	}

	for node, settings := range map[string][]string{
		"cp1":  {`DISK="/dev/nvme0n1"`, `MACS=""`, `INSTALLER="coreos-installer"`},
		"w1":   {`DISK="/dev/vda"`, `MACS="52:54:00:00:00:21"`},
		"flat": {`DISK="/dev/vdb"`, `INSTALLER="flatcar-install"`, `IMAGE_SHA256="` + sum(s.vendor[flatcarDisk]) + `"`},
	} {
		id, diskImage, bundle := s.appended(node)
		live := s.liveSystem(node)
		assert.Equal(t, File{Mode: 0o600, Content: s.renderedConfig(node)}, live.Files["/etc/bootsmith/node.ign"])
		assert.Subset(t, strings.Split(live.Files["/etc/bootsmith/disk.env"].Content, "\n"),
			append(settings, `MEDIUM_ID="`+id+`"`, `REINSTALL="false"`, `GENERATION="1"`, `CONFIG_URL=""`))
		assert.Contains(t, live.Files, "/etc/bootsmith/medium.sh")
		assert.Equal(t, node == "flat", diskImage == s.vendor[flatcarDisk])
		assert.Empty(t, bundle)
	}
	for _, name := range []string{fakeimage.GRUBFile, fakeimage.ISOLinuxFile} {
		assert.Contains(t, string(fakeimage.ReadISO(t, s.image("w1"), name)), fakeimage.DefaultArgs+" console=ttyS0\n#")
	}
	program := strings.ReplaceAll(string(fakeimage.ReadFAT(t, s.image("flat"), "EFI/BOOT/BOOTX64.EFI")), "\x00", "")
	assert.Contains(t, program, `initrd=\initrd flatcar.first_boot=1 console=ttyS0`)
}

func TestInstallerImageDiffersFromTheVendorsOnlyInItsConfigAndLabel(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	s.ok(s.export("w1"))
	image := []byte(Read(t, s.image("w1")))
	clear(image[12*2048:][:2048])
	area := string(fakeimage.ReadISO(t, s.image("w1"), fakeimage.IgnitionFile))
	clear(image[strings.Index(string(image), area):][:len(area)])
	assert.Equal(t, sum(s.vendor[liveISO]), sum(string(image)))
	assert.Equal(t, sum(s.vendor[liveISO]), sum(Read(t, s.inBundle(liveISO))))
}

func TestLockInstallerPinsAndKeepsTheVendorsFiles(t *testing.T) {
	s := newInstallerSite(t, installedNodes)
	s.ok("lock")
	s.ok("render")
	s.fails(s.export(""), "no digest is pinned for fcos-live-iso", "bootsmith lock --installer")
	assert.Empty(t, s.images())

	s.ok("lock --installer")
	for path, content := range s.vendor {
		assert.Contains(t, Read(t, beside(s.file, "cluster.lock")), sum(content), path)
		assert.Equal(t, sum(content), sum(Read(t, s.inBundle(path))), path)
	}

	// A colleague has the pins, and prepares to go offline.
	require.NoError(t, os.RemoveAll(beside(s.file, "bundle")))
	assert.Contains(t, s.ok("lock --installer"), "pinned already")
	for path := range s.vendor {
		s.publish(path, "")
	}
	s.ok("render")
	s.ok(s.export(""))
	assert.Equal(t, "cp1.iso flat.iso w1.iso", s.images())
}

func TestExportInstallerDownloadsOnlyWhatItsNodesNeed(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	elsewhere := t.TempDir()
	assert.Contains(t, s.ok(s.export("w1 --bundle-dir "+elsewhere)), "Downloading")
	assert.FileExists(t, filepath.Join(elsewhere, "files", liveISO))
	assert.NoFileExists(t, filepath.Join(elsewhere, "files", flatcarKernel))
	assert.NotContains(t, s.ok(s.export("cp1 --bundle-dir "+elsewhere)), "Downloading")
}

func TestExportInstallerKeepsNothingMadeFromADamagedFile(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	s.ok(s.export("w1"))
	before := dirContent(t, s.dir)
	for path, content := range s.vendor {
		for _, damaged := range []string{content[:len(content)-1] + "?", content[:len(content)/2], ""} {
			rewrite(t, s.inBundle(path), damaged)
			s.fails(s.export(""), s.inBundle(path)+" is damaged", "Delete it")
			assert.True(t, maps.Equal(before, dirContent(t, s.dir)), s.images())
		}
		require.NoError(t, os.Remove(s.inBundle(path)))
	}
	s.ok(s.export(""))
}

func TestExportInstallerRefusesAPinnedFileThatItCannotUse(t *testing.T) {
	good := vendorFiles(t)[liveISO]
	exported := renderedInstallerSite(t, installedNodes)
	exported.ok(exported.export("w1"))
	for _, c := range []struct{ path, content, want string }{
		{liveISO, good[:100_000], "it ends after 100000 of its"},
		{liveISO, string(fakeimage.ISO(t, map[string]string{"casper/vmlinuz": "kernel"})), "is not a live ISO of Fedora CoreOS"},
		{liveISO, Read(t, exported.image("w1")), "customized already"},
		{flatcarKernel, string(fakeimage.Kernel("arm64", 5000)), "not a kernel that UEFI firmware for amd64 can start"},
	} {
		s := newInstallerSite(t, installedNodes)
		s.publish(c.path, c.content)
		s.ok("lock --installer")
		s.ok("render")
		s.fails(s.export(""), s.inBundle(c.path), c.want)
		assert.Empty(t, s.images())
	}
}

func TestExportInstallerWritesNoImageIfOneConfigIsTooLarge(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes+strings.Replace(IncompressibleFile(300_000), "path:", "nodes: [w1, flat], path:", 1))
	s.fails(s.export(""), "cannot make the image of w1", "has room for 262144")
	assert.Empty(t, s.images())
	s.ok(s.export("flat"))
	assert.Equal(t, sum(s.renderedConfig("flat")), sum(s.installedConfig("flat")))
}

func TestInterruptedExportInstallerLeavesOnlyWholeImages(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stderr strings.Builder
	env := cli.Environment{Stderr: &stderr, Stdout: onWrite(cancel), DialPublishers: onlyLoopback}
	assert.Equal(t, 1, cli.Run(ctx, env, strings.Fields(s.export("-f "+s.file))))
	assert.Contains(t, stderr.String(), "interrupted")
	assert.Equal(t, "cp1.iso", s.images())
	assert.Equal(t, s.renderedConfig("cp1"), s.installedConfig("cp1"))
}

// onWrite is an output that calls a function in place of printing.
type onWrite func()

func (call onWrite) Write(text []byte) (int, error) {
	call()
	return len(text), nil
}

func TestExportInstallerDeletesLeftoversOfAKilledExport(t *testing.T) {
	s, namesake := renderedInstallerSite(t, installedNodes), renderedInstallerSite(t, installedNodes)
	s.ok(s.export("w1"))
	namesake.ok(namesake.export("w1"))
	require.NoError(t, os.Rename(s.image("w1"), filepath.Join(s.dir, ".w1.iso.staged")))
	putFile(t, s.dir, ".flat.iso.staged", "keys, and no label yet")
	putFile(t, s.dir, ".stranger.iso.staged", "not ours")
	putFile(t, s.dir, ".cp1.iso.staged", Read(t, namesake.image("w1")))
	assert.Contains(t, s.ok(s.export("w1")), ".flat.iso.staged: an interrupted export left it")
	assert.Equal(t, ".cp1.iso.staged .stranger.iso.staged w1.iso", s.images())
	s.fails(s.export("cp1"), ".cp1.iso.staged is in the way")
}

func TestExportInstallerAfterReplaceAndRemove(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	s.ok(s.export(""))
	s.fake.BootAll(outPath(s.file))
	s.ok("wait --timeout 30s")
	oldID, _, _ := s.appended("w1")

	assert.Contains(t, s.ok("replace w1 --force"), "export installer")
	s.fails(s.export("w9"), `no node "w9"`)
	require.FileExists(t, s.image("w1"), "a mistyped name deletes nothing")
	assert.Contains(t, s.ok(s.export("flat")), "Deleted "+s.image("w1")+": config 1 of w1 is retired")
	s.ok(s.export("w1"))
	assert.Equal(t, s.renderedConfig("w1"), s.installedConfig("w1"))
	assert.Contains(t, s.liveSystem("w1").Files["/etc/bootsmith/disk.env"].Content, `GENERATION="2"`)
	newID, _, _ := s.appended("w1")
	assert.NotEqual(t, oldID, newID, "the old stick must not pass for the new one")

	s.ok("remove flat")
	assert.Contains(t, s.run(s.export("")).stdout, "Deleted "+s.image("flat")+": config 1 of flat is retired")
	assert.Equal(t, "cp1.iso w1.iso", s.images())
}

func TestExportInstallerFollowsAnEditAndItsUndo(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	s.ok(s.export(""))
	original, first := Read(t, s.file), Read(t, s.image("w1"))
	s.edit(original + "files: [{path: /etc/motd, content: hello}]\n")
	s.fails(s.export(""), "out of date", "bootsmith render")

	s.edit(strings.NewReplacer("/dev/vda", "/dev/vdc", "  - {name: flat", "# ").Replace(original))
	s.ok("render")
	assert.Contains(t, s.ok(s.export("")), "Deleted "+s.image("flat")+": flat is no longer listed")
	installer, err := export.ReadInstaller(s.image("w1"))
	require.NoError(t, err)
	assert.Equal(t, "/dev/vdc", installer.Disk)

	s.edit(original)
	s.ok("render")
	s.ok(s.export(""))
	assert.Equal(t, sum(first), sum(Read(t, s.image("w1"))))
}

func TestExportInstallerRefusesAStaleCheckout(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	oldState, oldCheckout := setAside(t, s.file, "state"), setAside(t, s.file, "out", "cluster.lock")
	retireInState(t, s.file, "w1")
	s.ok("render")
	s.ok(s.export(""))
	before := dirContent(t, s.dir)

	oldState()
	s.refuses(s.export(""), "the state is older than")
	oldCheckout()
	s.fails(s.export(""), "holds config 2 of w1, which is newer than this state")
	assert.True(t, maps.Equal(before, dirContent(t, s.dir)))
}

func TestExportInstallerTouchesNoOtherFile(t *testing.T) {
	s, namesake := renderedInstallerSite(t, installedNodes), renderedInstallerSite(t, installedNodes)
	namesake.ok("export installer w1 --to " + s.dir)
	putFile(t, s.dir, "cp1.iso", s.vendor[liveISO])
	require.NoError(t, os.Symlink("w1.iso", s.image("flat")))
	retireInState(t, s.file, "w1")
	s.ok("render")
	before := dirContent(t, s.dir)
	s.fails(s.export("w1"), "w1.iso is an installer image of another cluster")
	s.fails(s.export("cp1"), "cp1.iso exists, and nothing in it shows that it is an installer image of this cluster")
	s.fails(s.export("flat"), "flat.iso exists")
	assert.True(t, maps.Equal(before, dirContent(t, s.dir)))
}

// A machine that has its seed disk attached would otherwise find an installer in that drive.
func TestSeedDisksAndInstallersDoNotOverwriteEachOther(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	s.ok(s.export("w1"))
	s.ok("export iso cp1 --to " + s.dir)
	before := dirContent(t, s.dir)
	s.fails(s.export(""), "cp1.iso is a seed disk, and not an installer image")
	s.fails("export iso --to "+s.dir, "w1.iso is an installer image, and not a seed disk")
	assert.True(t, maps.Equal(before, dirContent(t, s.dir)))
}

func TestExportInstallerNeedsADirectory(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes)
	putFile(t, s.dir, "stick", "data")
	s.fails("export installer w1 --to "+filepath.Join(s.dir, "stick"), "stick is not a directory", "dd")
	assert.Equal(t, "data", Read(t, filepath.Join(s.dir, "stick")))
	assert.Equal(t, 2, s.run("export installer w1").status)
}

func TestExportInstallerNamesWhatItCannotInstall(t *testing.T) {
	s := renderedInstallerSite(t, installedNodes+"  - {name: bare}\n  - {name: deb, os: debian}\npools: [{name: general}]\n")
	reasons := map[string]string{
		"bare": ":12:5: %sbare has no disk to install on", "deb": ":13:5: %sdeb runs debian", "general": ":14:1: %sthe pool general",
	}
	for name, reason := range reasons {
		s.fails(s.export("w1 "+name), fmt.Sprintf(reason, ""))
		assert.Empty(t, s.images())
	}
	said := s.ok(s.export(""))
	for _, reason := range reasons {
		assert.Contains(t, said, fmt.Sprintf(reason, "warning: "))
	}
	assert.Equal(t, "cp1.iso flat.iso w1.iso", s.images())

	for want, text := range map[string]string{
		"cp1 has no disk":             Pair,
		"bootsmith export iso":        strings.Replace(Pair, "fcos", "ubuntu", 1),
		":4:11: on openstack, machin": strings.Replace(Pair, "metal", "openstack", 1),
	} {
		dir := filepath.Join(t.TempDir(), "images")
		siteWithoutMachines(t, renderedCluster(t, text)).fails("export installer --to "+dir, want)
		assert.NoDirExists(t, dir)
	}
}
