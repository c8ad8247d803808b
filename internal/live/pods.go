package live

import (
	"context"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/live/wire"
)

// MayRunPods reports whether the node is Ready, or its kubelet is alive and reports that it is not.
func (n Node) MayRunPods() bool {
	return n.ReportsReady() || readyCondition(n.object).Status == core.ConditionFalse && n.kubelet == kubeletRenewing
}

// BarePods names, as NAMESPACE/NAME, those of the pods that no controller would create again.
func BarePods(pods []*core.Pod) (names []string) {
	for _, pod := range pods {
		if meta.GetControllerOf(pod) == nil && !hasFinished(pod) && pod.DeletionTimestamp == nil {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

func hasFinished(pod *core.Pod) bool {
	return pod.Status.Phase == core.PodSucceeded || pod.Status.Phase == core.PodFailed
}

// PodsWithEmptyDir names, as NAMESPACE/NAME, those of the pods that lose a volume's content when they are evicted.
func PodsWithEmptyDir(pods []*core.Pod) (names []string) {
	for _, pod := range pods {
		if !hasFinished(pod) && slices.ContainsFunc(pod.Spec.Volumes, func(v core.Volume) bool { return v.EmptyDir != nil }) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// PodsToEvict lists the pods that a drain of the node evicts.
func (c *Client) PodsToEvict(ctx context.Context, node string) (pods []*core.Pod, err error) {
	_, err = wire.List[core.PodList](ctx, c.conn, "/api/v1/pods", meta.ListOptions{FieldSelector: "spec.nodeName=" + node}, func(item runtime.Object) {
		pod := item.(*core.Pod)
		_, mirror := pod.Annotations[core.MirrorPodAnnotationKey]
		if owner := meta.GetControllerOf(pod); !mirror && pod.Labels[wire.HelperLabel] == "" && (owner == nil || owner.Kind != "DaemonSet" && owner.Kind != "Node") {
			pods = append(pods, pod)
		}
	})
	return pods, err
}

// An APIClientPod is a running pod that has been given the cluster's CA.
type APIClientPod struct{ Pod *core.Pod }

func (p APIClientPod) String() string { return p.Pod.Namespace + "/" + p.Pod.Name }

// Restartable reports whether a controller would replace the pod, with no work lost.
func (p APIClientPod) Restartable() bool {
	owner := meta.GetControllerOf(p.Pod)
	return owner != nil && owner.Kind != "Job"
}

// IsAddon reports whether the pod belongs to kube-proxy, CoreDNS or a CNI that bootsmith installs.
func (p APIClientPod) IsAddon() bool {
	labels := p.Pod.Labels
	own := slices.Contains([]string{"kube-proxy", "kube-dns", "calico-node", "calico-kube-controllers"}, labels["k8s-app"]) || labels["app.kubernetes.io/part-of"] == "cilium"
	return p.Pod.Namespace == "kube-flannel" || p.Pod.Namespace == "kube-system" && own
}

// PodsStartedBefore lists the running pods that have a service account's token, and started before a time.
func (c *Client) PodsStartedBefore(ctx context.Context, limit time.Time) (pods []APIClientPod, err error) {
	_, err = wire.List[core.PodList](ctx, c.conn, "/api/v1/pods", meta.ListOptions{}, func(item runtime.Object) {
		pod := item.(*core.Pod)
		hasToken := slices.ContainsFunc(pod.Spec.Volumes, func(v core.Volume) bool { return strings.HasPrefix(v.Name, "kube-api-access-") })
		if hasToken && pod.Status.Phase == core.PodRunning && pod.DeletionTimestamp == nil && pod.CreationTimestamp.Time.Before(limit) {
			// A large cluster's pods would fill the memory.
			pods = append(pods, APIClientPod{&core.Pod{ObjectMeta: meta.ObjectMeta{
				Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences,
			}}})
		}
	})
	return pods, err
}
