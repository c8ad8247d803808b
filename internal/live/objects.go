package live

import (
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
)

// ReadObject returns an object of any kind, or nil if the cluster lacks it or its kind. version may be "".
func (c *Client) ReadObject(ctx context.Context, object kube.Object, version string) (*unstructured.Unstructured, error) {
	location, err := c.conn.Locate(ctx, object, version)
	if errors.Is(err, wire.ErrUnknownKind) {
		return nil, nil
	}
	var content unstructured.Unstructured
	if err == nil {
		err = wire.Decode(ctx, c.conn.JSON(http.MethodGet, location.Path), &content)
	}
	if err != nil {
		return nil, wire.IgnoreNotFound(err)
	}
	return &content, nil
}

// SetNamespace gives a manifest's object the namespace that it has in the cluster: the default one if it names none, and
// none if its kind has none. An object of an unknown kind stays as it is.
func (c *Client) SetNamespace(ctx context.Context, content *unstructured.Unstructured, defaultNamespace string) error {
	object := kube.ObjectOf(content)
	if object.Namespace == "" {
		object.Namespace = defaultNamespace
	}
	location, err := c.conn.Locate(ctx, object, content.GroupVersionKind().Version)
	if errors.Is(err, wire.ErrUnknownKind) {
		return nil
	} else if err == nil {
		content.SetNamespace(location.Namespace)
	}
	return err
}
