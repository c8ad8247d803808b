package cli_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/output"
)

var onGCE = strings.Replace(highlyAvailable, "metal", "gce", 1)

func TestAClusterWithExposedUserDataRunsOnButHandsOutNone(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		const refusal = ":4:11: the user data of control planes and etcd members would hold the cluster's keys"
		s, dir := changeableSite(t, onGCE+"userData: {inline: true}\n"), t.TempDir()
		assert.Contains(t, Read(t, outPath(s.file, "user-data", "cp1")), "ca.key")
		s.edit(onGCE + "files: [{path: /etc/motd, content: hello}]\n")
		for _, command := range []string{
			"validate", "render", "render cp2", "certs renew", "replace cp2 --offline",
			"export terraform --to " + dir, "export iso --to " + dir,
			"restore --offline --url https://example.com/ " + snapshotOf(t, s.file, "1.36.4"),
		} {
			said := s.refuses(command, "userData:\n      pointer: gs://example-bucket/test\n")
			assert.Equal(t, 1, strings.Count(said, refusal), command)
		}
		assert.Len(t, dirContent(t, dir), 1, "only the directory itself")

		assert.NotContains(t, s.ok("status"), refusal)
		assert.Contains(t, s.ok("apply --yes"), refusal)
		assert.Equal(t, "hello", s.fake.Machine("cp1").File("/etc/motd"))
		s.ok("backup")
		s.ok("certs rotate secrets --yes")
		s.ok("replace w1 --offline")
		assert.NoFileExists(t, outPath(s.file, "user-data", "cp1"))
		assert.FileExists(t, outPath(s.file, "user-data", "w1"))
	})
}

// published names the nodes whose configs are in out/publish, and checks that Terraform would upload just those.
func (s *site) published() (nodes []string) {
	s.Helper()
	manifest, err := output.ReadManifest(outPath(s.file))
	require.NoError(s, err)
	var listed []string
	for _, file := range manifest.In(output.PublishDir) {
		nodes, listed = append(nodes, file.Node), append(listed, outPath(s.file, file.Path))
	}
	found, err := filepath.Glob(outPath(s.file, output.PublishDir, "*"))
	require.NoError(s, err)
	assert.ElementsMatch(s, listed, found)

	s.ok("render")
	dir := beside(s.file, "infra")
	s.ok("export terraform --to " + dir)
	var export struct {
		Locals map[string]struct {
			Nodes   map[string]struct{ Pointer bool }
			Publish map[string]string
		}
	}
	require.NoError(s, json.Unmarshal([]byte(Read(s, filepath.Join(dir, "bootsmith.tf.json"))), &export))
	assert.Len(s, export.Locals["bootsmith"].Publish, len(nodes))
	assert.True(s, export.Locals["bootsmith"].Nodes["cp1"].Pointer, "Terraform keeps the machine")
	assert.FileExists(s, outPath(s.file, output.UserDataDir, "cp1"))
	slices.Sort(nodes)
	return nodes
}

const bucket = "userData: {pointer: 'gs://configs'}\n"

func TestAPublishedConfigIsWithdrawnOnceItsControlPlaneHasJoined(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, onGCE+bucket)
		assert.Equal(t, []string{"cp1", "cp2", "cp3", "w1"}, s.published())
		s.kill("cp3")
		s.fails("wait --timeout 30s", "Delete every config of cp1, cp2 that")
		assert.Equal(t, []string{"cp3", "w1"}, s.published())
		s.fake.Machine("cp3").PowerOn()
		s.ok("wait")
		assert.Equal(t, []string{"w1"}, s.published(), "a wiped worker still rejoins")

		assert.Contains(t, s.ok("replace cp2 --offline"), "Copy the files in")
		s.fails("wait --timeout 30s", "cp2")
		assert.Equal(t, []string{"cp2", "w1"}, s.published(), "its old machine does not count")
		s.kill("cp2")
		s.provision("cp2")
		s.ok("wait")
		assert.Equal(t, []string{"w1"}, s.published())

		s.ok("restore --offline --url https://example.com/ " + snapshotOf(t, s.file, "1.36.4"))
		s.fails("wait --timeout 30s", "restore")
		assert.Equal(t, []string{"cp1", "cp2", "cp3", "w1"}, s.published(), "the old cluster does not count")
	})
}

func TestApplyWithdrawsAndRefoundPublishesAgain(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, onGCE+"userData: {pointer: 'gs://configs', pointerFor: control-planes}\n")
		s.ok("apply --yes")
		assert.Empty(t, s.published())
		s.replaceText("nodes:", "ntp: [ntp.example.com]\nnodes:")
		assert.NotContains(t, s.ok("render"), "Copy the files in")

		s.kill("cp1", "cp2", "cp3")
		s.ok("refound --force")
		s.ok("render")
		assert.Equal(t, []string{"cp1", "cp2", "cp3"}, s.published())
	})
}

func TestDiffComparesTheConfigsOfNodesWithPointers(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, onGCE+bucket)
		s.ok("render")
		s.edit(onGCE + bucket + "files: [{path: /etc/motd, content: hello}]\n")
		said := s.ok("diff --json")
		assert.Equal(t, 4, strings.Count(said, `"out": "present"`), said)
		assert.Contains(t, said, "/etc/motd")
	})
}

func TestNetbootExportsWithdrawTheConfigsOfJoinedMembers(t *testing.T) {
	const text = Header + `nodes:
  - {name: installed, roles: [control-plane], address: 10.0.0.11, mac: "52:54:00:00:00:11", disk: /dev/sda}
  - {name: seeded, roles: [control-plane], address: 10.0.0.12, mac: "52:54:00:00:00:12", os: debian}
  - {name: ram, roles: [control-plane], address: 10.0.0.13, mac: "52:54:00:00:00:13"}
  - {name: w1, address: 10.0.0.21, mac: "52:54:00:00:00:21", disk: /dev/sda}
patches: [{nodes: [seeded], cloudInit: {bootcmd: [echo every boot]}}]
`
	for kind, layout := range map[string]struct{ configs, seeds string }{
		"ipxe": {"configs", "nocloud"}, "matchbox": {"ignition", "assets/nocloud"},
	} {
		t.Run(kind, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s, dir := bootSite(t, text), t.TempDir()
				export, seed := "export "+kind+" --to "+dir, filepath.Join(dir, layout.seeds, "seeded")
				assert.Contains(t, s.ok(export), "keys are in the configs of installed, seeded.")
				assert.Contains(t, Read(t, filepath.Join(seed, "user-data")), "PRIVATE")
				instance := Read(t, filepath.Join(seed, "meta-data"))
				checkWithdrawn := func() {
					assert.NotContains(t, strings.Join(slices.Collect(maps.Keys(dirContent(t, dir))), " "), "installed")
					userData := Read(t, filepath.Join(seed, "user-data"))
					assert.NotContains(t, userData, "write_files")
					assert.Regexp(t, `(?s)^#cloud-config\n.*echo every boot.*hostname: "seeded"`, userData)
					assert.Equal(t, instance, Read(t, filepath.Join(seed, "meta-data")))
					assert.FileExists(t, filepath.Join(dir, layout.configs, "ram.ign"))
					assert.FileExists(t, filepath.Join(dir, layout.configs, "w1.ign"))
				}

				s.ok("wait")
				s.fails(export, "installed.ign: installed has joined", "user-data: seeded has joined", "out of date")
				checkWithdrawn()
				s.ok("render")
				said := s.ok(export)
				assert.Contains(t, said, "keys stay in the configs of ram,")
				assert.NotContains(t, said, "Deleted")
				checkWithdrawn()

				s.ok("replace installed --offline")
				s.ok("replace seeded --offline")
				s.ok(export)
				assert.FileExists(t, filepath.Join(dir, layout.configs, "installed.ign"))
				assert.Contains(t, Read(t, filepath.Join(seed, "user-data")), "PRIVATE")
			})
		})
	}
}
