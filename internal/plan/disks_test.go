package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodespec"
)

const dataDisk = "{device: /dev/sdb, path: /var/mnt/data}"

func withDisks(disks string) string { return testkit.Pair + "disks: [" + disks + "]\n" }

func TestEachEditOfTheDisksHasItsCost(t *testing.T) {
	at := func(dir string) string { return "{device: /dev/sdc, path: " + dir + "}" }
	edited := func(more string) string { return strings.Replace(dataDisk, "}", ", "+more+"}", 1) }
	for _, test := range []struct {
		before, after string
		cost          Cost
		says          string
	}{
		{"", dataDisk, Nothing, "/dev/sdb: formatted as ext4 if it is blank, and mounted at /var/mnt/data"},
		{dataDisk, dataDisk + "," + at("/var/mnt/data/a"), Nothing, "/dev/sdc: formatted"},
		{dataDisk, "", Reboot, "/dev/sdb: unmounted from /var/mnt/data; its data stays"},
		{dataDisk, edited("options: [noatime]"), Reboot, "mount options"},
		{dataDisk, edited("wipe: true"), Nothing, ""},
		{dataDisk, edited("filesystem: xfs"), Replacement, "the filesystem of its disk"},
		{dataDisk, at("/var/mnt/data"), Replacement, "the device of its disk"},
		{at("/var/mnt/a"), at("/var/mnt/b"), Replacement, "the path of its disk"},
		{at("/var/mnt/data/a"), dataDisk + "," + at("/var/mnt/data/a"), Replacement, "would hide"},
		{"", at("/var/lib/kubelet"), Replacement, "/var/lib/kubelet, which Kubernetes uses"},
		{at("/var/lib/containerd"), "", Replacement, "/var/lib/containerd, which Kubernetes uses"},
	} {
		plan := boot(t, "w1", withDisks(test.before)).planBothWays(withDisks(test.after))
		assert.Equal(t, test.cost, plan.Cost, test)
		assert.Contains(t, plan.Reason+explain.Text(plan.Changes, 0), test.says)
		assert.Empty(t, plan.Erases)
	}
}

func TestANewDiskMayEraseItsDeviceButNeverHidesFiles(t *testing.T) {
	text := withDisks("{device: /dev/sdb, path: /var/mnt/data, wipe: true}")
	m := boot(t, "w1", testkit.Pair)
	assert.Contains(t, m.compare(text).Questions(), "\nmount-point /var/mnt/data\n")
	assert.Equal(t, []string{"/dev/sdb"}, m.plan(text).Erases)
	assert.Contains(t, explain.Text(m.plan(text).Changes, 0), "/dev/sdb: erased")

	m.says = "occupied /var/mnt/data\n"
	assert.Contains(t, m.plan(text).Text(), "must be replaced, because its new disk is for /var/mnt/data, which already holds")
	assert.Empty(t, m.plan(text).Erases)
}

func TestANewDiskIsClaimedAfreshAndUnmountedOnTheWayBack(t *testing.T) {
	s := newSandbox(t, boot(t, "w1", testkit.Pair).compare(withDisks(dataDisk)))
	record := "var/disks/" + nodespec.DiskLabel("/var/mnt/data")
	s.write(record, "old")
	s.write(record+".formatting", "old")
	s.run("new-disks", "check")
	assert.Empty(t, s.read(record)+s.read(record+".formatting"))

	s.write("etc/disks.sh", "echo there is no disk >&2; exit 3")
	said, err := s.try("new-disks", "mount")
	assert.Error(t, err)
	assert.Equal(t, "there is no disk\n", said)

	s.write("mnt/data.mounted", "yes")
	s.run("new-disks", "back")
	assert.Empty(t, s.read("mnt/data.mounted"))
}

func TestAMountThatAppearedSinceThePlanIsLeftAlone(t *testing.T) {
	s := newSandbox(t, boot(t, "w1", testkit.Pair).compare(withDisks(dataDisk)))
	s.write("mnt/data.mounted", "yes")
	_, err := s.try("new-disks", "check")
	assert.Error(t, err)
	s.run("new-disks", "back")
	assert.NotEmpty(t, s.read("mnt/data.mounted"))
}
