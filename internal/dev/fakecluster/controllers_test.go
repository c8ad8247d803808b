package fakecluster_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	. "example.com/bootsmith/internal/dev/testkit"
)

const (
	podsURL = cp1API + "/api/v1/namespaces/default/pods"
	appsURL = cp1API + "/apis/apps/v1/namespaces/default/"
)

func workload(kind, image, moreSpec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: %s}]
      volumes: [{name: config, configMap: {name: web}}]
  %s
`, kind, image, moreSpec)
}

func (f *fixture) webPods() []corev1.Pod {
	return decode[corev1.PodList](f.t, f.get(podsURL+"?labelSelector=app%3Dweb")).Items
}

// assertPods checks each pod's image, with the reason if it is not running.
func (f *fixture) assertPods(want ...string) {
	f.t.Helper()
	var got []string
	for _, pod := range f.webPods() {
		state := pod.Spec.Containers[0].Image
		if pod.Spec.NodeName == "" {
			state += " unscheduled"
		} else if waiting := pod.Status.ContainerStatuses[0].State.Waiting; waiting != nil {
			state += " " + waiting.Reason
		}
		got = append(got, state)
	}
	assert.ElementsMatch(f.t, want, got)
}

func TestDaemonSetStopsAtABrokenPodAndRollsBack(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	f.ApplyAs("test", workload("DaemonSet", "v1", ""))
	f.AddWorkers([]string{"late"}, "1.36.4")
	assert.Len(t, f.Pods("late"), 1)
	f.assertPods("v1", "v1", "v1")

	f.ApplyAs("test", workload("DaemonSet", "missing", ""))
	f.assertPods("missing ImagePullBackOff", "v1", "v1")
	assert.Equal(t, appsv1.DaemonSetStatus{
		ObservedGeneration: 2, DesiredNumberScheduled: 3, CurrentNumberScheduled: 3, UpdatedNumberScheduled: 1,
		NumberReady: 2, NumberAvailable: 2, NumberUnavailable: 1,
	}, decode[appsv1.DaemonSet](t, f.get(appsURL+"daemonsets/web")).Status)

	f.ApplyAs("test", workload("DaemonSet", "v1", ""))
	f.assertPods("v1", "v1", "v1")
	name := "web-" + f.webPods()[0].Labels[appsv1.ControllerRevisionHashLabelKey]
	assert.EqualValues(t, 3, f.Object("ControllerRevision", "default", name).Object["revision"])

	f.DeleteObject("DaemonSet", "default", "web")
	f.assertPods()
	assert.Nil(t, f.Object("ControllerRevision", "default", name))
}

func TestOnDeleteReplacesOnlyDeletedPods(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		f := boot(t, Pair)
		const onDelete = "updateStrategy: {type: OnDelete}"
		f.ApplyAs("test", workload("DaemonSet", "v1", onDelete))
		f.ApplyAs("test", workload("DaemonSet", "v2", onDelete))
		f.SetConfigMap("default", "web", map[string]string{"mode": "crash"})
		f.assertPods("v1", "v1")

		name := f.webPods()[0].Name
		_, err := try(f.apiClient(), http.MethodDelete, podsURL+"/"+name, "")
		require.NoError(t, err)
		require.Eventually(t, func() bool { return f.Object("Pod", "default", name) == nil }, patience, time.Millisecond)
		f.assertPods("v1", "v2 CrashLoopBackOff")
	})
}

func TestDeploymentKeepsAnOldPodWhileNewOnesCrash(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	f.ApplyAs("test", workload("Deployment", "v1", "replicas: 2"))
	f.ApplyAs("test", workload("Deployment", "crash", "replicas: 2"))
	f.assertPods("v1", "crash CrashLoopBackOff", "crash CrashLoopBackOff")
	assert.Equal(t, appsv1.DeploymentStatus{
		ObservedGeneration: 2, Replicas: 3, UpdatedReplicas: 2, ReadyReplicas: 1, AvailableReplicas: 1, UnavailableReplicas: 2,
	}, decode[appsv1.Deployment](t, f.get(appsURL+"deployments/web")).Status)

	f.ApplyAs("test", workload("Deployment", "v2", ""))
	f.assertPods("v2")
}

func TestPodsWaitForASchedulableNode(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	f.Machine("cp1").SetNodeReady(false, "") // its next Lease would undo MarkNotReady
	f.PatchAs("test", "Node", "", "w1", `{"spec": {"unschedulable": true}}`)
	f.ApplyAs("test", workload("Deployment", "v1", ""))
	f.assertPods("v1 unscheduled")
	f.PatchAs("test", "Node", "", "w1", `{"spec": {"unschedulable": null}}`)
	f.assertPods("v1")
}

func TestStatefulSetFinishesARevisionOnlyWhenReady(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	rollOut := func(image string) appsv1.StatefulSetStatus {
		f.ApplyAs("test", workload("StatefulSet", image, "replicas: 2"))
		return decode[appsv1.StatefulSet](t, f.get(appsURL+"statefulsets/web")).Status
	}
	first := rollOut("v1")
	assert.Equal(t, first.UpdateRevision, rollOut("crash").CurrentRevision)
	f.assertPods("v1", "crash CrashLoopBackOff")
	last := rollOut("v2")
	assert.Equal(t, last.UpdateRevision, last.CurrentRevision)
	f.assertPods("v2", "v2")
}
