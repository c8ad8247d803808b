package cloudinit

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
)

// mergePatches merges the user's patches into base, and adds what cloud-init needs in order to do what they mean.
func mergePatches(base config, layout profile.Layout, patches []json.RawMessage) (map[string]any, error) {
	listed := make([]json.RawMessage, len(patches))
	for i := range patches {
		listed[i] = patch.WithAccountLists(patches[i])
	}
	merged, err := patch.Apply(base, patch.AppendLists, listed...)
	if err != nil {
		return nil, err
	}
	if keysOpenNoAccount(merged) && !slices.ContainsFunc(patches, declinesDefaultUser) {
		merged["users"] = append(merged["users"].([]any), patch.DefaultUser)
	}
	files, _ := merged[filesKey].([]any)
	deferFiles(files, layout)
	encodeBinaryFiles(files)
	return merged, nil
}

// keysOpenNoAccount reports whether a list of users leaves out the image's login user, who gets the SSH keys.
func keysOpenNoAccount(config map[string]any) bool {
	users, _ := config["users"].([]any)
	keys, _ := config["ssh_authorized_keys"].([]any)
	return len(users) > 0 && len(keys) > 0 && config["user"] == nil && config["disable_root"] != false && !slices.ContainsFunc(users, isDefaultUser)
}

func declinesDefaultUser(config json.RawMessage) bool {
	var fields struct{ Users struct{ Default any } }
	_ = json.Unmarshal(config, &fields) // users is mostly a list, which declines nothing
	return fields.Users.Default == false
}

func isDefaultUser(user any) bool { return nameOf(user) == patch.DefaultUser }

// deferFiles has a file written after users and packages if it needs them, unless its entry says when to write it.
func deferFiles(files []any, layout profile.Layout) {
	deferred := map[string]bool{}
	for _, item := range files {
		file, _ := item.(map[string]any)
		path, _ := file["path"].(string)
		owner, _ := file["owner"].(string)
		newOwner := slices.ContainsFunc(patch.OwnerNames(owner), func(name string) bool { return !layout.HasAccount(name) })
		// Entries for one path must stay in order.
		if file["defer"] == nil && (newOwner || inHome(path) || deferred[path]) {
			file["defer"] = true
		}
		deferred[path] = file["defer"] == true
	}
}

// encodeBinaryFiles turns content that was given as !!binary into text, and sets its encoding to match.
func encodeBinaryFiles(files []any) {
	for _, item := range files {
		file, _ := item.(map[string]any)
		binary, _ := file["content"].(map[string]any)
		text, isBinary := binary["base64"].(string)
		switch encoding, _ := file["encoding"].(string); {
		case !isBinary:
		case strings.HasSuffix(encoding, "64"):
			inner, _ := base64.StdEncoding.DecodeString(text) // Load has encoded it
			file["content"] = string(inner)
		case strings.HasPrefix(encoding, "gz"):
			file["content"], file["encoding"] = text, "gz+b64"
		default:
			file["content"], file["encoding"] = text, "b64"
		}
	}
}

// inHome reports whether a file is in a home directory. Written before its user exists, it would leave that directory to root.
func inHome(path string) bool {
	rest, ok := strings.CutPrefix(path, "/home/")
	return ok && strings.Contains(rest, "/")
}
