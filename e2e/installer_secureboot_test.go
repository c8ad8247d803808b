package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// bootGaveUp matches what the firmware, shim and GRUB say when they refuse or miss a file.
const bootGaveUp = `BdsDxe: failed to|UiApp|PXE-E\d|Security Violation|start_image\(\) returned|bad shim|grub( rescue)?> |Kernel panic`

func waitForBoot(t *testing.T, console *lab.Process, text string) {
	t.Helper()
	lab.Eventually(t, 5*time.Minute, text, func() error {
		output := console.Output()
		require.NotRegexp(t, bootGaveUp, output)
		if !strings.Contains(output, text) {
			return errors.New("the console has not said so")
		}
		return nil
	})
}

func TestInstallerBootsFromTheServerWithSecureBoot(t *testing.T) {
	t.Parallel()
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Served: true, Nodes: append(controlPlanes(1), virtualWorker(site, "disk: /dev/vda,"))})
	c.PublishLiveISO()
	c.Bootsmith("bundle", "--secure-boot")
	gathered := len(c.Mirror.Requests())
	site.LeaseAddresses(t)
	server := c.Serve("--secure-boot", "--proxy-dhcp")

	vm := lab.VM{UEFI: true, SecureBoot: true, Host: 41, Disk: lab.BlankDisk(t)}
	console := site.Boot(t, vm)
	waitForBoot(t, console, "w1 waits until it is armed")
	assert.Contains(t, server.Output(), `msg="loading shim" node=w1`)
	assert.NotContains(t, server.Output(), "loading its system")

	c.Bootsmith("arm", "w1")
	waitForBoot(t, console, "Secure boot enabled")
	console.WaitFor(t, "installed: /dev/vda")
	server.WaitFor(t, "msg=installed node=w1")
	assert.True(t, strings.Contains(read(t, vm.Disk), string(c.Config("w1"))), "the disk has the rendered config")
	assert.Len(t, c.Mirror.Requests(), gathered, "the bundle had all that the server needs")
}
