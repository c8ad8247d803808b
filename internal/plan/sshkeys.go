package plan

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodeconfig/cloudinit"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/profile"
)

// sshKeyChanges returns the entries that sshKeys gains and loses. A key whose options or comment change is in both.
func (c *Comparison) sshKeyChanges() (added, removed []nodefiles.SSHKey) {
	had, want := c.firstBoot().sshKeys, c.Spec.Shared.Inventory.SSHKeys
	added, removed = without(want, had), without(had, want)
	if len(removed) == 0 {
		return added, nil
	}
	patched := nodefiles.IdentifySSHKeys(c.patchedKeys())
	return added, slices.DeleteFunc(removed, func(key nodefiles.SSHKey) bool {
		return slices.ContainsFunc(patched, func(kept nodefiles.SSHKey) bool { return kept.Fingerprint == key.Fingerprint })
	})
}

func without[T comparable](list, others []T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return slices.Contains(others, item) })
}

func (c *Comparison) loginUser() string { return profile.OSes()[c.Spec.Node.OS].LoginUser }

// patchedKeys returns the keys that patches put wherever those of sshKeys go.
func (c *Comparison) patchedKeys() (keys []string) {
	if !nodespec.UsesIgnition(c.Spec.Node) {
		return cloudinit.LoginsOf(nil, c.Spec.FormatPatches()).SharedKeys
	}
	for _, patch := range c.Spec.FormatPatches() {
		var butane struct {
			Passwd struct {
				Users []struct {
					Name string
					Keys []string `json:"ssh_authorized_keys"`
				}
			}
		}
		_ = json.Unmarshal(patch, &butane) // it fits its schema
		for _, user := range butane.Passwd.Users {
			if user.Name == c.loginUser() {
				keys = append(keys, user.Keys...)
			}
		}
	}
	return keys
}

// lacksUserForKeys reports whether cloud-init would create the default user only now, for the node's first key.
func (c *Comparison) lacksUserForKeys(had firstBoot) bool {
	keys, patches := c.Spec.Shared.SSHKeys, c.Spec.FormatPatches()
	if nodespec.UsesIgnition(c.Spec.Node) || len(had.sshKeys) > 0 || len(keys) == 0 || !c.has(nodefiles.InventoryPath) {
		return false
	}
	return cloudinit.LoginsOf(keys, patches).HasDefaultUser && !cloudinit.LoginsOf(nil, patches).HasDefaultUser
}

func (c *Comparison) describeSSHKeys() []explain.Change {
	added, removed := c.sshKeyChanges()
	if len(added)+len(removed) == 0 {
		return nil
	}
	change := explain.NewChange("sshKeys", "changed")
	for _, key := range removed {
		change.AddLine("- " + key.String())
	}
	for _, key := range added {
		change.AddLine("+ " + key.String())
	}
	return []explain.Change{change}
}

// setSSHKeys sets what ssh-keys.sh reads.
func (c *Comparison) setSSHKeys(env *nodefiles.Environment) {
	added, removed := c.sshKeyChanges()
	if len(added)+len(removed) == 0 {
		return
	}
	keys := c.Spec.Shared.SSHKeys
	env.Set("SSH_KEYS", strings.Join(keys, "\n"))
	env.Set("SSH_KEY_IDS", keyIDs(c.Spec.Shared.Inventory.SSHKeys)...)
	env.Set("SSH_REMOVED_IDS", keyIDs(removed)...)
	if nodespec.UsesIgnition(c.Spec.Node) {
		env.Set("SSH_LAYOUT", c.Spec.Node.OS)
		env.Set("SSH_USER", c.loginUser())
		return
	}
	logins := cloudinit.LoginsOf(keys, c.Spec.FormatPatches())
	env.Set("SSH_LAYOUT", "cloud-init")
	env.Set("SSH_USER", logins.DefaultUser)
	env.SetFlag("SSH_ONLY_ROOT", !logins.HasDefaultUser)
	env.Set("SSH_BARE_KEYS", strings.Join(withoutOptions(keys), "\n"))
	if logins.DisableRoot != nil {
		env.Set("SSH_DISABLE_ROOT", strconv.FormatBool(*logins.DisableRoot))
	}
	var kept []string
	for _, user := range slices.Sorted(maps.Keys(logins.UsersKeys)) {
		for _, id := range keyIDs(nodefiles.IdentifySSHKeys(logins.UsersKeys[user])) {
			kept = append(kept, cmp.Or(user, "default")+":"+id)
		}
	}
	env.Set("SSH_PATCHED_IDS", kept...)
}

// keyIDs returns the fingerprints as sha256sum prints them.
func keyIDs(keys []nodefiles.SSHKey) (ids []string) {
	for _, key := range keys {
		if sum, err := base64.RawStdEncoding.DecodeString(strings.TrimPrefix(key.Fingerprint, "SHA256:")); err == nil {
			ids = append(ids, hex.EncodeToString(sum))
		}
	}
	return ids
}

func withoutOptions(lines []string) (bare []string) {
	for _, line := range lines {
		if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			bare = append(bare, strings.TrimSpace(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))+" "+comment))
		}
	}
	return bare
}
