package lab

import (
	"encoding/binary"
	"maps"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/parts"
)

// A Trait is the files that make a stand-in imitate one behaviour of a real image.
type Trait map[string]string

// AddTraits changes the machine's image, before its first boot.
func (m *Machine) AddTraits(traits ...Trait) {
	for _, trait := range traits {
		writeTree(m.t, m.image, trait)
	}
}

// withUnit adds a service that a target of the image starts.
func (t Trait) withUnit(name, target, text string) Trait {
	all := Trait{
		"usr/lib/systemd/system/" + name:                      text,
		"usr/lib/systemd/system/" + target + ".wants/" + name: "-> ../" + name,
	}
	maps.Copy(all, t)
	return all
}

// withBootScript adds a script that runs early in every boot.
func (t Trait) withBootScript(name, script string) Trait {
	all := t.withUnit(name+".service", "sysinit.target",
		"[Unit]\nDefaultDependencies=no\nBefore=sysinit.target systemd-sysctl.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/usr/libexec/"+name+"\n")
	all["usr/libexec/"+name] = "#!/bin/sh -e\n" + script
	return all
}

// A machine's /var starts empty, so dpkg does not know the root's own packages.
const packageIptables = `mkdir -p /srv/package/DEBIAN /srv/package/usr/sbin /srv/repository /var/lib/dpkg /var/lib/apt/lists /var/cache/apt/archives /var/log/apt
touch /var/lib/dpkg/status
cd /srv
mv /usr/sbin/iptables package/usr/sbin/
printf 'Package: iptables\nVersion: 99\nArchitecture: all\nMaintainer: lab\nDescription: none\n' >package/DEBIAN/control
dpkg-deb -Znone --build package repository/iptables.deb
cd repository
printf 'Filename: iptables.deb\nSize: %s\nSHA256: %.64s\n' "$(wc -c <iptables.deb)" "$(sha256sum iptables.deb)" | cat ../package/DEBIAN/control - >Packages
`

var (
	// ReplacesHosts is Flatcar on GCE, but slow, so that whatever does not wait for it comes first.
	ReplacesHosts = Trait{"usr/share/gce/hosts": "127.0.0.1 localhost\n"}.withUnit("setup-oem.service", "multi-user.target",
		"[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=sleep 8\nExecStart=ln -sf /usr/share/gce/hosts /etc/hosts\n")

	// Swap lists a device in the machine's own /proc/swaps. Real swap would be the host's too.
	Swap = Trait{"usr/sbin/swapoff": "#!/bin/sh\necho Filename >/proc/swaps\n"}.withBootScript("swap", "echo '/dev/zram0 partition 1048572 0 100' >>/proc/swaps\n")

	// OtherSysctls starts the machine's own copies of the kubelet's sysctls at values that it refuses.
	OtherSysctls = Trait{}.withBootScript("other-sysctls",
		"cd /proc/sys\nfor file in kernel/panic kernel/panic_on_oops kernel/keys/root_max* vm/overcommit_memory vm/panic_on_oom; do echo 2 >$file; done\n")

	// FailingRestorecon has SELinux in the mode that /etc/selinux-mode names, at first Enforcing.
	FailingRestorecon = Trait{
		"usr/sbin/restorecon": "#!/bin/sh\necho 'restorecon: Could not set context' >&2\nexit 255\n",
		"usr/sbin/getenforce": "#!/bin/sh\ncat /etc/selinux-mode\n",
		"etc/selinux-mode":    "Enforcing\n",
	}

	// LockedApt has iptables only in a local repository, and holds dpkg's lock until apt-lock.service is stopped.
	LockedApt = Trait{
		"etc/apt/apt.conf.d/00lab": `Dir::Etc::sourcelist "lab.list"; Dir::Etc::sourceparts "-";` + "\n",
		"etc/apt/lab.list":         "deb [trusted=yes] file:/srv/repository ./\n",
		"usr/libexec/apt-lock":     "#!/usr/bin/python3\nimport fcntl, signal\nlock = open('/var/lib/dpkg/lock-frontend', 'w')\nfcntl.lockf(lock, fcntl.LOCK_EX)\nsignal.pause()\n",
	}.withBootScript("no-iptables", packageIptables).withUnit("apt-lock.service", "multi-user.target",
		"[Unit]\nBefore=bootsmith.service\n[Service]\nExecStart=/usr/libexec/apt-lock\n"+
			"ExecStartPost=sh -c 'while dpkg --configure -a; do sleep 0.2; done'\n")

	// OldKernel hides br_netfilter until /proc/sys/net is unmounted. Its dnf has modules only for a newer kernel.
	OldKernel = Trait{
		"usr/bin/dnf":       "#!/bin/sh\necho \"$3\" >>/var/log/dnf\n[ \"$3\" = kernel-modules-extra ]\n",
		"usr/sbin/modprobe": "#!/bin/sh\ntest -d /proc/sys/net/bridge\n",
	}.withBootScript("old-kernel", "mount -t tmpfs tmpfs /proc/sys/net\n")

	// NetworkManager only copies its settings to /run when it is told to reload them.
	NetworkManager = Trait{}.withUnit("NetworkManager.service", "multi-user.target",
		"[Service]\nExecStart=sleep infinity\nExecReload=cp /etc/NetworkManager/conf.d/bootsmith.conf /run/NetworkManager.conf\n")
)

// AddChrony runs the real chronyd as Ubuntu 25.10 does, with an NTS source that a firewall blocks. It never sets the clock.
func (m *Machine) AddChrony() {
	m.beneath = append(m.beneath, parts.Chrony.Path())
	m.AddTraits(Trait{
		"etc/chrony/chrony.conf":             "sourcedir /etc/chrony/sources.d\nconfdir /etc/chrony/conf.d\n",
		"etc/chrony/sources.d/pools.sources": "server " + m.site.Address(99) + " iburst nts prefer\n",
	}.withUnit("chrony.service", "multi-user.target", "[Service]\nExecStart=chronyd -n -x -u root\n"))
}

// ServeTime runs an NTP server with the host's time, and returns its address.
func (s *Site) ServeTime(t testing.TB) string {
	conn, err := net.ListenPacket("udp", net.JoinHostPort(s.Address(1), "123"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for request := make([]byte, 48); ; {
			_, client, err := conn.ReadFrom(request)
			if err != nil {
				return
			}
			const from1900To1970 = 2208988800
			now := time.Now()
			stamp := uint64(now.Unix()+from1900To1970)<<32 | uint64(now.Nanosecond())<<32/1e9
			// Version 4, server mode and stratum 1, with 60 ms of dispersion for a busy host.
			reply := []byte{4<<3 | 4, 1, request[2], 0xec, 0, 0, 0, 0, 0, 0, 0x10, 0, 'L', 'A', 'B', 0}
			for _, field := range []uint64{stamp, binary.BigEndian.Uint64(request[40:]), stamp, stamp} {
				reply = binary.BigEndian.AppendUint64(reply, field)
			}
			_, _ = conn.WriteTo(reply, client) // the client asks again
		}
	}()
	return s.Address(1)
}
