package fakecluster

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A workload is what the controllers have in common: it makes pods from one template, and judges them by it.
type workload struct {
	store     *store
	namespace string
	owner     metav1.OwnerReference
	template  corev1.PodTemplateSpec
	hashLabel string
	hash      string
}

func (s *store) newWorkload(r *resource, o object, template corev1.PodTemplateSpec) workload {
	encoded, _ := json.Marshal(template) // an API type always encodes
	return workload{
		store:     s,
		namespace: o.GetNamespace(),
		owner:     *metav1.NewControllerRef(o, r.groupVersionKind()),
		template:  template,
		hashLabel: appsv1.ControllerRevisionHashLabelKey,
		hash:      fmt.Sprintf("%.5x", sha256.Sum256(encoded)),
	}
}

func (w workload) metadata(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       w.namespace,
		Name:            name,
		Labels:          labels.Merge(w.template.Labels, labels.Set{w.hashLabel: w.hash}),
		OwnerReferences: []metav1.OwnerReference{w.owner},
	}
}

func (w workload) newPodName() string { return fmt.Sprintf("%s-%05d", w.owner.Name, w.store.revision) }

func (w workload) isUpdated(pod *corev1.Pod) bool { return pod.Labels[w.hashLabel] == w.hash }

func (w workload) count(running []*corev1.Pod) (total, updated, ready int32) {
	for _, pod := range running {
		total++
		if w.isUpdated(pod) {
			updated++
		}
		if isReady(pod) {
			ready++
		}
	}
	return total, updated, ready
}

// roll replaces the outdated pods in running, and stops while any pod is not Ready.
// Outdated pods that are broken already go first, or no fix could ever roll out.
func (w workload) roll(running []*corev1.Pod, startSuccessor func(old *corev1.Pod) *corev1.Pod) {
	replace := func(i int) {
		w.store.remove(pods, w.namespace, running[i].Name)
		running[i] = startSuccessor(running[i])
	}
	for i, pod := range running {
		if !w.isUpdated(pod) && !isReady(pod) && pod.DeletionTimestamp == nil {
			replace(i)
		}
	}
	total, _, ready := w.count(running)
	healthy := ready == total
	for i, pod := range running {
		if healthy && !w.isUpdated(pod) {
			replace(i)
			healthy = isReady(running[i])
		}
	}
}

// startPod stores a pod in the state in which it stays. With no node, it is unschedulable.
func (w workload) startPod(name, node string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: w.metadata(name), Spec: w.template.Spec}
	pod.Annotations = w.template.Annotations
	pod.Spec.NodeName = node
	pod.Status = w.store.statusAtStart(pod)
	w.store.put(pods, pod)
	return pod
}

func (s *store) statusAtStart(pod *corev1.Pod) corev1.PodStatus {
	if pod.Spec.NodeName == "" {
		return corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
			Type:    corev1.PodScheduled,
			Status:  corev1.ConditionFalse,
			Reason:  corev1.PodReasonUnschedulable,
			Message: "no nodes available to schedule pods",
		}}}
	}
	status := corev1.PodStatus{Phase: corev1.PodRunning}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	for _, container := range pod.Spec.Containers {
		reported := corev1.ContainerStatus{Name: container.Name, Image: container.Image}
		switch {
		case strings.Contains(container.Image, "missing"):
			status.Phase = corev1.PodPending
			reported.State.Waiting = &corev1.ContainerStateWaiting{
				Reason:  "ImagePullBackOff",
				Message: fmt.Sprintf("Back-off pulling image %q", container.Image),
			}
		case strings.Contains(container.Image, "crash") || s.mountsCrashingConfig(pod):
			reported.RestartCount = 3
			reported.State.Waiting = &corev1.ContainerStateWaiting{
				Reason:  "CrashLoopBackOff",
				Message: fmt.Sprintf("back-off 40s restarting failed container=%s pod=%s", container.Name, pod.Name),
			}
		default:
			reported.Ready = true
			reported.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
		}
		if !reported.Ready {
			ready.Status, ready.Reason = corev1.ConditionFalse, "ContainersNotReady"
		}
		status.ContainerStatuses = append(status.ContainerStatuses, reported)
	}
	status.Conditions = []corev1.PodCondition{ready}
	return status
}

func (s *store) mountsCrashingConfig(pod *corev1.Pod) bool {
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		if config, ok := s.get(configMaps, pod.Namespace, volume.ConfigMap.Name).(*corev1.ConfigMap); ok {
			for _, text := range config.Data {
				if strings.Contains(text, "crash") {
					return true
				}
			}
		}
	}
	return false
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func isSchedulable(o object) bool {
	node := o.(*corev1.Node)
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// pickNode spreads replicas over the schedulable nodes, whatever their taints. It returns "" if there is none.
func (s *store) pickNode(replica int) string {
	candidates := s.where(nodes, isSchedulable)
	if len(candidates) == 0 {
		return ""
	}
	return candidates[replica%len(candidates)].GetName()
}

// canNowSchedule reports whether a pod that found no node would find one now.
func (s *store) canNowSchedule(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && s.pickNode(0) != ""
}
