package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// ReleaseKind is the Kind of an ObjectChange that is about a Helm release.
const ReleaseKind = "Helm release"

// ManagedReleases returns the component of each release that bootsmith upgrades and removes, by NAMESPACE/NAME.
func ManagedReleases(releases []helm.Release) map[string]string {
	managed := map[string]string{}
	for _, release := range releases {
		if !release.InstallOnly {
			managed[release.Namespace+"/"+release.Name] = release.Part
		}
	}
	return managed
}

// A ReleaseState holds a release of cluster.yaml beside what the cluster has.
type ReleaseState struct {
	Wanted helm.Release
	// Digest is that of its chart and values.
	Digest string
	Live   live.Release
	// Drift names those of its objects that are missing, or were edited by hand.
	Drift []string
}

// IsCurrent reports whether Helm's own record of the release leaves nothing to do.
func (s ReleaseState) IsCurrent() bool {
	latest := s.Live.Latest
	return latest != nil && latest.Info.Status == "deployed" && s.Live.Digest == s.Digest
}

// MustRollBack reports whether Helm was cut short in a step of bootsmith's that is not to be finished. Until then, it refuses to upgrade.
func (s ReleaseState) MustRollBack() bool {
	return s.isInterrupted() && !s.Resumes()
}

// Resumes reports whether this very upgrade was cut short. charts.sh then makes Helm forget that try.
func (s ReleaseState) Resumes() bool {
	return s.isInterrupted() && s.Live.Latest.Info.Status == "pending-upgrade" && s.Live.Digest == s.Digest
}

func (s ReleaseState) isInterrupted() bool {
	return s.Live.Deployed != nil && s.Live.Digest != "" && strings.HasPrefix(s.Live.Latest.Info.Status, "pending-")
}

// Change returns what happens to the release, or nil.
func (s ReleaseState) Change() *ObjectChange {
	change := &ObjectChange{
		Component: s.Wanted.Part, Action: HelmUpgrade,
		Object: kube.Object{Kind: ReleaseKind, Namespace: s.Wanted.Namespace, Name: s.Wanted.Name},
	}
	switch latest := s.Live.Latest; {
	case s.Live.Deployed == nil:
		change.Action = HelmInstall
	case s.Wanted.InstallOnly, s.IsCurrent() && len(s.Drift) == 0:
		return nil
	case latest.Info.Status != "deployed":
		change.Details = []string{fmt.Sprintf("its revision %d is %s", latest.Number, latest.Info.Status)}
	case s.Live.Digest == "":
		change.Details = []string{fmt.Sprintf("its revision %d is not bootsmith's", latest.Number)}
	default:
		change.Details = s.Drift
	}
	return change
}

// WithPreview completes an upgrade from Helm's dry run. It returns the upgrade, and a change for each object that Helm deletes.
// The values may hold secrets, so only their keys are named.
func (c ObjectChange) WithPreview(now live.Release, next live.Revision) []ObjectChange {
	if had, wanted := now.Deployed.Chart.Metadata, next.Chart.Metadata; had != wanted {
		c.Details = append(c.Details, fmt.Sprintf("chart: %s %s, was %s %s", wanted.Name, wanted.Version, had.Name, had.Version))
		before, beforeErr := version.ParseSemantic(had.Version)
		after, afterErr := version.ParseSemantic(wanted.Version)
		if beforeErr == nil && afterErr == nil && after.LessThan(before) {
			c.Action = HelmDowngrade
		}
	}
	eachDifference("values", now.Deployed.Values, next.Values, func(path string, was, is any) {
		if path != "values" {
			c.Details = append(c.Details, path+": "+howItDiffers(was, is))
		}
	})
	return append([]ObjectChange{c}, c.Deletions(now.Deployed, &next)...)
}

// Deletions returns a change for each object that Helm deletes as it takes a release from one revision to another.
func (c ObjectChange) Deletions(from, to *live.Revision) (changes []ObjectChange) {
	staying := ReleaseObjects(to, c.Namespace)
	for _, content := range deletedWith(from, c.Namespace) {
		object := kube.ObjectOf(content)
		if !slices.ContainsFunc(staying, func(other *unstructured.Unstructured) bool { return kube.ObjectOf(other) == object }) {
			changes = append(changes, c.byHelm(Delete, object, mayHoldData(object), dataAtStake(content)...))
		}
	}
	return changes
}

// ScaleDown returns a change if the release takes volume claims from a live StatefulSet.
func (c ObjectChange) ScaleDown(current, next *unstructured.Unstructured) []ObjectChange {
	if current == nil || !dropsClaims(current, next) {
		return nil
	}
	return []ObjectChange{c.byHelm(Update, kube.ObjectOf(current), true, claimsDropped)}
}

func (c ObjectChange) byHelm(action Action, object kube.Object, holdsData bool, details ...string) ObjectChange {
	return ObjectChange{
		Component: c.Component, Action: action, Object: object, Release: c.Namespace + "/" + c.Name, HoldsData: holdsData, Details: details,
	}
}

// ReleaseObjects returns the objects of a revision. Any that names no namespace is given the release's, unless its kind
// is known to have none.
func ReleaseObjects(revision *live.Revision, namespace string) []*unstructured.Unstructured {
	objects, _ := unpack.Objects(revision.Manifest) // Helm has applied it
	for _, content := range objects {
		kind := content.GetKind()
		isGlobal := strings.HasPrefix(kind, "Cluster") || strings.HasSuffix(kind, "Class") || strings.HasSuffix(kind, "WebhookConfiguration") ||
			slices.Contains([]string{"Namespace", "PersistentVolume", "CustomResourceDefinition", "APIService", "CSIDriver"}, kind)
		if content.GetNamespace() == "" && !isGlobal {
			content.SetNamespace(namespace)
		}
	}
	return objects
}

// deletedWith lists the objects of a revision that Helm deletes once it no longer has them.
func deletedWith(revision *live.Revision, namespace string) []*unstructured.Unstructured {
	return slices.DeleteFunc(ReleaseObjects(revision, namespace), func(content *unstructured.Unstructured) bool {
		return content.GetAnnotations()["helm.sh/resource-policy"] == "keep"
	})
}

// DeletesClaims reports whether deleting an object also deletes volume claims that it has not created itself.
func DeletesClaims(content *unstructured.Unstructured) bool {
	return content.GetKind() == "StatefulSet" && len(dataAtStake(content)) > 0
}

// DataIn lists the objects that may hold data among those that Helm deletes with a revision.
func DataIn(revision *live.Revision, namespace string) []*unstructured.Unstructured {
	return slices.DeleteFunc(deletedWith(revision, namespace), func(content *unstructured.Unstructured) bool {
		return !mayHoldData(kube.ObjectOf(content))
	})
}

// Uninstallation returns what becomes of a release that cluster.yaml no longer has. If nothing does, kept may say why.
func Uninstallation(component, key string, release live.Release, hasHelm bool) (change *ObjectChange, kept string) {
	namespace, name, _ := strings.Cut(key, "/")
	stays := func(why string) string {
		return fmt.Sprintf("The Helm release %s is no longer in cluster.yaml. It stays, because %s. To remove it, run: helm uninstall --namespace %s %s",
			key, why, namespace, name)
	}
	switch {
	case release.Latest == nil:
		return nil, ""
	case release.Digest == "":
		return nil, stays("something else has upgraded it")
	case !hasHelm:
		return nil, stays("cluster.lock does not pin Helm")
	}
	change = &ObjectChange{
		Component: component, Action: HelmUninstall, HoldsData: true, Object: kube.Object{Kind: ReleaseKind, Namespace: namespace, Name: name},
	}
	for _, content := range DataIn(release.Latest, namespace) {
		change.Details = append(change.Details, strings.Join(append([]string{"deletes the " + kube.ObjectOf(content).String()}, dataAtStake(content)...), ", "))
	}
	if others := len(deletedWith(release.Latest, namespace)) - len(change.Details); others > 0 {
		change.Details = append(change.Details, "deletes "+words.Plural(others, "object")+" with no data")
	}
	return change, ""
}

// AsHelmApplies returns a release's object with the marks that Helm adds to it, and without the fields that others set.
func AsHelmApplies(content, current *unstructured.Unstructured) *unstructured.Unstructured {
	for _, mark := range [][2]string{
		{"labels", "app.kubernetes.io/managed-by"}, {"annotations", "meta.helm.sh/release-name"}, {"annotations", "meta.helm.sh/release-namespace"},
	} {
		if value, has, _ := unstructured.NestedString(current.Object, "metadata", mark[0], mark[1]); has {
			// A template often leaves these null.
			if section, _, _ := unstructured.NestedFieldNoCopy(content.Object, "metadata", mark[0]); section == nil {
				unstructured.RemoveNestedField(content.Object, "metadata", mark[0])
			}
			_ = unstructured.SetNestedField(content.Object, value, "metadata", mark[0], mark[1]) // Helm has done the same
		}
	}
	WantedObject{Content: content, FromManifest: true}.Defer(current, nil)
	return content
}

// DriftOf says how a release's live object differs from what applying it again would make of it, or returns "".
// current is nil if it is missing, and preview if it was not compared.
func DriftOf(content, current, preview *unstructured.Unstructured) string {
	object := kube.ObjectOf(content)
	switch {
	case current == nil && object.Kind != "Job" && object.Kind != "Pod": // those may have run and gone
		return "its " + object.String() + " is missing"
	case preview != nil && len(describeEdit(current, preview, true)) > 0:
		return "its " + object.String() + " was edited by hand: " + words.Some(describeEdit(current, preview, true))
	}
	return ""
}
