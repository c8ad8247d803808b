package fakecluster_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

func TestBootFollowsRolesAndLabels(t *testing.T) {
	t.Parallel()
	f := boot(t, Header+`nodes:
  - {name: a-worker, address: 10.0.0.21, labels: {rack: a, node-role.kubernetes.io/storage: ""}, taints: ["db:NoSchedule"]}
  - {name: cp1, roles: [control-plane], address: 10.0.0.11}
  - {name: e1, roles: [etcd], address: 10.0.0.31}
  - {name: e2, roles: [etcd], address: 10.0.0.32}
  - {name: e3, roles: [etcd], address: 10.0.0.33}
pools: [{name: general}]
`)
	worker := f.Node("a-worker")
	require.NotNil(t, worker, "it booted before the control plane")
	assert.Equal(t, "a", worker.Labels["rack"])
	assert.NotContains(t, worker.Labels, "node-role.kubernetes.io/storage", "a kubelet may not set it")
	assert.Equal(t, "db:NoSchedule", worker.Spec.Taints[0].ToString())
	assert.Nil(t, f.Node("e1"))
	assert.Len(t, f.Members(), 3)

	pool := f.spec.Configured()[len(f.spec.Nodes)]
	f.BootPoolMachine(f.render(pool).Data, "general-x")
	assert.Equal(t, "general", f.Node("general-x").Labels[kube.PoolLabel])

	f.Machine("e1").PowerOff()
	assert.Equal(t, http.StatusOK, f.get(cp1API+"/readyz").code)
	f.Machine("e2").PowerOff()
	assert.Equal(t, http.StatusInternalServerError, f.get(cp1API+"/readyz").code)
}

func TestBootReplacesTheEarlierMachine(t *testing.T) {
	t.Parallel()
	f := boot(t, highlyAvailable)
	old, oldUID := f.Machine("cp2"), f.Node("cp2").UID

	lifecycle.Of(f.state).MarkRunning()
	lifecycle.Of(f.state).Retire("cp2")
	f.spec.Nodes[2].Address = "10.0.0.42"
	assert.Equal(t, 2, f.reinstall("cp2").Generation())

	assert.Equal(t, oldUID, f.Node("cp2").UID)
	assert.Equal(t, []fakecluster.Member{
		{Name: "cp1", PeerURL: "https://10.0.0.11:2380", Leader: true},
		{Name: "cp2", PeerURL: "https://10.0.0.42:2380"},
		{Name: "cp3", PeerURL: "https://10.0.0.13:2380"},
	}, f.Members())
	assertTimeout(t, f.dialError("10.0.0.12:6443"))
	assert.Equal(t, "ok", f.get("https://10.0.0.42:6443/readyz").body)

	old.PowerOn()
	assert.Same(t, old, f.Machine("cp2"))
	assert.False(t, f.Truth().Machine("cp2").IsMember)
}

func TestRestoredMembersWaitForEachOtherAndForTheOldClusterToEnd(t *testing.T) {
	t.Parallel()
	f := boot(t, highlyAvailable)
	f.SetConfigMap("default", "old", nil)
	unknown := lifecycle.Snapshot{URL: "https://example.com/etcd.db"}
	require.NoError(t, lifecycle.Of(f.state).Restore(f.spec, unknown, nil, time.Now(), time.Now().Add(time.Hour)))

	assert.NotEqual(t, f.Machine("cp2").EtcdCA(), f.reinstall("cp1").EtcdCA())
	assert.False(t, f.Truth().Machine("cp1").HasBooted)
	assert.Equal(t, http.StatusOK, f.get(cp2API+"/api/v1/namespaces/default/configmaps/old").code, "the old cluster still has a quorum")
	_, err := try(f.etcdClient(), http.MethodPost, cp2Etcd+"maintenance/status", "{}")
	assert.ErrorContains(t, err, "unknown authority")

	f.reinstall("cp2")
	f.reinstall("cp3")
	assert.Equal(t, 2, f.Truth().Etcd.Number)
	assert.Len(t, f.Members(), 3)
	assert.Empty(t, f.ConfigMaps("default"))
}

func TestBootIssuesCertificatesThatTheConfigOmits(t *testing.T) {
	t.Parallel()
	f := boot(t, Tight(highlyAvailable))
	files, err := unpack.Config(f.Machine("cp1").Config())
	require.NoError(t, err)
	require.NotContains(t, files.Keys(), "apiserver.crt", "this test needs a config that is too large with its leaf certificates")

	assert.Equal(t, "ok", f.get(cp1API+"/readyz").body)
	status, err := try(f.etcdClient(), http.MethodPost, cp1Etcd+"maintenance/status", "{}")
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, status.code)
}

func TestALongerLeaseDurationReachesTheLeasesAtOnce(t *testing.T) {
	f := boot(t, Pair)
	f.SetLeaseDuration(400)
	require.EqualValues(t, 400, *f.lease("w1").Spec.LeaseDurationSeconds)
}

func TestThousandsOfWorkersRenewTheirLeases(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		f := boot(t, Pair)
		f.SetLeaseDuration(4)
		names := make([]string, 5000)
		for i := range names {
			names[i] = fmt.Sprintf("bulk-%d", i)
		}
		f.AddWorkers(names, "1.35.2")
		added := time.Now()
		assert.Equal(t, "v1.35.2", f.Node("bulk-4999").Status.NodeInfo.KubeletVersion)
		for f.lease("bulk-0").Spec.RenewTime.Time.Before(added) {
			require.Less(t, time.Since(added), patience)
			time.Sleep(100 * time.Millisecond)
		}
		leases := decode[coordinationv1.LeaseList](t, f.get(cp1API+leasesPath))
		require.Len(t, leases.Items, 5002)
		for _, lease := range leases.Items {
			require.True(t, lease.Spec.RenewTime.After(added), lease.Name)
		}
	})
}
