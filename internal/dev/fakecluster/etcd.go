package fakecluster

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

const (
	etcdPort     = 2379
	etcdPeerPort = 2380
)

// An etcdCluster is what one bootstrap has started: its members of today, and their data.
type etcdCluster struct {
	id          uint64
	number      int  // counts the bootstraps
	initialized bool // whether a control plane has started on it
	store       *store

	// heardAt has the time at which the node controller last heard of each Node.
	heardAt map[string]time.Time

	// reports has what each node has told of its backups.
	reports map[string]string
	// data and history are in bytes.
	data, history int64
	isFull        bool

	members []*member // in the order of joining
	elected *member
	term    uint64
}

type member struct {
	id      uint64
	peerURL string
	dbSize  int64
	machine *Machine // nil for a learner, which never starts
}

func (m *member) isLearner() bool { return m.machine == nil }

// runs reports whether the member takes part. A sole member needs no network.
func (m *member) runs() bool {
	return !m.isLearner() && m.machine.etcdRuns() && (!m.machine.isolated || len(m.machine.etcd.members) == 1)
}

func newEtcdCluster(number int) *etcdCluster {
	return &etcdCluster{id: rand.Uint64(), number: number, store: newStore(), heardAt: map[string]time.Time{}, reports: map[string]string{}, term: 1}
}

// etcdVersionFor returns the version in the config's tag. For kubeadm's tag, it returns the newest of that series that bootsmith knows.
func etcdVersionFor(config nodeConfig) string {
	series := kube.EtcdFor(config.version)
	return cmp.Or(kube.EtcdVersion(config.etcdTag), kube.EtcdVersion(series.DefaultTag), series.Oldest)
}

// AddLearner adds a member that never starts, as a control plane does that dies while it joins.
func (c *Cluster) AddLearner(peerURL string) {
	c.locked(func() {
		etcd := c.newest()
		etcd.members = append(etcd.members, &member{id: rand.Uint64(), peerURL: peerURL})
	})
}

// RemoveMember does what `etcdctl member remove` does.
func (m *Machine) RemoveMember() {
	m.cluster.locked(func() { assert.Nil(m.cluster.t, m.etcd.remove(m.member.id)) })
}

func (m *Machine) peerURL() string { return topology.URL(m.config.address, etcdPeerPort) }

// predecessorOf returns the member that has a machine's name or peer URL, or nil.
func (e *etcdCluster) predecessorOf(m *Machine) *member {
	for _, earlier := range e.members {
		if earlier.peerURL == m.peerURL() || !earlier.isLearner() && earlier.machine.config.name == m.config.name {
			return earlier
		}
	}
	return nil
}

// join starts a machine's etcd as a voter.
func (e *etcdCluster) join(m *Machine) {
	m.etcd, m.member = e, &member{id: rand.Uint64(), peerURL: m.peerURL(), machine: m}
	e.members = append(e.members, m.member)
	m.listen(etcdPort).serveHTTPS(m.etcdGateway())
}

func (e *etcdCluster) hasQuorum() bool { return e.hasQuorumWithout(nil) }

// hasQuorumWithout reports whether most voters would be running once this one is removed.
func (e *etcdCluster) hasQuorumWithout(removed *member) bool {
	var voters, running int
	for _, m := range e.members {
		if m.isLearner() || m == removed {
			continue
		}
		if voters++; m.runs() {
			running++
		}
	}
	return running > voters/2
}

// ensureLeader holds an election if the leader is down. It returns nil without a quorum.
func (e *etcdCluster) ensureLeader() *member {
	if !e.hasQuorum() {
		return nil
	}
	if e.elected == nil || !e.elected.runs() {
		e.elect(e.members[slices.IndexFunc(e.members, (*member).runs)])
	}
	return e.elected
}

func (e *etcdCluster) elect(m *member) {
	e.elected = m
	e.term++
}

// find returns nil if there is no such member.
func (e *etcdCluster) find(id uint64) *member {
	if i := slices.IndexFunc(e.members, func(m *member) bool { return m.id == id }); i >= 0 {
		return e.members[i]
	}
	return nil
}

// remove makes the checks of etcd's --strict-reconfig-check.
func (e *etcdCluster) remove(id uint64) *etcdError {
	going := e.find(id)
	switch {
	case going == nil && e.hasQuorum():
		return errMemberNotFound
	case going == nil:
		return errNeverAnswered
	case going.runs() && !slices.ContainsFunc(e.members, func(m *member) bool { return m != going && !m.isLearner() }):
		return errNotEnoughStarted
	case going.runs() && !e.hasQuorumWithout(going):
		return errUnhealthy
	case !e.hasQuorum():
		return errNeverAnswered
	}
	e.members = slices.DeleteFunc(e.members, func(m *member) bool { return m == going })
	return nil
}
