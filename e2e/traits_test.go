package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

func eventuallyOn(t *testing.T, m *lab.Machine, what, script string) {
	t.Helper()
	lab.Eventually(t, 2*time.Minute, what, func() error {
		_, err := m.Try(script)
		return err
	})
}

// This notes what the kubelet finds as it starts.
var noteHosts = lab.Trait{"usr/lib/systemd/system/kubelet.service.d/note.conf": `[Service]
ExecStartPre=-sh -c '{ systemctl is-active setup-oem; grep -c api.bootsmith.internal /etc/hosts; } >>/run/noted'
`}

func TestRealTraitsOfCloudImages(t *testing.T) {
	site := lab.NewCloudSite(t, "gce")
	timeServer := site.ServeTime(t)
	c := site.NewCluster(t, lab.Spec{
		OS: "flatcar", Platform: "gce", More: inlineUserData + "ntp: [" + timeServer + "]",
		Nodes: append(controlPlanes(1), lab.Node{Name: "ubuntu", OS: "ubuntu", Host: 21}, lab.Node{Name: "rocky", OS: "rocky", Host: 22}),
		Patches: `
  - kubelet: {protectKernelDefaults: true}
  - {roles: [worker], kubelet: {failSwapOn: false}}
`,
	})
	flatcar, ubuntu, rocky := c.Machines["cp1"], c.Machines["ubuntu"], c.Machines["rocky"]
	flatcar.AddTraits(lab.ReplacesHosts, noteHosts, lab.Swap, lab.OtherSysctls, lab.FailingRestorecon)
	ubuntu.AddTraits(lab.LockedApt, lab.Swap, lab.OtherSysctls)
	ubuntu.AddChrony()
	rocky.AddTraits(lab.OldKernel, lab.NetworkManager)
	c.PowerOn()

	t.Run("restorecon may fail unless SELinux enforces", func(t *testing.T) {
		eventuallyOn(t, flatcar, "a second try", `[ "$(journalctl -qt bootsmith | grep -c 'Could not set context')" -ge 2 ]`)
		on(t, flatcar, "test ! -e /var/lib/bootsmith/install.done; echo Permissive >/etc/selinux-mode")
		eventuallyOn(t, flatcar, "the install to end", "test -e /var/lib/bootsmith/install.done")
	})
	t.Run("a held apt lock only delays iptables", func(t *testing.T) {
		eventuallyOn(t, ubuntu, "a failed try", "journalctl -qt bootsmith | grep 'error: cannot install iptables.*lock'")
		on(t, ubuntu, "test ! -e /usr/sbin/iptables; systemctl stop apt-lock")
		eventuallyOn(t, ubuntu, "iptables", "iptables --version")
	})
	t.Run("a kernel whose modules have left the mirrors gets one reboot", func(t *testing.T) {
		rocky.FinishReboot()
		rocky.WaitForLog(t, "even after a reboot")
		assert.Regexp(t, `^kernel-modules-extra-\d.*\nkernel-modules-extra\n`, on(t, rocky, "cat /var/log/dnf"))
		on(t, rocky, "umount /proc/sys/net")
	})
	c.WaitReady(t)

	t.Run("NetworkManager has reloaded", func(t *testing.T) {
		assert.Contains(t, on(t, rocky, "cat /run/NetworkManager.conf"), "unmanaged-devices")
	})
	t.Run("chrony follows the cluster's server while NTS is blocked", func(t *testing.T) {
		eventuallyOn(t, ubuntu, "chrony to select it", "chronyc -cn sources | grep -F '^,*,"+timeServer+",'")
	})
	t.Run("swap stays only where the kubelet allows it", func(t *testing.T) {
		assert.Contains(t, on(t, ubuntu, "cat /proc/swaps"), "zram0")
		assert.Equal(t, "loaded", on(t, ubuntu, "systemctl show -P LoadState swap.target"))
		assert.Equal(t, "Filename", on(t, flatcar, "cat /proc/swaps"))
	})
	t.Run("the image's containerd has its limits", func(t *testing.T) {
		assert.ElementsMatch(t, []string{"LimitNOFILESoft=1048576", "OOMScoreAdjust=-999"},
			strings.Fields(on(t, flatcar, "systemctl show -p LimitNOFILESoft,OOMScoreAdjust containerd")))
	})
	t.Run("the API's name outlasts a reboot", func(t *testing.T) {
		flatcar.Reboot()
		c.WaitReady(t)
		assert.Equal(t, "active\n1", on(t, flatcar, "head -n 2 /run/noted"))
		assert.Equal(t, "10", on(t, flatcar, "cat /proc/sys/kernel/panic"))
	})
}

func TestRealTraitsOfAnInstalledFlatcar(t *testing.T) {
	config := lab.Config(t, render(t, header("flatcar", "version: 1.36.4")+"nodes: [{name: cp1, roles: [control-plane]}]"), "cp1")
	m := lab.NewSite(t).NewMachine(t, "cp1", "flatcar", 11, config)
	m.AddTraits(lab.Trait{"oem/config.ign": string(config), "oem/grub.cfg": ""})
	m.PowerOn()
	m.WaitForLog(t, "step prepare")
	require.Equal(t, "grub.cfg", on(t, m, "ls /oem"))
}
