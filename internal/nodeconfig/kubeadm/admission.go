package kubeadm

import (
	"encoding/json"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
)

const (
	enablePlugins   = "enable-admission-plugins"
	nodeRestriction = "NodeRestriction"
)

// keepNodeRestriction adds NodeRestriction to a user's list of admission plugins, because that list replaces
// kubeadm's. It changes nothing if the user names that plugin, whether to enable or to disable it.
func keepNodeRestriction(patches []json.RawMessage) []json.RawMessage {
	type apiServerPatch struct {
		APIServer struct{ ExtraArgs []kube.Arg }
	}
	first := -1
	for i, text := range patches {
		var patch apiServerPatch
		_ = json.Unmarshal(text, &patch) // it fits its schema, or is absent
		for _, arg := range patch.APIServer.ExtraArgs {
			if strings.HasSuffix(arg.Name, "able-admission-plugins") && slices.Contains(strings.Split(arg.Value, ","), nodeRestriction) {
				return patches
			}
			if arg.Name == enablePlugins && first < 0 {
				first = i
			}
		}
	}
	if first < 0 {
		return patches
	}
	// Raw messages keep the keys that bootsmith does not know, and that ignoreChecks lets through.
	var sections, apiServer map[string]json.RawMessage
	var args []map[string]any
	_ = json.Unmarshal(patches[first], &sections) // as above
	_ = json.Unmarshal(sections["apiServer"], &apiServer)
	_ = json.Unmarshal(apiServer["extraArgs"], &args)
	arg := args[slices.IndexFunc(args, func(arg map[string]any) bool { return arg["name"] == enablePlugins })]
	list, _ := arg["value"].(string)
	arg["value"] = strings.TrimSuffix(nodeRestriction+","+list, ",")
	apiServer["extraArgs"], _ = json.Marshal(args) // of plain values
	sections["apiServer"], _ = json.Marshal(apiServer)
	patches = slices.Clone(patches)
	patches[first], _ = json.Marshal(sections)
	return patches
}
