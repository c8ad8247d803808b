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

// owners counts the fields that bootsmith has applied to an object, and the most that any one other manager has set
// outside the metadata.
type owners struct{ own, others int }

func ownersOf(content *unstructured.Unstructured) (o owners) {
	for _, entry := range content.GetManagedFields() {
		var fields map[string]json.RawMessage
		if entry.FieldsV1 == nil || entry.Subresource != "" || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		isOwn, count := entry.Manager == FieldManager && entry.Operation == meta.ManagedFieldsOperationApply, 0
		for name, set := range fields {
			if isOwn || name != "f:metadata" && name != "f:status" {
				count += strings.Count(string(set), "{}")
			}
		}
		if isOwn {
			o.own += count
		} else {
			o.others = max(o.others, count)
		}
	}
	return o
}

// IsOwn tells an object that a manifest has created from one that it has only added to, or that another tool has taken over.
func IsOwn(content *unstructured.Unstructured) bool {
	object := kube.ObjectOf(content)
	isKubernetes := object.Kind == "ServiceAccount" && object.Name == "default" ||
		object.Kind == "Namespace" && slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, object.Name)
	owners := ownersOf(content)
	return !isKubernetes && (owners.others == 0 || owners.own > owners.others)
}

// IsEditedByHand reports whether anyone has set a field of an object with kubectl.
func IsEditedByHand(content *unstructured.Unstructured) bool {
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
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && object.Kind == "Secret" && apierrors.IsInvalid(err) {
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
