package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

const bmcLogin = ", username: admin, password: {env: NO_SUCH_PASSWORD}"

func withBMCs(entries ...string) string {
	text := Pair
	for i, entry := range entries {
		text += fmt.Sprintf("  - {name: m%d, bmc: {%s}}\n", i, entry)
	}
	return text
}

func TestBMCMistakes(t *testing.T) {
	at := func(url string) string { return "url: " + url + bmcLogin }
	const twice = "this BMC is already used on line 9"
	checkVerdicts(t, map[string]verdict{
		"plain http":       refused(withBMCs(at("»'http://a'")), "plain http"),
		"no scheme":        refused(withBMCs(at("»10.0.9.1")), "Start it with https://"),
		"a login":          refused(withBMCs(at("»'https://root:calvin@a'")), "cannot contain credentials"),
		"a web page":       refused(withBMCs(at("»'https://a/login.html'")), "not Redfish's"),
		"two systems":      refused(withBMCs(at("'https://a/redfish/v1/Systems/1', system: »two")), "names another system"),
		"SHA-1":            refused(withBMCs(at("'https://a', fingerprint: »"+strings.Repeat("ab", 20))), "not a SHA-256 fingerprint"),
		"a variable":       refused(withBMCs("url: 'https://a', username: admin, password: {env: »$P}"), "with no $"),
		"no user":          refused(withBMCs("url: 'https://a', username: »' ', password: {env: P}"), "username is empty"),
		"one BMC":          refused(withBMCs(at("'https://a'"), at("»'https://A:443/redfish/v1/'")), twice),
		"one system":       refused(withBMCs(at("'https://a', system: one"), at("»'https://a/redfish/v1/Systems/one'")), twice),
		"any system":       refused(withBMCs(at("'https://a', system: one"), at("»'https://a'")), twice),
		"a system each":    accepted(withBMCs(at("'https://a', system: 1"), at("'https://a', system: 2"))),
		"a port each":      accepted(withBMCs(at("'https://a'"), at("'https://a:8443'"))),
		"no password file": accepted(withBMCs("url: 'https://a', username: admin, password: {file: elsewhere}")),
	})
}

func TestFingerprintMayBePastedFromAnyTool(t *testing.T) {
	digits := strings.Repeat("ab", 32)
	for _, pasted := range []string{
		digits, "sha256:" + digits, "sha256 Fingerprint=AB" + strings.Repeat(":AB", 31), "AB" + strings.Repeat(" AB", 31),
	} {
		c := Load(t, withBMCs("url: 'https://a', fingerprint: '"+pasted+"'"+bmcLogin))
		assert.Equal(t, "sha256:"+digits, c.Nodes[2].BMC.Fingerprint)
	}
}

func TestBMCPasswordIsReadOnlyForTheNodesThatAreNamed(t *testing.T) {
	c := Load(t, withBMCs("url: 'https://a'"+bmcLogin, "url: 'https://b'"+bmcLogin))
	require.NoError(t, c.ReadSecrets(cluster.Secret.Read))
	require.NoError(t, c.ReadBMCPasswords(func(cluster.Secret) (string, error) { return "calvin\r\n", nil }, "m1"))
	assert.Empty(t, c.Nodes[2].BMC.Password.Value)
	assert.Equal(t, "calvin", c.Nodes[3].BMC.Password.Value)
}
