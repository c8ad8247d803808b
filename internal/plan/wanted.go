package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apps "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
)

// A WantedObject is a cluster-wide object as cluster.yaml has it.
type WantedObject struct {
	Component string
	Content   *unstructured.Unstructured
	// FromManifest means that one of the user's manifests gives it, or changes it.
	FromManifest bool
}

// The same as in control-plane.sh: kube-proxy would keep a copy of /etc/hosts, and never learn of a control plane that has moved.
const kubeProxyHosts = `{"spec": {"template": {"spec": {
	"volumes": [{"name": "hosts", "hostPath": {"path": "/etc/hosts"}}],
	"containers": [{"name": "kube-proxy", "volumeMounts": [{"name": "hosts", "mountPath": "/etc/hosts", "readOnly": true}]}]}}}}`

// MergeObjects returns each object once. A user's manifest that names an add-on's object changes that object, and a later
// manifest replaces an earlier one.
func MergeObjects(all []WantedObject) (merged []WantedObject, err error) {
	positions := map[kube.Object]int{}
	for _, wanted := range all {
		object := kube.ObjectOf(wanted.Content)
		wanted.FromManifest = wanted.Component == nodespec.Manifests
		if object == kube.KubeProxy && wanted.Component == nodespec.KubeProxy {
			err = errors.Join(err, patchObject(wanted.Content, []byte(kubeProxyHosts)))
		}
		switch i, isKnown := positions[object]; {
		case !isKnown:
			positions[object], merged = len(merged), append(merged, wanted)
		case merged[i].Component == nodespec.Manifests:
			merged[i] = wanted
		default:
			patch, _ := json.Marshal(wanted.Content.Object) // it came from JSON
			err = errors.Join(err, patchObject(merged[i].Content, patch))
			merged[i].FromManifest = true
		}
	}
	return merged, err
}

func patchObject(content *unstructured.Unstructured, patch []byte) (err error) {
	text, _ := json.Marshal(content.Object) // it came from JSON
	if kube.ObjectOf(content).IsWorkload() {
		// Only the pod template has lists that merge, and it is the same in each kind.
		text, err = strategicpatch.StrategicMergePatch(text, patch, apps.Deployment{})
	} else {
		text, err = jsonpatch.MergePatch(text, patch)
	}
	if err != nil {
		return fmt.Errorf("a manifest does not fit the %s that it changes", kube.ObjectOf(content))
	}
	return content.UnmarshalJSON(text)
}

// kubeadm's default number of CoreDNS pods.
const dnsReplicas = 2

// Defer leaves to others what is theirs to set in a live object. It reports whether anything is left to compare.
// listed is the object's entry in the inventory of the manifests, or nil.
func (w WantedObject) Defer(current *unstructured.Unstructured, listed *live.ListedObject) (compares bool) {
	object := kube.ObjectOf(w.Content)
	if current == nil {
		// Kubernetes deletes such a Job once it has run, and it must not run at each apply.
		_, expires, _ := unstructured.NestedInt64(w.Content.Object, "spec", "ttlSecondsAfterFinished")
		return object.Kind != "Job" || !expires || listed == nil || listed.Digest != "" && listed.Digest != w.digest()
	}
	w.deferToControllers(current)
	// As kubeadm does, keep what an admin has made of CoreDNS's config and size, unless a manifest has a say.
	isAdmins := !w.FromManifest && listed == nil
	wantedReplicas, hasReplicas, _ := unstructured.NestedInt64(w.Content.Object, "spec", "replicas")
	replicas, _, _ := unstructured.NestedInt64(current.Object, "spec", "replicas")
	switch {
	case hasReplicas && isAutoscaled(current):
		_ = unstructured.SetNestedField(w.Content.Object, replicas, "spec", "replicas") // it has that field
	case object == kube.CoreDNS && isAdmins && wantedReplicas == dnsReplicas && replicas > 0:
		_ = unstructured.SetNestedField(w.Content.Object, replicas, "spec", "replicas")
	}
	return object != kube.Corefile || !isAdmins
}

// deferToControllers drops the placeholders that a controller has filled in. Applying them again would break what uses them.
func (w WantedObject) deferToControllers(current *unstructured.Unstructured) {
	if w.Content.GetKind() == "ClusterRole" && w.Content.Object["aggregationRule"] != nil {
		delete(w.Content.Object, "rules")
	}
	if group := w.Content.GroupVersionKind().Group; !slices.Contains(callsWebhooks, group) {
		return
	}
	for _, field := range []string{"caBundle", "failurePolicy"} {
		if isSetByController(current, field) {
			eachMapping("", w.Content.Object, func(path string, mapping map[string]any) {
				if !strings.Contains(path, "openAPIV3Schema") {
					delete(mapping, field)
				}
			})
		}
	}
}

var callsWebhooks = []string{"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io"}

func (w WantedObject) digest() string {
	text, _ := json.Marshal(w.Content.Object) // it came from JSON
	return digestOf(string(text))[:16]
}

// refersTo reports whether a workload's pods mount a ConfigMap, or take variables from it.
func refersTo(workload *unstructured.Unstructured, config kube.Object) bool {
	pod, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template", "spec")
	found := false
	eachMapping("", pod, func(path string, mapping map[string]any) {
		found = found || strings.Contains(path, "configMap") && mapping["name"] == config.Name
	})
	return found && workload.GetNamespace() == config.Namespace
}

// eachMapping visits every mapping in a JSON value, with the keys that lead to it.
func eachMapping(path string, value any, visit func(path string, mapping map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachMapping(path, item, visit)
		}
	case map[string]any:
		visit(path, value)
		for key, item := range value {
			eachMapping(path+"."+key, item, visit)
		}
	}
}
