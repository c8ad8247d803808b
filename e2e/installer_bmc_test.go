package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

func TestInstallerBootsThroughTheBMCAndReinstallsAReplacedNode(t *testing.T) {
	t.Parallel()
	site := lab.NewSite(t)
	disk := lab.BlankDisk(t)
	bmc := site.NewBMC(t, 41, disk)
	w1 := lab.Node{Name: "w1", Host: 41, More: fmt.Sprintf("mac: %q, disk: /dev/vda, bmc: %s", site.MAC(41, 0), bmc.Entry)}
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Served: true, Nodes: append(controlPlanes(1), w1)})
	site.LeaseAddresses(t)
	server := c.Serve("--proxy-dhcp")
	c.PowerOn("cp1")
	install := func() (config string) {
		assert.Contains(t, c.Bootsmith("arm", "w1", "--boot"), "w1 is booting from the network")
		server.WaitFor(t, "msg=installed node=w1")
		bmc.Console().WaitFor(t, "BOOTED")
		config = string(c.Config("w1"))
		require.True(t, strings.Contains(read(t, disk), config), "the disk has the rendered config")
		return config
	}
	first := install()
	c.Machines["cp1"].WaitForLog(t, "done: cp1")

	// The machine is on, and its disk comes first in its boot order and boots.
	c.Bootsmith("replace", "w1")
	assert.NotEqual(t, first, install())
	assert.Equal(t, []string{"1: boot Pxe Once", "1: On", "1: ForceOff", "1: boot Pxe Once", "1: On"}, bmc.Changes())
	assert.NotContains(t, server.Output(), "not armed: trying its disk", "only one boot was from the network")
	open, _ := bmc.Sessions()
	assert.Zero(t, open)
}
