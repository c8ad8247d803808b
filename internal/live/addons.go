package live

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
)

// ClusterWide is the state of what belongs to no one node. It is part of `status --json`.
type ClusterWide struct {
	Addons    []Addon         `json:"addons,omitempty"`
	Releases  []ReleaseStatus `json:"releases,omitempty"`
	LastApply *LastApply      `json:"lastApply,omitempty"`
}

// An Addon is a workload of kube-proxy, CoreDNS or the CNI.
type Addon struct {
	kube.Object
	Ready  int `json:"ready"`
	Wanted int `json:"wanted"`
	// Reason says why the add-on is not healthy.
	Reason string `json:"reason,omitempty"`
}

// A ReleaseStatus is a Helm release that cluster.yaml has, or that `apply` has yet to remove.
type ReleaseStatus struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Chart     string `json:"chart,omitempty"`
	Revision  int    `json:"revision,omitempty"`
	// Status is Helm's, or "not installed".
	Status string `json:"status"`
}

func daemonSet(namespace, name string) kube.Object {
	return kube.Object{Group: "apps", Kind: "DaemonSet", Namespace: namespace, Name: name}
}

var cniAgents = map[string]kube.Object{
	"flannel": daemonSet("kube-flannel", "kube-flannel-ds"),
	"calico":  daemonSet("kube-system", "calico-node"),
	"cilium":  daemonSet("kube-system", "cilium"),
}

// ClusterWide reads the add-ons, the releases and the last apply. expected has those of kubeadm's add-ons that are not disabled.
func (c *Client) ClusterWide(ctx context.Context, expected []kube.Object) (state ClusterWide, err error) {
	var applied Applied
	if err := c.ReadRecord(ctx, AppliedRecord, &applied); err != nil {
		return state, err
	}
	// Another tool has installed an adopted cluster's add-ons.
	if state.LastApply = applied.Last; c.topology.Adopted {
		return state, nil
	}
	if agent, known := cniAgents[c.topology.Network.CNI]; known {
		expected = append([]kube.Object{agent}, expected...)
	}
	for _, object := range expected {
		addon, err := c.addon(ctx, object)
		if err != nil {
			return state, err
		}
		state.Addons = append(state.Addons, addon)
	}
	isListed := map[string]bool{}
	for key := range applied.Releases {
		isListed[key] = false
	}
	for _, chart := range download.Charts(c.topology.Cluster) {
		isListed[chart.Namespace+"/"+chart.Name] = true
	}
	for _, key := range slices.Sorted(maps.Keys(isListed)) {
		namespace, name, _ := strings.Cut(key, "/")
		release, err := c.Release(ctx, namespace, name)
		if err != nil {
			return state, err
		}
		status := ReleaseStatus{Namespace: namespace, Name: name, Status: "not installed"}
		if latest := release.Latest; latest != nil {
			status.Chart = wire.Printable(latest.Chart.Metadata.Name + "-" + latest.Chart.Metadata.Version)
			status.Revision, status.Status = latest.Number, wire.Printable(latest.Info.Status)
		}
		if isListed[key] || release.Latest != nil {
			state.Releases = append(state.Releases, status)
		}
	}
	return state, nil
}

func (c *Client) addon(ctx context.Context, object kube.Object) (Addon, error) {
	w, err := c.Workload(ctx, object)
	if err != nil {
		return Addon{Object: object, Reason: "it is missing"}, wire.IgnoreNotFound(err)
	}
	addon := Addon{Object: object, Ready: w.Ready(), Wanted: w.Wanted()}
	// Listing every pod of a healthy DaemonSet would take long in a large cluster.
	if addon.Ready >= addon.Wanted && addon.Wanted > 0 && w.Outdated() <= 0 {
		return addon, nil
	}
	pods, err := c.Pods(ctx, object.Namespace, meta.ListOptions{LabelSelector: w.Selector()})
	switch i := slices.IndexFunc(pods, func(pod *core.Pod) bool { return !wire.IsReady(pod) }); {
	case i >= 0:
		where := strings.TrimSuffix(pods[i].Name+" on "+pods[i].Spec.NodeName, " on ")
		addon.Reason = where + ": " + c.conn.WhyNotReady(ctx, pods[i])
	case addon.Wanted == 0:
		addon.Reason = "it has no pods"
	default:
		addon.Reason = fmt.Sprintf("%d of its pods are missing or outdated", max(w.Outdated(), addon.Wanted-addon.Ready))
	}
	return addon, err
}

// Warnings lists the cluster's Events of the type Warning.
func (c *Client) Warnings(ctx context.Context) (events []*core.Event, err error) {
	selector := meta.ListOptions{FieldSelector: "type=" + core.EventTypeWarning}
	_, err = wire.List[core.EventList](ctx, c.conn, "/api/v1/events", selector, func(item runtime.Object) {
		events = append(events, item.(*core.Event))
	})
	return events, err
}

// PodState says "Ready", or why a pod is not.
func (c *Client) PodState(ctx context.Context, pod *core.Pod) string {
	if wire.IsReady(pod) {
		return "Ready"
	}
	return c.conn.WhyNotReady(ctx, pod)
}
