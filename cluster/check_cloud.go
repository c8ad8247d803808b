package cluster

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
)

func (c *checker) checkCloud() {
	platform, known := profile.Platforms()[c.Platform]
	if !known {
		return
	}
	c.checkUserDataPointer(platform)
	c.checkInlineUserData(platform)
	if c.Cloud.PodMetadataAccess && len(platform.MetadataAddresses) == 0 {
		c.warn(at("cloud", "podMetadataAccess"), "the platform "+c.Platform+" has no metadata service that bootsmith blocks", "Remove the key.")
	}
	if c.Cloud.ExternalProvider {
		c.checkProviderNodeNames(platform.ProviderName)
		c.checkCloudControllerManifest()
	}
}

func (c *checker) checkUserDataPointer(platform profile.Platform) {
	u, here := &c.UserData, at("userData", "pointer")
	if u.Pointer == "" {
		if u.PointerFor != "" {
			c.fail(at("userData", "pointerFor"), "pointerFor requires pointer", "Set userData.pointer, or remove pointerFor.")
		}
		return
	}
	c.checkBaseURL(here, &u.Pointer, removeCredentialsFix, "https", "gs", "s3")
	if platform.UserDataLimit == 0 {
		c.fail(here, "the platform "+c.Platform+" has no user data", "Remove userData.")
	}
	bucket := strings.HasPrefix(u.Pointer, "gs:") || strings.HasPrefix(u.Pointer, "s3:")
	for _, node := range c.Configured() {
		if os, ok := profile.OSes()[node.OS]; ok && os.Butane == nil && bucket && u.Points(node) {
			c.fail(here, "only Ignition reads gs and s3 URLs, and "+node.Name+" runs "+node.OS, "Give the bucket's https URL.")
			return
		}
	}
}

// checkInlineUserData leaves it to render to ask for inline or a pointer, because a running cluster needs neither.
func (c *checker) checkInlineUserData(platform profile.Platform) {
	switch here := at("userData", "inline"); {
	case !c.UserData.Inline:
	case platform.UserDataLimit == 0:
		c.fail(here, "the platform "+c.Platform+" has no user data", "Remove userData.")
	case c.UserData.Pointer != "":
		c.fail(here, "inline puts the configs of control planes in their user data, but userData.pointer gives them a pointer",
			"Remove inline. To accept the cluster's keys in user data, remove pointer instead.")
	}
}

// checkProviderNodeNames checks that each node has a name by which the cloud controller manager can find its instance.
func (c *checker) checkProviderNodeNames(rule profile.ProviderName) {
	if rule.Pattern == "" {
		return
	}
	pattern, instances := regexp.MustCompile(rule.Pattern), map[string]strictyaml.Path{}
	for i, node := range c.Nodes {
		here := at("nodes", i, "name")
		instance, _, _ := strings.Cut(node.Name, ".")
		nameSuffix, containsAddress := strings.CutPrefix(instance, rule.AddressPrefix)
		switch address := parseIP(node.Address); {
		case !isKubernetesNode(node):
		case !pattern.MatchString(node.Name):
			c.refuseIfNew("cloud:nodeName", here, "the cloud controller manager of "+c.Platform+" would not find a machine for "+quote(node.Name), rule.Fix)
		case rule.AddressPrefix != "" && containsAddress && address.Is4() && strings.ReplaceAll(nameSuffix, "-", ".") != address.String():
			c.fail(here, "the cloud controller manager would look for "+quote(node.Name)+" at another address than "+node.Address, rule.Fix)
		default:
			c.requireUnique(instances, instance, here, "the instance name")
		}
	}
}

// checkCloudControllerManifest rejects a cloud controller manager that does not tolerate the uninitialized
// taint. Only the controller manager removes that taint, so it would never be scheduled.
func (c *checker) checkCloudControllerManifest() {
	if len(c.Manifests) == 0 {
		c.warn(at("cloud", "externalProvider"), "until a cloud controller manager runs, every node keeps the uninitialized taint", "Add yours under manifests, or apply it once the API is up.")
	}
	for i, manifest := range c.Manifests {
		for decoder := yaml.NewDecoder(strings.NewReader(manifest.Content)); ; {
			var w workload
			err := decoder.Decode(&w)
			if _, otherShape := errors.AsType[*yaml.TypeError](err); err != nil && !otherShape {
				break
			}
			if w.isUnschedulableCloudController() {
				c.fail(at("manifests", i), "this cloud controller manager would never be scheduled, as it does not tolerate "+kube.UninitializedTaint,
					"Add a toleration with that key and operator: Exists.")
			}
		}
	}
}

type workload struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Template struct {
			Spec struct{ Tolerations []toleration }
		}
	}
}

type toleration struct{ Key, Operator, Value, Effect string }

func (w workload) isUnschedulableCloudController() bool {
	return (w.Kind == "DaemonSet" || w.Kind == "Deployment") && strings.Contains(w.Metadata.Name, "cloud-controller-manager") &&
		!slices.ContainsFunc(w.Spec.Template.Spec.Tolerations, func(t toleration) bool {
			return (t.Key == "" || t.Key == kube.UninitializedTaint) && (t.Operator == "Exists" || t.Value == "true") && (t.Effect == "" || t.Effect == "NoSchedule")
		})
}
