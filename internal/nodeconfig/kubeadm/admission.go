package kubeadm

import (
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/topology"
)

const (
	enablePlugins       = "enable-admission-plugins"
	nodeRestriction     = "NodeRestriction"
	admissionConfigFlag = "admission-control-config-file"
)

// Admission returns the config of Pod Security and the other admission plugins, or "" if the user has their own.
func Admission(t *topology.Topology) string {
	switch {
	case hasFlag(patchedFlagsOf(t).APIServer, admissionConfigFlag):
		return ""
	case t.Hardening == cluster.HardeningCIS:
		return assets.Read("config/admission-cis.yaml")
	}
	return assets.Read("config/admission.yaml")
}

// hardeningPlugins leaves out those that the user disables. The API server adds up the lists of those to enable.
func hardeningPlugins(patched []kube.Arg) []string {
	return slices.DeleteFunc([]string{nodeRestriction, "DenyServiceExternalIPs", "EventRateLimit"}, func(plugin string) bool {
		return slices.ContainsFunc(patched, func(flag kube.Arg) bool {
			return flag.Name == "disable-admission-plugins" && slices.Contains(strings.Split(flag.Value, ","), plugin)
		})
	})
}

// keepNodeRestriction adds NodeRestriction to a user's list of admission plugins, because that list replaces
// kubeadm's. It changes nothing if the user names that plugin, whether to enable or to disable it.
func keepNodeRestriction(config *Document) {
	apiServer, _ := config.Fields["apiServer"].(map[string]any)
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
	*config = config.With("apiServer", "extraArgs", args)
}
