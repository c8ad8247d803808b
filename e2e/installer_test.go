package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// installedWorker has a static address. No site here has a DHCP server.
func installedWorker(s *lab.Site, host int, system, disk string) lab.Node {
	return lab.Node{Name: fmt.Sprint("w", host), Host: host, OS: system, More: fmt.Sprintf(
		"mac: %q, disk: %s, interfaces: [{mac: %[1]q, addresses: [%[3]s/24], gateways: [%s], dns: [%[4]s]}]", s.MAC(host, 0), disk, s.Address(host), s.Address(1))}
}

func clusterWithInstallers(t *testing.T, site *lab.Site, workers ...lab.Node) *lab.Cluster {
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Nodes: append(controlPlanes(1), workers...), More: "netboot: {kernelArgs: [console=ttyS0, quiet]}\n"})
	c.PublishLiveISO()
	c.PublishFlatcar()
	c.Bootsmith("lock", "--installer")
	c.Bootsmith("render")
	return c
}

func exportImage(t *testing.T, c *lab.Cluster, name string, flags ...string) string {
	dir := t.TempDir()
	c.Bootsmith(append([]string{"export", "installer", name, "--to", dir}, flags...)...)
	return filepath.Join(dir, name+".iso")
}

const listPinnedImages = `
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeName: %[1]s
  restartPolicy: Never
  volumes: [{name: host, hostPath: {path: /}}]
  containers:
    - name: main
      image: %s
      volumeMounts: [{name: host, mountPath: /host}]
      command: [busybox, chroot, /host, ctr, -n, k8s.io, images, ls, -q, 'labels."io.cri-containerd.pinned"==pinned']
`

// pinnedImages asks a virtual machine's containerd, through a pod.
func pinnedImages(t *testing.T, c *lab.Cluster, node string) string {
	_, err := c.KubectlWithInput(fmt.Sprintf(listPinnedImages, node, lab.ToolboxImage), "create", "-f", "-")
	require.NoError(t, err)
	kubectl(t, c, "wait", "--for=jsonpath={.status.containerStatuses[0].state.terminated}", "--timeout=5m", "--request-timeout=0", "pod/"+node)
	return kubectl(t, c, "logs", node)
}

func TestInstallerImagesMakeReadyWorkers(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name, system            string
		vm                      lab.VM
		isStick, carriesABundle bool
	}{
		{"Fedora CoreOS from a stick with Secure Boot and a bundle", "fcos", lab.VM{Host: 41, UEFI: true, SecureBoot: true}, true, true},
		{"Flatcar from a CD with a bundle", "flatcar", lab.VM{Host: 42, UEFI: true}, false, true},
		{"Flatcar from a stick", "flatcar", lab.VM{Host: 43, UEFI: true}, true, false},
		{"Fedora CoreOS from a CD with Secure Boot", "fcos", lab.VM{Host: 44, UEFI: true, SecureBoot: true}, false, false},
		{"Fedora CoreOS from a stick under BIOS", "fcos", lab.VM{Host: 45, FromBootMenu: true}, true, false},
		{"Fedora CoreOS from a CD under BIOS", "fcos", lab.VM{Host: 46}, false, false},
	}
	site := lab.NewSite(t)
	var workers []lab.Node
	for _, test := range cases {
		workers = append(workers, installedWorker(site, test.vm.Host, test.system, "/dev/vda"))
	}
	c := clusterWithInstallers(t, site, workers...)
	c.Bootsmith("bundle", "--installer", "--image", lab.ToolboxImage)
	c.Bootsmith("render")
	c.AddMachine(c.Nodes[0]).PowerOn()

	for i, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			name, vm := workers[i].Name, test.vm
			image := exportImage(t, c, name, fmt.Sprint("--bundle=", test.carriesABundle))
			if vm.Disk = lab.SystemDisk(t); test.isStick {
				vm.Stick = image
			} else {
				vm.CD = image
			}
			exported := lab.Run(t, "cksum", image)
			// Exports take the state's lock, so only the machines run side by side.
			t.Parallel()

			console := site.Boot(t, vm)
			console.WaitFor(t, "erasing /dev/vda in 30 seconds")
			assert.Equal(t, vm.SecureBoot, strings.Contains(console.Output(), "Secure boot enabled"))
			console.WaitFor(t, "installed: /dev/vda")
			if vm.FromBootMenu {
				console.WaitFor(t, "reboot: Restarting system")
				require.NoError(t, console.Stop())
				vm.FromBootMenu = false
				console = site.Boot(t, vm)
			}
			console.WaitFor(t, "Booted from the disk")
			console.WaitFor(t, "done: "+name+" is in the cluster")
			kubectl(t, c, "wait", "--for=create", "--timeout=3m", "--request-timeout=0", "node/"+name)
			kubectl(t, c, "wait", "--for=condition=Ready", "--timeout=8m", "--request-timeout=0", "node/"+name)
			assert.Equal(t, c.Address(vm.Host), get(t, c, "", "node/"+name, "{.status.addresses[0].address}"))
			assert.Equal(t, exported, lab.Run(t, "cksum", image), "the medium is as it was")
			if test.carriesABundle {
				assert.Contains(t, pinnedImages(t, c, name), "registry.k8s.io/coredns/coredns:")
			}
			asked := strings.Contains(strings.Join(c.Mirror.Requests(), "\n"), c.Address(vm.Host)+" ")
			assert.Equal(t, !test.carriesABundle, asked, "it has asked the mirror")
		})
	}
}

func TestInstallerImageErasesNothingElse(t *testing.T) {
	t.Parallel()
	site := lab.NewSite(t)
	c := clusterWithInstallers(t, site, installedWorker(site, 41, "fcos", "/dev/vda"), installedWorker(site, 42, "flatcar", "/dev/sda"))
	image := exportImage(t, c, "w41")
	// Only an installer writes to the partition table and the config's partition.
	installed := func(disk string) string {
		return lab.Run(t, "sh", "-c", `{ head -c 1M "$0"; dd if="$0" bs=1M skip=448 count=1 status=none; } | cksum`, disk)
	}

	t.Run("in another machine", func(t *testing.T) {
		disk := lab.BlankDisk(t)
		console := site.Boot(t, lab.VM{Host: 43, Disk: disk, Stick: image, FromBootMenu: true})
		console.WaitFor(t, "not installing, as w41 has the MAC address "+site.MAC(41, 0)+", and this machine has "+site.MAC(43, 0))
		assert.Empty(t, strings.Trim(read(t, disk), "\x00"))
	})
	t.Run("its own medium", func(t *testing.T) {
		stick := exportImage(t, c, "w42")
		exported := lab.Run(t, "cksum", stick)
		console := site.Boot(t, lab.VM{UEFI: true, Host: 42, Disk: lab.BlankDisk(t), Stick: stick})
		console.WaitFor(t, "not installing on /dev/sda, as that is the installer's own medium")
		assert.Equal(t, exported, lab.Run(t, "cksum", stick))
	})
	t.Run("during the countdown, or when it is left in", func(t *testing.T) {
		vm := lab.VM{UEFI: true, Host: 41, Disk: lab.SystemDisk(t), Stick: image}
		blank := installed(vm.Disk)
		console := site.Boot(t, vm)
		console.WaitFor(t, "erasing /dev/vda in 15 seconds")
		require.NoError(t, console.Stop())
		require.Equal(t, blank, installed(vm.Disk))

		console = site.Boot(t, vm)
		console.WaitFor(t, "Booted from the disk")
		console.WaitFor(t, "bootsmith: step")
		require.NoError(t, console.Stop())
		before := installed(vm.Disk)

		// The firmware puts the stick first again.
		console = site.Boot(t, vm)
		console.WaitFor(t, "leaving /dev/vda alone, as it holds this node already")
		console.WaitFor(t, "Booted from the disk")
		assert.Equal(t, before, installed(vm.Disk))
	})
}
