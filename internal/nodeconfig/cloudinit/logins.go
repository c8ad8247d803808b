package cloudinit

import (
	"encoding/json"
	"slices"

	"example.com/bootsmith/internal/spec/profile"
)

// Logins is what a config says about the accounts that cloud-init gives the SSH keys to: the default user and root.
type Logins struct {
	HasDefaultUser bool
	// DefaultUser is "", and DisableRoot nil, where the image decides.
	DefaultUser string
	DisableRoot *bool
	// SharedKeys are those that the patches give to both accounts, and UsersKeys those that they give by name.
	SharedKeys []string
	UsersKeys  map[string][]string
}

// LoginsOf returns the Logins of a config with these keys and patches.
func LoginsOf(sshKeys []string, patches []json.RawMessage) Logins {
	merged, _ := mergePatches(config{SSHKeys: sshKeys}, profile.Layout{}, patches) // Load has checked them
	users, listsUsers := merged["users"].([]any)
	logins := Logins{
		HasDefaultUser: !listsUsers || merged["user"] != nil || slices.ContainsFunc(users, isDefaultUser),
		UsersKeys:      map[string][]string{},
	}
	if disabled, isSet := merged["disable_root"].(bool); isSet {
		logins.DisableRoot = &disabled
	}
	if keys := keysOf(merged); len(keys) > len(sshKeys) {
		logins.SharedKeys = keys[len(sshKeys):]
	}
	system, _ := merged["system_info"].(map[string]any)
	for _, user := range []any{system["default_user"], merged["user"]} {
		if name := nameOf(user); name != "" {
			logins.DefaultUser = name
		}
	}
	for _, user := range append(users, system["default_user"], merged["user"]) {
		name := nameOf(user)
		logins.UsersKeys[name] = append(logins.UsersKeys[name], keysOf(user)...)
	}
	return logins
}

func nameOf(user any) string {
	if settings, ok := user.(map[string]any); ok {
		user = settings["name"]
	}
	name, _ := user.(string)
	return name
}

func keysOf(section any) (keys []string) {
	settings, _ := section.(map[string]any)
	list, _ := settings["ssh_authorized_keys"].([]any)
	for _, item := range list {
		key, _ := item.(string)
		keys = append(keys, key)
	}
	return keys
}
