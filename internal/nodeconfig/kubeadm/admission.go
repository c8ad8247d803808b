package kubeadm

import (
	"slices"
	"strings"
)

const (
	enablePlugins   = "enable-admission-plugins"
	nodeRestriction = "NodeRestriction"
)

// keepNodeRestriction adds NodeRestriction to a user's list of admission plugins, because that list replaces
// kubeadm's. It changes nothing if the user names that plugin, whether to enable or to disable it.
func keepNodeRestriction(cluster *Document) {
	apiServer, _ := cluster.Fields["apiServer"].(map[string]any)
	args, _ := apiServer["extraArgs"].([]any)
	var enabling map[string]any
	for _, item := range args {
		arg, _ := item.(map[string]any)
		name, _ := arg["name"].(string)
		plugins, _ := arg["value"].(string)
		if strings.HasSuffix(name, "able-admission-plugins") && slices.Contains(strings.Split(plugins, ","), nodeRestriction) {
			return
		}
		if name == enablePlugins && enabling == nil {
			enabling = arg
		}
	}
	if enabling == nil {
		return
	}
	plugins, _ := enabling["value"].(string)
	enabling["value"] = strings.TrimSuffix(nodeRestriction+","+plugins, ",")
	*cluster = cluster.With("apiServer", "extraArgs", args)
}
