package unpack

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"example.com/bootsmith/internal/base/strictyaml"
)

// Objects reads a manifest as kubectl does. It may hold secrets, so no error quotes it.
func Objects(manifest string) (objects []*unstructured.Unstructured, err error) {
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(strictyaml.Text([]byte(manifest))), 4096)
	for number := 1; ; number++ {
		var document json.RawMessage
		if err = decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err == nil && (len(document) == 0 || string(document) == "null") {
			continue
		}
		decoded, decodeErr := runtime.Decode(unstructured.UnstructuredJSONScheme, document)
		var found []*unstructured.Unstructured
		switch decoded := decoded.(type) {
		case *unstructured.Unstructured:
			found = append(found, decoded)
		case *unstructured.UnstructuredList:
			for i := range decoded.Items {
				found = append(found, &decoded.Items[i])
			}
		}
		isUnnamed := func(object *unstructured.Unstructured) bool {
			return object.GetName() == "" || object.GetAPIVersion() == ""
		}
		if err != nil || decodeErr != nil || slices.ContainsFunc(found, isUnnamed) {
			return nil, fmt.Errorf("document %d is not a Kubernetes object with an apiVersion, a kind and a name", number)
		}
		for _, object := range found {
			// No apply sets these, and an export of a live object has them.
			delete(object.Object, "status")
			for _, field := range []string{"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields"} {
				unstructured.RemoveNestedField(object.Object, "metadata", field)
			}
		}
		objects = append(objects, found...)
	}
}
