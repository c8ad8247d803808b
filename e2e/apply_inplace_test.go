package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/e2e/lab"
)

// The stand-ins have no sshd, so this reads the files that sshd would.
func TestApplyChangesKeysDisksAndSysctlsInPlace(t *testing.T) {
	const (
		nextKey   = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl successor"
		handKey   = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC by-hand"
		firstKeys = "sshKeys: [" + sshKey + "]\n"
		nextKeys  = "sshKeys: [" + nextKey + "]\n"
		disk      = "disks: [{device: /dev/sdb, path: /var/lib/data}]\n"
		sysctl    = `files: [{path: /etc/sysctl.d/80-site.conf, content: "net.ipv4.tcp_syn_retries = 3\n"}]` + "\n"
		retries   = "cat /proc/sys/net/ipv4/tcp_syn_retries"
		processes = "systemctl show -P MainPID kubelet containerd"
	)
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", More: firstKeys, Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane", Host: 11},
		{Name: "w1", Host: 21, OS: "debian"},
	}})
	for _, m := range c.Machines {
		m.Devices = map[string]lab.BlockDevice{"sdb": lab.NewBlockDevice(t)}
	}
	c.PowerOn()
	waitReady(t, c)
	cp1, w1, step := c.Machines["cp1"], c.Machines["w1"], inOrder(t)
	keyFiles := map[*lab.Machine]string{cp1: "~core/.ssh/authorized_keys.d/ignition", w1: "~debian/.ssh/authorized_keys"}
	checkKeys := func(t *testing.T, comments string) {
		for m, file := range keyFiles {
			assert.Equal(t, comments, on(t, m, "sed 's/.* //' "+file+" | sort | xargs"), m.Name)
		}
	}
	onBoth := func(t *testing.T, script string) string { return on(t, cp1, script) + " " + on(t, w1, script) }
	firstProcesses, firstRetries := onBoth(t, processes), onBoth(t, retries)
	for m, file := range keyFiles {
		on(t, m, "echo "+handKey+" >>"+file)
	}

	step("a missing disk fails at once, and the disk before it is unmounted", func(t *testing.T) {
		c.More = nextKeys + strings.Replace(disk, "}]", "}, {device: /dev/sdz, path: /var/lib/missing}]", 1)
		c.WriteSpec()
		_, err := c.TryBootsmith("apply", "--yes")
		assert.ErrorContains(t, err, "there is no disk /dev/sdz, for /var/lib/missing")
		on(t, cp1, "! mountpoint -q /var/lib/data && ! systemctl cat bootsmith-disks")
		checkKeys(t, "by-hand operator")
	})
	step("a rollback puts back keys and sysctls", func(t *testing.T) {
		c.More = nextKeys + sysctl + disk +
			`units: [{name: bad.service, content: "[Service]\nType=oneshot\nExecStart=false\n[Install]\nWantedBy=multi-user.target"}]`
		c.WriteSpec()
		_, err := c.TryBootsmith("apply", "--yes")
		assert.ErrorContains(t, err, "cp1 has rolled back")
		checkKeys(t, "by-hand operator")
		assert.Equal(t, firstRetries, onBoth(t, retries))
		on(t, cp1, "! mountpoint -q /var/lib/data")
	})
	step("a key, a disk, a sysctl and a label restart nothing", func(t *testing.T) {
		c.More, c.Nodes[1].More = nextKeys+sysctl+disk, "labels: {new: a}, taints: [new=a:PreferNoSchedule]"
		assert.Contains(t, applyNow(t, c), "/dev/sdb: formatted as ext4")
		checkKeys(t, "by-hand successor")
		assert.Equal(t, "core 600", on(t, cp1, "stat -c '%U %a' "+keyFiles[cp1]))
		assert.Equal(t, "debian 600", on(t, w1, "stat -c '%U %a' "+keyFiles[w1]))
		assert.Regexp(t, `^no-port-forwarding.*Please login as.* successor$`, on(t, w1, "grep . /root/.ssh/authorized_keys"))
		assert.Equal(t, "ext4 ext4", onBoth(t, "findmnt -no FSTYPE /var/lib/data"))
		assert.Equal(t, "3 3", onBoth(t, retries))
		assert.Equal(t, "a new", get(t, c, "default", "node/w1", "{.metadata.labels.new} {.spec.taints[*].key}"))
		assert.Equal(t, firstProcesses, onBoth(t, processes))
		checkUpToDate(t, c)
	})
	step("the last key, the sysctl and the label go", func(t *testing.T) {
		c.More, c.Nodes[1].More = disk, ""
		applyNow(t, c)
		checkKeys(t, "by-hand")
		assert.Equal(t, firstRetries, onBoth(t, retries))
		assert.Equal(t, firstProcesses, onBoth(t, processes))
	})
	step("a removed disk keeps its data", func(t *testing.T) {
		on(t, w1, "echo kept >/var/lib/data/file; sync /var/lib/data/file")
		c.More = strings.Replace(disk, "}", ", nodes: [cp1]}", 1)
		whileRunning(t, c, w1.FinishReboot, "apply", "--yes")
		on(t, w1, "! mountpoint -q /var/lib/data")
		c.More = disk
		applyNow(t, c)
		assert.Equal(t, "kept", on(t, w1, "cat /var/lib/data/file"))
		checkUpToDate(t, c)
	})
}
