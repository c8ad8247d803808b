package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

// The disk is a file, and restarting the machine is only announced.
const runInstaller = `
mkdir -p /run/stubs; printf '#!/bin/sh\necho "systemctl $*"\n' >/run/stubs/systemctl; chmod +x /run/stubs/systemctl
truncate -s 16M /var/disk /var/other; ln -s /var/disk /dev/sda; ln -s /var/other /dev/sdb
set -a; . /etc/bootsmith/disk.env; PATH=/run/stubs:$PATH
try() { before=$(sha256sum </var/disk); env "$@" sh /etc/bootsmith/disk.sh >>/run/said 2>&1 || echo failed; [ "$before" = "$(sha256sum </var/disk)" ] && echo spared || echo written; }
`

func TestInstallGuardSparesAnInstalledDisk(t *testing.T) {
	dir := render(t, header("fcos", "version: 1.36.4")+"nodes: [{name: cp1, roles: [control-plane], mac: '52:54:00:00:00:11', disk: /dev/sda}]")
	lab.Run(t, lab.Bootsmith(), "export", "matchbox", "-f", filepath.Join(dir, "cluster.yaml"), "--to", filepath.Join(dir, "matchbox"))
	installer := []byte(read(t, dir, "matchbox", "ignition", "cp1.ign"))
	validateIgnition(t, installer)
	m := lab.NewSite(t).NewMachine(t, "cp1", "live", 11, installer)
	m.AddToImage(parts.Shellcheck.Path("bin", "shellcheck"), "/usr/bin/shellcheck")
	steps := []struct{ why, script, want string }{
		{"a blank disk", "try", "written"},
		{"after a power cut", "try", "spared"},
		{"after replace", "try GENERATION=12", "written"},
		{"from an outdated export", "try GENERATION=9", "spared"},
		{"by another node's installer", "try NODE_ID=0000-0000-0000 GENERATION=13", "spared"},
		{"when a reinstall is ordered", "try REINSTALL=true", "written"},
		{"by another cluster's installer", "try CLUSTER_ID=00000001-0001", "written"},
		{"an install that was cut short", "echo 'label: gpt' | sfdisk -q /var/disk; try", "written"},
		{"a disk that cannot be read", "try DISK=/var/lib", "failed spared"},
		{"the disk that was not named", "tr -d '\\0' </var/other | wc -c", "0"},
		{"the unit and its script", "systemd-analyze verify --man=no /etc/systemd/system/bootsmith-disk.service 2>&1; shellcheck --shell sh --severity error /etc/bootsmith/*.sh", ""},
	}
	script := runInstaller
	for _, step := range steps {
		script += "echo = $(" + step.script + ")\n"
	}
	out, err := m.Inspect(script + "cat /run/said")
	require.NoError(t, err)
	for i, step := range steps {
		assert.Equal(t, step.want, strings.TrimSpace(strings.TrimPrefix(strings.Split(out, "\n")[i], "=")), "%s\n%s", step.why, out)
	}
}

const everyLink = `
nodes:
  - name: cp1
    roles: [control-plane]
    mac: "52:54:00:12:34:56"
    interfaces:
      - bond: {macs: ["52:54:00:12:34:56", "52:54:00:12:34:57"], mode: 802.3ad, hashPolicy: layer3+4}
        mtu: 9000
        vlans:
          - {id: 100, addresses: [10.0.0.11/24, "2001:db8::11/64"], gateways: [10.0.0.1, "fe80::1"], dns: [10.0.0.53, "2001:db8::53"], mtu: 1500,
             routes: [{to: 10.20.0.0/16, via: 10.0.0.254, metric: 50}, {to: "2001:db8:20::/48", via: "2001:db8::fe"}]}
          - {id: 200}
      - {mac: "52:54:00:12:34:58", addresses: [10.9.0.11/16], vlans: [{id: 300, addresses: [10.30.0.11/24]}]}
      - {mac: "52:54:00:12:34:59"}
`

func TestRealReadersAcceptNetworkFiles(t *testing.T) {
	site := lab.NewSite(t)
	t.Run("NetworkManager, also in the initramfs", func(t *testing.T) {
		dir := render(t, header("fcos", "version: 1.36.4")+everyLink)
		lab.Run(t, lab.Bootsmith(), "export", "ipxe", "-f", filepath.Join(dir, "cluster.yaml"), "--to", filepath.Join(dir, "tree"), "--url", "http://10.0.0.2")
		_, arguments, _ := strings.Cut(read(t, dir, "tree", "ipxe", "cp1.ipxe"), " initrd=main ")
		arguments, _, _ = strings.Cut(arguments, "\n")
		m := site.NewMachine(t, "cp1", "live", 11, lab.Config(t, dir, "cp1"))
		out, err := m.Inspect(`for file in /etc/NetworkManager/system-connections/*; do nmcli --offline connection modify connection.autoconnect yes <"$file"; done`)
		require.NoError(t, err)
		for _, want := range []string{"mode=802.3ad", "id=100", "address1=10.0.0.11/24", "address1=2001:db8::11/64", "gateway=fe80::1", "dns=10.0.0.53;", "mtu=9000", "mac-address=52:54:00:12:34:58",
			"xmit_hash_policy=layer3+4", "route1=10.20.0.0/16,10.0.0.254,50", "route1=2001:db8:20::/48,2001:db8::fe"} {
			assert.Contains(t, out, want)
		}
		out, err = m.Inspect("/usr/libexec/nm-initrd-generator --stdout -- " + arguments + " 2>&1")
		require.NoError(t, err)
		assert.NotContains(t, out, "<warn>")
		for _, want := range []string{"mode=802.3ad", "parent=bond0", "id=100", "address1=10.0.0.11/24", "gateway=10.0.0.1", "10.0.0.53;", "mtu=9000", "interface-name=bond0p1",
			"xmit_hash_policy=layer3+4", "10.20.0.0/16,10.0.0.254"} {
			assert.Contains(t, out, want)
		}
	})
	t.Run("networkd", func(t *testing.T) {
		m := site.NewMachine(t, "cp1", "flatcar", 11, lab.Config(t, render(t, header("flatcar", "version: 1.36.4")+everyLink), "cp1"))
		out, err := m.Inspect(`install -do systemd-network -g systemd-network /run/systemd/netif
SYSTEMD_LOG_LEVEL=debug SYSTEMD_LOG_TARGET=console timeout 3 /usr/lib/systemd/systemd-networkd 2>&1 | grep -F 10-bootsmith`)
		require.NoError(t, err)
		assert.Contains(t, out, "10-bootsmith-vlan300.netdev")
		assert.NotRegexp(t, `(?i)unknown|invalid|ignoring|failed to parse`, out)
	})
	t.Run("cloud-init", func(t *testing.T) {
		dir := render(t, header("debian", "version: 1.36.4")+everyLink)
		m := site.NewMachine(t, "cp1", "debian", 11, lab.Config(t, dir, "cp1"))
		out, err := m.Inspect(fmt.Sprintf(`cat >/run/network <<'END'
%sEND
cloud-init schema --schema-type network-config --config-file /run/network
for kind in netplan network-manager; do
  cloud-init devel net-convert --network-data /run/network --kind yaml --distro debian --output-kind $kind --directory /run/$kind 2>&1
done
cat /run/netplan/etc/netplan/* /run/network-manager/etc/NetworkManager/system-connections/*`, read(t, dir, "out", "network-config", "cp1")))
		require.NoError(t, err)
		for _, want := range []string{"Valid schema", "mode: 802.3ad", "macaddress: '52:54:00:12:34:57'", "- 2001:db8::11/64", "address1=10.0.0.11/24", "id=300", "mode=802.3ad",
			"transmit-hash-policy: layer3+4", "xmit_hash_policy=layer3+4", "to: 10.20.0.0/16", "via: 10.0.0.254", "metric: 50", "10.20.0.0/16,10.0.0.254"} {
			assert.Contains(t, out, want)
		}
	})
}

func TestCloudInitFollowsItsSeedURL(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "rocky", Nodes: append(controlPlanes(1), lab.Node{Name: "w1", Host: 21, More: "mac: '52:54:00:00:00:21'"})})
	server := c.Serve()
	c.Bootsmith("arm", "w1")
	m := site.NewMachine(t, "w1", "rocky", 21, nil)
	m.UseSeedURL(site.ServerURL() + "/nocloud/w1/")
	checkProvisioned(t, c, m, "kubernetes/pki/enrol.key")
	server.WaitFor(t, `msg="fetched its config" node=w1`)

	// The seed is read at every boot, and must not cause a second fetch.
	_, err := m.Inspect("rm /etc/bootsmith/node.env; cloud-init init --local; cloud-init init; test ! -e /etc/bootsmith/node.env")
	require.NoError(t, err)
	assert.NotContains(t, server.Output(), "REFUSED")
}
