package contract

import (
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/opensslfile"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// nodeMonitorGrace is the default of the controller manager's --node-monitor-grace-period.
const nodeMonitorGrace = 50 * time.Second

func (s *suite) node(t *testing.T, machine Node) (node corev1.Node) {
	t.Helper()
	require.NoError(t, s.api.get(t.Context(), nodesPath+"/"+machine.Name, &node))
	return node
}

func (s *suite) requireAbsent(t *testing.T, path string) {
	t.Helper()
	requireStatus(t, s.api.check(t.Context(), path), http.StatusNotFound, metav1.StatusReasonNotFound)
}

// awaitNextBoot returns the Node of the same name, once it is Ready with another boot ID.
func (s *suite) awaitNextBoot(t *testing.T, before corev1.Node) (after corev1.Node) {
	t.Helper()
	ctx := t.Context()
	s.eventually(t, func(t *assert.CollectT) {
		require.NoError(t, s.api.get(ctx, nodesPath+"/"+before.Name, &after))
		assert.NotEqual(t, before.Status.NodeInfo.BootID, after.Status.NodeInfo.BootID)
		assert.Equal(t, corev1.ConditionTrue, readyCondition(after).Status)
	})
	return after
}

// bootstrapStatus returns the fields that a machine's status port reports.
func (s *suite) bootstrapStatus(ctx context.Context, machine Node) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, err := s.Dial(ctx, "tcp", net.JoinHostPort(machine.Address, strconv.Itoa(kube.StatusPort)))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	report, err := io.ReadAll(conn)
	if err != nil {
		return nil, err
	}
	config, err := unpack.Config(s.Config(machine.Name))
	if err != nil {
		return nil, err
	}
	step, sealed, _ := strings.Cut(string(report), "sealed:")
	file := base64.NewDecoder(base64.StdEncoding, strings.NewReader(sealed))
	plain, err := opensslfile.Reader(file, config.Setting("STATUS_KEY"))
	if err != nil {
		return nil, err
	}
	details, err := io.ReadAll(plain)
	fields := map[string]string{}
	for line := range strings.Lines(step + string(details)) {
		field, text, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[field] = text
	}
	return fields, err
}

// silentAndDeletedNodes checks two machines at once, so that they share the wait and the boot.
func (s *suite) silentAndDeletedNodes(t *testing.T) {
	silent, deleted := s.node(t, s.Worker), s.node(t, s.ControlPlanes[2])
	s.PowerOff(t, silent.Name)
	require.NoError(t, s.api.delete(t.Context(), nodesPath+"/"+deleted.Name, metav1.DeleteOptions{}))

	s.awaitUnknown(t, s.Worker)
	// A kubelet registers only when it starts. This one has had several turns to report.
	s.requireAbsent(t, nodesPath+"/"+deleted.Name)
	s.requireAbsent(t, leasesPath+"/"+deleted.Name)

	s.PowerOff(t, deleted.Name)
	s.PowerOn(t, deleted.Name)
	s.PowerOn(t, silent.Name)
	assert.Equal(t, silent.UID, s.awaitNextBoot(t, silent).UID)
	registered := s.awaitNextBoot(t, deleted)
	assert.NotEqual(t, deleted.UID, registered.UID)
	assert.NotContains(t, registered.Labels, controlPlaneLabel, "only a first boot sets it, and a kubelet may not")
	s.awaitHealthyControlPlanes(t)
}

func (s *suite) awaitUnknown(t *testing.T, silent Node) {
	ctx := t.Context()
	var ready corev1.NodeCondition
	s.eventually(t, func(t *assert.CollectT) {
		var node corev1.Node
		require.NoError(t, s.api.get(ctx, nodesPath+"/"+silent.Name, &node))
		ready = readyCondition(node)
		assert.Equal(t, corev1.ConditionUnknown, ready.Status)
	})
	assert.Equal(t, "NodeStatusUnknown", ready.Reason)
	assert.Equal(t, "Kubelet stopped posting node status.", ready.Message)

	// The condition's time has whole seconds, and the node controller looks only now and then.
	lease, _ := s.lease(t, silent)
	due := lease.Spec.RenewTime.Add(nodeMonitorGrace)
	assert.WithinRange(t, ready.LastTransitionTime.Time, due.Add(-time.Second), due.Add(20*time.Second))
}

// revokedWorker needs the worker's Node to be gone.
func (s *suite) revokedWorker(t *testing.T) {
	const revoked = "this config was revoked; reprovision this node with its latest config"
	ctx := t.Context()
	for _, placed := range manifests.Policies() {
		require.NoError(t, s.api.apply(ctx, placed.Collection, placed.Object).Error())
	}
	revocation := manifests.Revocation(s.Worker.Name, 1)
	require.NoError(t, s.api.apply(ctx, configMapsPath(kube.RevocationNamespace), revocation).Error())

	s.Reinstall(t, s.Worker.Name)
	s.eventually(t, func(t *assert.CollectT) {
		status, err := s.bootstrapStatus(ctx, s.Worker)
		require.NoError(t, err)
		assert.Equal(t, s.Worker.Name, status["node"])
		assert.Equal(t, "join", status["step"])
		assert.Contains(t, status["message"], revoked)
		assert.Equal(t, revoked, status["error"], "a revocation is an error, not something to wait for")
	})
	s.requireAbsent(t, nodesPath+"/"+s.Worker.Name)
}

func (s *suite) wipedControlPlane(t *testing.T) {
	ctx, wiped := t.Context(), s.ControlPlanes[2]
	node, before := s.node(t, wiped), s.etcdStatus(t, wiped).Header

	s.Reinstall(t, wiped.Name)
	assert.Equal(t, node.UID, s.awaitNextBoot(t, node).UID)
	s.eventually(t, func(t *assert.CollectT) {
		status, err := s.bootstrapStatus(ctx, wiped)
		assert.ErrorIs(t, err, syscall.ECONNREFUSED, "the status port closes after a first boot, but says %v", status)
	})
	assert.Contains(t, s.node(t, wiped).Labels, controlPlaneLabel)

	s.awaitHealthyControlPlanes(t)
	after := s.etcdStatus(t, wiped).Header
	assert.Equal(t, before.ClusterID, after.ClusterID)
	assert.NotEqual(t, before.MemberID, after.MemberID)
	s.members(t) // it votes under its old name, and its predecessor is gone
}

// wipedWithoutQuorum wipes a majority, whose configs would let them bootstrap if the survivor were empty too.
func (s *suite) wipedWithoutQuorum(t *testing.T) {
	ctx, survivor, wiped := t.Context(), s.ControlPlanes[0], s.ControlPlanes[1:]
	for _, machine := range wiped {
		s.Reinstall(t, machine.Name)
	}
	waiting := "etcd can neither bootstrap nor join a cluster: " +
		survivor.Address + " has data or another config, and no quorum answers"
	for _, machine := range wiped {
		s.eventually(t, func(t *assert.CollectT) {
			status, err := s.bootstrapStatus(ctx, machine)
			require.NoError(t, err)
			assert.Equal(t, "etcd", status["step"])
			assert.Equal(t, waiting, status["message"])
			assert.Empty(t, status["error"])
		})
	}
	for _, machine := range wiped {
		_, err := s.etcdClient(t, machine).status(ctx)
		assert.ErrorIs(t, err, syscall.ECONNREFUSED, "%s runs no member", machine.Name)
	}
	assert.Empty(t, s.etcdStatus(t, survivor).Leader)
}
