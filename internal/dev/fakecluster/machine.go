package fakecluster

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/opensslfile"
)

// A Machine is one installation of a node. Booting its name again makes another Machine.
type Machine struct {
	cluster *Cluster
	config  nodeConfig

	serial int // counts the cluster's machines
	boots  int
	os     osUpdates
	// netboot is nil unless the machine runs from RAM.
	netboot func() []byte

	etcd        *etcdCluster // that its member or its API server uses
	member      *member      // nil unless it runs etcd
	etcdVersion string
	listeners   map[int]*listener // by the port that they stand for

	registeredIn *etcdCluster
	// mustRegister means that its kubelet has started, and has yet to reach an API server.
	mustRegister bool
	// postsVersion means that its kubelet was upgraded, and has yet to say so.
	postsVersion bool
	// followed is the version that it has found on every control plane.
	followed string

	// These are used only with helper pods.
	files         map[string]nodefiles.File
	units         map[string]string
	snapshots     map[string]string // by name
	kubeletIssuer []byte
	full          bool
	// previous is set while a switch awaits its confirmation, and result once it has ended.
	previous *generation
	result   string

	// A shelved machine was replaced. A retired one has deleted its keys.
	hasBooted, off, rebooting, shelved bool
	retiring, retired                  bool
	isolated                           bool
	services                           serviceFaults
	partitioned                        []int
	skew, delay                        time.Duration
	bootstrap                          string // what the status port says, or "" while it is closed
}

// serviceFaults holds the injected faults that a reboot clears.
type serviceFaults struct {
	apiServerStopped, readyzFails bool
	etcdStopped, etcdHangs        bool
}

// Name is the name of the machine's Node and etcd member.
func (m *Machine) Name() string { return m.config.name }

// Generation returns the generation of the config that the machine booted from.
func (m *Machine) Generation() int { return m.config.generation }

// EtcdCA is the PEM certificate of the etcd CA in the machine's config, or "" for a worker.
func (m *Machine) EtcdCA() string { return m.Keys("etcd/ca.crt") }

// Config is the config that the machine booted from.
func (m *Machine) Config() []byte { return slices.Clone(m.config.raw) }

// APIAddress is the host:port of a tunnel to the machine's API server. Partition does not affect it.
func (m *Machine) APIAddress() string {
	return net.JoinHostPort(m.config.name+tunnelDomain, strconv.Itoa(kube.APIPort))
}

// SkewClock sets how far the machine's clock is ahead, or behind if d is negative.
func (m *Machine) SkewClock(d time.Duration) {
	m.cluster.locked(func() {
		m.skew = d
		m.renewLease() // so that a test need not wait to see it
	})
}

func (m *Machine) now() time.Time { return time.Now().Add(m.skew) }

// Slow delays each answer of the machine's API server, etcd member and status port.
func (m *Machine) Slow(d time.Duration) { m.cluster.locked(func() { m.delay = d }) }

// Partition cuts the operator off from these ports at the machine's address, or from all of them.
// The cluster itself still reaches the machine, and so do endpoints and port-forwards.
func (m *Machine) Partition(ports ...int) {
	if len(ports) == 0 {
		ports = []int{anyPort}
	}
	m.cluster.locked(func() {
		m.partitioned = append(m.partitioned, ports...)
		for port, l := range m.listeners {
			if m.isPartitioned(port) {
				l.dialled.closeAll()
			}
		}
	})
}

// Heal undoes Partition and Isolate.
func (m *Machine) Heal() { m.cluster.locked(func() { m.partitioned, m.isolated = nil, false }) }

const anyPort = 0

func (m *Machine) isPartitioned(port int) bool {
	return slices.Contains(m.partitioned, port) || slices.Contains(m.partitioned, anyPort)
}

// StopAPIServer makes the API server's port refuse connections. The machine's Lease
// stops too, unless an endpoint on another port than 6443 takes its kubelet elsewhere.
func (m *Machine) StopAPIServer() {
	m.cluster.locked(func() {
		m.services.apiServerStopped = true
		m.disconnect(kube.APIPort)
	})
}

// FailReadyz makes the API server answer /readyz with 500. It still serves other requests.
func (m *Machine) FailReadyz() { m.cluster.locked(func() { m.services.readyzFails = true }) }

// StartAPIServer undoes StopAPIServer and FailReadyz.
func (m *Machine) StartAPIServer() {
	m.cluster.locked(func() { m.services.apiServerStopped, m.services.readyzFails = false, false })
}

// StopEtcd makes the member's port refuse connections. With stacked etcd, the API server beside it fails too,
// and so the machine's Lease stops.
func (m *Machine) StopEtcd() {
	m.cluster.locked(func() {
		m.services.etcdStopped = true
		m.disconnect(etcdPort)
	})
}

// HangEtcd is StopEtcd, except that the port accepts connections and never answers.
func (m *Machine) HangEtcd() { m.cluster.locked(func() { m.services.etcdHangs = true }) }

// StartEtcd undoes StopEtcd and HangEtcd. A member that was removed stays down.
func (m *Machine) StartEtcd() {
	m.cluster.locked(func() { m.services.etcdStopped, m.services.etcdHangs = false, false })
}

// SetEtcdVersion changes the version that the member reports. By default it follows from the Kubernetes version.
func (m *Machine) SetEtcdVersion(version string) {
	m.cluster.locked(func() { m.etcdVersion = version })
}

// SetBootstrap opens the status port, which reports these fields. It changes nothing else.
func (m *Machine) SetBootstrap(step, message, err string) {
	m.cluster.locked(func() { m.setBootstrap(step, message, err) })
}

func (m *Machine) setBootstrap(step, message, err string) {
	var report strings.Builder
	for _, field := range [][2]string{{"node", m.config.name}, {"step", step}, {"message", message}, {"error", err}} {
		for line := range strings.Lines(field[1]) {
			fmt.Fprintf(&report, "%s:%s\n", field[0], strings.TrimSuffix(line, "\n"))
		}
	}
	m.bootstrap = report.String()
	// The config of an older release has no key.
	if key := m.config.settings.Setting("STATUS_KEY"); key != "" {
		var sealed bytes.Buffer
		_ = opensslfile.Encrypt(&sealed, strings.NewReader("status\n"+m.bootstrap), key, opensslfile.Salt{}) // in memory
		m.bootstrap = "step:" + step + "\nsealed:" + base64.StdEncoding.EncodeToString(sealed.Bytes())
	}
	if m.listeners[kube.StatusPort] == nil {
		m.listen(kube.StatusPort).serveEach(m.reportBootstrap)
	}
}

// FinishBootstrap closes the status port again.
func (m *Machine) FinishBootstrap() { m.cluster.locked(func() { m.bootstrap = "" }) }

func (m *Machine) reportBootstrap(conn net.Conn) {
	m.cluster.mu.Lock()
	report, delay := m.bootstrap, m.delay
	m.cluster.mu.Unlock()
	select {
	case <-time.After(delay):
		_, _ = conn.Write([]byte(report))
	case <-m.cluster.closed:
	}
}

func (m *Machine) disconnect(port int) {
	if l := m.listeners[port]; l != nil {
		l.accepted.closeAll()
	}
}

// accepts reports whether a process has the port open.
func (m *Machine) accepts(port int) bool {
	switch {
	case m.off || m.retired || m.listeners[port] == nil:
		return false
	case port == kube.APIPort:
		return !m.services.apiServerStopped
	case port == kube.KubeletPort:
		return true
	case port == etcdPort:
		return !m.services.etcdStopped && m.isMember()
	}
	return m.bootstrap != ""
}

func (m *Machine) hangs(port int) bool { return port == etcdPort && m.services.etcdHangs }

func (m *Machine) etcdRuns() bool { return m.accepts(etcdPort) && !m.hangs(etcdPort) }

func (m *Machine) isMember() bool {
	return m.member != nil && slices.Contains(m.etcd.members, m.member)
}
