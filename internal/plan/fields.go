package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/inspect/explain"
)

// FieldManager is the name under which objects are applied. The first boot applies them with kubectl, and only the same
// manager takes away a field that a manifest no longer has.
const FieldManager = "kubectl"

// owners counts the fields of an object that each kind of manager has set. Of others, it leaves out the metadata.
type owners struct {
	own int
	// tools is the most that any one of Helm, kubeadm, an admin's kubectl or a GitOps controller has set.
	tools int
	// controllers is what the rest have written, as they fill in an object that exists.
	controllers int
}

func isOwnEntry(entry meta.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Operation == meta.ManagedFieldsOperationApply
}

func isController(entry meta.ManagedFieldsEntry) bool {
	isTool := strings.HasPrefix(entry.Manager, "kubectl") || entry.Manager == "helm" || entry.Manager == "kubeadm"
	return !isTool && entry.Operation == meta.ManagedFieldsOperationUpdate
}

// fieldsOf returns, by top-level key, the sets of fields that a manager owns.
func fieldsOf(entry meta.ManagedFieldsEntry) (fields map[string]json.RawMessage) {
	if entry.FieldsV1 != nil && entry.Subresource == "" {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // the API server writes it
	}
	return fields
}

func ownersOf(content *unstructured.Unstructured) (o owners) {
	for _, entry := range content.GetManagedFields() {
		count := 0
		for name, set := range fieldsOf(entry) {
			if isOwnEntry(entry) || name != "f:metadata" && name != "f:status" {
				count += strings.Count(string(set), "{}")
			}
		}
		switch {
		case isOwnEntry(entry):
			o.own += count
		case isController(entry):
			o.controllers += count
		default:
			o.tools = max(o.tools, count)
		}
	}
	return o
}

// isMadeByKubernetes reports whether an object comes into being with no manifest.
func isMadeByKubernetes(content *unstructured.Unstructured) bool {
	object := kube.ObjectOf(content)
	return len(content.GetOwnerReferences()) > 0 || object.Kind == "ServiceAccount" && object.Name == "default" ||
		object.Kind == "Namespace" && slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, object.Name)
}

// IsOwn tells an object that a manifest has created from one that it has only added to, or that another tool has taken over.
func IsOwn(content *unstructured.Unstructured) bool {
	owners := ownersOf(content)
	// A manifest that holds only a name, as a Namespace's often does, owns no field.
	return !isMadeByKubernetes(content) && (owners.tools+owners.controllers == 0 || owners.own > owners.tools)
}

// isSetByController reports whether a controller has written a field of this name anywhere in an object.
func isSetByController(content *unstructured.Unstructured, field string) bool {
	return slices.ContainsFunc(content.GetManagedFields(), func(entry meta.ManagedFieldsEntry) bool {
		return !isOwnEntry(entry) && !strings.HasPrefix(entry.Manager, "kubectl") && entry.Manager != "helm" &&
			entry.FieldsV1 != nil && strings.Contains(string(entry.FieldsV1.GetRawBytes()), `"f:`+field+`"`)
	})
}

// staleSecretKeys lists the keys that a Secret got from a manifest's stringData, and that the manifest no longer has.
// The API server moves them to data, where no apply owns them.
func staleSecretKeys(current, wanted *unstructured.Unstructured) (keys []string) {
	has := func(content *unstructured.Unstructured, section, key string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(content.Object, section, key)
		return found
	}
	for _, entry := range slices.DeleteFunc(current.GetManagedFields(), func(e meta.ManagedFieldsEntry) bool { return !isOwnEntry(e) }) {
		var given map[string]json.RawMessage
		_ = json.Unmarshal(fieldsOf(entry)["f:stringData"], &given) // most objects have none
		for _, field := range slices.Sorted(maps.Keys(given)) {
			if key := strings.TrimPrefix(field, "f:"); has(current, "data", key) && !has(wanted, "data", key) && !has(wanted, "stringData", key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// IsEditedByHand reports whether anyone may have set a field of an object with kubectl.
func IsEditedByHand(content *unstructured.Unstructured) bool {
	// Scaling to zero records no manager.
	if replicas, has, _ := unstructured.NestedInt64(content.Object, "spec", "replicas"); has && replicas == 0 {
		return true
	}
	return slices.ContainsFunc(content.GetManagedFields(), func(entry meta.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, "kubectl")
	})
}

// isAutoscaled reports whether a controller, such as a HorizontalPodAutoscaler, sets the number of an object's replicas.
func isAutoscaled(content *unstructured.Unstructured) bool {
	return slices.ContainsFunc(content.GetManagedFields(), func(entry meta.ManagedFieldsEntry) bool {
		return entry.Subresource == "scale" && !strings.HasPrefix(entry.Manager, "kubectl")
	})
}

func hasAllFields(content, wanted *unstructured.Unstructured) bool {
	return equality.Semantic.DeepDerivative(wanted.Object, content.Object)
}

// settable returns an object without what the API server and the controllers keep up to date by themselves.
func settable(content *unstructured.Unstructured) map[string]any {
	fields := content.DeepCopy().Object
	delete(fields, "status")
	for _, name := range []string{"managedFields", "resourceVersion", "generation"} {
		unstructured.RemoveNestedField(fields, "metadata", name)
	}
	// The API server rewrites these whenever the rest changes.
	for _, name := range []string{"deprecated.daemonset.template.generation", "kubectl.kubernetes.io/last-applied-configuration"} {
		unstructured.RemoveNestedField(fields, "metadata", "annotations", name)
	}
	return fields
}

// describeEdit names each field that differs. A user's manifest may hold a secret anywhere, so few of its values are shown.
func describeEdit(before, after *unstructured.Unstructured, private bool) (lines []string) {
	eachDifference("", settable(before), settable(after), func(path string, was, is any) {
		wasText, _ := was.(string)
		isText, _ := is.(string)
		isHarmless := before.GetKind() != "Secret" && (strings.HasSuffix(path, ".image") || path == "spec.replicas")
		switch {
		case was == nil || is == nil || private && !isHarmless:
			lines = append(lines, path+": "+howItDiffers(was, is))
		case strings.Contains(wasText+isText, "\n"):
			lines = append(lines, path+":")
			file := func(text string) nodefiles.File { return nodefiles.File{Path: path, Mode: 0o644, Content: text} }
			lines = append(lines, explain.CompareFile(file(wasText), file(isText)).Lines...)
		default:
			lines = append(lines, explain.Mask(fmt.Sprintf("%s: %v, was %v", path, is, was)))
		}
	})
	return lines
}

func howItDiffers(was, is any) string {
	switch {
	case was == nil:
		return "added"
	case is == nil:
		return "removed"
	}
	return "changed"
}

// eachDifference visits the smallest parts of two JSON values that differ.
func eachDifference(path string, before, after any, visit func(path string, was, is any)) {
	wasMap, hadMap := before.(map[string]any)
	isMap, hasMap := after.(map[string]any)
	wasList, _ := before.([]any)
	isList, _ := after.([]any)
	switch {
	case reflect.DeepEqual(before, after):
	case hadMap && (hasMap || after == nil) || hasMap && before == nil && len(isMap) > 0:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(wasMap)), maps.Keys(isMap))
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			eachDifference(strings.TrimPrefix(path+"."+key, "."), wasMap[key], isMap[key], visit)
		}
		if len(keys) == 0 {
			visit(path, before, after)
		}
	case len(wasList) > 0 && len(wasList) == len(isList):
		for i := range wasList {
			eachDifference(fmt.Sprintf("%s[%d]", path, i), wasList[i], isList[i], visit)
		}
	default:
		visit(path, before, after)
	}
}

// IsRefusedForGood reports whether the API server refuses an object for what it is, whatever else is in the cluster.
func IsRefusedForGood(object kube.Object, err error) bool {
	// The same change may mend a CustomResourceDefinition, an admission policy or a webhook.
	if text := err.Error(); !isBuiltIn(object) || strings.Contains(text, "ValidatingAdmissionPolicy") || strings.Contains(text, "admission webhook") {
		return false
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || strings.Contains(err.Error(), "failed to create typed patch object")
}

// The API server quotes whole documents and values in these.
var quotedValue = regexp.MustCompile(`(got &).*|(Invalid value: )(?:"[^"]{64}|[\w.&]*[{\[]).*`)

// Quote returns the API server's refusal of an object, without what may be a secret.
func Quote(object kube.Object, err error) string {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if isStatus && object.Kind == "Secret" && apierrors.IsInvalid(err) && status.Status().Details != nil {
		var fields []string
		for _, cause := range status.Status().Details.Causes {
			fields = append(fields, fmt.Sprintf("%s (%s)", cause.Field, cause.Type))
		}
		return "it is invalid: " + strings.Join(fields, ", ")
	}
	text := err.Error()
	shortened := quotedValue.ReplaceAllString(text, "$1$2...")
	if shortened != text && strings.Contains(text, "field is immutable") {
		shortened += ": field is immutable"
	}
	return explain.Mask(shortened)
}
