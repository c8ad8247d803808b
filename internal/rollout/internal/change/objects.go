package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/plan"
)

// PreviewObject returns what a server-side apply by this field manager would make of an object. It changes nothing.
func (c *Cluster) PreviewObject(ctx context.Context, content *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	return c.serverSideApply(ctx, content, manager, meta.DryRunAll)
}

func (c *Cluster) applyObject(ctx context.Context, content *unstructured.Unstructured) error {
	_, err := c.serverSideApply(ctx, content, plan.FieldManager)
	return err
}

func (c *Cluster) serverSideApply(ctx context.Context, content *unstructured.Unstructured, manager string, dryRun ...string) (*unstructured.Unstructured, error) {
	request, err := c.conn.RequestWith(ctx, http.MethodPatch, string(types.ApplyPatchType), content)
	if err != nil {
		return nil, err
	}
	options := meta.PatchOptions{FieldManager: manager, Force: new(true), DryRun: dryRun, FieldValidation: meta.FieldValidationStrict}
	var result unstructured.Unstructured
	if err := wire.Decode(ctx, request.SpecificallyVersionedParams(&options, meta.ParameterCodec, meta.SchemeGroupVersion), &result); err != nil {
		return nil, err
	}
	return &result, nil
}

// patchObject sends a JSON merge patch. As kubectl's, it counts as an edit by hand, which the next plan compares.
func (c *Cluster) patchObject(ctx context.Context, object kube.Object, patch string) error {
	location, err := c.conn.Locate(ctx, object, "v1")
	if err != nil {
		return err
	}
	request := c.conn.JSON(http.MethodPatch, location.Path).Param("fieldManager", "kubectl-bootsmith")
	return wire.Send(ctx, request, string(types.MergePatchType), json.RawMessage(patch))
}

// dropKeys takes keys out of a Secret.
func (c *Cluster) dropKeys(ctx context.Context, secret kube.Object, keys []string) error {
	for _, key := range keys {
		// A key has only letters, digits and -._
		if err := c.patchObject(ctx, secret, fmt.Sprintf(`{"data": {%q: null}}`, key)); err != nil {
			return err
		}
	}
	return nil
}

// putBack gives an object the content that it had, with the record of who had set each field.
func (c *Cluster) putBack(ctx context.Context, saved *unstructured.Unstructured) error {
	now, err := c.live.ReadObject(ctx, kube.ObjectOf(saved), saved.GroupVersionKind().Version)
	if err != nil || now == nil || now.GetUID() != saved.GetUID() || now.GetResourceVersion() == saved.GetResourceVersion() {
		return err
	}
	// Each field that an update changes becomes the updater's. Only a second update, which changes none, leaves the owners as given.
	for range 2 {
		earlier := saved.DeepCopy()
		earlier.SetResourceVersion(now.GetResourceVersion())
		request, err := c.conn.RequestWith(ctx, http.MethodPut, runtime.ContentTypeJSON, earlier)
		if err == nil {
			err = wire.Decode(ctx, request, now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteObject deletes the object that has this UID, and not one that was created in its place.
func (c *Cluster) deleteObject(ctx context.Context, object kube.Object, uid types.UID) error {
	location, err := c.conn.Locate(ctx, object, "")
	if errors.Is(err, wire.ErrUnknownKind) {
		return nil
	} else if err != nil {
		return err
	}
	options := meta.DeleteOptions{Preconditions: &meta.Preconditions{UID: &uid}, PropagationPolicy: new(meta.DeletePropagationBackground)}
	err = wire.Send(ctx, c.conn.JSON(http.MethodDelete, location.Path), runtime.ContentTypeJSON, options)
	if wire.HTTPStatus(err) == http.StatusConflict {
		return nil
	}
	return wire.IgnoreNotFound(err)
}

// Prune carries out a plan's Delete or Disown. It reports whether the object was still bootsmith's.
func (c *Cluster) Prune(ctx context.Context, planned plan.ObjectChange) (done bool, err error) {
	now, err := c.live.ReadObject(ctx, planned.Object, "")
	switch {
	case err != nil || now == nil || now.GetUID() != planned.UID:
		return false, err
	case planned.Action == plan.Disown:
		return true, c.applyObject(ctx, planned.Wanted)
	// A chart may have taken it over since the plan was made.
	case !plan.IsOwn(now) || now.GetAnnotations()[plan.KeepAnnotation] != "":
		return false, nil
	}
	return true, c.deleteObject(ctx, planned.Object, planned.UID)
}

// AwaitDeletion waits until the object that has this UID is gone.
func (c *Cluster) AwaitDeletion(ctx context.Context, object kube.Object, uid types.UID) error {
	return c.conn.Await(ctx, "the deletion of the "+object.String(), time.Second, func() error {
		now, err := c.live.ReadObject(ctx, object, "")
		if err != nil || now == nil || now.GetUID() != uid {
			return err
		} else if finalizers := now.GetFinalizers(); len(finalizers) > 0 {
			return fmt.Errorf("it still has the finalizers %s", strings.Join(finalizers, ", "))
		}
		return errors.New("it is still terminating")
	})
}
