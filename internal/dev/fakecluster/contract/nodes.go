package contract

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/fakecluster"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	strandedPod       = "stranded"
)

func readyCondition(node corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func (s *suite) nodes(t *testing.T) {
	var list corev1.NodeList
	require.NoError(t, s.api.get(t.Context(), nodesPath, &list))
	var registered []Node
	for _, node := range list.Items {
		registered = append(registered, Node{node.Name, node.Status.Addresses[0].Address})
		assert.Equal(t, corev1.ConditionTrue, readyCondition(node).Status, node.Name)
		assert.Equal(t, s.Version, kube.Release(node.Status.NodeInfo.KubeletVersion))
		_, labelled := node.Labels[controlPlaneLabel]
		assert.Equal(t, node.Name != s.Worker.Name, labelled, node.Name)
	}
	assert.ElementsMatch(t, append(s.ControlPlanes[:], s.Worker), registered)
}

func (s *suite) lease(t *testing.T, node Node) (lease coordinationv1.Lease, renewInterval time.Duration) {
	// A Node can be Ready before its kubelet has made the Lease.
	s.eventually(t, func(c *assert.CollectT) { assert.NoError(c, s.api.get(t.Context(), leasesPath+"/"+node.Name, &lease)) })
	return lease, time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second / 4
}

func (s *suite) assertLeaseStopped(t *testing.T, node Node) {
	before, interval := s.lease(t, node)
	time.Sleep(interval * 3 / 2)
	after, _ := s.lease(t, node)
	assert.Equal(t, before.ResourceVersion, after.ResourceVersion, "the Lease of %s still advances", node.Name)
}

func (s *suite) leaseRenewal(t *testing.T) {
	lease, interval := s.lease(t, s.Worker)
	assert.Equal(t, s.Worker.Name, *lease.Spec.HolderIdentity)
	events := s.api.watch(s.patiently(t), t, leasesPath, metav1.ListOptions{FieldSelector: "metadata.name=" + s.Worker.Name})
	require.Equal(t, watch.Added, next(t, events).Type)
	var renewals [2]*coordinationv1.Lease
	for i := range renewals {
		event := next(t, events)
		require.Equal(t, watch.Modified, event.Type, "%+v", event.Object)
		renewals[i] = event.Object.(*coordinationv1.Lease)
		require.Len(t, renewals[i].ManagedFields, 1)
		written := renewals[i].ManagedFields[0]
		assert.Equal(t, "kubelet", written.Manager)
		assert.WithinDuration(t, renewals[i].Spec.RenewTime.Time, written.Time.Time, 3*time.Second, "each renewal moves the managedFields time")
		assert.Zero(t, written.Time.Nanosecond(), "which has whole seconds")
	}
	assert.InDelta(t, interval, renewals[1].Spec.RenewTime.Sub(renewals[0].Spec.RenewTime.Time), float64(interval*3/4))

	response, err := s.api.Client.Get(s.api.Get().AbsPath("/readyz").URL().String())
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	serverTime, err := http.ParseTime(response.Header.Get("Date"))
	require.NoError(t, err)
	assert.WithinDuration(t, serverTime, renewals[1].ManagedFields[0].Time.Time, 3*time.Second)
}

func (s *suite) cordon(t *testing.T) {
	path := nodesPath + "/" + s.Worker.Name
	var cordoned, uncordoned corev1.Node
	require.NoError(t, s.api.merge(t.Context(), path, `{"metadata": {"labels": {"rack": "7"}}, "spec": {"unschedulable": true}}`).Error())
	require.NoError(t, s.api.get(t.Context(), path, &cordoned))
	assert.True(t, cordoned.Spec.Unschedulable)
	assert.Subset(t, cordoned.Labels, map[string]string{"rack": "7", corev1.LabelHostname: s.Worker.Name})

	require.NoError(t, s.api.merge(t.Context(), path, `{"metadata": {"labels": {"rack": null}}, "spec": {"unschedulable": null}}`).Into(&uncordoned))
	assert.False(t, uncordoned.Spec.Unschedulable)
	assert.NotContains(t, uncordoned.Labels, "rack")
	assert.Equal(t, cordoned.UID, uncordoned.UID)
}

func (s *suite) addPod(t *testing.T, spec fakecluster.Pod) (pod corev1.Pod) {
	s.AddPod(t, spec)
	require.NoError(t, s.api.get(t.Context(), podPath(spec.Namespace, spec.Name), &pod))
	return pod
}

func (s *suite) evict(ctx context.Context, name string, uid types.UID) error {
	return s.api.send(ctx, s.api.request(http.MethodPost, podPath("default", name)+"/eviction"), runtime.ContentTypeJSON, policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: "default", Name: name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(uid))},
	}).Error()
}

func (s *suite) podsOn(t *testing.T, node Node) (names []string) {
	var list corev1.PodList
	require.NoError(t, s.api.list(t.Context(), "/api/v1/pods", metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name}, &list))
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return names
}

func (s *suite) eviction(t *testing.T) {
	pod := s.addPod(t, fakecluster.Pod{Namespace: "default", Name: "guarded", Node: s.Worker.Name, Guarded: true})
	ctx := s.patiently(t)
	assert.Nil(t, metav1.GetControllerOf(&pod))
	assert.Contains(t, s.podsOn(t, s.Worker), pod.Name)
	assert.NotContains(t, s.podsOn(t, s.ControlPlanes[0]), pod.Name)

	// The budget is checked before the UID.
	for _, uid := range []types.UID{pod.UID, "another"} {
		status := requireStatus(t, s.evict(ctx, pod.Name, uid), http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
		assert.Equal(t, "Cannot evict pod as it would violate the pod's disruption budget.", status.Message)
		require.Len(t, status.Details.Causes, 1)
		assert.Equal(t, policyv1.DisruptionBudgetCause, status.Details.Causes[0].Type)
		assert.Zero(t, status.Details.RetryAfterSeconds)
	}
	s.Unguard(t, pod.Namespace, pod.Name)
	requireStatus(t, s.evict(ctx, pod.Name, "another"), http.StatusConflict, metav1.StatusReasonConflict)

	events := s.api.watch(ctx, t, "/api/v1/namespaces/default/pods", metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name})
	require.Equal(t, watch.Added, next(t, events).Type)
	require.NoError(t, s.evict(ctx, pod.Name, pod.UID))
	terminated := false
	for event := next(t, events); event.Type != watch.Deleted; event = next(t, events) {
		require.Equal(t, watch.Modified, event.Type, "%+v", event.Object)
		terminated = event.Object.(*corev1.Pod).DeletionTimestamp != nil
	}
	assert.True(t, terminated, "the pod has a deletionTimestamp before it goes")
	requireStatus(t, s.evict(ctx, pod.Name, pod.UID), http.StatusNotFound, metav1.StatusReasonNotFound)
}

func (s *suite) finishedPodEviction(t *testing.T) {
	pod := s.addPod(t, fakecluster.Pod{Namespace: "default", Name: "finished", Node: s.Worker.Name, Finished: true, Guarded: true})
	assert.Equal(t, corev1.PodSucceeded, pod.Status.Phase)
	require.NoError(t, s.evict(t.Context(), pod.Name, pod.UID), "no budget guards a finished pod")
	assert.NotContains(t, s.podsOn(t, s.Worker), pod.Name)
}

func (s *suite) deadWorker(t *testing.T) {
	ctx, path := t.Context(), nodesPath+"/"+s.Worker.Name
	pod := s.addPod(t, fakecluster.Pod{Namespace: "default", Name: strandedPod, Node: s.Worker.Name})
	s.PowerOff(t, s.Worker.Name)
	require.NoError(t, s.evict(ctx, pod.Name, pod.UID))
	s.assertLeaseStopped(t, s.Worker)

	var node corev1.Node
	require.NoError(t, s.api.get(ctx, path, &node))
	assert.Equal(t, corev1.ConditionTrue, readyCondition(node).Status, "the Node stays Ready for a while")
	require.NoError(t, s.api.get(ctx, podPath(pod.Namespace, pod.Name), &pod), "only its kubelet can finish a pod's termination")
	assert.NotNil(t, pod.DeletionTimestamp)
	assert.NoError(t, s.evict(ctx, pod.Name, pod.UID), "a terminating pod can be evicted again")

	require.NoError(t, s.api.delete(ctx, path, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))}))
}

func (s *suite) deadWorkersRemains(t *testing.T) {
	ctx, name := t.Context(), s.Worker.Name
	s.eventually(t, func(t *assert.CollectT) {
		for _, gone := range []string{nodesPath + "/" + name, leasesPath + "/" + name, podPath("default", strandedPod)} {
			requireStatus(t, s.api.check(ctx, gone), http.StatusNotFound, metav1.StatusReasonNotFound)
		}
	})
}
