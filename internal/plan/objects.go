package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
)

// An Action is what happens to a cluster-wide object or a Helm release. The values are part of `apply --json`.
type Action string

const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
	// Disown takes a manifest's fields out of an object that something else has created.
	Disown        Action = "disown"
	HelmInstall   Action = "install"
	HelmUpgrade   Action = "upgrade"
	HelmDowngrade Action = "downgrade"
	HelmUninstall Action = "uninstall"
)

// An ObjectChange is the plan for one cluster-wide object, or one Helm release.
type ObjectChange struct {
	Component string `json:"component"`
	Action    Action `json:"action"`
	kube.Object
	// Release is set, as NAMESPACE/NAME, if it is Helm that deletes the object.
	Release string   `json:"release,omitempty"`
	Details []string `json:"details,omitempty"`
	// HoldsData means that the action may destroy data, and so needs --prune.
	HoldsData bool `json:"holdsData,omitempty"`
	// Problem says why the action cannot succeed.
	Problem string `json:"problem,omitempty"`

	// Wanted is what is applied, and UID identifies what is deleted.
	Wanted *unstructured.Unstructured `json:"-"`
	UID    types.UID                  `json:"-"`
	// RestartsPods means that a workload's pods must read a ConfigMap again.
	RestartsPods bool `json:"-"`
	// StaleKeys are those that must be taken out of a Secret's data.
	StaleKeys []string `json:"-"`
	// Unpreviewed means that Helm could not say yet what an upgrade deletes.
	Unpreviewed bool `json:"-"`
	// RollsBackFirst means that an interrupted upgrade is undone before this one.
	RollsBackFirst bool `json:"-"`
}

// Removes reports whether the change takes something away, so that a plan lists it first.
func (c ObjectChange) Removes() bool {
	return c.HoldsData || c.Action == Delete || c.Action == HelmUninstall || c.Action == HelmDowngrade
}

// IsCustomResource reports whether the object may have an operator, which must see it go.
func (c ObjectChange) IsCustomResource() bool { return !isBuiltIn(c.Object) }

// HoldsOthers reports whether other objects go with this one.
func (c ObjectChange) HoldsOthers() bool {
	return c.Kind == "Namespace" || c.Kind == "CustomResourceDefinition"
}

// Mask hides secrets in the texts that may quote the cluster.
func (c *ObjectChange) Mask(mask func(string) string) {
	if c.Problem != "" {
		c.Problem = explain.Printable(mask(c.Problem))
	}
	for i, line := range c.Details {
		c.Details[i] = explain.Printable(mask(line))
	}
}

// An ObjectState holds one wanted object beside what the cluster has.
type ObjectState struct {
	WantedObject
	// WasFromManifest means that the live object may hold what a manifest has given it.
	WasFromManifest bool
	// Live is nil if the object is missing.
	Live *unstructured.Unstructured
	// Preview is what a server-side dry run has made of the object, unless that has failed with PreviewError.
	Preview      *unstructured.Unstructured
	PreviewError error
}

// CompareObjects returns the changes that bring the live objects to the wanted ones. With upgrading, the API server is
// yet to change its version, and so its refusals may not last.
func CompareObjects(states []ObjectState, upgrading bool) (changes []ObjectChange) {
	var newConfigs []kube.Object
	for _, state := range states {
		if change, differs := state.compare(upgrading); differs && change.Kind == "ConfigMap" && !state.isUsers() {
			newConfigs = append(newConfigs, change.Object)
		}
	}
	for _, state := range states {
		change, differs := state.compare(upgrading)
		// A user's own workloads may read their ConfigMaps while they run.
		for _, config := range newConfigs {
			if state.Live != nil && !state.isUsers() && change.IsWorkload() && refersTo(state.Content, config) {
				change.Details = append(change.Details, "its pods restart, to read the "+config.String())
				change.RestartsPods, differs = true, true
			}
		}
		if differs {
			changes = append(changes, change)
		}
	}
	return changes
}

func (s ObjectState) isUsers() bool { return s.Component == nodespec.Manifests }

func (s ObjectState) compare(upgrading bool) (change ObjectChange, differs bool) {
	change = ObjectChange{Component: s.Component, Action: Update, Object: kube.ObjectOf(s.Content), Wanted: s.Content}
	if s.Live == nil {
		change.Action = Create
	}
	switch {
	case s.PreviewError != nil && IsRefusedForGood(change.Object, s.PreviewError) && !upgrading:
		change.Problem = Quote(change.Object, s.PreviewError)
	case s.Live == nil:
	case s.PreviewError != nil && hasAllFields(s.Live, s.Content):
		return change, false // a webhook that is down must not make work
	case s.PreviewError != nil:
		change.Details = []string{"the API server cannot preview this yet: " + Quote(change.Object, s.PreviewError)}
	default:
		change.Details, change.StaleKeys = describeEdit(s.Live, s.Preview, s.FromManifest || s.WasFromManifest), staleSecretKeys(s.Live, s.Content)
		for _, key := range change.StaleKeys {
			change.Details = append(change.Details, "data."+key+": removed")
		}
		if change.HoldsData = dropsClaims(s.Live, s.Preview); change.HoldsData {
			change.Details = append(change.Details, claimsDropped)
		}
		return change, len(change.Details) > 0
	}
	return change, true
}

// An ObsoleteObject is in the inventory, and no longer in any manifest.
type ObsoleteObject struct {
	Component string
	live.ListedObject
	// Live is nil if the object is gone.
	Live *unstructured.Unstructured
}

// KeepAnnotation on a live object makes bootsmith forget it, rather than delete it.
const KeepAnnotation = "bootsmith/keep"

// Removal returns what becomes of the object. If nothing does, kept may say why.
func (o ObsoleteObject) Removal(stillWanted []kube.Object) (change *ObjectChange, kept string) {
	if o.Live == nil || o.UID != "" && o.UID != o.Live.GetUID() {
		return nil, ""
	}
	change = &ObjectChange{Component: o.Component, Action: Delete, Object: kube.ObjectOf(o.Live), UID: o.Live.GetUID()}
	switch owners := ownersOf(o.Live); {
	case o.Live.GetAnnotations()[KeepAnnotation] != "":
		return nil, change.String() + " is no longer in any manifest. It stays, as it has the annotation " + KeepAnnotation + "."
	case !o.Adopted && IsOwn(o.Live):
		change.HoldsData = mayHoldData(change.Object) || owners.tools+owners.controllers > 0
		change.Details = dataAtStake(o.Live)
	// With no other owner, that would leave nothing of it.
	case owners.own > 0 && (owners.tools+owners.controllers > 0 || isMadeByKubernetes(o.Live)):
		change.Action, change.Wanted = Disown, nameOnly(o.Live)
		change.HoldsData = change.Kind == "Secret" || change.IsCustomResource()
		change.Details = []string{"it stays, as bootsmith did not create it; only the fields that the manifest set are removed"}
	default:
		return nil, change.String() + " is no longer in any manifest. It stays, as bootsmith did not create it."
	}
	group, _, _ := unstructured.NestedString(o.Live.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(o.Live.Object, "spec", "names", "kind")
	for _, wanted := range stillWanted {
		inNamespace := change.Kind == "Namespace" && wanted.Namespace == change.Name
		ofKind := change.Kind == "CustomResourceDefinition" && wanted.Group == group && wanted.Kind == kind
		if change.Action == Delete && (inNamespace || ofKind) {
			change.Problem = cmp.Or(change.Problem, "that would also delete the "+wanted.String()+", which cluster.yaml still has")
		}
	}
	return change, ""
}

func nameOnly(content *unstructured.Unstructured) *unstructured.Unstructured {
	named := new(unstructured.Unstructured)
	named.SetGroupVersionKind(content.GroupVersionKind())
	named.SetNamespace(content.GetNamespace())
	named.SetName(content.GetName())
	return named
}

func isBuiltIn(object kube.Object) bool {
	const groups = "admissionregistration apiextensions apiregistration certificates coordination discovery " +
		"flowcontrol.apiserver networking node rbac.authorization resource scheduling storage"
	return !strings.Contains(object.Group, ".") || slices.Contains(strings.Fields(groups), strings.TrimSuffix(object.Group, ".k8s.io"))
}

// mayHoldData counts every custom resource, as nothing here can know what its operator deletes with it.
func mayHoldData(object kube.Object) bool {
	kinds := []string{"Namespace", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition", "StatefulSet", "Secret"}
	return !isBuiltIn(object) || slices.Contains(kinds, object.Kind)
}

// dataAtStake says what else goes when an object is deleted.
func dataAtStake(content *unstructured.Unstructured) []string {
	policy, _, _ := unstructured.NestedString(content.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	switch {
	case content.GetKind() == "Namespace":
		return []string{"with everything in it"}
	case content.GetKind() == "CustomResourceDefinition":
		return []string{"with every resource of its kind"}
	case policy == "Delete":
		return []string{"with its volume claims (whenDeleted: Delete)"}
	}
	return nil
}

const claimsDropped = "it has fewer replicas, and so deletes their volume claims (whenScaled: Delete)"

// dropsClaims reports whether changing a StatefulSet deletes some of its volume claims.
func dropsClaims(current, next *unstructured.Unstructured) bool {
	replicas := func(content *unstructured.Unstructured) (int64, bool) {
		count, has, _ := unstructured.NestedInt64(content.Object, "spec", "replicas")
		return count, has
	}
	had, _ := replicas(current)
	wanted, isSet := replicas(next)
	policy, _, _ := unstructured.NestedString(next.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
	return policy == "Delete" && isSet && wanted < had
}
