package fakecluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

// concernsControllers keeps Leases and a Node's annotations from starting a run, which visits every Node and pod.
func concernsControllers(r *resource, c change) bool {
	switch r {
	case deployments, daemonSets, statefulSets:
		return true
	case pods:
		return len(c.object.GetOwnerReferences()) > 0
	case nodes:
		return c.event != watch.Modified || isSchedulable(c.previous) != isSchedulable(c.object)
	}
	return false
}

// runControllers takes every workload as far as it can go.
func (s *store) runControllers() {
	if !s.controllersDue {
		return
	}
	workloads := slices.Concat(s.all(daemonSets), s.all(deployments), s.all(statefulSets))
	owned := map[types.UID][]*corev1.Pod{}
	for _, pod := range s.all(pods) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			owned[owner.UID] = append(owned[owner.UID], pod.(*corev1.Pod))
		}
	}
	for _, o := range workloads {
		switch o := clone(o).(type) {
		case *appsv1.DaemonSet:
			s.syncDaemonSet(o, owned[o.UID])
		case *appsv1.Deployment:
			s.syncDeployment(o, owned[o.UID])
		case *appsv1.StatefulSet:
			s.syncStatefulSet(o, owned[o.UID])
		}
	}
	s.controllersDue = false // their own writes need no second run
}

func (s *store) putIfChanged(r *resource, o object) {
	if !equality.Semantic.DeepEqual(o, s.get(r, o.GetNamespace(), o.GetName())) {
		s.put(r, o)
	}
}

func (s *store) syncDaemonSet(set *appsv1.DaemonSet, owned []*corev1.Pod) {
	w := s.newWorkload(daemonSets, set, set.Spec.Template)
	w.recordRevision()
	byNode := map[string]*corev1.Pod{}
	for _, pod := range owned {
		byNode[pod.Spec.NodeName] = pod
	}
	var running []*corev1.Pod
	for _, node := range s.all(nodes) {
		pod := byNode[node.GetName()]
		if pod == nil {
			pod = w.startPod(w.newPodName(), node.GetName())
		}
		running = append(running, pod)
	}
	if set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		w.roll(running, func(old *corev1.Pod) *corev1.Pod { return w.startPod(w.newPodName(), old.Spec.NodeName) })
	}
	total, updated, ready := w.count(running)
	set.Status = appsv1.DaemonSetStatus{
		ObservedGeneration:     set.Generation,
		DesiredNumberScheduled: total,
		CurrentNumberScheduled: total,
		UpdatedNumberScheduled: updated,
		NumberReady:            ready,
		NumberAvailable:        ready,
		NumberUnavailable:      total - ready,
	}
	s.putIfChanged(daemonSets, set)
}

// recordRevision gives the template a ControllerRevision with the highest number.
func (w workload) recordRevision() {
	name := w.owner.Name + "-" + w.hash
	var highestOther int64
	for _, o := range w.store.all(controllerRevisions) {
		if owner := metav1.GetControllerOfNoCopy(o); owner != nil && owner.UID == w.owner.UID && o.GetName() != name {
			highestOther = max(highestOther, o.(*appsv1.ControllerRevision).Revision)
		}
	}
	existing, exists := w.store.get(controllerRevisions, w.namespace, name).(*appsv1.ControllerRevision)
	if exists && existing.Revision > highestOther {
		return
	}
	revision := &appsv1.ControllerRevision{ObjectMeta: w.metadata(name), Revision: highestOther + 1}
	revision.Data.Raw, _ = json.Marshal(map[string]any{"spec": map[string]any{"template": w.template}})
	w.store.put(controllerRevisions, revision)
}

func (s *store) syncDeployment(deployment *appsv1.Deployment, owned []*corev1.Pod) {
	w := s.newWorkload(deployments, deployment, deployment.Spec.Template)
	w.hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	// The fake stores no ReplicaSets. The reference keeps the Deployment's UID, by which its pods are found.
	w.owner.Kind, w.owner.Name = "ReplicaSet", deployment.Name+"-"+w.hash
	replicas := ptr.Deref(deployment.Spec.Replicas, 1)

	var running, surplus []*corev1.Pod
	for _, pod := range owned {
		switch {
		case pod.DeletionTimestamp != nil: // replaced without waiting for it to stop
		case w.isUpdated(pod) && len(running) < int(replicas) && !s.canNowSchedule(pod):
			running = append(running, pod)
		default:
			surplus = append(surplus, pod)
		}
	}
	for len(running) < int(replicas) {
		running = append(running, w.startPod(w.newPodName(), s.pickNode(len(running))))
	}
	_, _, ready := w.count(running)
	needsOldPod := ready < replicas
	for _, pod := range surplus {
		if needsOldPod && isReady(pod) && !w.isUpdated(pod) {
			running, needsOldPod = append(running, pod), false
		} else {
			s.remove(pods, pod.Namespace, pod.Name)
		}
	}
	total, updated, ready := w.count(running)
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration:  deployment.Generation,
		Replicas:            total,
		UpdatedReplicas:     updated,
		ReadyReplicas:       ready,
		AvailableReplicas:   ready,
		UnavailableReplicas: total - ready,
	}
	s.putIfChanged(deployments, deployment)
}

func (s *store) syncStatefulSet(set *appsv1.StatefulSet, owned []*corev1.Pod) {
	w := s.newWorkload(statefulSets, set, set.Spec.Template)
	w.hash = set.Name + "-" + w.hash // its pods are labelled with the revision's whole name
	byName := map[string]*corev1.Pod{}
	for _, pod := range owned {
		byName[pod.Name] = pod
	}
	var running []*corev1.Pod
	for ordinal := range int(ptr.Deref(set.Spec.Replicas, 1)) {
		name := fmt.Sprint(set.Name, "-", ordinal)
		pod := byName[name]
		delete(byName, name)
		if pod == nil || s.canNowSchedule(pod) {
			pod = w.startPod(name, s.pickNode(ordinal))
		}
		running = append(running, pod)
	}
	for _, surplus := range slices.Sorted(maps.Keys(byName)) {
		s.remove(pods, set.Namespace, surplus)
	}
	if set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType {
		slices.Reverse(running) // the highest ordinal goes first
		w.roll(running, func(old *corev1.Pod) *corev1.Pod { return w.startPod(old.Name, s.pickNode(0)) })
	}
	total, updated, ready := w.count(running)
	currentRevision := set.Status.CurrentRevision
	if currentRevision == "" || updated == total && ready == total {
		currentRevision = w.hash
	}
	set.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           total,
		UpdatedReplicas:    updated,
		ReadyReplicas:      ready,
		AvailableReplicas:  ready,
		CurrentRevision:    currentRevision,
		UpdateRevision:     w.hash,
	}
	s.putIfChanged(statefulSets, set)
}
