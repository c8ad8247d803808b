package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// Nobody can log in to these machines, so they say on the console what a test would look up.
const factsUnit = `
units:
  - name: facts.service
    nodes: [w1]
    content: |
      [Service]
      ExecStart=sh -c 'until ip -br address | grep -q "^vlan7.*192.0.2.41/24"; do sleep 1; done; \
        echo "FACTS $$(uname -n) $$(ip -br -4 address show bond0 | tr -s " ") mtu=$$(cat /sys/class/net/vlan7/mtu) members=$$(wc -w </sys/class/net/bond0/bonding/slaves) \
      usr=$$(touch /usr/x 2>/dev/null || echo read-only) extras=$$(ls /usr/bin/python* /usr/sbin/sshd 2>/dev/null) END"'
      StandardOutput=journal+console
      [Install]
      WantedBy=multi-user.target
`

// virtualWorker has a static address on a bond of its two cards, and a VLAN.
func virtualWorker(s *lab.Site, more string) lab.Node {
	return lab.Node{Name: "w1", Host: 41, More: fmt.Sprintf(`mac: %q, %s interfaces: [{bond: {macs: [%[1]q, %[3]q]}, addresses: [%s/24], gateways: [%s], dns: [%[5]s],
      vlans: [{id: 7, addresses: [192.0.2.41/24], mtu: 1400}]}]`, s.MAC(41, 0), more, s.MAC(41, 1), s.Address(41), s.Address(1))}
}

func checkFacts(t *testing.T, c *lab.Cluster, console *lab.Process) {
	t.Helper()
	console.WaitFor(t, " END")
	assert.Regexp(t, `FACTS w1 bond0 UP `+c.Address(41)+`/24 +mtu=1400 members=2 +usr=read-only extras= END`, console.Output())
}

func TestUEFIMachineJoinsWithTheServerAsItsOnlySource(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Served: true, Nodes: append(controlPlanes(1), virtualWorker(site, "binaries: sysext,")), More: factsUnit})
	gathered := len(c.Mirror.Requests())
	site.LeaseAddresses(t)
	server := c.Serve("--proxy-dhcp")
	c.PowerOn("cp1")
	c.Machines["cp1"].WaitForLog(t, "done: cp1")

	console := site.Boot(t, lab.VM{UEFI: true, Host: 41})
	server.WaitFor(t, `msg="loading iPXE" node=w1`)
	console.WaitFor(t, "w1 waits until it is armed")
	c.Bootsmith("arm", "w1")
	server.WaitFor(t, `msg="fetched its config" node=w1`)
	checkFacts(t, c, console)
	console.WaitFor(t, "done: w1 is in the cluster")
	c.Bootsmith("wait", "--timeout", "10m")
	assert.Equal(t, c.Address(41), get(t, c, "", "node/w1", "{.status.addresses[0].address}"))
	assert.Contains(t, console.Output(), "/files/bootsmith.internal/sysext/")
	assert.NotContains(t, console.Output(), "dl.k8s.io")
	startPod(t, c, "one", "cp1")
	waitToReach(t, c, "one", "one")
	assert.Len(t, c.Mirror.Requests(), gathered, "no node asked anyone else")
	assert.NoError(t, server.Stop())
}

func TestBIOSMachineRunsFromRAMThenInstallsOnce(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Served: true, Nodes: append(controlPlanes(1), virtualWorker(site, "")), More: factsUnit})
	site.LeaseAddresses(t)
	server := c.Serve("--proxy-dhcp")
	vm := lab.VM{Host: 41, Disk: lab.BlankDisk(t)}
	disk := func() string { return read(t, vm.Disk) }

	t.Run("an unknown machine gets nothing", func(t *testing.T) {
		site.Boot(t, lab.VM{Host: 42}).WaitFor(t, "Nothing to boot")
		assert.NotContains(t, server.Output(), "node=")
	})
	t.Run("with no disk named, it runs from RAM and wipes nothing", func(t *testing.T) {
		c.Bootsmith("arm", "w1")
		checkFacts(t, c, site.Boot(t, vm))
		assert.Empty(t, strings.Trim(disk(), "\x00"))
	})

	c.Nodes[1] = virtualWorker(site, "disk: /dev/vda,")
	c.WriteSpec()
	c.Bootsmith("render")
	console := site.Boot(t, vm)
	console.WaitFor(t, "w1 waits until it is armed")
	c.Bootsmith("arm", "w1")
	server.WaitFor(t, "msg=installed node=w1")
	console.WaitFor(t, "BOOTED")
	installed := disk()
	require.True(t, strings.Contains(installed, string(c.Config("w1"))), "the disk has the rendered config")

	// Armed by mistake, and then a power cut of the whole rack.
	c.Bootsmith("arm", "w1")
	require.NoError(t, server.Stop())
	require.NoError(t, console.Stop())
	server, console = c.Serve("--proxy-dhcp"), site.Boot(t, vm)
	server.WaitFor(t, "so it was left alone")
	console.WaitFor(t, "BOOTED")
	assert.True(t, installed == disk(), "the disk is as it was")
	assert.NotContains(t, server.Output(), "fetched its config")
}

func TestExportedTreeBootsThroughDnsmasq(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Served: true, Nodes: append(controlPlanes(1), virtualWorker(site, "disk: /dev/vda,"))})
	tree := t.TempDir()
	c.Bootsmith("export", "ipxe", "--to", tree, "--url", site.ServeFolder(t, tree))
	site.LeaseAddresses(t, "--conf-file="+tree+"/dnsmasq.conf", "--tftp-root=/usr/lib/ipxe")
	vm := lab.VM{Host: 41, Disk: lab.BlankDisk(t)}

	// The network is first in its boot order, so it comes back to the installer.
	console := site.Boot(t, vm)
	console.WaitFor(t, "installed: /dev/vda")
	console.WaitFor(t, "leaving /dev/vda alone, as it holds this node already")
	console.WaitFor(t, "put the disk before the network")
	data, err := os.ReadFile(vm.Disk)
	require.NoError(t, err)
	assert.True(t, strings.Contains(string(data), string(c.Config("w1"))), "the disk has the rendered config")
}
