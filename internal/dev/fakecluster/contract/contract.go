// Package contract checks the behaviour that bootsmith relies on in a running cluster.
// The same suite runs against the fake and against a lab cluster, so that the fake cannot drift.
package contract

import (
	"context"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/pki"
)

// A Node is one entry of cluster.yaml.
type Node struct{ Name, Address string }

// A Target is a healthy cluster with stacked etcd. The suite leaves it without a quorum.
type Target struct {
	Driver
	ControlPlanes [3]Node
	Worker        Node
	// Version is the Kubernetes version, without the v.
	Version string
	Admin   pki.Credentials
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy, if not nil, carries port-forwards: client-go's WebSocket transport takes no dialer.
	Proxy *url.URL
	// Patience is how long to wait for what should happen by itself.
	Patience time.Duration
}

// A Driver does to a cluster what bootsmith itself never does. Each method returns once it has taken effect.
type Driver interface {
	// AddPod must support Finished and Guarded, and Mirror for the pods of etcd.
	AddPod(t *testing.T, pod fakecluster.Pod)
	Unguard(t *testing.T, namespace, name string)
	AddLearner(t *testing.T, peerURL string)
	// RestartAPIServer empties its watch cache.
	RestartAPIServer(t *testing.T, node string)
	PowerOff(t *testing.T, node string)
	StopEtcd(t *testing.T, node string)
}

type suite struct {
	Target
	api *apiClient // of the first control plane, which outlives the others
}

// Run runs the suite.
func Run(t *testing.T, target Target) {
	s := &suite{Target: target}
	s.api = s.apiClient(t, s.restConfig(s.ControlPlanes[0], "admin"))

	t.Run("health and version", s.healthAndVersion)
	t.Run("client certificates", s.clientCertificates)
	t.Run("Nodes", s.nodes)
	t.Run("kubeadm's objects", s.kubeadmObjects)
	t.Run("Status errors", s.statusErrors)
	t.Run("apply", s.apply)
	t.Run("discovery", s.discovery)
	t.Run("field ownership", s.fieldOwnership)
	t.Run("update", s.update)
	t.Run("dry run", s.dryRun)
	t.Run("paging", s.paging)
	t.Run("watch", s.watch)
	t.Run("watch with initial events", s.watchList)
	t.Run("Lease renewal", s.leaseRenewal)
	t.Run("cordon", s.cordon)
	t.Run("eviction", s.eviction)
	t.Run("eviction of a finished pod", s.finishedPodEviction)
	t.Run("port-forward", s.portForward)
	t.Run("snapshot", s.snapshot)
	t.Run("members", s.members)
	t.Run("unstarted learner", s.unstartedLearner)
	t.Run("leader transfer", s.leaderTransfer)

	// Each of these builds on the damage of the one before.
	t.Run("dead worker", s.deadWorker)
	t.Run("watch from before a restart", s.expiredWatch)
	t.Run("one member down", s.oneMemberDown)
	t.Run("no quorum", s.noQuorum)
}

func (s *suite) eventually(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, s.Patience, s.Patience/500)
}

// patiently returns a context that ends after the target's Patience.
func (s *suite) patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), s.Patience)
	t.Cleanup(cancel)
	return ctx
}
