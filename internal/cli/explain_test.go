package cli_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

const withSecrets = `proxy: {https: "http://me:CANARY@proxy:3128"}
files:
  - {path: /etc/private, mode: "0600", content: CANARY}
  - {path: /etc/app.conf, content: "greeting = GREETING\ndb_password = CANARY\nurl = https://example.com/x?sig=CANARY\n{\"auth\": \"CANARY\"}\nid 4f9CANARY83jd8s7dh29skd93jd8\n"}
units: [{name: app.service, content: "[Service]\nEnvironment=API_TOKEN=CANARY\nExecStart=/bin/app --password CANARY\n"}]
manifests:
  - content: "{apiVersion: v1, kind: ConfigMap, metadata: {name: s}, data: {a: CANARY}}"
  - {url: "https://example.com/m.yaml?sig=CANARY", sha256: "0000000000000000000000000000000000000000000000000000000000000000"}
patches:
  - butane: {passwd: {users: [{name: core, password_hash: CANARY}]}}
    cloudInit: {runcmd: [login CANARY]}
`

var base64Run = regexp.MustCompile(`[A-Za-z0-9+]{32}`)

func TestExplainAndDiffPrintNoSecret(t *testing.T) {
	text := func(secret, greeting string) string {
		return strings.Replace(mixed, "roles: [control-plane, worker]", "os: debian, roles: [control-plane, worker]", 1) +
			strings.NewReplacer("CANARY", secret, "GREETING", greeting).Replace(withSecrets)
	}
	file := Write(t, strings.Replace(text("", ""), withSecrets, "", 1))
	said := mustRun(t, file, "diff")
	assert.Equal(t, "New, to be provisioned: cp1, cp2, e1, e2, general, w1\n", said)
	assert.Len(t, tree(t, file), 2, "it makes no state")

	rewrite(t, file, text("firstCanary", "hello"))
	mustRun(t, file, "render")
	for _, node := range []string{"cp1", "cp2", "e1", "w1", "general"} {
		said += mustRun(t, file, "explain", node)
	}
	rewrite(t, file, strings.Replace(text("otherCanary", "goodbye"), "api.example.com", "new.example.com", 1))
	before := tree(t, file)
	said += mustRun(t, file, "diff")
	assert.Equal(t, before, tree(t, file))
	rewrite(t, file, mixed)
	said += mustRun(t, file, "diff")
	mustRun(t, file, "render")
	rewrite(t, file, text("thirdCanary", "again"))
	said += mustRun(t, file, "diff")

	assert.NotContains(t, said, "Canary")
	assert.NotContains(t, said, "BEGIN")
	assert.NotRegexp(t, base64Run, strings.ReplaceAll(said, filepath.Dir(file), ""))
	for _, want := range []string{
		"  /etc/app.conf: changed\n    - greeting = hello\n    + greeting = goodbye\n", "/etc/private: changed (secret, not shown)", "/etc/private: removed",
		"/etc/bootsmith/proxy.env: changed (only in what is masked)", "passwd.users: changed", "runcmd: changed", "new.example.com",
		"getting any node's identity", "getting this node's identity", "acting as any service account",
	} {
		assert.Contains(t, said, want)
	}
}

func TestExplainDescribesEveryBuiltInFile(t *testing.T) {
	for system := range profile.OSes() {
		for _, more := range []string{"platform: metal\nendpoint: {vip: 10.0.0.10}", "platform: gce\nuserData: {inline: true}\ncloud: {externalProvider: true}"} {
			file := Write(t, strings.NewReplacer("fcos", system, "platform: metal", more).Replace(Header)+mixedNodes+
				"ntp: [ntp.example.com]\nproxy: {https: 'http://proxy:3128'}\nmirrors: {registries: {'*': 'https://mirror.example.com'}}\n")
			mustRun(t, file, "render")
			for _, node := range []string{"cp1", "e1", "w1", "general"} {
				said := mustRun(t, file, "explain", node)
				assert.Empty(t, regexp.MustCompile(`(?i).*yours.*`).FindAllString(said, -1), "%s on %s", node, system)
				_, secrets, _ := strings.Cut(said, "\nSECRET ")
				require.NotEmpty(t, secrets)
				assert.Equal(t, 2*strings.Count(secrets, ".key "), strings.Count(said, ".key "), "every key is listed as a secret")
			}
		}
	}
}

func TestDiffListsNodesToReprovision(t *testing.T) {
	const must, needNothing = "Running machines need this change: ", "Changed only for their next first boot, so running machines need nothing: "
	for _, change := range []struct{ from, to, want string }{
		{"", "", "A render would change nothing in "},
		{"name: w1,", "name: w1, labels: {rack: a},", must + "w1\n"},
		{"pools:", "  - {name: w2}\npools:", "New, to be provisioned: w2\n"},
		{"  - {name: w1, address: 10.0.0.21}\n", "", "`bootsmith remove`: w1\n"},
		{"pools:", "pki: {enrolmentLifetime: 100d}\npools:", needNothing + "w1\n"},
		{"pools:", "ntp: [ntp.example.com]\npools:", must + "cp1, w1, general\n"},
		{"pools:", "  - {name: cp2, roles: [control-plane]}\n  - {name: cp3, roles: [control-plane]}\npools:", "New, to be provisioned: cp2, cp3\n" + must + "cp1, w1, general\n"},
	} {
		const text = Pair + "pools: [{name: general}]\n"
		file := Write(t, text)
		mustRun(t, file, "render")
		mustRun(t, file, "render", "--running")
		rewrite(t, file, strings.Replace(text, change.from, change.to, 1))
		said := mustRun(t, file, "diff")
		assert.Contains(t, said, change.want)
		assert.Equal(t, strings.Contains(change.want, must), strings.Contains(said, must), said)
	}
}
