package e2e

import (
	"bytes"
	"compress/zlib"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const (
	usedDataDisk = "disks: [{device: /dev/disk/by-id/virtio-disk1, path: /var/mnt/data, wipe: true}]\n"
	// A node's own data, which must be on no disk in the clear.
	storedText = "what-the-node-has-stored"

	// The first boot is over once the join has started, which waits for the encryption and the data disks.
	awaitJoin = "timeout 240 sh -c 'until [ -e /run/joined ]; do sleep 1; done' || { journalctl -t bootsmith; false; }\n"
	// nodeScript runs one of the node's scripts once, where its unit would try for ever.
	nodeScript = "set -a; . /etc/bootsmith/node.env; node() { sh /etc/bootsmith/$1.sh; }\n"
	// forgetDataDisk leaves the node as a reinstall would.
	forgetDataDisk = `! mountpoint -q /var/mnt/data || umount /var/mnt/data
for volume in /dev/mapper/luks-*; do [ ! -e $volume ] || cryptsetup close $volume; done
rm -rf /var/lib/bootsmith/disks
`
)

// An encryptedNode is a machine, with the config and the recovery key of its node.
type encryptedNode struct {
	*lab.TPMMachine
	site        *lab.Site
	config, key string
}

func newEncryptedNode(t *testing.T, c *lab.Cluster, node lab.Node) encryptedNode {
	disks := []string{lab.SparseDisk(t, 512), lab.SparseDisk(t, 64)}
	return encryptedNode{
		TPMMachine: &lab.TPMMachine{OS: node.OS, Host: node.Host, Disks: disks, TPM: t.TempDir()},
		site:       c.Site,
		config:     string(c.Config(node.Name)),
	}
}

// step runs a part of the test on a machine that it powers on and off. A failure ends the machine's test.
func (n encryptedNode) step(t *testing.T, name string, body func(*testing.T)) {
	passed := t.Run(name, func(t *testing.T) {
		n.PowerOn(t, n.site, map[string]string{"node.ign": n.config})
		defer n.PowerOff()
		body(t)
		n.Run("sync")
	})
	if !passed {
		t.FailNow()
	}
}

func (n encryptedNode) provision() {
	n.Run(n.Step("provision"))
	n.Start()
	n.Run(awaitJoin)
}

func (n encryptedNode) opensWith(key, device string) bool {
	_, err := n.Try("echo " + key + " | cryptsetup open --test-passphrase --disable-external-tokens " + device)
	return err == nil
}

func (n encryptedNode) assertKeptItsData(t *testing.T, files ...string) {
	for _, file := range files {
		assert.Equal(t, storedText, n.Run("cat "+file))
	}
}

// inTheClear names the secrets that can be read from the disks' images, also where Btrfs has compressed them.
func (n encryptedNode) inTheClear(t *testing.T) (found []string) {
	var texts [][]byte
	for _, disk := range n.Disks {
		image, err := os.ReadFile(disk)
		require.NoError(t, err)
		texts = append(texts, image)
		for block := 0; block < len(image); block += 4096 {
			if stream, err := zlib.NewReader(bytes.NewReader(image[block:])); err == nil {
				text, _ := io.ReadAll(stream) // a part of one counts too
				texts = append(texts, text)
			}
		}
	}
	for name, secret := range map[string]string{"recovery key": n.key, "private key": "PRIVATE%20KEY", "data": storedText} {
		for _, text := range texts {
			if bytes.Contains(text, []byte(secret)) {
				found = append(found, name)
				break
			}
		}
	}
	return found
}

func TestInstallerEncryptsDisksForTheTPMAndTheRecoveryKey(t *testing.T) {
	workers := []lab.Node{{Name: "w1", OS: "fcos", Host: 41}, {Name: "w2", OS: "flatcar", Host: 42}}
	c := lab.NewSite(t).NewCluster(t, lab.Spec{
		OS: "fcos", Nodes: append(controlPlanes(1), workers...), More: "encryption: tpm2\n" + usedDataDisk,
		Image: "9999.0.0", // the stand-ins' own version is older than Flatcar's support for a TPM
	})
	othersKey := strings.TrimSpace(c.Bootsmith("recovery-key", "cp1"))

	var machines sync.WaitGroup
	for _, worker := range workers {
		n := newEncryptedNode(t, c, worker)
		n.key = strings.TrimSpace(c.Bootsmith("recovery-key", worker.Name))
		machines.Go(func() {
			t.Run(n.OS, func(t *testing.T) {
				n.step(t, "first boot", n.bootsFirst)
				n.step(t, "reboot after an update", n.rebootsAfterAnUpdate)
				n.TPM = t.TempDir()
				n.step(t, "new mainboard", func(t *testing.T) { n.takesANewMainboard(t, othersKey) })
				// The data disks' code is the same on both, and Clevis is slow under emulation.
				if n.OS == "flatcar" {
					n.TPM = t.TempDir()
					n.step(t, "reinstall under a third TPM", func(t *testing.T) {
						n.keepsItsDiskThroughAReinstall(t)
						n.takesANewKey(t, othersKey)
						n.refusesWhatItMustNotUse(t)
					})
				}
			})
		})
	}
	machines.Wait()
}

func (n encryptedNode) bootsFirst(t *testing.T) {
	n.Run(n.Step("install /node.ign"))
	require.ElementsMatch(t, []string{"recovery key", "private key"}, n.inTheClear(t), "the search finds the installer's copy")
	n.provision()
	n.Run("echo " + storedText + " | tee /var/stored >/var/mnt/data/stored; sync")
	assert.Empty(t, n.inTheClear(t))
	assert.Equal(t, "crypto_LUKS\ncrypto_LUKS", n.Run("blkid -p -o value -s TYPE /dev/vda2 /dev/vdb"))
	assert.Empty(t, n.Run("find /etc /boot /oem -name 'config.ign*' -o -path '/etc/luks/*' 2>/dev/null || true"))
	assert.NotContains(t, n.Run("journalctl"), n.key)
	if n.OS == "flatcar" {
		assert.Equal(t, "435M", n.Run("lsblk -dno SIZE /dev/vda2"), "it grows up to the bundle's partition")
		assert.Equal(t, "true", n.Run("[ $(df -m --output=size / | tail -n 1) -gt 350 ] && echo true"))
	}
}

func (n encryptedNode) rebootsAfterAnUpdate(t *testing.T) {
	// Other firmware, Secure Boot keys, boot loader, kernel and command line.
	n.Run(`tpm2_pcrextend $(for pcr in $(seq 0 15); do echo $pcr:sha256=$(sha256sum </proc/uptime | cut -c -64); done)`)
	n.Run(n.Step("unlock"))
	n.Start()
	n.Run(awaitJoin)
	n.assertKeptItsData(t, "/var/stored", "/var/mnt/data/stored")
	assert.NotContains(t, n.Run("journalctl -b -t bootsmith"), "enrolling")
	n.Run("cd /boot 2>/dev/null || cd /oem; cmp before /usr/bin/sed; cmp after /usr/bin/sed")
}

func (n encryptedNode) takesANewMainboard(t *testing.T, othersKey string) {
	_, err := n.Try(n.Step("unlock"))
	require.Error(t, err, "another TPM opens the root")
	assert.Regexp(t, "could not be opened|Failed to unseal", err.Error())
	assert.False(t, n.opensWith(othersKey, "/dev/vda2"))
	assert.False(t, n.opensWith(othersKey, "/dev/vdb"))

	n.Run("echo " + n.key + " | " + n.Step("type_key"))
	n.Start()
	n.Run(awaitJoin)
	n.assertKeptItsData(t, "/var/stored", "/var/mnt/data/stored")
	n.Run(n.Step("ask_tpm"))
	assert.Equal(t, "2", n.Run("cryptsetup luksDump /dev/vda2 | grep -c ': luks2$'"), "the key's slot and this TPM's")
	n.Run("sync")
	assert.Empty(t, n.inTheClear(t))
}

func (n encryptedNode) keepsItsDiskThroughAReinstall(t *testing.T) {
	n.Run(n.Step("install /node.ign"))
	n.provision()
	n.Run("test ! -e /var/stored; sync")
	n.assertKeptItsData(t, "/var/mnt/data/stored")
	n.Run(n.Step("ask_tpm"))
	assert.Empty(t, n.inTheClear(t))
}

// As apply does, after the state was rebuilt without this node's key.
func (n encryptedNode) takesANewKey(t *testing.T, key string) {
	n.Run("printf " + key + " >/etc/bootsmith/recovery.key; timeout 120 systemctl restart bootsmith-encryption")
	assert.True(t, n.opensWith(key, "/dev/vda2"))
	assert.True(t, n.opensWith(key, "/dev/vdb"))
	n.assertKeptItsData(t, "/var/mnt/data/stored")
}

// Each of these disks has wipe: true.
func (n encryptedNode) refusesWhatItMustNotUse(t *testing.T) {
	refuses := func(script, message string) {
		before := n.Run("sha256sum /dev/vdb")
		_, err := n.Try(nodeScript + script)
		assert.ErrorContains(t, err, message)
		assert.Equal(t, before, n.Run("! mountpoint -q /var/mnt/data && sha256sum /dev/vdb"))
	}
	n.Run(forgetDataDisk)
	refuses("ENCRYPTION= node disks", "is encrypted and this node is not")
	refuses("rm /var/lib/bootsmith/recovery-keys/*; printf other >/etc/bootsmith/recovery.key; node disks", "does not open")

	n.Run("printf " + n.key + " >/etc/bootsmith/recovery.key")
	n.Run("wipefs -qa /dev/vdb; mkfs.ext4 -q -L $(cut -d' ' -f4 /etc/bootsmith/disks) /dev/vdb")
	refuses("node disks", "holds data that is not encrypted")
	n.Run(nodeScript + "sed -i 's/ true true / false false /' /etc/bootsmith/disks; node disks")
	assert.True(t, n.opensWith(n.key, "/dev/vdb"), "with keep: false, it is formatted")

	_, err := n.Try(nodeScript + "rm /dev/tpmrm0; node encryption")
	assert.ErrorContains(t, err, "this machine has no TPM 2.0")
	assert.Contains(t, n.Run(nodeScript+"touch /var/lib/bootsmith/done; node encryption"), "warning", "a node that has joined goes on")
}

// A mirror of two partitions, and a third partition, make up a volume group.
const oldVolumes = `printf 'label: gpt\nsize=16M\nsize=16M\nsize=16M\n' | sfdisk -q --lock /dev/vdb
udevadm settle
mdadm -q --create /dev/md/old --run --level 1 --assume-clean --bitmap none --raid-devices 2 /dev/vdb1 /dev/vdb2
vgcreate -q old /dev/md/old /dev/vdb3
lvcreate -qy -l 100%FREE -n data old
udevadm settle
`

// The host's kernel has no RAID or device-mapper, so this runs in a virtual machine.
func TestInstallerReleasesAUsedDataDisk(t *testing.T) {
	t.Parallel()
	worker := lab.Node{Name: "w1", OS: "flatcar", Host: 41}
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(1), worker), More: usedDataDisk})
	n := newEncryptedNode(t, c, worker)
	n.TPM = ""
	n.step(t, "first boot", func(t *testing.T) {
		n.Run(n.Step("install /node.ign") + "; mkfs.ext4 -q -L ROOT /dev/vda2\n" + oldVolumes)
		_, err := n.Try("wipefs -a /dev/vdb")
		require.ErrorContains(t, err, "busy")
		n.provision()
		assert.Equal(t, "ext4 /var/mnt/data", n.Run("lsblk -nro FSTYPE,MOUNTPOINT /dev/vdb"))

		// Ceph puts a volume group on the whole disk, and its daemon holds the volume open.
		n.Run(forgetDataDisk + "wipefs -qa /dev/vdb; vgcreate -q ceph /dev/vdb; lvcreate -qy -l 100%FREE -n osd-block ceph")
		_, err = n.Try(nodeScript + "exec 4</dev/ceph/osd-block; node disks")
		assert.ErrorContains(t, err, "still waiting for /dev/disk/by-id/virtio-disk1 to be released")
		assert.Equal(t, "LVM2_member", n.Run("blkid -p -o value -s TYPE /dev/vdb"))
		n.Run(nodeScript + "node disks; udevadm settle")
		assert.Equal(t, "ext4 /var/mnt/data", n.Run("lsblk -nro FSTYPE,MOUNTPOINT /dev/vdb"))
	})
}
