package contract

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/snapshot"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/internal/topology"
)

const (
	grpcNotFound           = 5
	grpcFailedPrecondition = 9
	grpcUnavailable        = 14
)

var errTimedOut = etcdError{http.StatusServiceUnavailable, grpcUnavailable, "etcdserver: request timed out"}

func (s *suite) etcdStatus(t *testing.T, member Node) etcdAnswer {
	status, err := s.etcdClient(t, member).status(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, status.Header.MemberID)
	return status
}

func (s *suite) memberID(t *testing.T, member Node) string {
	return s.etcdStatus(t, member).Header.MemberID
}

func (s *suite) takeSnapshot(t *testing.T, member Node) snapshot.Summary {
	stream, err := s.etcdClient(t, member).post(t.Context(), "maintenance/snapshot", "{}")
	require.NoError(t, err)
	var chunks [][]byte
	for messages := json.NewDecoder(bytes.NewReader(stream)); messages.More(); {
		var message struct{ Result struct{ Blob []byte } }
		require.NoError(t, messages.Decode(&message))
		chunks = append(chunks, message.Result.Blob)
	}
	assert.Greater(t, len(chunks), 2)
	file := filepath.Join(t.TempDir(), "snapshot.db")
	require.NoError(t, os.WriteFile(file, slices.Concat(chunks...), 0o600))
	summary, err := snapshot.Read(file)
	require.NoError(t, err)
	return summary
}

func (s *suite) defragment(t *testing.T) {
	member := s.ControlPlanes[0]
	_, err := s.etcdClient(t, member).post(t.Context(), "maintenance/defragment", "{}")
	require.NoError(t, err)
	status := s.etcdStatus(t, member)
	assert.InEpsilon(t, status.DBSizeInUse, status.DBSize, 0.2)
	alarms, err := s.etcdClient(t, member).post(t.Context(), "maintenance/alarm", `{"action": "GET"}`)
	require.NoError(t, err)
	assert.NotContains(t, string(alarms), "alarms")
}

func (s *suite) snapshot(t *testing.T) {
	namespace := manifests.Namespace(kube.RevocationNamespace)
	require.NoError(t, s.api.apply(t.Context(), namespace.Collection, namespace.Object).Error())
	var revocation corev1.ConfigMap
	require.NoError(t, s.api.apply(t.Context(), configMapsPath(kube.RevocationNamespace), manifests.Revocation("saved", 3)).Into(&revocation))
	status, err := s.etcdClient(t, s.ControlPlanes[0]).status(t.Context())
	require.NoError(t, err)

	summary := s.takeSnapshot(t, s.ControlPlanes[0])
	assert.NoError(t, summary.CheckCluster("this", s.Admin.Files["ca.crt"]))
	assert.Error(t, summary.CheckCluster("another", s.Admin.Files["etcd/ca.crt"]))
	assert.Equal(t, s.Version, summary.Kubernetes)
	assert.Equal(t, 3, summary.Revoked["saved"])
	assert.Equal(t, !strings.HasPrefix(status.Version, "3.5."), summary.NeedsEtcd36)
	revision, err := strconv.ParseInt(revocation.ResourceVersion, 10, 64)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, summary.Revision, revision)
}

func (s *suite) members(t *testing.T) {
	var expected []etcdMember
	var clusterIDs []string
	for _, node := range s.ControlPlanes {
		status, err := s.etcdClient(t, node).status(t.Context())
		require.NoError(t, err)
		assert.Regexp(t, `^3\.\d+\.\d+$`, status.Version)
		assert.Regexp(t, `^\d+$`, status.Leader)
		assert.Empty(t, status.Errors)
		clusterIDs = append(clusterIDs, status.Header.ClusterID)
		expected = append(expected, etcdMember{
			ID: status.Header.MemberID, Name: node.Name,
			PeerURLs: []string{topology.URL(node.Address, 2380)}, ClientURLs: []string{topology.URL(node.Address, 2379)},
		})
	}
	assert.Len(t, slices.Compact(clusterIDs), 1)
	members, err := s.etcdClient(t, s.ControlPlanes[0]).members(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, expected, members)
}

func (s *suite) unstartedLearner(t *testing.T) {
	ctx, etcd := t.Context(), s.etcdClient(t, s.ControlPlanes[0])
	peerURL := topology.URL(s.Worker.Address, 2380) // where no etcd runs
	s.AddLearner(t, peerURL)
	members, err := etcd.members(ctx)
	require.NoError(t, err)
	learners := slices.DeleteFunc(members, func(m etcdMember) bool { return !m.IsLearner })
	require.Len(t, learners, 1)
	id := learners[0].ID
	assert.Equal(t, etcdMember{ID: id, PeerURLs: []string{peerURL}, IsLearner: true}, learners[0])

	leader, _ := s.leaderAndFollower(t)
	assert.Equal(t, etcdError{http.StatusBadRequest, grpcFailedPrecondition, "etcdserver: bad leader transferee"}, s.etcdClient(t, leader).transferLeadership(ctx, id))

	members, err = etcd.remove(ctx, id)
	require.NoError(t, err)
	assert.Len(t, members, len(s.ControlPlanes))
	_, err = etcd.remove(ctx, id)
	assert.Equal(t, etcdError{http.StatusNotFound, grpcNotFound, "etcdserver: member not found"}, err)
}

func (s *suite) leaderAndFollower(t *testing.T) (leader, follower Node) {
	for _, node := range s.ControlPlanes {
		status, err := s.etcdClient(t, node).status(t.Context())
		require.NoError(t, err)
		if status.Leader == status.Header.MemberID {
			leader = node
		} else {
			follower = node
		}
	}
	require.NotZero(t, leader, "no member leads")
	return leader, follower
}

func (s *suite) leaderTransfer(t *testing.T) {
	leader, follower := s.leaderAndFollower(t)
	id := s.memberID(t, follower)
	assert.Equal(t, etcdError{http.StatusBadRequest, grpcFailedPrecondition, "etcdserver: not leader"}, s.etcdClient(t, follower).transferLeadership(t.Context(), id))
	require.NoError(t, s.etcdClient(t, leader).transferLeadership(t.Context(), id))
	status, err := s.etcdClient(t, leader).status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, id, status.Leader)
}

// stopEtcd also waits until the API server beside the member has noticed.
func (s *suite) stopEtcd(t *testing.T, member Node) {
	ctx, etcd := t.Context(), s.etcdClient(t, member)
	s.StopEtcd(t, member.Name)
	_, err := etcd.status(ctx)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	s.awaitUnready(t, member)
}

func (s *suite) awaitUnready(t *testing.T, server Node) {
	ctx, api := t.Context(), s.apiClient(t, s.restConfig(server, "admin"))
	s.eventually(t, func(t *assert.CollectT) {
		body, err := api.request(http.MethodGet, "/readyz").DoRaw(ctx)
		requireStatus(t, err, http.StatusInternalServerError, metav1.StatusReasonInternalError)
		assert.Contains(t, string(body), "[-]etcd failed")
	})
}

func (s *suite) awaitNoLeader(t *testing.T, member Node) {
	ctx, etcd := t.Context(), s.etcdClient(t, member)
	s.eventually(t, func(t *assert.CollectT) {
		status, err := etcd.status(ctx)
		require.NoError(t, err)
		assert.Empty(t, status.Leader)
		assert.Equal(t, []string{"etcdserver: no leader"}, status.Errors)
	})
}

// awaitHealthy waits until a control plane's member has a quorum, and its API server is ready.
func (s *suite) awaitHealthy(t *testing.T, server Node) {
	ctx, etcd, api := t.Context(), s.etcdClient(t, server), s.apiClient(t, s.restConfig(server, "admin"))
	s.eventually(t, func(t *assert.CollectT) {
		_, err := etcd.members(ctx)
		require.NoError(t, err, server.Name)
		assert.NoError(t, api.check(ctx, "/readyz"), server.Name)
	})
}

func (s *suite) awaitHealthyControlPlanes(t *testing.T) {
	for _, server := range s.ControlPlanes {
		s.awaitHealthy(t, server)
	}
}

func (s *suite) isolatedMember(t *testing.T) {
	isolated, others := s.ControlPlanes[2], s.ControlPlanes[:2]
	heal := s.Isolate(t, isolated.Name)
	s.awaitNoLeader(t, isolated)
	_, err := s.etcdClient(t, isolated).members(t.Context())
	assert.Equal(t, errTimedOut, err)
	s.awaitUnready(t, isolated)
	for _, other := range others {
		s.awaitHealthy(t, other)
	}

	heal()
	s.awaitHealthyControlPlanes(t)
}

func (s *suite) oneMemberDown(t *testing.T) {
	ctx, etcd := t.Context(), s.etcdClient(t, s.ControlPlanes[0])
	healthy, dead := s.memberID(t, s.ControlPlanes[1]), s.memberID(t, s.ControlPlanes[2])
	s.stopEtcd(t, s.ControlPlanes[2])
	s.eventually(t, func(t *assert.CollectT) {
		members, err := etcd.members(ctx)
		require.NoError(t, err)
		assert.Len(t, members, 3)
		assert.NoError(t, s.api.check(ctx, "/readyz"))
	})
	s.assertLeaseStopped(t, s.ControlPlanes[2]) // its kubelet lives, but uses only the API server beside it

	_, err := etcd.remove(ctx, healthy)
	require.Equal(t, etcdError{http.StatusServiceUnavailable, grpcUnavailable, "etcdserver: unhealthy cluster"}, err)
	members, err := etcd.remove(ctx, dead)
	require.NoError(t, err)
	assert.Len(t, members, 2)
}

func (s *suite) noQuorum(t *testing.T) {
	survivor := s.ControlPlanes[0]
	ctx, etcd := t.Context(), s.etcdClient(t, survivor)
	dead := s.memberID(t, s.ControlPlanes[1])
	s.stopEtcd(t, s.ControlPlanes[1])
	s.awaitNoLeader(t, survivor)
	s.awaitUnready(t, survivor)

	// A real API server stays silent for up to a minute, which the fake skips.
	err := s.api.request(http.MethodGet, nodesPath+"/"+survivor.Name).Timeout(3 * time.Second).Do(ctx).Error()
	assert.Error(t, err)
	assert.False(t, apierrors.IsNotFound(err))

	_, err = etcd.members(ctx)
	assert.Equal(t, errTimedOut, err)
	briefly, cancel := context.WithTimeout(ctx, s.Patience/20)
	defer cancel()
	_, err = etcd.remove(briefly, dead)
	assert.ErrorIs(t, err, context.DeadlineExceeded, "a member change gets no answer at all")

	local, err := etcd.call(ctx, "cluster/member/list", "{}")
	require.NoError(t, err, "a member still tells what it knows")
	assert.Len(t, local.Members, 2)
	assert.Equal(t, s.Version, s.takeSnapshot(t, survivor).Kubernetes)
}
