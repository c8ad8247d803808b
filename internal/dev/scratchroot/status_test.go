//go:build linux

package scratchroot

import (
	"encoding/base64"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/opensslfile"
	"example.com/bootsmith/internal/nodeconfig/assets"
)

const testKey = "00112233445566778899aabbccddeeff"

// askStatusPort returns what anyone can read, and the encrypted rest.
func askStatusPort(r *root) (open, sealed string) {
	script := "cd /run/bootsmith; export STATUS_KEY=" + testKey + "\nexec 2>/dev/null\n" + assets.Read("scripts/status.sh")
	open, sealed, _ = strings.Cut(r.run(script, nil).stdout, "sealed:")
	return open, sealed
}

func TestStatusPortEncryptsAllButTheStep(t *testing.T) {
	t.Parallel()
	r := newRoot(t)
	r.write("/run/bootsmith/step", "install\n")
	r.write("/run/bootsmith/node", "w1\n")
	open, sealed := askStatusPort(r)
	assert.Equal(t, "step:install\n", open)
	assert.Empty(t, sealed, "this node has no openssl")

	r.install("openssl")
	_, short := askStatusPort(r)
	r.write("/run/bootsmith/error", "cannot download https://example.com/%s\n")
	open, sealed = askStatusPort(r)
	assert.Equal(t, "step:install\n", open)
	assert.Len(t, sealed, len(short))
	plain, err := opensslfile.Reader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(sealed)), testKey)
	require.NoError(t, err)
	text, err := io.ReadAll(plain)
	require.NoError(t, err)
	assert.Equal(t, "status\nnode:w1\nerror:cannot download https://example.com/%s", strings.TrimSpace(string(text)))
}

// newFailingHelm returns a control plane on which Helm refuses a chart, and quotes a secret value in a form of its own.
func newFailingHelm(t *testing.T) *root {
	r := newRoot(t)
	r.install("paste")
	r.play("flock", succeed)
	r.play("tar", succeed)
	r.play("sha256sum", func(call) reply { return prints("f00d  -") })
	r.play("helm", func(call) reply { return fails(`Error: invalid value 'it''s hunter2'`) })
	r.link(r.path("/usr/bin/helm"), "/var/lib/bootsmith/charts/helm")
	r.write("/etc/bootsmith/quorum.sh", "api() { :; }\n")
	r.write("/etc/bootsmith/charts/list", "charts db default false f00d https://example.com/db.tgz\n")
	r.write("/etc/bootsmith/charts/db/secret-1", "it's hunter2")
	r.write("/etc/bootsmith/charts/db/set-files", "")
	r.write("/var/lib/bootsmith/charts/helm.tgz", "")
	r.write("/var/lib/bootsmith/charts/db.tgz", "")
	r.mkdir("/run/bootsmith")
	return r
}

func TestHelmsErrorGoesOnlyToTheOperator(t *testing.T) {
	t.Parallel()
	const what, cause = "cannot install the chart db", `: Error: invalid value 'it''s hunter2' `
	// Stand-ins need descriptor 9, which the script takes for its lock.
	script := "NODE_NAME=cp1 HELM='f00d https://example.com/helm'\n" +
		strings.Replace(assets.Read("scripts/charts.sh"), "exec 9>", "exec 6>", 1)

	r := newFailingHelm(t)
	atBoot := r.run("RUNTIME_DIRECTORY=/run/bootsmith\n"+script, nil, "charts")
	assert.Equal(t, 3, atBoot.status)
	assert.Contains(t, atBoot.stderr, what)
	assert.NotContains(t, atBoot.stdout+atBoot.stderr, "hunter2", "that is the console")
	assert.Equal(t, what, r.read("/run/bootsmith/error"))
	assert.Equal(t, what+cause, r.read("/run/bootsmith/private"))
	info, err := os.Stat(r.path("/run/bootsmith/private"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	assert.Contains(t, newFailingHelm(t).run(script, nil, "upgrade", "db").stderr, what+cause, "a command reads that")
}
