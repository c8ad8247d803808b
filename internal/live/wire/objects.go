package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"example.com/bootsmith/internal/base/kube"
)

// ErrUnknownKind means that the API server does not serve a kind, as when its CustomResourceDefinition is missing.
var ErrUnknownKind = errors.New("the API server knows no such kind")

// A Location is where the API server keeps one object of any kind.
type Location struct {
	// Object has a namespace only if its kind has one, and then never an empty one.
	kube.Object
	Path string
}

// Locate asks the API's discovery where an object is. If version is "", any version that has the kind will do.
func (c *Conn) Locate(ctx context.Context, object kube.Object, version string) (Location, error) {
	root, versions := "/apis/"+object.Group, []string{version}
	if object.Group == "" {
		root, versions = "/api", []string{cmp.Or(version, "v1")}
	} else if version == "" {
		var group meta.APIGroup
		if err := Decode(ctx, c.JSON(http.MethodGet, root), &group); IgnoreNotFound(err) != nil {
			return Location{Object: object}, err
		}
		versions = nil
		for _, served := range group.Versions {
			versions = append(versions, served.Version)
		}
	}
	for _, version := range versions {
		resource, err := c.discover(ctx, root+"/"+version, object.Kind)
		switch {
		case err != nil:
			return Location{Object: object}, err
		case resource == nil:
		case resource.Namespaced:
			object.Namespace = cmp.Or(object.Namespace, meta.NamespaceDefault)
			return Location{object, path.Join(root, version, "namespaces", object.Namespace, resource.Name) + "/" + object.Name}, nil
		default:
			object.Namespace = ""
			return Location{object, path.Join(root, version, resource.Name) + "/" + object.Name}, nil
		}
	}
	return Location{Object: object}, fmt.Errorf("%w: %s in %s", ErrUnknownKind, object.Kind, path.Join(object.Group, version))
}

// discover remembers only what it has found, as a kind may be added at any time.
func (c *Conn) discover(ctx context.Context, groupVersion, kind string) (*meta.APIResource, error) {
	find := func(list meta.APIResourceList) *meta.APIResource {
		serves := func(r meta.APIResource) bool { return r.Kind == kind && !strings.Contains(r.Name, "/") }
		if i := slices.IndexFunc(list.APIResources, serves); i >= 0 {
			return &list.APIResources[i]
		}
		return nil
	}
	if known, asked := c.resources.Load(groupVersion); asked && find(known.(meta.APIResourceList)) != nil {
		return find(known.(meta.APIResourceList)), nil
	}
	var list meta.APIResourceList
	if err := Decode(ctx, c.JSON(http.MethodGet, groupVersion), &list); err != nil {
		return nil, IgnoreNotFound(err)
	}
	c.resources.Store(groupVersion, list)
	return find(list), nil
}

// JSON starts a request whose answer is JSON, for a kind that this program has no type for.
func (c *Conn) JSON(method, path string) *rest.Request {
	return c.Request(method, path).SetHeader("Accept", runtime.ContentTypeJSON)
}

// RequestWith starts a request about an object of any kind, with that object as its body.
func (c *Conn) RequestWith(ctx context.Context, method, contentType string, content *unstructured.Unstructured) (*rest.Request, error) {
	location, err := c.Locate(ctx, kube.ObjectOf(content), content.GroupVersionKind().Version)
	if err != nil {
		return nil, err
	}
	placed := content.DeepCopy()
	placed.SetNamespace(location.Namespace)
	body, err := placed.MarshalJSON()
	return c.JSON(method, location.Path).SetHeader("Content-Type", contentType).Body(body), err
}

// Decode sends a request from JSON, and decodes its answer.
func Decode(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // its error is the one above
	return json.Unmarshal(body, into)
}
