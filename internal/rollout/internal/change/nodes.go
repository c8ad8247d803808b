package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
)

// UpdateNode changes a Node, and tries again until the context ends if another writer came first.
func (c *Cluster) UpdateNode(ctx context.Context, name string, change func(*core.Node)) error {
	ctx, cancel := context.WithTimeout(ctx, wire.RequestTimeout)
	defer cancel()
	return parallel.Retry(ctx, time.Second, func() error {
		var node core.Node
		if err := c.conn.Connect(ctx); err != nil {
			return err
		} else if err := c.conn.Get(ctx, wire.NodesPath+"/"+name, &node); err != nil {
			return err
		}
		before := node.DeepCopy()
		if node.Annotations == nil {
			node.Annotations = map[string]string{}
		}
		change(&node)
		// A merge patch keeps the fields of a newer Kubernetes, and its resourceVersion makes it fail on a conflict.
		before.ResourceVersion = ""
		old, oldErr := json.Marshal(before)
		changed, changedErr := json.Marshal(node)
		patch, err := jsonpatch.CreateMergePatch(old, changed)
		if err := errors.Join(oldErr, changedErr, err); err != nil {
			return err
		}
		return c.conn.MergePatch(ctx, wire.NodesPath+"/"+name, json.RawMessage(patch))
	})
}

// Cordon cordons a node. If it is to come back, Cordon notes that for Uncordon, unless an admin has cordoned it.
func (c *Cluster) Cordon(ctx context.Context, name string, comesBack bool) error {
	return c.UpdateNode(ctx, name, func(node *core.Node) {
		if comesBack && !node.Spec.Unschedulable {
			node.Annotations[live.CordonedAnnotation] = "true"
		}
		node.Spec.Unschedulable = true
	})
}

func (c *Cluster) Uncordon(ctx context.Context, name string) error {
	return c.UpdateNode(ctx, name, func(node *core.Node) {
		if node.Annotations[live.CordonedAnnotation] != "" {
			node.Spec.Unschedulable = false
			delete(node.Annotations, live.CordonedAnnotation)
		}
	})
}

func (c *Cluster) AddLabels(ctx context.Context, name string, labels map[string]string) error {
	return c.conn.MergePatch(ctx, wire.NodesPath+"/"+name, meta.PartialObjectMetadata{ObjectMeta: meta.ObjectMeta{Labels: labels}})
}

// DeleteNode deletes a Node object, if there is one. Kubernetes then deletes its pods.
func (c *Cluster) DeleteNode(ctx context.Context, name string) error {
	if err := c.conn.Delete(ctx, wire.NodesPath+"/"+name); err != nil {
		return fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return nil
}

// DeleteHelperPods deletes the helper pods that killed commands have left behind.
func (c *Cluster) DeleteHelperPods(ctx context.Context) error {
	return c.conn.Request(http.MethodDelete, wire.SystemPodsPath).Param("labelSelector", wire.HelperLabel).Param("gracePeriodSeconds", "0").Do(ctx).Error()
}
