package fakecluster

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"example.com/bootsmith/internal/base/kube"
)

// Go code stands in for the decisions of etcd.sh, control-plane.sh and join.sh. A step takes no time, but waits for what
// the real one waits for.

// failed starts the message of a step that fails, and is tried again.
const failed = "error: "

const revokedConfig = failed + "this config was revoked; reprovision this node with its latest config"

// advanceBoots takes every machine as far through its first boot as it can go.
func (c *Cluster) advanceBoots() {
	for before := 0; len(c.booting) != before; {
		before = len(c.booting)
		for _, m := range c.booting {
			if !m.off {
				m.advanceBoot()
			}
		}
		c.booting = slices.DeleteFunc(c.booting, func(m *Machine) bool { return m.hasBooted || m.shelved })
	}
}

func (m *Machine) advanceBoot() {
	steps := []struct {
		name    string
		applies bool
		try     func() (waitsFor string)
	}{
		{"start", m.config.raw != nil && m.member == nil, m.checkExpiry},
		{"etcd", m.config.runsEtcd && m.member == nil, m.startEtcd},
		{"start", m.config.runsAPIServer, m.startControlPlane},
		{"join", m.config.runsKubelet && !m.config.runsAPIServer, m.joinAsWorker},
	}
	for _, step := range steps {
		if !step.applies {
			continue
		}
		if message := step.try(); message != "" {
			_, failure, _ := strings.Cut(message, failed)
			m.setBootstrap(step.name, message, failure)
			return
		}
	}
	m.hasBooted, m.bootstrap = true, ""
}

func (m *Machine) checkExpiry() string {
	if until := m.config.settings.Time("VALID_UNTIL"); m.now().After(until) {
		return failed + "this config expired on " + until.Format(time.DateOnly) + "; render it again"
	}
	return ""
}

func (m *Machine) startEtcd() string {
	founders, whyNot := m.founders()
	if whyNot == "" {
		m.cluster.found(founders)
		return ""
	}
	etcd := m.reachableQuorum()
	switch {
	case etcd == nil:
		return "etcd can neither bootstrap nor join a cluster: " + whyNot + ", and no quorum answers"
	case etcd.revokes(m):
		return revokedConfig
	}
	if earlier := etcd.predecessorOf(m); earlier != nil && etcd.remove(earlier.id) != nil {
		return "etcd refuses a new member"
	}
	etcd.join(m)
	return ""
}

// founders returns the machines with which this one may bootstrap a new etcd cluster, or why it may not.
func (m *Machine) founders() (founders []*Machine, whyNot string) {
	settings, c := m.config.settings, m.cluster
	if settings.Setting("FOUNDERS") == "" {
		return nil, "this config can only join"
	}
	if until := settings.Time("FOUND_UNTIL"); !m.now().Before(until) {
		return nil, "the founding window ended on " + until.Format(time.DateOnly)
	}
	for _, address := range m.config.list("ETCD_MEMBERS") {
		peer := c.addresses[address]
		switch {
		case peer == nil || !m.reaches(peer):
			return nil, address + " does not answer"
		case peer.member != nil || peer.config.settings.Setting("FOUNDING_ID") != settings.Setting("FOUNDING_ID"):
			return nil, address + " has data or another config"
		}
		founders = append(founders, peer)
	}
	for _, other := range c.machines {
		if other.member != nil && other.etcdRuns() && m.reaches(other) && m.sharesEtcdCA(other) && other.calls(m) {
			return nil, "etcd peers that are not in this config are connecting; reprovision this node with its latest config"
		}
	}
	for _, endpoint := range m.config.list("API_ENDPOINTS") {
		host, _, _ := net.SplitHostPort(endpoint) // the renderer has joined them
		if server := c.addresses[host]; server != nil && m.reaches(server) && server.accepts(kube.APIPort) && m.trusts(server, "ca.crt") {
			return nil, "the cluster exists, as " + endpoint + " answers"
		}
	}
	return founders, ""
}

// calls reports whether a member's etcd, or its founders.sh, dials the other machine's peer port.
func (m *Machine) calls(other *Machine) bool {
	isFormerFounder := slices.Contains(m.config.list("FOUNDER_ADDRESSES"), other.config.address)
	return isFormerFounder || slices.ContainsFunc(m.etcd.members, func(peer *member) bool { return peer.peerURL == other.peerURL() })
}

// found starts an etcd cluster. It is empty, unless the configs name a snapshot that the fake has served.
func (c *Cluster) found(founders []*Machine) {
	etcd := newEtcdCluster(len(c.etcdClusters) + 1)
	if snapshot := c.snapshotOf(founders[0].config); snapshot != nil {
		etcd.store, etcd.initialized = snapshot.copy(), true
	}
	c.etcdClusters = append(c.etcdClusters, etcd)
	for _, m := range founders {
		etcd.join(m)
	}
}

// reachableQuorum returns the etcd cluster that answers at one of the addresses in the config, or nil.
func (m *Machine) reachableQuorum() *etcdCluster {
	for _, address := range m.config.list("ETCD_MEMBERS") {
		if peer := m.cluster.addresses[address]; peer != nil && m.canUseEtcdOf(peer) {
			return peer.etcd
		}
	}
	return nil
}

func (e *etcdCluster) hasConfigMap(name string) bool {
	return e.store.get(configMaps, kube.RevocationNamespace, name) != nil
}

func (e *etcdCluster) revokes(m *Machine) bool {
	holdsKeys := m.config.runsEtcd || m.config.runsAPIServer
	return e.hasConfigMap(m.config.settings.Setting("REVOCATION")) || holdsKeys && e.hasConfigMap(kube.KeysRevocation(m.config.keyEpoch))
}

func (e *etcdCluster) pausesEnrolment() bool {
	return len(e.store.where(roleBindings, func(o object) bool {
		return strings.HasPrefix(o.GetName(), kube.EnrolmentPausePrefix) && len(o.(*rbacv1.RoleBinding).Subjects) > 0
	})) > 0
}

func (m *Machine) startControlPlane() string {
	etcd := m.reachableQuorum()
	switch {
	case etcd == nil:
		return "waiting for etcd's quorum at " + m.config.settings.Setting("ETCD_MEMBERS")
	case etcd.revokes(m):
		return revokedConfig
	}
	m.etcd = etcd
	api := m.listen(kube.APIPort)
	api.serveHTTPS(m.apiHandler(api))
	m.cluster.apiServers = append(m.cluster.apiServers, m)
	if !etcd.initialized {
		m.initialize()
		m.applyManifests()
	}
	if err := etcd.store.createMissing(m.files["/etc/bootsmith/revocations.yaml"].Content); err != nil {
		m.cluster.t.Errorf("fakecluster: applying the revocations of %s: %v", m.config.name, err)
	}
	m.startKubelet()
	return ""
}

func (m *Machine) joinAsWorker() string {
	server := m.apiServer()
	switch {
	case server == nil:
		return "waiting for the API to admit workers"
	case m.config.raw == nil:
	case server.etcd.revokes(m):
		return revokedConfig
	case server.etcd.pausesEnrolment():
		return "waiting for the kubelet's certificate"
	case kube.Minor(server.etcd.storedVersion()) < kube.Minor(m.config.version):
		return failed + fmt.Sprintf("version skew: this node is %s and the control plane is %s; upgrade the control planes first",
			m.config.version, server.etcd.storedVersion())
	}
	m.startKubelet()
	return ""
}

func (m *Machine) startKubelet() {
	if m.config.pki["kubelet-server.crt"] != "" {
		m.listen(kube.KubeletPort).serveHTTPS(http.NotFoundHandler())
	}
	m.register()
}
