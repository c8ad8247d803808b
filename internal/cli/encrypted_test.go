package cli_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	. "example.com/bootsmith/internal/dev/testkit"
)

const identityVariable = "BOOTSMITH_IDENTITY"

type operator struct{ file, public string }

func newOperator(t *testing.T) operator {
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	return operator{Write(t, "# created today\n"+key.String()+"\n"), key.Recipient().String()}
}

func newSSHOperator(t *testing.T) operator {
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	public, err := ssh.NewPublicKey(private.Public())
	require.NoError(t, err)
	return operator{Write(t, string(pem.EncodeToMemory(block))), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))) + " me@laptop"}
}

func encryptedTo(operators ...operator) string {
	text := "secrets:\n  recipients:\n"
	for _, o := range operators {
		text += "    - " + o.public + "\n"
	}
	return text
}

func checkNoPlainKey(t *testing.T, file string) {
	t.Helper()
	for path, content := range tree(t, file) {
		if !strings.HasPrefix(path, "out") {
			assert.NotContains(t, content, "PRIVATE KEY", path)
		}
	}
}

func git(t *testing.T, dir string, args ...string) string {
	command := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}, args...)...)
	command.Dir = dir
	out, err := command.CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

func TestSecondRecipientReplacesANodeFromAFreshClone(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	first, second := newOperator(t), newSSHOperator(t)
	file := Write(t, Pair+encryptedTo(first, second))
	t.Setenv(identityVariable, "")
	assert.Contains(t, mustRun(t, file, "render"), "encrypted to 2 recipients")
	checkNoPlainKey(t, file)
	dir := filepath.Dir(file)
	git(t, dir, "init", "-q")
	git(t, dir, "add", "-A")
	git(t, dir, "commit", "-qm", "cluster")
	assert.Equal(t, "cluster.lock\ncluster.yaml\nstate/.gitignore\nstate/state.json.age\n", git(t, dir, "ls-files"))

	for _, lineEnds := range []string{"false", "true"} {
		clone := filepath.Join(t.TempDir(), "cluster.yaml")
		git(t, dir, "clone", "-q", "-c", "core.autocrlf="+lineEnds, ".", filepath.Dir(clone))
		t.Setenv(identityVariable, second.file)
		mustRun(t, clone, "render")
		assert.Empty(t, git(t, filepath.Dir(clone), "status", "--porcelain"), "an unchanged state is not rewritten")
		mustRun(t, clone, "replace", "w1", "--offline")
		assert.Equal(t, " M cluster.lock\n M state/state.json.age\n", git(t, filepath.Dir(clone), "status", "--porcelain"))
		assert.Equal(t, Read(t, outPath(file, "nodes", "cp1.ign")), Read(t, outPath(clone, "nodes", "cp1.ign")))
		t.Setenv(identityVariable, first.file)
		mustRun(t, clone, "render")
		assert.Contains(t, mustRun(t, clone, "explain", "w1"), "Config 2 of w1")
		checkNoPlainKey(t, clone)
	}
}

func TestPlainStateConvertsAndRecipientsChange(t *testing.T) {
	first, second := newOperator(t), newOperator(t)
	file := Write(t, Pair)
	mustRun(t, file, "render")
	mustRun(t, file, "replace", "w1", "--offline")
	plainPath := filepath.Join(filepath.Dir(file), "state", "state.json")
	plain := Read(t, plainPath)
	as := func(o operator, text string) result {
		t.Setenv(identityVariable, o.file)
		rewrite(t, file, text)
		return run(file, "render")
	}
	assert.Contains(t, as(first, Pair+encryptedTo(first)).stdout, "No config changed")
	checkNoPlainKey(t, file)

	// As after a crash, or where a colleague has pulled the change.
	rewrite(t, plainPath, plain)
	encrypted := Read(t, plainPath+".age")
	mustRun(t, file, "render")
	checkNoPlainKey(t, file)
	assert.Equal(t, encrypted, Read(t, plainPath+".age"))

	assert.Contains(t, as(second, Pair+encryptedTo(first, second)).stderr, "not encrypted to the key in")
	assert.Zero(t, as(first, Pair+encryptedTo(first, second)).status)
	assert.Contains(t, as(second, Pair+encryptedTo(second)).stderr, "removed the recipient "+first.public+". Its holder still knows the cluster's keys")
	assert.Equal(t, 1, as(first, Pair+encryptedTo(second)).status)
	assert.Contains(t, as(second, Pair+encryptedTo(second)).stdout, "No config changed")
	assert.Contains(t, as(second, Pair).stderr, "is encrypted, but there are no secrets.recipients")
	checkNoPlainKey(t, file)
}

func TestUnreadableEncryptedStateIsKeptAndNoKeyIsPrinted(t *testing.T) {
	o := newOperator(t)
	file := Write(t, Pair+encryptedTo(o))
	mustRun(t, file, "render")
	key := strings.TrimSpace(strings.TrimPrefix(Read(t, o.file), "# created today\n"))
	refused := func(want string) {
		t.Helper()
		before, r := tree(t, file), run(file, "render")
		assert.Equal(t, 1, r.status)
		assert.Contains(t, r.stderr, want)
		assert.NotContains(t, strings.ToUpper(r.stderr), key[20:40])
		assert.Equal(t, before, tree(t, file))
	}
	for value, want := range map[string]string{
		"": "it is encrypted\n  Set BOOTSMITH_IDENTITY", key: "contains a private key, not a path", "gone.txt": "no such file", Write(t, key[:60]): "is not a private key",
	} {
		t.Setenv(identityVariable, value)
		refused(want)
	}
	t.Setenv(identityVariable, Write(t, "\ufeff\r\n"+key+" \r\n"))
	mustRun(t, file, "render")

	for recipient, want := range map[string]string{key: ":11:7: this is a private key", o.public[:50]: ":11:7: this is not a complete age or SSH public key"} {
		rewrite(t, file, Pair+encryptedTo(operator{public: recipient}))
		refused(want)
	}
	rewrite(t, file, Pair+encryptedTo(o))
	path := filepath.Join(filepath.Dir(file), "state", "state.json.age")
	whole := Read(t, path)
	rewrite(t, path, "\ufeff"+strings.ReplaceAll(whole, "\n", " \r\n"))
	mustRun(t, file, "render")
	for _, broken := range []string{"", whole[:100], whole[:len(whole)/2], whole[:900] + "AAAA" + whole[904:]} {
		rewrite(t, path, broken)
		refused("state.json.age is damaged")
	}
	rewrite(t, path, "<<<<<<< HEAD\n"+whole+"=======\n"+whole+">>>>>>> theirs\n")
	refused("state.json.age has a Git merge conflict")
	require.NoError(t, os.Rename(path, path+".previous"))
	refused("state.json.age is missing")
}

func TestRecipientChangeThatLocksOutTheOperatorIsRefused(t *testing.T) {
	AloneInVirtualTime(t, func(t *testing.T) {
		own, stranger := newOperator(t), newOperator(t)
		for _, test := range []struct{ name, before, identity string }{
			{"a plain state, and no key", "", ""},
			{"a plain state, and another key", "", own.file},
			{"an encrypted state", encryptedTo(own), own.file},
		} {
			t.Setenv(identityVariable, test.identity)
			s := bootSite(t, highlyAvailable+test.before)
			s.edit(highlyAvailable + encryptedTo(stranger))
			for _, command := range []string{"render", "replace w1 --offline", "refound --force", "certs renew", "remove w1", "backup"} {
				s.refuses(command, "could not open it")
			}
			assert.NotNil(t, s.fake.Node("w1"), test.name)
			assert.False(t, s.fake.Node("w1").Spec.Unschedulable, test.name)
		}
		assert.Contains(t, run(Write(t, Pair+encryptedTo(stranger)), "render").stderr, "you may not be able to open the state again")
	})
}

func TestLinkedStateAndLockAreWrittenThrough(t *testing.T) {
	file, vault := renderedCluster(t, Pair), t.TempDir()
	for _, name := range []string{"state/state.json", "cluster.lock"} {
		require.NoError(t, os.Rename(beside(file, name), filepath.Join(vault, filepath.Base(name))))
		require.NoError(t, os.Symlink(filepath.Join(vault, filepath.Base(name)), beside(file, name)))
	}
	mustRun(t, file, "replace", "w1", "--offline")
	assert.Contains(t, Read(t, filepath.Join(vault, "state.json")), `"generation": 2`)
	assert.Contains(t, Read(t, filepath.Join(vault, "cluster.lock")), `"w1": 2`)

	o := newOperator(t)
	t.Setenv(identityVariable, o.file)
	rewrite(t, file, Pair+encryptedTo(o))
	assert.Contains(t, run(file, "render").stderr, "is a symbolic link, so encrypting the state would leave the unencrypted file behind")
}

func TestApplyChangesTheRecipientsAlthoughNoNodeChanges(t *testing.T) {
	AloneInVirtualTime(t, func(t *testing.T) {
		stays, leaves := newOperator(t), newOperator(t)
		t.Setenv(identityVariable, stays.file)
		s := changeableSite(t, Pair)

		s.edit(Pair + encryptedTo(stays, leaves))
		assert.Contains(t, s.ok("apply"), "Encrypted the state to 2 recipients.")
		checkNoPlainKey(t, s.file)

		s.edit(Pair + encryptedTo(stays))
		before := tree(t, s.file)
		s.ok("apply --dry-run")
		assert.Equal(t, before, tree(t, s.file))
		assert.Contains(t, s.ok("apply"), "removed the recipient "+leaves.public)
		assert.NotContains(t, s.ok("apply"), "Encrypted")

		t.Setenv(identityVariable, leaves.file)
		s.fails("certs --offline", "is not encrypted to the key")
	})
}

// That is how `sudo bootsmith arm` finds the state, because sudo drops the variable.
func TestArmSaysOnceThatTheStateIsEncrypted(t *testing.T) {
	const cause = "it is encrypted"
	member := strings.Replace(Pair, "name: cp1,", "name: cp1, os: debian, mac: '52:54:00:00:00:11',", 1)
	file := Write(t, member+encryptedTo(newOperator(t)))
	mustRun(t, file, "render")
	t.Setenv(identityVariable, "")

	refused := run(file, "arm", "cp1")
	assert.Equal(t, 1, refused.status)
	assert.Equal(t, 1, strings.Count(refused.stderr, cause), refused.stderr)
	for _, command := range []string{"arm cp1 --force", "verify"} {
		warned := run(file, strings.Fields(command)...)
		assert.Zero(t, warned.status, warned.stderr)
		assert.Contains(t, warned.stderr, "checked only against")
		assert.Equal(t, 1, strings.Count(warned.stderr, cause), warned.stderr)
	}
}
