// Package fakecluster is a running cluster for tests: API servers and etcd
// members on a network in memory, which serve the certificates in rendered configs.
//
// Make one with New, start machines with BootAll, and give Network to the code
// under test. Then break it with the methods of Machine and Cluster. Every
// method may be called from any goroutine, and from an OnRequest hook.
//
// Truth and OnEffect show what is really so, for checks that must not rely on what a command sees.
//
// Where a real server would fail after a timeout, the fake fails at once.
// Package contract checks the rest of its behaviour against a real cluster.
package fakecluster

import (
	"cmp"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

const defaultLeaseSeconds = 4

// A Cluster is a set of machines, and the network between them and the operator.
type Cluster struct {
	t       testing.TB
	closed  chan struct{}
	renewal *time.Ticker

	// mu also guards every Machine, etcdCluster and store.
	mu           sync.Mutex
	machines     map[string]*Machine // by name
	addresses    map[string]*Machine
	everyMachine []*Machine // also those that were replaced
	booting      []*Machine
	apiServers   []*Machine     // in boot order
	etcdClusters []*etcdCluster // oldest first
	leaseSeconds int
	rebootTime   time.Duration
	snapshots    map[string]*store // by the content of their files
	outages      []string
	poisons      map[string]Harm
	charts       map[string]Chart // by SHA-256
	// approvalRefusal is the answer to every approval of a certificate request, or "".
	approvalRefusal string

	// These are the S3 store.
	store   *listener
	objects map[string]storedObject
	// firstTarget is set by BackdateUploads.
	firstTarget  uploadTarget
	storeRefuses func(*http.Request) bool

	endpoints    map[string]bool
	otherHosts   map[string]*listener
	balanced     int // connections that went through an endpoint
	proxy        *httptest.Server
	proxyTargets []string

	requests       []Request
	onRequest      func(Request)
	onEffect       func(Effect)
	throttled      int
	retryAfter     bool
	stallSnapshots bool
	nodeAge        time.Duration
	watchesDropped chan struct{}
}

// New returns a cluster with no machines, which is closed when the test ends.
func New(t testing.TB) *Cluster {
	c := &Cluster{
		t:              t,
		closed:         make(chan struct{}),
		renewal:        time.NewTicker(renewInterval(defaultLeaseSeconds)),
		machines:       map[string]*Machine{},
		addresses:      map[string]*Machine{},
		poisons:        map[string]Harm{},
		charts:         map[string]Chart{},
		objects:        map[string]storedObject{},
		snapshots:      map[string]*store{},
		leaseSeconds:   defaultLeaseSeconds,
		endpoints:      map[string]bool{},
		otherHosts:     map[string]*listener{},
		watchesDropped: make(chan struct{}),
	}
	go c.runClock()
	t.Cleanup(c.Close)
	return c
}

// Close stops everything early, for a test that makes many clusters.
func (c *Cluster) Close() {
	c.mu.Lock()
	select {
	case <-c.closed:
	default:
		close(c.closed)
	}
	c.renewal.Stop()
	c.onRequest, c.onEffect = nil, nil
	// A goroutine that a client has left behind must not keep all this in memory.
	c.requests, c.snapshots = nil, map[string]*store{}
	for _, m := range c.everyMachine {
		m.shelve()
		m.files = nil
	}
	for _, etcd := range c.etcdClusters {
		etcd.store.compact()
	}
	proxy := c.proxy
	c.mu.Unlock()
	if proxy != nil {
		proxy.Close() // waits for handlers, which take the lock
	}
}

// runControllers is for a caller that took the lock by itself, and has released it.
func (c *Cluster) runControllers() { c.locked(func() {}) }

// Machine returns the machine that was last booted under this name. It fails the test if there is none.
func (c *Cluster) Machine(name string) *Machine {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.machines[name]
	if m == nil {
		c.t.Fatalf("fakecluster: no machine named %s was booted", name)
	}
	return m
}

// locked runs do under the lock, and then lets the controllers act on what it changed.
func (c *Cluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
	for _, etcd := range c.etcdClusters {
		etcd.store.runControllers()
	}
}

// newest returns the last etcd cluster that was bootstrapped and has a quorum, or else the last of all, or else an empty one.
func (c *Cluster) newest() *etcdCluster {
	if len(c.etcdClusters) == 0 {
		return newEtcdCluster(0)
	}
	for _, etcd := range slices.Backward(c.etcdClusters) {
		if etcd.hasQuorum() {
			return etcd
		}
	}
	return c.etcdClusters[len(c.etcdClusters)-1]
}

// sortedMachines gives the same order in every run, so that a seeded test replays.
func (c *Cluster) sortedMachines() []*Machine {
	return slices.SortedFunc(maps.Values(c.machines), func(a, b *Machine) int { return cmp.Compare(a.config.name, b.config.name) })
}

func (c *Cluster) runClock() {
	for {
		select {
		case <-c.closed:
			return
		case <-c.renewal.C:
			c.locked(c.tick)
		}
	}
}

// tick does what the machines do again and again.
func (c *Cluster) tick() {
	c.settle()
	for _, m := range c.machines {
		m.finishRetiring()
		m.renewLease()
		m.watchSwitch()
	}
	for _, server := range c.apiServers {
		server.follow()
	}
	c.markSilentNodes()
	c.syncPods()
}

// settle lets the machines find each other.
func (c *Cluster) settle() {
	c.advanceBoots()
	for _, server := range c.apiServers {
		server.followEtcd()
	}
	for _, m := range c.everyMachine {
		if m.mustRegister && !m.off {
			m.register()
		}
	}
}
