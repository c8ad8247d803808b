package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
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
