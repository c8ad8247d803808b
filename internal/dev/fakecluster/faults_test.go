package fakecluster_test

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func TestSkewMovesOnlyThatMachinesClock(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	f.Machine("cp1").SkewClock(time.Hour)
	f.Machine("w1").SkewClock(-time.Hour)
	lease := f.lease("w1")
	date, err := http.ParseTime(f.get(cp1API + "/readyz").header.Get("Date"))
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(-time.Hour), lease.Spec.RenewTime.Time, time.Minute)
	assert.WithinDuration(t, time.Now().Add(time.Hour), lease.ManagedFields[0].Time.Time, time.Minute)
	assert.WithinDuration(t, time.Now().Add(time.Hour), date, time.Minute)
}

func TestPowerCycle(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	w1, uid := f.Machine("w1"), f.Node("w1").UID
	ready := func() corev1.ConditionStatus { return f.Node("w1").Status.Conditions[1].Status }

	w1.PowerOff()
	assertTimeout(t, f.dialError("10.0.0.21:10265"))
	stopped := f.lease("w1")
	f.AgeLease("w1", time.Hour)
	aged := f.lease("w1")
	assert.Equal(t, time.Hour, stopped.Spec.RenewTime.Sub(aged.Spec.RenewTime.Time))
	assert.Equal(t, time.Hour, stopped.ManagedFields[0].Time.Sub(aged.ManagedFields[0].Time.Time))
	w1.MarkNotReady()
	assert.Equal(t, corev1.ConditionUnknown, ready())

	w1.PowerOn()
	assert.Equal(t, corev1.ConditionTrue, ready())
	assert.Equal(t, uid, f.Node("w1").UID)
	assert.WithinDuration(t, time.Now(), f.lease("w1").Spec.RenewTime.Time, time.Minute)
	w1.SetNodeReady(false, "no CNI")
	assert.Equal(t, corev1.ConditionFalse, ready())

	f.DeleteNode("w1")
	w1.PowerOn()
	assert.NotEqual(t, uid, f.Node("w1").UID)
}

func TestThrottleCountsRequests(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	for retryAfter, header := range map[bool]string{true: "1", false: ""} {
		f.Throttle(2, retryAfter)
		for _, path := range []string{"/readyz", "/api/v1/nodes"} {
			got := f.get(cp1API + path)
			assert.Equal(t, http.StatusTooManyRequests, got.code)
			assert.Equal(t, header, got.header.Get("Retry-After"))
		}
		assert.Equal(t, http.StatusOK, f.get(cp1API+"/readyz").code)
	}
}

func TestSlowDelaysAnswers(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		f := boot(t, Pair)
		const delay = 300 * time.Millisecond
		f.Machine("cp1").Slow(delay)
		start := time.Now()
		f.get(cp1API + "/readyz")
		assert.GreaterOrEqual(t, time.Since(start), delay)
	})
}

func TestHungEtcdAcceptsConnectionsAndLosesLeadership(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		f := boot(t, highlyAvailable)
		require.True(t, f.Members()[0].Leader)
		f.Machine("cp1").HangEtcd()
		assert.NoError(t, f.dialError("10.0.0.11:2379"))
		impatient := f.etcdClient()
		impatient.Timeout = 300 * time.Millisecond
		_, err := try(impatient, http.MethodPost, cp1Etcd+"maintenance/status", "{}")
		assertTimeout(t, err)
		assert.True(t, f.Members()[1].Leader)

		f.Machine("cp1").StartEtcd()
		_, err = try(f.etcdClient(), http.MethodPost, cp1Etcd+"maintenance/status", "{}")
		assert.NoError(t, err)
	})
}

func TestFaultFromAHookAppliesToThatRequest(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	f.OnRequest(func(r fakecluster.Request) { f.Machine(r.Machine).PowerOff() })
	_, err := try(f.apiClient(), http.MethodDelete, cp1API+"/api/v1/nodes/w1", "")
	assert.Error(t, err)
	assert.Len(t, f.Requests(), 1)
	assert.NotNil(t, f.Node("w1"))
}

func TestDropWatchesEndsThemCleanly(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	watch, err := f.apiClient().Get(cp1API + "/api/v1/nodes?watch=true")
	require.NoError(t, err)
	defer func() { _ = watch.Body.Close() }()
	f.DropWatches()
	f.DeleteNode("w1")
	events, err := io.ReadAll(watch.Body)
	require.NoError(t, err)
	assert.Contains(t, string(events), "ADDED")
	assert.NotContains(t, string(events), "DELETED")
}

func TestStalledSnapshotSendsOneChunk(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		f := boot(t, Pair)
		f.StallSnapshots()
		response, err := f.etcdClient().Post(cp1Etcd+"maintenance/snapshot", "", nil)
		require.NoError(t, err)
		messages := json.NewDecoder(response.Body)
		var message struct{ Result struct{ Blob []byte } }
		require.NoError(t, messages.Decode(&message))
		assert.NotEmpty(t, message.Result.Blob)
		time.AfterFunc(200*time.Millisecond, func() { _ = response.Body.Close() })
		err = messages.Decode(&message)
		assert.Error(t, err)
		assert.NotErrorIs(t, err, io.EOF)
	})
}

func TestEvictedPodsCanBeRecreatedOrStayTerminating(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		f := boot(t, Pair)
		const pods = cp1API + "/api/v1/namespaces/default/pods/"
		f.AddPod(fakecluster.Pod{Name: "returns", Node: "w1", Controller: "StatefulSet", Returns: true})
		f.AddPod(fakecluster.Pod{Name: "stuck", Node: "w1", Stuck: true})
		f.AddPod(fakecluster.Pod{Name: "plain", Node: "w1"})
		first := decode[corev1.Pod](t, f.get(pods+"returns"))
		for _, name := range []string{"returns", "stuck", "stuck", "plain"} {
			got, err := try(f.apiClient(), http.MethodPost, pods+name+"/eviction", `{"metadata": {"name": "`+name+`"}}`)
			require.NoError(t, err)
			require.Equal(t, http.StatusCreated, got.code, got.body)
		}
		require.Eventually(t, func() bool { return len(f.Pods("w1")) < 3 }, patience, 10*time.Millisecond)

		assert.Equal(t, []string{"default/returns", "default/stuck"}, f.Pods("w1"))
		assert.Equal(t, []string{"default/returns", "default/stuck", "default/plain"}, f.Evicted())
		second := decode[corev1.Pod](t, f.get(pods+"returns"))
		assert.NotEqual(t, first.UID, second.UID)
		assert.Nil(t, second.DeletionTimestamp)
		assert.Equal(t, "StatefulSet", second.OwnerReferences[0].Kind)
	})
}
