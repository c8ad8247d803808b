package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakebmc"
	. "example.com/bootsmith/internal/dev/testkit"
)

// These tests run in real time, as the BMC reads the images over loopback.

// An imageRack is a running cluster whose w1 has no mac, was replaced, and has its new image.
type imageRack struct {
	*rack
	images string
	// urls has that of each image that a machine has started from.
	urls chan string
}

func newImageRack(t *testing.T, quirks fakebmc.Quirks) *imageRack {
	t.Parallel()
	r := &imageRack{newRack(t, "127.0.0.1", quirks, "cp1", "w1"), t.TempDir(), make(chan string, 10)}
	r.replaceText("mac: '52:54:00:00:00:21', ", "")
	r.edit(strings.Replace(Read(t, r.file), "os: fcos", "os: flatcar", 1) + "mirrors: {files: " + serveBareKernel(t) + "}\n")
	r.ok("lock --installer")
	r.ok("render")
	r.fake.BootAll(outPath(r.file))
	r.ok("wait --timeout 30s")
	r.ok("replace w1 --force")
	r.export("w1")
	r.whenImageBoots(func() { r.provision("w1") })
	return r
}

// serveBareKernel returns the URL of a mirror at which every file is only the header of a UEFI program.
func serveBareKernel(t *testing.T) string {
	kernel := make([]byte, 512)
	copy(kernel, "MZ")
	kernel[0x3c] = 0x40
	copy(kernel[0x40:], "PE\x00\x00\x64\x86")
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(kernel) }))
	t.Cleanup(mirror.Close)
	return mirror.URL
}

func (r *imageRack) export(name string) { r.ok("export installer " + name + " --to " + r.images) }

func (r *imageRack) image(name string) string { return filepath.Join(r.images, name+".iso") }

func (r *imageRack) bootW1() string { return "arm w1 --boot --images " + r.images }

// whenImageBoots has the machine read a part of its image first.
func (r *imageRack) whenImageBoots(then func()) {
	r.install = func(_, url string) {
		const volumeDescriptor = 16 * 2048
		part, err := fakebmc.ReadImage(url, volumeDescriptor, 6)
		assert.NoError(r, err)
		assert.Equal(r, "\x01CD001", string(part))
		r.urls <- url
		then()
	}
}

// checkEjected also checks that the image's URL has ended, and was not printed.
func (r *imageRack) checkEjected(said string) {
	r.Helper()
	changes := r.bmc.Changes()
	require.NotEmpty(r, changes)
	assert.Equal(r, "w1: eject", changes[len(changes)-1])
	r.checkLoggedOut()
	require.Len(r, r.urls, 1)
	url := <-r.urls
	_, err := fakebmc.ReadImage(url, 0, 1)
	assert.Error(r, err)
	assert.NotContains(r, said, path.Base(path.Dir(url)))
}

func TestBootFromAnImageInstallsAndEjects(t *testing.T) {
	for name, quirks := range map[string]fakebmc.Quirks{
		"under the manager": {}, "under the system": {MediaUnderSystem: true},
		"by PATCH": {MediaByPatch: true}, "with its protocol": {NeedsProtocol: true},
		"UsbCd": {Manufacturer: "Supermicro", BootSources: []string{"None", "Cd", "UsbCd"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newImageRack(t, quirks)
			source := "Cd"
			if name == "UsbCd" {
				source = name
			}
			said := r.ok(r.bootW1())
			assert.Contains(t, said, "w1 is booting its image, which overwrites /dev/sda, also if")
			assert.Contains(t, said, "w1 has booted its new system, and its image is ejected")
			assert.Equal(t, []string{"w1: ForceOff", "w1: insert", "w1: boot " + source + " Once", "w1: On", "w1: eject"}, r.bmc.Changes())
			r.checkEjected(said)
			assert.NoDirExists(t, outPath(r.file, "serve"), "`serve` must not hand out the config too")
		})
	}
}

func TestBootFromAnImageHoldsNoLockAndOutlastsItsSession(t *testing.T) {
	r := newImageRack(t, fakebmc.Quirks{})
	r.whenImageBoots(func() {})
	done := make(chan result)
	go func() { done <- r.run(r.bootW1() + " --images-url http://127.0.0.1:0") }()
	url := <-r.urls
	r.urls <- url
	assert.Regexp(t, `^http://127.0.0.1:\d+/[A-Z2-7]{26}/w1.iso$`, url)
	token := path.Base(path.Dir(url))
	for _, other := range []string{strings.Replace(url, token, "A", 1), strings.Replace(url, "w1.iso", "cp1.iso", 1)} {
		_, err := fakebmc.ReadImage(other, 0, 1)
		assert.EqualError(t, err, "HTTP 404")
	}
	r.ok("render")
	r.ok("etcd defrag")

	// The node cannot join yet, but it no longer needs its image.
	r.bmc.EndSessions()
	r.fake.Machine("cp1").StopAPIServer()
	r.provision("w1")
	r.fake.Machine("w1").SetBootstrap("join", "waiting", "")
	result := <-done
	require.Zero(t, result.status, result.stderr)
	assert.Contains(t, result.stderr, "warning: the images go over plain http")
	r.checkEjected(result.stdout + result.stderr)
}

func TestInterruptedBootEjectsItsImage(t *testing.T) {
	r := newImageRack(t, fakebmc.Quirks{})
	ctx, interrupt := context.WithCancel(t.Context())
	r.whenBMCIsAsked(http.MethodPost, "InsertMedia", func(http.ResponseWriter) bool {
		interrupt()
		return false
	})
	assert.Contains(t, r.runUntil(ctx, r.bootW1()).stderr, "w1 may be left powered off.\nbootsmith: interrupted")
	assert.Equal(t, []string{"w1: ForceOff", "w1: insert", "w1: eject"}, r.bmc.Changes())

	// A real signal, while the machine installs.
	r.bmc.Intercept(nil)
	r.whenImageBoots(func() {})
	r.fake.Endpoint("api.invalid:6443")
	process := r.process(r.bootW1() + " --server api.invalid")
	output, err := process.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	var said string
	for lines := bufio.NewScanner(output); lines.Scan(); said += lines.Text() + "\n" {
		if strings.HasPrefix(lines.Text(), "Serving the images") {
			require.NoError(t, process.Process.Signal(os.Interrupt))
		}
	}
	assert.EqualError(t, process.Wait(), "exit status 1")
	assert.Contains(t, said, "w1 loses its image, so its install may be incomplete")
	r.checkEjected(said)
}

func TestInterruptedApplyLetsItsChildEject(t *testing.T) {
	r := newImageRack(t, fakebmc.Quirks{})
	r.fake.Endpoint("api.invalid:6443")
	pid := filepath.Join(t.TempDir(), "pid")
	ctx, interrupt := context.WithCancel(t.Context())
	// As with Ctrl-C, the child has a signal of its own before its parent's.
	r.whenImageBoots(func() {
		assert.NoError(t, exec.Command("sh", "-c", `kill -INT "$(cat "$0")"`, pid).Run())
	})
	r.whenBMCIsAsked(http.MethodGet, "/VirtualMedia/2", func(http.ResponseWriter) bool {
		if len(r.urls) > 0 {
			interrupt()
		}
		return false
	})
	child := fmt.Sprintf("echo $$ >%s; HTTPS_PROXY=%s NO_PROXY= no_proxy= exec bootsmith %s --server api.invalid -f %s",
		pid, r.fake.ProxyURL(), r.bootW1(), r.file)
	result := runIn(ctx, cli.Environment{Network: r.fake.Network()}, r.file, "apply", "w1", "--yes", "--provision", child)
	assert.Equal(t, 1, result.status)
	r.checkEjected(result.stderr)
}

func TestBootFromAnImageSaysWhyItFailed(t *testing.T) {
	r := newImageRack(t, fakebmc.Quirks{})
	r.whenImageBoots(func() {})
	r.checkEjected(r.fails(r.bootW1()+" --for 1s", "w1 has not booted its new system in 1s"))

	r.install = func(string, string) {}
	r.fails(r.bootW1()+" --for 1s", "the BMC of w1 has not read its image in 1s", "--images-url")

	r.bmc.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if !strings.HasSuffix(request.URL.Path, "InsertMedia") {
			return false
		}
		body, _ := io.ReadAll(request.Body)
		fakebmc.Fail(w, http.StatusBadRequest, "CouldNotEstablishConnection", "No connection with "+string(body))
		return true
	})
	r.fails(r.bootW1(), "failed to insert the image: HTTP 400: No connection with", "/(masked)/w1.iso", "--images-url")

	r.whenBMCIsAsked(http.MethodPost, "EjectMedia", func(w http.ResponseWriter) bool {
		fakebmc.Fail(w, http.StatusBadRequest, "GeneralError", "No.")
		return true
	})
	r.fails(r.bootW1()+" --for 1s", "failed to eject the image", "Eject it on the BMC's own console")

	// The image that was left in makes way.
	r.bmc.Intercept(nil)
	r.whenImageBoots(func() { r.fake.Machine("w1").PowerOn() })
	r.checkEjected(r.fails(r.bootW1(), "w1 has booted its old system, and not the installer"))
}

func TestBootRefusesAnImageThatIsNotTheNodesCurrentOne(t *testing.T) {
	r := newImageRack(t, fakebmc.Quirks{})
	const exportAgain = "Run `bootsmith export installer w1"
	good := Read(t, r.file)
	r.refuses(r.bootW1()+" --images-url "+r.url, "cannot serve the images")
	r.refuses("arm --all --boot --images "+r.images, "there is no "+r.image("cp1"))
	r.export("cp1")
	r.refuses("arm --all --boot --images "+r.images, "cp1 is the only etcd member")

	r.edit(strings.ReplaceAll(good, "/dev/sda", "/dev/sdb"))
	r.refuses(r.bootW1(), "the mac or the disk of w1 has changed", exportAgain)
	r.edit(good + "files: [{path: /etc/motd, content: hello}]\n")
	r.ok("render")
	r.refuses(r.bootW1(), "does not hold the current config of w1", exportAgain)

	r.export("cp1")
	require.NoError(t, os.Rename(r.image("cp1"), r.image("w1")))
	r.refuses(r.bootW1(), "installs cp1, and not w1")
	other := &site{t, renderedCluster(t, good), r.fake}
	other.fails(r.bootW1(), "installs a node of another cluster")
	rewrite(t, r.image("w1"), "not an image")
	r.refuses(r.bootW1(), r.image("w1"), exportAgain)

	for _, flags := range []string{
		"--images .", "--boot --images=", "--boot --images . --reinstall",
		"--boot --images-url https://127.0.0.1:1", "--boot --images . --images-url 127.0.0.1",
	} {
		assert.Equal(t, 2, r.run("arm w1 "+flags).status, flags)
	}
}

func TestBootFromAnImageNeedsAVirtualDrive(t *testing.T) {
	r := newImageRack(t, fakebmc.Quirks{NoMedia: true})
	r.refuses(r.bootW1(), "the BMC of w1 has no virtual CD drive", "licence")
}
