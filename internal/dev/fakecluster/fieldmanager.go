package fakecluster

import (
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
)

// builtInSchemas knows by which keys the lists of built-in kinds merge. It is slow to parse, so the first write does it.
var builtInSchemas = sync.OnceValue(func() managedfields.TypeConverter {
	scheme := runtime.NewScheme()
	for _, r := range resources {
		if !r.isUnstructured() {
			scheme.AddKnownTypes(r.version, r.empty)
		}
	}
	return applyconfigurations.NewTypeConverter(scheme)
})

// fieldManager returns the real API server's. In an unstructured object it takes every list to be atomic.
func (r *resource) fieldManager() (*managedfields.FieldManager, error) {
	schemas := managedfields.NewDeducedTypeConverter()
	if !r.isUnstructured() {
		schemas = builtInSchemas()
	}
	scheme := singleVersion{r}
	return managedfields.NewDefaultFieldManager(schemas, scheme, scheme, scheme, r.groupVersionKind(), r.version, "", nil)
}

// singleVersion is the scheme of a resource that has one version and no defaults.
type singleVersion struct{ resource *resource }

func (s singleVersion) New(schema.GroupVersionKind) (runtime.Object, error) {
	return s.resource.newObject(), nil
}

func (singleVersion) Default(runtime.Object) {}

func (singleVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (singleVersion) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (singleVersion) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
