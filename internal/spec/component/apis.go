package component

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
)

func groupOf(apiVersion string) string {
	if group, _, grouped := strings.Cut(apiVersion, "/"); grouped {
		return group
	}
	return ""
}

func (t *Table) apiVersions() []string {
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(t.APIs)), slices.Collect(maps.Keys(t.OptionalAPIs)))))
}

func (t *Table) hasGroup(group string) bool {
	return group == "extensions" || slices.ContainsFunc(t.apiVersions(), func(apiVersion string) bool { return groupOf(apiVersion) == group })
}

// reliedOnAPIs are the keys of --runtime-config that must not be turned off.
var reliedOnAPIs = strings.Fields(`api/all api/ga v1 /v1 api/v1 api/legacy apps/v1 authentication.k8s.io/v1 authorization.k8s.io/v1 certificates.k8s.io/v1
	coordination.k8s.io/v1 discovery.k8s.io/v1 flowcontrol.apiserver.k8s.io/v1 rbac.authorization.k8s.io/v1 admissionregistration.k8s.io/v1`)

// runtimeConfig returns what --runtime-config turns on and off.
func runtimeConfig(flag Flag) map[string]bool {
	settings := map[string]bool{}
	for _, item := range flag.items() {
		key, value, _ := strings.Cut(item, "=")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		settings[strings.TrimSpace(key)] = on || err != nil
	}
	return settings
}

func (cmd command) checkRuntimeConfig() {
	for _, flag := range cmd.flags["runtime-config"] {
		settings := runtimeConfig(flag)
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			switch group := groupOf(key); {
			case !settings[key] && slices.Contains(reliedOnAPIs, key):
				cmd.report(Mistaken, key, flag.valueAt(), "--runtime-config turns off "+key+", which the cluster needs", "Take it out of the list.")
			case group != "" && group != "api" && !cmd.table().hasGroup(group):
				cmd.requireListed(Fatal, "API", key, flag.valueAt(), (*Table).apiVersions)
			}
		}
	}
}

// configGroups are the API groups of configuration files, which no API server serves.
var configGroups = strings.Fields(`apiserver.config.k8s.io apiserver.k8s.io audit.k8s.io kubeadm.k8s.io kubelet.config.k8s.io
	kubeproxy.config.k8s.io kubescheduler.config.k8s.io kustomize.config.k8s.io pod-security.admission.config.k8s.io eventratelimit.admission.k8s.io`)

type Object struct {
	APIVersion, Kind string
	Unnamed          bool
	// Where names the document for messages, and At is its manifest in cluster.yaml.
	Where string
	At    strictyaml.Path
}

// CheckObject checks that the API server, with the given flags, serves an object's kind. It accepts every custom resource.
func (c Checker) CheckObject(object Object, apiServerFlags []Flag) {
	s, table := subject{c, "manifest"}, c.table()
	name, group := object.APIVersion+"/"+object.Kind, groupOf(object.APIVersion)
	what := fmt.Sprintf("%s is a %s of %s", object.Where, strictyaml.Printable(object.Kind), strictyaml.Printable(object.APIVersion))
	switch {
	case slices.Contains(configGroups, group), name == "v1/Config":
		s.report(Mistaken, name, object.At, what+", which is a configuration file and not an API object",
			"Put it under files or patches. For a Kustomization, give the output of `kubectl kustomize`.")
	case object.Unnamed:
		s.report(Mistaken, name, object.At, what+" with no name, which kubectl apply needs", "Add metadata.name.")
	case slices.Contains(table.APIs[object.APIVersion], object.Kind):
	case table.serves(object.APIVersion, object.Kind):
		if !enablesAPI(apiServerFlags, object.APIVersion) {
			s.reportFromTable(Mistaken, name, object.At, fmt.Sprintf("%s, which Kubernetes 1.%d does not serve by default", what, c.Minor),
				s.servedAs(object.Kind)+"Otherwise add "+object.APIVersion+"=true to the API server's --runtime-config.")
		}
	case table.hasGroup(group) || TableFor(kube.OldestMinor).hasGroup(group):
		fix := cmp.Or(
			s.servedAs(object.Kind),
			c.otherVersionFix(func(t *Table) bool { return t.serves(object.APIVersion, object.Kind) }),
			strictyaml.Suggest(object.Kind, table.APIs[object.APIVersion]),
			"Remove it, or use a release of that manifest which is made for this Kubernetes version.",
		)
		s.reportFromTable(Mistaken, name, object.At, fmt.Sprintf("%s, which Kubernetes 1.%d does not serve", what, c.Minor), strings.TrimSpace(fix))
	}
}

// servedAs names the apiVersion under which a kind is served by default, if there is one.
func (s subject) servedAs(kind string) string {
	for _, apiVersion := range slices.Backward(s.table().apiVersions()) {
		if slices.Contains(s.table().APIs[apiVersion], kind) {
			return fmt.Sprintf("Use apiVersion %s, whose fields may differ. ", apiVersion)
		}
	}
	return ""
}

func enablesAPI(flags []Flag, apiVersion string) bool {
	for _, flag := range flags {
		if flag.Name != "runtime-config" {
			continue
		}
		for key, on := range runtimeConfig(flag) {
			if on && (key == "api/all" || strings.HasPrefix(key, apiVersion) || groupOf(key) == "api" && strings.Contains(apiVersion, key[len("api/"):])) {
				return true
			}
		}
	}
	// A feature gate alone makes a stable version serve more kinds.
	return !strings.Contains(apiVersion, "alpha") && !strings.Contains(apiVersion, "beta")
}
