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

// A Target is a healthy cluster with stacked etcd.
type Target struct {
	Driver
	ControlPlanes [3]Node
	Worker        Node
	// Version is the Kubernetes version, without the v.
	Version string
	Admin   pki.Credentials
	// Config returns the config that a node has booted from.
	Config func(node string) []byte
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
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
	// PowerOn does not wait for the machine's services.
	PowerOn(t *testing.T, node string)
	// Reinstall wipes the machine and powers it on, with the config that it first booted from.
	Reinstall(t *testing.T, node string)
	// Isolate cuts the machine off from every other, but not from Dial.
	Isolate(t *testing.T, node string) (heal func())
	StopEtcd(t *testing.T, node string)
}

type suite struct {
	Target
	api *apiClient // of the first control plane, which outlives the others
}

func newSuite(t *testing.T, target Target) *suite {
	s := &suite{Target: target}
	s.api = s.apiClient(t, s.restConfig(s.ControlPlanes[0], "admin"))
	return s
}

// Run runs each step of the suite as a subtest. It leaves the cluster without a quorum.
func Run(t *testing.T, target Target) {
	for _, step := range newSuite(t, target).steps() {
		t.Run(step.name, step.run)
	}
}

// RunWithoutSubtests is Run for virtual time, which allows none.
func RunWithoutSubtests(t *testing.T, target Target) {
	for _, step := range newSuite(t, target).steps() {
		t.Log("step:", step.name)
		step.run(t)
	}
}

// RunPortForward checks port-forwards, and harms nothing. It is not part of Run, because it needs real sockets.
func RunPortForward(t *testing.T, target Target) {
	newSuite(t, target).portForward(t)
}

type step struct {
	name string
	run  func(*testing.T)
}

func (s *suite) steps() []step {
	return []step{
		{"health and version", s.healthAndVersion},
		{"client certificates", s.clientCertificates},
		{"Nodes", s.nodes},
		{"kubeadm's objects", s.kubeadmObjects},
		{"Status errors", s.statusErrors},
		{"apply", s.apply},
		{"discovery", s.discovery},
		{"field ownership", s.fieldOwnership},
		{"update", s.update},
		{"dry run", s.dryRun},
		{"paging", s.paging},
		{"watch", s.watch},
		{"watch with initial events", s.watchList},
		{"Lease renewal", s.leaseRenewal},
		{"cordon", s.cordon},
		{"eviction", s.eviction},
		{"eviction of a finished pod", s.finishedPodEviction},
		{"snapshot", s.snapshot},
		{"defragment", s.defragment},
		{"members", s.members},
		{"unstarted learner", s.unstartedLearner},
		{"leader transfer", s.leaderTransfer},

		// Each of these builds on the damage of the one before.
		{"silent and deleted Nodes", s.silentAndDeletedNodes},
		{"dead worker", s.deadWorker},
		{"revoked worker", s.revokedWorker},
		{"wiped control plane", s.wipedControlPlane},
		{"isolated member", s.isolatedMember},
		{"remains of the dead worker", s.deadWorkersRemains}, // late, as the garbage collectors take a minute
		{"watch from before a restart", s.expiredWatch},
		{"one member down", s.oneMemberDown},
		{"no quorum", s.noQuorum},
		{"wiped members without a quorum", s.wipedWithoutQuorum},
	}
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
