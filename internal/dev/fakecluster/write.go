package fakecluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

func (call apiCall) dryRun() bool { return call.query.Get("dryRun") == metav1.DryRunAll }

func (call apiCall) manager() string {
	program, _, _ := strings.Cut(call.userAgent, "/")
	return cmp.Or(call.query.Get("fieldManager"), program)
}

// ignoresStatus stands for the status subresource, which every built-in kind with a status has.
func (call apiCall) ignoresStatus() bool { return !call.writesStatus && !call.resource.isCustom() }

func create(call apiCall) (int, any, error) {
	wanted, err := call.decode(call.body)
	if err != nil {
		return 0, nil, err
	}
	if prefix := wanted.GetGenerateName(); prefix != "" && wanted.GetName() == "" {
		wanted.SetName(prefix + rand.String(5))
	}
	call.name = wanted.GetName()
	if call.store.get(call.resource, call.namespace, call.name) != nil {
		return 0, nil, apierrors.NewAlreadyExists(call.resource.groupResource(), call.name)
	}
	created, err := call.replace(call.resource.newObject(), wanted)
	return http.StatusCreated, created, err
}

func update(call apiCall) (int, any, error) {
	current, err := call.find()
	if err != nil {
		return 0, nil, err
	}
	wanted, err := call.decode(call.body)
	if err != nil {
		return 0, nil, err
	}
	updated, err := call.replace(current, wanted)
	return http.StatusOK, updated, err
}

func patch(call apiCall) (int, any, error) {
	switch types.PatchType(call.contentType) {
	case types.ApplyYAMLPatchType:
		return apply(call)
	case types.MergePatchType:
		return mergePatch(call)
	}
	return 0, nil, apierrors.NewGenericServerResponse(
		http.StatusUnsupportedMediaType, http.MethodPatch, call.resource.groupResource(), call.name, "", 0, false)
}

func mergePatch(call apiCall) (int, any, error) {
	current, err := call.find()
	if err != nil {
		return 0, nil, err
	}
	if call.body, err = jsonpatch.MergePatch(toJSON(current), call.body); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	return update(call)
}

// An applyRequest is all that decides whether an apply changes an object.
type applyRequest struct {
	resource *resource
	current  object // nil if there is none
	manager  string
	force    bool
	body     string
}

func apply(call apiCall) (int, any, error) {
	if call.query.Get("fieldManager") == "" {
		return 0, nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "PatchOptions"}, "",
			field.ErrorList{field.Required(field.NewPath("fieldManager"), "is required for apply patch")})
	}
	current := call.store.get(call.resource, call.namespace, call.name)
	request := applyRequest{call.resource, current, call.manager(), call.query.Get("force") == "true", string(call.body)}
	if call.store.idleApplies[request] {
		return http.StatusOK, current, nil
	}
	applied, err := parseApplied(call.body)
	if err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	if kind := applied.GroupVersionKind(); kind != call.resource.groupVersionKind() {
		return 0, nil, apierrors.NewBadRequest(fmt.Sprintf("invalid object type: %s", kind))
	}
	if call.ignoresStatus() {
		delete(applied.Object, "status")
	}
	code := http.StatusOK
	if current == nil {
		code, current = http.StatusCreated, call.resource.newObject()
	}
	fields, err := call.resource.fieldManager()
	if err != nil {
		return 0, nil, err
	}
	merged, err := fields.Apply(clone(current), applied, request.manager, request.force)
	if err != nil {
		return 0, nil, err
	}
	wanted, err := call.decode(toJSON(merged))
	if err != nil {
		return 0, nil, err
	}
	saved, err := call.save(current, wanted)
	if err == nil && saved == request.current {
		call.store.idleApplies[request] = true
	}
	return code, saved, err
}

// parseApplied spares JSON, which is what bootsmith sends, the slow YAML parser.
func parseApplied(body []byte) (*unstructured.Unstructured, error) {
	applied := &unstructured.Unstructured{}
	if json.Valid(body) {
		return applied, applied.UnmarshalJSON(body)
	}
	return applied, yaml.Unmarshal(body, applied)
}

// decode reads an object of the call's kind, and fills in what the API server derives.
func (call apiCall) decode(data []byte) (object, error) {
	o := call.resource.newObject()
	if err := json.Unmarshal(data, o); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if kind := o.GetObjectKind().GroupVersionKind(); kind != call.resource.groupVersionKind() {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid object type: %s", kind))
	}
	if o.GetNamespace() == "" || !call.resource.namespaced {
		o.SetNamespace(call.namespace)
	}
	if secret, ok := o.(*corev1.Secret); ok {
		for key, text := range secret.StringData {
			if secret.Data == nil {
				secret.Data = map[string][]byte{}
			}
			secret.Data[key] = []byte(text)
		}
		secret.StringData = nil
	}
	return o, nil
}

// replace saves a whole object, and records the caller as the Update manager of the fields that differ.
func (call apiCall) replace(current, wanted object) (object, error) {
	fields, err := call.resource.fieldManager()
	if err != nil {
		return nil, err
	}
	live := clone(current)
	if len(live.GetManagedFields()) == 0 {
		// The fake's own objects have no managers, and the field manager starts to track only what looks new.
		live.SetUID("")
	}
	call.keepStatus(current, wanted)
	tracked, err := fields.Update(live, wanted, call.manager())
	if err != nil {
		return nil, err
	}
	return call.save(current, tracked.(object))
}

func (call apiCall) keepStatus(current, wanted object) {
	// An unstructured definition gets its status from establish.
	status := reflect.ValueOf(wanted).Elem().FieldByName("Status")
	if status.IsValid() && call.ignoresStatus() {
		status.Set(reflect.ValueOf(clone(current)).Elem().FieldByName("Status"))
	}
}

// save stores wanted, unless it changes nothing or this is a dry run. For a new object, current is empty.
func (call apiCall) save(current, wanted object) (object, error) {
	wanted.SetUID(cmp.Or(wanted.GetUID(), current.GetUID()))
	wanted.SetResourceVersion(cmp.Or(wanted.GetResourceVersion(), current.GetResourceVersion()))
	wanted.SetCreationTimestamp(current.GetCreationTimestamp())
	wanted.SetGeneration(current.GetGeneration())
	if err := call.admit(current, wanted); err != nil {
		return nil, err
	}
	before, after := call.contentOf(current), call.contentOf(wanted)
	if reflect.DeepEqual(before, after) {
		return current, nil
	}
	isNew := current.GetUID() == ""
	if spec := after["spec"]; spec != nil && (isNew || !reflect.DeepEqual(spec, before["spec"])) {
		wanted.SetGeneration(current.GetGeneration() + 1)
	}
	if isNew {
		wanted.SetUID(uuid.NewUUID())
		wanted.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	}
	if call.dryRun() {
		return wanted, nil
	}
	if call.resource == definitions {
		call.store.establish(wanted)
	}
	call.store.put(call.resource, wanted)
	return wanted, nil
}

// admit returns the API server's refusal of a write, or nil.
func (call apiCall) admit(current, wanted object) error {
	isNew := current.GetUID() == ""
	switch {
	case wanted.GetName() != call.name || wanted.GetNamespace() != call.namespace:
		return apierrors.NewBadRequest(
			fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", keyOf(wanted), call.name))
	case isNew && call.resource.namespaced && call.store.get(namespaces, "", call.namespace) == nil:
		return apierrors.NewNotFound(namespaces.groupResource(), call.namespace)
	case wanted.GetResourceVersion() != current.GetResourceVersion():
		return apierrors.NewConflict(call.resource.groupResource(), call.name,
			errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	}
	if problem := call.validate(current, wanted); problem != nil {
		return apierrors.NewInvalid(call.resource.groupVersionKind().GroupKind(), call.name, field.ErrorList{problem})
	}
	return nil
}

func (call apiCall) validate(current, wanted object) *field.Error {
	var replicas *int32
	switch workload := wanted.(type) {
	case *appsv1.Deployment:
		replicas = workload.Spec.Replicas
	case *appsv1.StatefulSet:
		replicas = workload.Spec.Replicas
	}
	switch {
	case wanted.GetName() == "":
		return field.Required(field.NewPath("metadata", "name"), "name or generateName is required")
	case wanted.GetUID() != current.GetUID():
		return field.Invalid(field.NewPath("metadata", "uid"), wanted.GetUID(), "field is immutable")
	case replicas != nil && *replicas < 0:
		return field.Invalid(field.NewPath("spec", "replicas"), *replicas, "must be greater than or equal to 0")
	case call.resource == definitions:
		_, problem := definedBy(wanted)
		return problem
	}
	return nil
}

// contentOf returns what counts as a change. As in a real API server, the managers' times alone do not.
func (call apiCall) contentOf(o object) (content map[string]any) {
	o = clone(o)
	managers := o.GetManagedFields()
	for i := range managers {
		managers[i].Time = nil
	}
	slices.SortFunc(managers, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.Operation, b.Operation))
	})
	o.SetManagedFields(managers)
	_ = json.Unmarshal(toJSON(o), &content) // JSON also rounds times, as a client sees them
	if call.ignoresStatus() {
		delete(content, "status")
	}
	return content
}

func toJSON(o runtime.Object) []byte {
	data, _ := json.Marshal(o) // an API object always encodes
	return data
}
