package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/kube"
)

// retry tries every second until the context ends, and then returns the last error that it did not cause.
func retry(ctx context.Context, try func() error) error {
	var last error
	for {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(time.Second):
		}
	}
}

// ApplyLabels gives each registered node the labels that its kubelet may not
// give it, and returns a line for each that lacked some.
func (c *Client) ApplyLabels(ctx context.Context, s Survey) (applied []string, err error) {
	wanted := map[string]cluster.Node{}
	for _, node := range c.topology.Configured() {
		if !c.topology.Adopted || slices.Equal(node.Roles, []cluster.Role{cluster.RoleWorker}) {
			wanted[node.Name] = node
		}
	}
	for _, node := range s.Nodes {
		source := wanted[node.Name]
		if !node.Listed {
			source = wanted[node.Pool]
		}
		// A kubelet chooses its own pool label, so that must not fetch it a named node's.
		if node.object == nil || source.Pool == node.Listed {
			continue
		}
		var patch struct {
			Metadata struct {
				Labels map[string]string `json:"labels"`
			} `json:"metadata"`
		}
		patch.Metadata.Labels = map[string]string{}
		for key, value := range source.Labels {
			if current, has := node.object.Labels[key]; !kube.KubeletMaySet(key) && (!has || current != value) {
				patch.Metadata.Labels[key] = value
			}
		}
		if len(patch.Metadata.Labels) > 0 {
			if err := c.merge(ctx, "/api/v1/nodes/"+node.Name, patch); err != nil {
				return applied, fmt.Errorf("labelling %s: %w", node.Name, err)
			}
			applied = append(applied, node.Name+": labelled "+strings.Join(slices.Sorted(maps.Keys(patch.Metadata.Labels)), ", "))
		}
	}
	return applied, nil
}

// Drain evicts a node's pods within their disruption budgets, and waits until
// they are gone. A node whose kubelet is dead has nothing running to move.
func (c *Client) Drain(ctx context.Context, node Node) error {
	if node.object == nil || !node.alive {
		return nil
	}
	if err := c.merge(ctx, "/api/v1/nodes/"+node.Name, json.RawMessage(`{"spec": {"unschedulable": true}}`)); err != nil {
		return err
	}
	return retry(ctx, func() error {
		var pods core.PodList
		if err := c.get(ctx, "/api/v1/pods?fieldSelector=spec.nodeName%3D"+node.Name, &pods); err != nil {
			return err
		}
		var left []string
		for _, pod := range slices.DeleteFunc(pods.Items, staysWithItsNode) {
			state := "is stopping"
			if err := c.evict(ctx, pod); err != nil {
				state = "cannot be evicted: " + err.Error()
			}
			left = append(left, pod.Namespace+"/"+pod.Name+" "+state)
		}
		if len(left) > 0 {
			return errors.New(strings.Join(left, "; "))
		}
		return nil
	})
}

func staysWithItsNode(pod core.Pod) bool {
	owner := meta.GetControllerOf(&pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func (c *Client) evict(ctx context.Context, pod core.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	eviction := policy.Eviction{
		TypeMeta:   meta.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta: meta.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace},
	}
	_, err := c.request(ctx, http.MethodPost, "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/eviction", "", eviction, nil)
	return err
}

// DeleteNode deletes a Node object, if there is one. Kubernetes then deletes its pods.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	if _, err := c.request(ctx, http.MethodDelete, "/api/v1/nodes/"+name, "", nil, nil); err != nil && !hasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return nil
}
