package plan

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/inspect/explain"
)

func sshKey(comment string) string {
	key, _ := ssh.NewPublicKey(ed25519.PublicKey(bytes.Repeat([]byte(comment[:1]), ed25519.PublicKeySize)))
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment
}

var (
	alice, carol         = sshKey("alice"), sshKey("carol")
	bob                  = sshKey("bob's $(touch ran) `touch ran` \"\\n\"")
	byHand, fromTheCloud = sshKey("hand"), sshKey("metadata")
)

func withKeys(system string, keys ...string) string {
	list, _ := json.Marshal(append([]string{}, keys...))
	return strings.Replace(testkit.Pair, "fcos", system, 1) + "sshKeys: " + string(list) + "\n"
}

func lines(list ...string) string { return strings.Join(list, "\n") + "\n" }

// planBothWays also checks that diff agrees with apply.
func (m *machine) planBothWays(text string) Node {
	c := m.compare(text)
	offline, err := CompareConfig(c.Spec, m.booted, c.image)
	require.NoError(m, err)
	assert.Equal(m, c.Node().Text(), offline.Node().Text(), "diff and apply disagree")
	return c.Node()
}

// forget removes the inventory's lines that an older release did not write.
func (m *machine) forget(kinds string) {
	file := m.files[nodefiles.InventoryPath]
	file.Content = regexp.MustCompile(`(?m)^(`+kinds+`) .*\n`).ReplaceAllString(file.Content, "")
	m.files[file.Path], m.booted.Files[file.Path] = file, file.Content
}

func TestSSHKeysChangeWithNoRestart(t *testing.T) {
	for _, system := range []string{"fcos", "debian"} {
		m := boot(t, "w1", withKeys(system, alice, bob))
		plan := m.planBothWays(withKeys(system, bob, carol))
		assert.Equal(t, Nothing, plan.Cost)
		assert.Regexp(t, `^  sshKeys: changed\n +- ssh-ed25519 SHA256:\S+ alice\n +\+ ssh-ed25519 SHA256:\S+ carol\n$`,
			explain.Text(plan.Changes, 9))
		assert.Equal(t, Nothing, m.planBothWays(withKeys(system)).Cost)
	}
}

func TestSSHKeysOfAnOlderReleaseAreFoundOnTheNode(t *testing.T) {
	folded := strings.Replace(alice, " alice", "\nboot-keys yaml:a     alice", 1)
	for system, says := range map[string]string{
		"fcos":   lines("boot-keys ignition "+alice, "boot-keys ignition "+bob),
		"debian": lines("boot-keys yaml:a - "+folded, "boot-keys yaml:a - "+bob),
	} {
		m := boot(t, "w1", withKeys(system, alice, bob))
		m.forget("boot|ssh-key")
		assert.Equal(t, Nothing, m.planBothWays(withKeys(system, alice, bob)).Cost)
		assert.Contains(t, m.plan(withKeys(system, bob)).Reason, "did not record which")

		m.says = says
		assert.Regexp(t, `sshKeys: changed\n +- \S+ \S+ alice\n$`, explain.Text(m.planBothWays(withKeys(system, bob)).Changes, 9))

		delete(m.files, nodefiles.InventoryPath)
		assert.NotContains(t, explain.Text(m.plan(withKeys(system, alice, bob)).Changes, 9), "sshKeys")
		assert.Regexp(t, `sshKeys: changed\n +- \S+ \S+ alice\n`, explain.Text(m.plan(withKeys(system, bob)).Changes, 9))
	}
}

func TestTheFirstSSHKeyNeedsTheDefaultUser(t *testing.T) {
	const patch = "patches: [{cloudInit: {users: [{name: ops}]}}]\n"
	m := boot(t, "w1", withKeys("debian")+patch)
	assert.Contains(t, m.planBothWays(withKeys("debian", alice)+patch).Reason, "default user")
}

func TestIgnitionsKeysAreSwitchedAndPutBack(t *testing.T) {
	const fragment, merged = "home/core/.ssh/authorized_keys.d/ignition", "home/core/.ssh/authorized_keys"
	patched := sshKey("patched")
	patch := "patches: [{butane: {passwd: {users: [{name: core, ssh_authorized_keys: [" + patched + "]}]}}}]\n"
	before := lines(alice, patched, fromTheCloud, byHand)
	for system, want := range map[string]string{"fcos": before, "flatcar": lines(patched, fromTheCloud, byHand, bob)} {
		m := boot(t, "w1", withKeys(system, alice, patched, fromTheCloud)+patch)
		s := newSandbox(t, m.compare(withKeys(system, bob)+patch))
		s.write(fragment, lines(alice, patched, fromTheCloud))
		s.write(merged+".d/coreos-metadata", lines(fromTheCloud))
		s.write(merged, before)

		s.run("ssh-keys", "forward")
		assert.Equal(t, lines(patched, bob), s.read(fragment))
		assert.Equal(t, want, s.read(merged))
		s.run("ssh-keys", "back")
		assert.Equal(t, lines(alice, patched, fromTheCloud), s.read(fragment))
		assert.Equal(t, before, s.read(merged))
	}
}

func TestCloudInitsKeysAreSwitchedAndPutBack(t *testing.T) {
	const users, roots = "home/debian/.ssh/authorized_keys", "home/root/.ssh/authorized_keys"
	m := boot(t, "w1", withKeys("debian", alice, fromTheCloud))
	s := newSandbox(t, m.compare(withKeys("debian", "no-pty "+bob)))
	s.write("cloud-keys", "[\n \""+fromTheCloud+"\"\n]\n")
	s.write(users, lines(alice, fromTheCloud)+byHand)
	s.write("home/root/.profile", "")

	s.run("ssh-keys", "forward")
	assert.Equal(t, lines(fromTheCloud, byHand, "no-pty "+bob), s.read(users))
	_, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(s.read(roots)))
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(bob, " "+comment))
	assert.Contains(t, options[len(options)-1], `Please login as the user \"debian\"`)
	for name, mode := range map[string]os.FileMode{roots: 0o600, "home/root/.ssh": 0o700} {
		info, err := os.Stat(s.root + "/" + name)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm())
	}

	s.run("ssh-keys", "back")
	assert.Equal(t, lines(alice, fromTheCloud)+byHand, s.read(users))
	assert.Empty(t, s.read(roots))
}

func TestTheLastKeyLeavesAUserWhomTheCloudNamedAndRoot(t *testing.T) {
	const users, roots = "home/admin/.ssh/authorized_keys", "home/root/.ssh/authorized_keys"
	s := newSandbox(t, boot(t, "w1", withKeys("debian", alice)).compare(withKeys("debian")))
	s.write(users, lines(alice))
	s.write(roots, lines(`command="echo 'Please login as the user \"admin\" rather than the user \"root\".'" `+alice))
	s.run("ssh-keys", "forward")
	assert.Empty(t, s.read(users)+s.read(roots))
}

func TestAPatchNamesTheUserAndOpensRoot(t *testing.T) {
	patch := "patches: [{cloudInit: {disable_root: false, user: {name: ops, ssh_authorized_keys: [" + alice + "]}}}]\n"
	s := newSandbox(t, boot(t, "w1", withKeys("debian", alice)+patch).compare(withKeys("debian", carol)+patch))
	s.write("home/ops/.ssh/authorized_keys", lines(alice))
	s.write("home/root/.ssh/authorized_keys", lines(alice))
	s.run("ssh-keys", "forward")
	assert.Equal(t, lines(alice, carol), s.read("home/ops/.ssh/authorized_keys"))
	assert.Equal(t, lines(carol), s.read("home/root/.ssh/authorized_keys"))
}
