package cli_test

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestSecretsReachNodesAndNoOutput(t *testing.T) {
	file := Write(t, Pair+`
registries: {docker.io: {username: robot, password: {env: TEST_VALUE}}}
proxy: {https: "http://proxy:3128", username: me, password: {env: TEST_VALUE}}
files: [{path: /etc/plain-name, secret: {env: TEST_VALUE}}]
manifests: [{secret: {env: TEST_MANIFEST}}]
charts: [{name: app, url: "https://example.com/app.tgz", sha256: `+sum("")+`, secretValues: {greeting: {env: TEST_VALUE}}}]
`)
	putFile(t, filepath.Dir(file), "cluster.lock", "version: 1\ndownloads: [{artifact: helm, version: 4.2.0, arch: amd64, digest: 'sha256:"+sum("")+"'}]\n")
	mustRun(t, file, "validate")
	before := tree(t, file)
	assert.Contains(t, run(file, "render").stderr, "cannot read files[0].secret: the environment variable TEST_VALUE is not set")
	assert.Equal(t, before, tree(t, file))

	// Neither value looks like a secret, or stands beside a word that suggests one.
	setSecrets := func(value string) {
		t.Setenv("TEST_VALUE", value)
		t.Setenv("TEST_MANIFEST", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: "+value+"}\n")
	}
	setSecrets("tulip one/@")
	said := mustRun(t, file, "render") + mustRun(t, file, "verify")
	assert.Equal(t, "tulip one/@", fileOnNode(t, file, "w1", "/etc/plain-name"))
	assert.Equal(t, "tulip one/@", fileOnNode(t, file, "cp1", "/etc/bootsmith/charts/app/secret-1"))
	assert.Contains(t, fileOnNode(t, file, "w1", "/etc/bootsmith/proxy.env"), `https_proxy="http://me:tulip%20one%2F%40@proxy:3128"`)
	assert.Regexp(t, `configs.'registry-1.docker.io'.auth\]\npassword = 'tulip one/@'`, fileOnNode(t, file, "w1", "/etc/containerd/config.toml"))

	setSecrets("tulip two")
	diff := mustRun(t, file, "diff")
	assert.Contains(t, diff, "/etc/plain-name")
	said += diff + mustRun(t, file, "diff", "--json") + mustRun(t, file, "explain", "cp1") + mustRun(t, file, "explain", "w1")
	assert.NotContains(t, said, "tulip")
	for name, text := range tree(t, file) {
		if !strings.Contains(name, "out/nodes/") {
			assert.NotContains(t, text, "tulip", name)
		}
	}
}

func TestKubeconfigForANamedUserHasOnlyItsGroups(t *testing.T) {
	file := renderedCluster(t, Pair)
	result := run(file, "kubeconfig", "--user", "dev@example.com", "--group", "a, b", "--group", "readers")
	require.Zero(t, result.status, result.stderr)
	assert.Empty(t, result.stderr)
	var config struct {
		Users []struct {
			Name string
			User struct {
				Certificate []byte `json:"client-certificate-data"`
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(result.stdout), &config))
	block, _ := pem.Decode(config.Users[0].User.Certificate)
	certificate, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	assert.Equal(t, "dev@example.com", certificate.Subject.CommonName)
	assert.ElementsMatch(t, []string{"a, b", "readers"}, certificate.Subject.Organization)

	assert.Contains(t, run(file, "kubeconfig", "--ttl", "720h").stderr, "cannot be revoked")
	assert.Contains(t, run(file, "kubeconfig", "--user", "a", "--group", "system:masters").stderr, "bypasses RBAC")
	for _, args := range [][]string{{"--group", "a"}, {"--user", ""}, {"--user", "a\n"}, {"--user", "a", "--group", ""}} {
		refused := run(file, append([]string{"kubeconfig"}, args...)...)
		assert.Equal(t, 2, refused.status, args)
		assert.Empty(t, refused.stdout)
	}
}

func TestBackupKeepDeletesOnlyThisClustersOldBackups(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s, dir := runningSite(t, Pair), t.TempDir()
		old := Read(t, s.backUp())
		for _, name := range []string{"test-20200101-000000.db", "test-20200102-000000.db.age", "test-29990101-000000.db", "test-two-20200101-000000.db", "before-upgrade.db"} {
			putFile(t, dir, name, old)
		}
		putFile(t, dir, "test-20190101-000000.db", "unreadable")
		s.fails("backup --keep 1 --to "+filepath.Join(dir, "new.db"), "--keep needs a directory")
		assert.Equal(t, 2, s.run("backup --keep 0").status)

		saved := strings.TrimSpace(s.run("backup --keep 2 --to " + dir).stdout)
		var left []string
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, entry := range entries {
			left = append(left, entry.Name())
		}
		kept := []string{filepath.Base(saved), "test-20200102-000000.db.age"}
		uncounted := []string{"test-20190101-000000.db", "test-29990101-000000.db", "test-two-20200101-000000.db", "before-upgrade.db"}
		assert.ElementsMatch(t, append(kept, uncounted...), left)

		s.kill("cp1")
		other := t.TempDir()
		putFile(t, other, "test-20200101-000000.db", "old")
		s.fails("backup --keep 1 --to " + other)
		assert.FileExists(t, filepath.Join(other, "test-20200101-000000.db"), "a failed backup deletes nothing")
	})
}
