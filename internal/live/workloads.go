package live

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
)

// A Workload has what Deployments, DaemonSets and StatefulSets say of their pods.
type Workload struct {
	meta.ObjectMeta `json:"metadata"`
	Kind            string
	Spec            struct {
		Replicas       int
		Paused         bool
		Selector       *meta.LabelSelector
		UpdateStrategy struct {
			Type          string
			RollingUpdate struct {
				apps.RollingUpdateDaemonSet
				Partition int
			}
		}
	}
	Status struct {
		ObservedGeneration int64
		UpdateRevision     string

		Replicas, UpdatedReplicas, ReadyReplicas int

		DesiredNumberScheduled, CurrentNumberScheduled, UpdatedNumberScheduled, NumberReady int
	}
}

// Workload reads a workload.
func (c *Client) Workload(ctx context.Context, object kube.Object) (w Workload, err error) {
	path := "/apis/apps/v1/namespaces/" + object.Namespace + "/" + strings.ToLower(object.Kind) + "s/" + object.Name
	err = wire.Decode(ctx, c.conn.JSON(http.MethodGet, path), &w)
	return w, err
}

// Wanted and Ready count its pods. Each kind sets only one of the terms.
func (w Workload) Wanted() int { return w.Spec.Replicas + w.Status.DesiredNumberScheduled }

func (w Workload) Ready() int { return w.Status.ReadyReplicas + w.Status.NumberReady }

// IsObserved reports whether its controller has seen its present spec.
func (w Workload) IsObserved() bool { return w.Status.ObservedGeneration >= w.Generation }

// RollsOut reports whether its controller replaces every outdated pod by itself.
func (w Workload) RollsOut() bool {
	strategy := w.Spec.UpdateStrategy
	return !w.Spec.Paused && strategy.Type != string(apps.OnDeleteDaemonSetStrategyType) && strategy.RollingUpdate.Partition == 0
}

// Outdated counts the pods of its present spec that are missing, or those of an earlier one that are left.
func (w Workload) Outdated() int {
	return max(w.Wanted(), w.Status.Replicas) - w.Status.UpdatedReplicas - w.Status.UpdatedNumberScheduled
}

// Selector returns the label selector of its pods.
func (w Workload) Selector() string { return meta.FormatLabelSelector(w.Spec.Selector) }

// Pods lists the pods of a namespace, or of all if that is "", without those that have finished.
func (c *Client) Pods(ctx context.Context, namespace string, selectors meta.ListOptions) (pods []*core.Pod, err error) {
	path := "/api/v1/pods"
	if namespace != "" {
		path = "/api/v1/namespaces/" + namespace + "/pods"
	}
	_, err = wire.List[core.PodList](ctx, c.conn, path, selectors, func(item runtime.Object) {
		if pod := item.(*core.Pod); !hasFinished(pod) {
			pods = append(pods, pod)
		}
	})
	return pods, err
}

// DNSLacksANode reports whether the cluster's DNS is down for want of a node to run on, as after the drain of a sole node.
func (c *Client) DNSLacksANode(ctx context.Context) bool {
	pods, _ := c.Pods(ctx, meta.NamespaceSystem, meta.ListOptions{LabelSelector: "k8s-app=kube-dns"}) // none is no evidence
	isUnscheduled := func(pod *core.Pod) bool { return pod.Spec.NodeName == "" }
	return !slices.ContainsFunc(pods, wire.IsReady) && slices.ContainsFunc(pods, isUnscheduled)
}

// PodLog returns the last lines of the log of a pod's container.
func (c *Client) PodLog(ctx context.Context, pod *core.Pod, container string, lines int) (string, error) {
	request := c.conn.Request(http.MethodGet, "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/log")
	log, err := request.Param("container", container).Param("tailLines", strconv.Itoa(lines)).DoRaw(ctx)
	if err != nil {
		return "", err
	}
	return string(log), nil
}
