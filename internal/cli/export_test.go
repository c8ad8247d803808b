package cli_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/pki"
)

// retireInState does to the state what `remove` does, and `replace` before it renders.
func retireInState(t *testing.T, file, node string) {
	c, err := cluster.Load(file)
	require.NoError(t, err)
	dir := filepath.Join(filepath.Dir(file), "state")
	state, err := pki.Open(dir, c)
	require.NoError(t, err)
	lifecycle.Of(state).Retire(node)
	require.NoError(t, state.Save(dir))
}

func renderedCluster(t *testing.T, text string) string {
	file := Write(t, text)
	mustRun(t, file, "render")
	return file
}

func putFile(t *testing.T, dir, name, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
	rewrite(t, filepath.Join(dir, name), content)
}

func dirContent(t *testing.T, dir string) map[string]string {
	return tree(t, filepath.Join(dir, "any"))
}

func TestExportISODeletesRetiredDisks(t *testing.T) {
	onEC2 := strings.Replace(Header, "metal", "aws", 1) +
		"userData: {pointer: 'https://configs.example.com', pointerFor: control-planes}\n"
	for name, header := range map[string]string{
		"Ignition":   Header,
		"cloud-init": strings.Replace(Header, "fcos", "debian", 1),
		"gzipped":    strings.Replace(onEC2, "fcos", "debian", 1),
		"wrapped":    onEC2,
		"pointer":    strings.Replace(Header, "metal", "openstack", 1) + "userData: {pointer: 'https://configs.example.com'}\n",
	} {
		t.Run(name, func(t *testing.T) {
			text := strings.Replace(Pair, Header, header, 1) + "  - {name: w2}\n"
			file, dir := renderedCluster(t, text+"  - {name: w3}\n"), t.TempDir()
			mustRun(t, file, "export", "iso", "--to", dir)

			rewrite(t, file, text)
			retireInState(t, file, "w2")
			mustRun(t, file, "render")
			said := mustRun(t, file, "export", "iso", "--to", dir, "cp1")
			assert.Contains(t, said, "Deleted "+filepath.Join(dir, "w2.iso")+": config 1 of w2 is retired\n")
			assert.Contains(t, said, "Deleted "+filepath.Join(dir, "w3.iso")+": w3 is no longer listed\n")
			assert.Equal(t, []string{".", "cp1.iso", "w1.iso"}, slices.Sorted(maps.Keys(dirContent(t, dir))))

			retireInState(t, file, "w1")
			r := run(file, "export", "iso", "--to", dir)
			assert.Equal(t, 1, r.status)
			assert.Contains(t, r.stdout, "w1.iso")
			assert.Equal(t, []string{".", "cp1.iso"}, slices.Sorted(maps.Keys(dirContent(t, dir))))
		})
	}
}

func TestExportISOKeepsAPoolsDiskUntilItIsRevoked(t *testing.T) {
	file, dir := renderedCluster(t, Pair+"pools: [{name: general}]\n"), t.TempDir()
	mustRun(t, file, "export", "iso", "--to", dir)
	mustRun(t, file, "rotate", "general")
	assert.NotContains(t, mustRun(t, file, "export", "iso", "--to", dir, "cp1"), "Deleted")
}

func TestExportISOTouchesNoOtherFile(t *testing.T) {
	const more = "  - {name: w2}\n  - {name: w3}\n  - {name: w4}\n"
	file, namesake, dir := renderedCluster(t, Pair+more), renderedCluster(t, Pair+more), t.TempDir()
	mustRun(t, namesake, "export", "iso", "--to", dir, "w1", "w2")
	putFile(t, dir, "cp1.iso", "an installer")
	putFile(t, dir, "w3.iso", Read(t, filepath.Join(dir, "w2.iso"))[:19*2048])
	putFile(t, dir, ".w3.work/notes", "mine")
	putFile(t, dir, ".w2.work/tree/user-data", Read(t, outPath(namesake, "nodes", "w2.ign")))
	putFile(t, dir, ".stranger.work/image", "")
	before := dirContent(t, dir)
	rewrite(t, file, Pair+"  - {name: w4}\n")
	mustRun(t, file, "render")

	assert.Contains(t, run(file, "export", "iso", "--to", dir, "w4", "w1").stderr, "w1.iso is a seed disk of another cluster")
	assert.Contains(t, run(file, "export", "iso", "--to", dir, "cp1").stderr, "cp1.iso exists")
	assert.Equal(t, before, dirContent(t, dir))
}

func TestExportWithAStaleStateKeepsNewerDisks(t *testing.T) {
	file, disks := renderedCluster(t, Pair), t.TempDir()
	statePath := filepath.Join(filepath.Dir(file), "state", "state.json")
	stale := Read(t, statePath)
	rewrite(t, file, Pair+"  - {name: w2}\n")
	retireInState(t, file, "w1")
	mustRun(t, file, "render")
	mustRun(t, file, "export", "iso", "--to", disks)
	before := dirContent(t, disks)

	rewrite(t, file, Pair)
	rewrite(t, statePath, stale)
	// With these two, the stale state would be refused at once.
	require.NoError(t, errors.Join(os.RemoveAll(outPath(file)), os.Remove(beside(file, "cluster.lock"))))
	mustRun(t, file, "render")
	r := run(file, "export", "iso", "--to", disks)
	assert.Equal(t, 1, r.status)
	assert.Contains(t, r.stderr, "w2.iso was kept")
	assert.Equal(t, before, dirContent(t, disks))
}

func TestExportISODeletesLeftoversOfAKilledExport(t *testing.T) {
	file, dir := renderedCluster(t, Pair+"  - {name: w2}\n"), t.TempDir()
	config := Read(t, outPath(file, "nodes", "w2.ign"))
	putFile(t, dir, ".w2.work/tree/openstack/latest/user_data", config)
	putFile(t, dir, ".w1.work/tree/user-data", config[:len(config)-99])
	rewrite(t, file, Pair)
	mustRun(t, file, "export", "iso", "--to", dir, "cp1")
	assert.Equal(t, []string{".", "cp1.iso"}, slices.Sorted(maps.Keys(dirContent(t, dir))))
}

const netbooted = Pair + `  - {name: installed, mac: "52:54:00:00:00:21", disk: /dev/sda}
  - {name: seeded, mac: "52:54:00:00:00:22", os: debian}
  - {name: last, mac: "52:54:00:00:00:23"}
`

func TestNetbootExportsDeleteRetiredConfigsEvenWhenTheyRefuse(t *testing.T) {
	for kind, configs := range map[string]string{"ipxe": "configs", "matchbox": "ignition"} {
		file, dir := renderedCluster(t, netbooted), t.TempDir()
		paths := func() string { return strings.Join(slices.Collect(maps.Keys(dirContent(t, dir))), " ") }
		mustRun(t, file, "export", kind, "--to", dir)
		putFile(t, dir, configs+"/.last.ign.staged", "keys")
		retireInState(t, file, "installed")
		retireInState(t, file, "seeded")
		assert.Contains(t, run(file, "export", kind, "--to", dir).stderr, "out of date")
		assert.NotRegexp(t, "installed|seeded|staged", paths())
		assert.Contains(t, paths(), configs+"/last.ign")

		rewrite(t, file, Pair)
		mustRun(t, file, "render")
		r := run(file, "export", kind, "--to", dir)
		assert.Contains(t, r.stderr, "no node has a mac")
		assert.Contains(t, r.stdout, "Deleted "+filepath.Join(dir, configs, "last.ign"))
		assert.NotContains(t, paths(), "last")
	}
}

func TestExportsRefuseAnotherClustersDirectory(t *testing.T) {
	file, namesake := renderedCluster(t, netbooted), renderedCluster(t, netbooted)
	for _, kind := range []string{"ipxe", "matchbox", "terraform"} {
		dir := t.TempDir()
		mustRun(t, namesake, "export", kind, "--to", dir)
		before := dirContent(t, dir)
		assert.Contains(t, run(file, "export", kind, "--to", dir).stderr, "another cluster", kind)
		assert.Equal(t, before, dirContent(t, dir))
		mustRun(t, namesake, "export", kind, "--to", dir)
	}
	for _, own := range []string{"out", "state"} {
		assert.Contains(t, run(file, "export", "ipxe", "--to", filepath.Join(filepath.Dir(file), own)).stderr, "so it must not be served")
	}
}

func TestExportTerraformMatchesAnOlderExportByClusterName(t *testing.T) {
	file, dir := renderedCluster(t, Pair), t.TempDir()
	for name, status := range map[string]int{"test": 0, "other": 1, "": 1} {
		putFile(t, dir, "bootsmith.tf.json", `{"locals": {"bootsmith": {"name": "`+name+`"}}}`)
		assert.Equal(t, status, run(file, "export", "terraform", "--to", dir).status, name)
	}
}
