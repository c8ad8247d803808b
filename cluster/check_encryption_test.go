package cluster_test

import (
	"strings"
	"testing"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestEncryptionIsRefusedWhereItCannotWork(t *testing.T) {
	const on, here = "encryption: tpm2\n", "encryption: »tpm2\n"
	butane := func(text string) string { return withPatch("butane: "+text) + on }
	filesystem := func(mark, keys string) string {
		return butane("{storage: {filesystems: [" + mark + "{format: xfs, " + keys + "}]}}")
	}
	flatcar := strings.Replace(Pair, "fcos", "flatcar", 1)
	checkVerdicts(t, map[string]verdict{
		"fcos":            accepted(Pair + on),
		"flatcar":         accepted(flatcar + on),
		"qemu":            accepted(pairWith("metal", "qemu") + on),
		"installed":       accepted(Pair + "  - {name: w2, mac: 52:54:00:00:00:22, disk: /dev/sda}\n" + on),
		"another method":  refused(Pair+"encryption: »tang\n", "tpm2"),
		"true":            refused(Pair+"encryption: »true\n", "tpm2"),
		"debian":          refused(pairWith("fcos", "debian")+here, "cp1 runs debian"),
		"one ubuntu node": refused(Pair+"  - {name: w2, os: ubuntu}\n"+here, "w2 runs ubuntu"),
		"a cloud":         refused(pairWith("metal", "openstack")+here, "use the cloud's own disk encryption"),
		"a pool":          refused(Pair+on+"pools: [»{name: p}]\n", "share one config"),
		"from RAM":        refused(Pair+"  - »{name: w2, mac: 52:54:00:00:00:22}\n"+on, "runs from RAM"),
		"an old Flatcar":  refused(flatcar+on+"versions: {flatcar: »3815.2.5}\n", "Use 3913.0.1 or later"),

		"Butane's own way": refused(butane("{boot_device: {»luks: {tpm2: true}}}"), "sets up the root"),
		"a mirrored root":  refused(butane("{boot_device: {layout: x86_64, »mirror: {devices: [/dev/sda, /dev/sdb]}}}"), "sets up the root"),
		"a volume's name":  refused(butane("{storage: {luks: [»{name: root, device: /dev/sdb}]}}"), "sets up the root"),
		"another root":     refused(filesystem("»", "device: /dev/sdb, label: root, wipe_filesystem: true"), "sets up the root"),
		"/var apart":       refused(filesystem("»", "device: /dev/sdb, path: /var, with_mount_unit: true"), "keys would lie"),
		"a plain disk":     warned(filesystem("»", "device: /dev/sdb, path: /var/a, with_mount_unit: true"), "does not cover"),
		"the user's LUKS": accepted(butane("{storage: {luks: [{name: a, device: /dev/sdb}], " +
			"filesystems: [{device: /dev/mapper/a, format: xfs, path: /var/a, with_mount_unit: true}]}}")),
	})
}
