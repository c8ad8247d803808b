package fakecluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// terminationTime is how long a live kubelet takes to stop a pod.
const terminationTime = 50 * time.Millisecond

// A Pod describes a pod for AddPod.
type Pod struct {
	// Namespace is "default" if empty, and is made if it does not exist.
	Namespace string
	Name      string
	Node      string
	// Controller is the kind of its owner, such as ReplicaSet or DaemonSet. A bare pod has none.
	Controller string
	// Finished puts it in the phase Succeeded.
	Finished bool
	// Mirror makes it a static pod's mirror, which its Node owns.
	Mirror bool
	// Guarded means that a disruption budget refuses its eviction.
	Guarded bool
	// Returns means that it comes back at once, with the same name and node and a new UID.
	Returns bool
	// Stuck means that it never finishes terminating.
	Stuck bool
	// EmptyDir gives it an emptyDir volume, whose data an eviction loses.
	EmptyDir bool
}

// AddPod adds a pod. Besides these a cluster lists only the pods of its workloads,
// not even its control planes' mirror pods.
func (c *Cluster) AddPod(pod Pod) {
	pod.Namespace = cmp.Or(pod.Namespace, metav1.NamespaceDefault)
	c.locked(func() { c.newest().store.addPod(pod) })
}

// Unguard lets the pod's disruption budget allow its eviction.
func (c *Cluster) Unguard(namespace, name string) {
	c.locked(func() {
		podTraits, key := c.newest().store.podTraits, path.Join(namespace, name)
		traits, ok := podTraits[key]
		if !ok {
			c.t.Errorf("fakecluster: there is no pod %s", key)
		}
		traits.Guarded = false
		podTraits[key] = traits
	})
}

func (s *store) addPod(traits Pod) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: traits.Namespace, Name: traits.Name},
		Spec:       corev1.PodSpec{NodeName: traits.Node, Containers: []corev1.Container{{Name: "main", Image: "pause"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
	if traits.Finished {
		pod.Status.Phase = corev1.PodSucceeded
	}
	if traits.EmptyDir {
		source := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: source}}
	}
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: traits.Controller, Name: traits.Name, UID: uuid.NewUUID(), Controller: new(true)}
	if traits.Mirror {
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "static"}
		owner.APIVersion, owner.Kind, owner.Name = "v1", "Node", traits.Node
	}
	if owner.Kind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{owner}
	}
	s.ensureNamespace(pod.Namespace)
	s.remove(pods, pod.Namespace, pod.Name)
	s.put(pods, pod)
	s.podTraits[keyOf(pod)] = traits
}

// createPod starts a helper pod, unless this is a dry run.
func (m *Machine) createPod(call apiCall) (int, any, error) {
	if call.dryRun() {
		return create(call)
	}
	return m.createHelperPod(call)
}

// getSystemPod also answers for the mirror pods of the API servers.
func (m *Machine) getSystemPod(call apiCall) (int, any, error) {
	call.namespace = metav1.NamespaceSystem
	name, isMirror := strings.CutPrefix(call.name, "kube-apiserver-")
	if server := m.cluster.machines[name]; isMirror && server != nil {
		command := []string{"kube-apiserver", "--etcd-servers=" + strings.Join(server.config.etcdServers, ",")}
		return http.StatusOK, &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: command}}}}, nil
	}
	return get(call)
}

func (s *store) podsOn(node string) (found []*corev1.Pod) {
	for _, o := range s.where(pods, func(o object) bool { return o.(*corev1.Pod).Spec.NodeName == node }) {
		found = append(found, o.(*corev1.Pod))
	}
	return found
}

func hasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (m *Machine) evict(call apiCall) (int, any, error) {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(call.body, &eviction); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	if eviction.Name != call.name {
		return 0, nil, apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	found, err := call.find()
	if err != nil {
		return 0, nil, err
	}
	pod, options := found.(*corev1.Pod), cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	if call.store.podTraits[keyOf(pod)].Guarded && !hasFinished(pod) && pod.DeletionTimestamp == nil {
		refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type:    policyv1.DisruptionBudgetCause,
			Message: fmt.Sprintf("The disruption budget %s needs 1 healthy pods and has 1 currently", pod.Name),
		}}
		return 0, nil, refusal
	}
	if err := call.checkPreconditions(pod, options); err != nil {
		return 0, nil, err
	}
	if pod.DeletionTimestamp == nil {
		call.store.evicted = append(call.store.evicted, keyOf(pod))
	}
	m.deletePod(pod, options)
	return http.StatusCreated, metav1.Status{TypeMeta: statusType, Status: metav1.StatusSuccess, Code: http.StatusCreated}, nil
}

func (m *Machine) deletePod(pod *corev1.Pod, options *metav1.DeleteOptions) {
	store, graceSeconds := m.etcd.store, int64(corev1.DefaultTerminationGracePeriodSeconds)
	if options.GracePeriodSeconds != nil {
		graceSeconds = *options.GracePeriodSeconds
	}
	switch traits := store.podTraits[keyOf(pod)]; {
	case traits.Returns || traits.Mirror:
		store.addPod(traits)
	case graceSeconds == 0 || hasFinished(pod) && !traits.Stuck:
		store.remove(pods, pod.Namespace, pod.Name)
	case pod.DeletionTimestamp == nil:
		pod = pod.DeepCopy()
		pod.DeletionTimestamp = new(metav1.NewTime(m.now().Add(time.Duration(graceSeconds) * time.Second)))
		pod.DeletionGracePeriodSeconds = &graceSeconds
		store.put(pods, pod)
		time.AfterFunc(terminationTime, func() { m.cluster.locked(m.cluster.syncPods) })
	}
}

// syncPods has each live kubelet start its helper pods, and confirm that its terminating pods have stopped.
func (c *Cluster) syncPods() {
	for _, etcd := range c.etcdClusters {
		for key, o := range etcd.store.collections[pods].objects {
			pod := o.(*corev1.Pod)
			stops := pod.DeletionTimestamp != nil && !etcd.store.podTraits[key].Stuck
			starts := pod.Status.Phase == corev1.PodPending && strings.HasPrefix(pod.Name, helperPrefix)
			switch m := c.machines[pod.Spec.NodeName]; {
			case !stops && !starts, m == nil, m.registeredIn != etcd, !m.kubeletReports():
			case stops:
				etcd.store.remove(pods, pod.Namespace, pod.Name)
			default:
				pod = pod.DeepCopy()
				pod.Status.Phase = corev1.PodRunning
				etcd.store.put(pods, pod)
			}
		}
	}
}
