package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

var instanceID = regexp.MustCompile(`(?:instance-id|uuid)"?: ?"?([0-9a-f-]{36})`)

func instanceIDOf(t *testing.T, dir, node string) string {
	match := instanceID.FindStringSubmatch(Read(t, filepath.Join(dir, node+".iso")))
	require.NotNil(t, match, "the disk of %s has no instance ID", node)
	return match[1]
}

func TestASeedDisksInstanceIDFollowsTheGeneration(t *testing.T) {
	const nodes = `nodes:
  - {name: cp1, roles: [control-plane], address: 10.0.0.11}
  - {name: e1, roles: [etcd], address: 10.0.0.31}
  - {name: w1, address: 10.0.0.21}
`
	debian := strings.Replace(Header, "fcos", "debian", 1)
	pointers := strings.Replace(debian, "metal", "openstack", 1) + "userData: {pointer: 'https://configs.example.com'}\n"
	for _, header := range []string{debian, pointers} {
		file, dir := renderedCluster(t, header+nodes), t.TempDir()
		export := func(dir string) (ids []string) {
			mustRun(t, file, "render")
			mustRun(t, file, "export", "iso", "--to", dir)
			return []string{instanceIDOf(t, dir, "cp1"), instanceIDOf(t, dir, "e1"), instanceIDOf(t, dir, "w1")}
		}
		first := export(dir)
		assert.NotContains(t, first[1:], first[0])

		rewrite(t, file, header+nodes+"files: [{path: /etc/motd, content: hello}]\n")
		assert.Equal(t, first, export(dir))
		assert.Equal(t, first, export(t.TempDir()))

		retireInState(t, file, "e1")
		retireInState(t, file, "w1")
		second := export(dir)
		assert.Equal(t, first[0], second[0])
		assert.NotContains(t, first, second[1])
		assert.NotContains(t, first, second[2])
	}
}

func TestASeedDiskKeepsTheInstanceIDOfAnEarlierRelease(t *testing.T) {
	const earlier = "01234567-89ab-cdef-0123-456789abcdef"
	file, dir := renderedCluster(t, strings.Replace(Pair, "fcos", "debian", 1)), t.TempDir()
	mustRun(t, file, "export", "iso", "--to", dir)
	putFile(t, dir, "w1.iso", strings.Replace(Read(t, filepath.Join(dir, "w1.iso")), instanceIDOf(t, dir, "w1"), earlier, 1))
	mustRun(t, file, "export", "iso", "--to", dir)
	assert.Equal(t, earlier, instanceIDOf(t, dir, "w1"))
}

func TestExportsKnowTheirFilesAfterTheCAIsRotated(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s, seeds, served := changeableSite(t, highlyAvailable), t.TempDir(), t.TempDir()
		export := func() {
			s.ok("export iso --to " + seeds)
			s.ok("export ipxe --to " + served)
		}
		export()
		id := instanceIDOf(t, seeds, "w1")
		for range 2 {
			s.ok("certs rotate ca --yes")
			export()
			assert.Equal(t, id, instanceIDOf(t, seeds, "w1"))
		}
		s.ok("replace w1 --force")
		assert.Contains(t, s.ok("export iso cp1 --to "+seeds), "config 1 of w1 is retired")
	})
}

func TestOnAHypervisorAMACAloneOnlyNamesACard(t *testing.T) {
	const nodes = `nodes:
  - {name: cp1, roles: [control-plane], address: 10.0.0.11, mac: "52:54:00:00:00:11", interfaces: [{addresses: [10.0.0.11/24]}]}
`
	onMetal := strings.Replace(Header, "fcos", "flatcar", 1) + nodes
	onQEMU := strings.Replace(onMetal, "metal", "qemu", 1)
	for text, networkBoots := range map[string]bool{
		onQEMU: false, onQEMU + "encryption: tpm2\n": false,
		onMetal: true, strings.Replace(onQEMU, "mac:", "disk: /dev/vda, mac:", 1): true,
	} {
		file := Write(t, text)
		r := run(file, "render")
		require.Zero(t, r.status, r.stderr)
		assert.Equal(t, networkBoots, strings.Contains(r.stdout+r.stderr, "lock --netboot"), text)
		assert.Equal(t, text == onMetal, strings.Contains(r.stderr, "RAM"), text)
		_, err := os.Stat(outPath(file, "boot"))
		assert.Equal(t, networkBoots, err == nil, text)
		config := Read(t, outPath(file, "nodes", "cp1.ign"))
		assert.Equal(t, networkBoots, strings.Contains(fileOnNode(t, file, "cp1", "/etc/flatcar/update.conf"), "SERVER=disabled"), text)
		assert.Contains(t, fmt.Sprint(Decode(t, []byte(config)).Files), "Address=10.0.0.11/24")
	}

	s := siteWithoutMachines(t, renderedCluster(t, onQEMU))
	s.refuses("arm cp1", "on any platform but metal, a disk")
	s.fails("export ipxe --to "+t.TempDir(), "on any platform but metal, a disk")
}
