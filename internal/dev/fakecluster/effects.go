package fakecluster

import (
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// An Effect is a change that a client has made.
type Effect struct {
	// From is the name that the client has given to DialFrom.
	From string
	Kind EffectKind
	// Machine is the one that it acts on, if any.
	Machine string
	// Object is the kind and the key of what was written or deleted, as in "Node w1".
	Object string
	// DialsNoMember means that the switch leaves the machine's API server with no voter in its --etcd-servers.
	DialsNoMember bool
	At            time.Time
	// Before is the truth just before. It is left out for a Lease.
	Before Truth
}

// An EffectKind says what an Effect does.
type EffectKind string

// The kinds of Effect. A switch of a machine's files is the gravest that applies of the first four.
const (
	Reboots           EffectKind = "reboots"
	RestartsEtcd      EffectKind = "restarts etcd on"
	RestartsAPIServer EffectKind = "restarts the API server on"
	Switches          EffectKind = "changes the files of"
	Defragments       EffectKind = "defragments"
	Confirms          EffectKind = "confirms the change of"
	Retires           EffectKind = "stops"
	RemovesMember     EffectKind = "removes the etcd member of"
	EvictsBarePod     EffectKind = "evicts a pod that has no controller from"
	RunsHelm          EffectKind = "runs Helm on"
	Writes            EffectKind = "writes"
	Deletes           EffectKind = "deletes"
)

// OnEffect sets the function that is told of each Effect. It must not call the Cluster.
func (c *Cluster) OnEffect(observe func(Effect)) { c.locked(func() { c.onEffect = observe }) }

// prepare takes the truth before a change. The function that it returns tells that the change was made.
func (c *Cluster) prepare(effect Effect) (tell func()) {
	if c.onEffect == nil {
		return func() {}
	}
	if effect.At = time.Now(); !strings.HasPrefix(effect.Object, "Lease ") {
		effect.Before = c.truth()
	}
	return func() { c.onEffect(effect) }
}

// tell is for a change that cannot fail, and is about to be made.
func (m *Machine) tell(from string, kind EffectKind) {
	m.cluster.prepare(Effect{From: from, Kind: kind, Machine: m.config.name})()
}

// prepareFor is prepare for a request to the API. Helper pods are no change.
func (c *Cluster) prepareFor(r *http.Request, call apiCall) (tell func()) {
	isEviction := strings.HasSuffix(r.URL.Path, "/eviction")
	isHelper := call.resource == pods && (call.name == "" || strings.HasPrefix(call.name, helperPrefix))
	if r.Method == http.MethodGet || call.dryRun() || isHelper {
		return func() {}
	}
	effect := Effect{From: r.RemoteAddr, Kind: Writes, Object: call.resource.kind + " " + strings.Trim(call.namespace+"/"+call.name, "/")}
	if r.Method == http.MethodDelete || isEviction {
		effect.Kind = Deletes
	}
	if call.resource == nodes {
		effect.Machine = call.name
	}
	if pod, ok := call.store.get(pods, call.namespace, call.name).(*corev1.Pod); ok && isEviction && len(pod.OwnerReferences) == 0 {
		effect.Kind, effect.Machine = EvictsBarePod, pod.Spec.NodeName
	}
	return c.prepare(effect)
}
