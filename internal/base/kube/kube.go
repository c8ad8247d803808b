// Package kube holds the facts about Kubernetes that several packages need.
package kube

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// The range of Kubernetes minor versions that bootsmith supports, and the API server's port.
const (
	OldestMinor = 31
	NewestMinor = 38
	APIPort     = 6443
)

// InternalAPIName is the name by which nodes dial the API, through /etc/hosts, unless the cluster has its own DNS name for the API.
const InternalAPIName = "api.bootsmith.internal"

// PoolLabel names the pool that a Node came from.
const PoolLabel = "bootsmith/pool"

// UninitializedTaint stays on a Node until a cloud controller manager has seen it.
const UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// StatusPort is the port on which a node reports its bootstrap progress until it has joined.
const StatusPort = 10265

const KubeletPort = 10250

// ControlPlaneRole is the key of a control plane's label and taint.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// RevocationNamespace holds a ConfigMap and a RoleBinding for each revoked config.
const RevocationNamespace = "bootsmith"

// RemovalNamespace holds a RoleBinding for each node that was removed, under the node's name.
const RemovalNamespace = "bootsmith-removed"

// EnrolmentPausePrefix starts the name of the RoleBinding in RevocationNamespace that blocks new workers from
// joining after a restore.
const EnrolmentPausePrefix = "enrolment-paused."

// Revocation returns the name of the ConfigMap that revokes one generation of a node's config.
func Revocation(node string, generation int) string {
	return fmt.Sprintf("revoked.%s.%d", node, generation)
}

// ParseRevocation returns the node and generation in a name that Revocation made.
func ParseRevocation(name string) (node string, generation int, ok bool) {
	rest, ok := strings.CutPrefix(name, "revoked.")
	dot := strings.LastIndexByte(rest, '.')
	number, err := strconv.ParseUint(rest[dot+1:], 10, 16)
	return rest[:max(dot, 0)], int(number), ok && err == nil && dot > 0
}

// EnrolGroup returns the Kubernetes group that is unique to one generation of a worker's config.
func EnrolGroup(node string, generation int) string {
	return fmt.Sprintf("bootsmith:enrol:%s:%d", node, generation)
}

// PKIDir is where a node keeps its keys and certificates.
const PKIDir = "/etc/kubernetes/pki/"

// PauseImage returns the sandbox image that kubeadm expects for a Kubernetes version.
func PauseImage(version string) string {
	switch minor := Minor(version); {
	case minor <= 33:
		return "registry.k8s.io/pause:3.10"
	case minor <= 35:
		return "registry.k8s.io/pause:3.10.1"
	}
	return "registry.k8s.io/pause:3.10.2"
}

// APIAddress returns the address of the kubernetes Service. The service CIDR must be valid.
func APIAddress(services string) string { return serviceAddress(services, 1) }

// DNSAddress returns the address that kubeadm gives CoreDNS. The service CIDR must be valid.
func DNSAddress(services string) string { return serviceAddress(services, 10) }

func serviceAddress(services string, index int) string {
	address := netip.MustParsePrefix(services).Addr()
	for range index {
		address = address.Next()
	}
	return address.String()
}

// An Arg is a flag, as kubeadm takes it.
type Arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// ParseTaint reads KEY=VALUE:EFFECT or KEY:EFFECT. It checks only the effect.
func ParseTaint(text string) (Taint, bool) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	for _, known := range []string{"NoSchedule", "PreferNoSchedule", "NoExecute"} {
		if strings.EqualFold(effect, known) {
			return Taint{key, value, known}, true
		}
	}
	return Taint{}, false
}

func (t Taint) String() string {
	return strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + t.Effect
}

var kubeletLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch",
	"topology.kubernetes.io/zone", "topology.kubernetes.io/region",
	"failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region",
	"beta.kubernetes.io/instance-type", "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
}

// KubeletMaySet reports whether a kubelet may set the label on its own Node. A kubelet exits if it is told to set any other label.
func KubeletMaySet(label string) bool {
	prefix, _, prefixed := strings.Cut(label, "/")
	within := func(domain string) bool { return prefixed && strings.HasSuffix("."+prefix, "."+domain) }
	return !within("kubernetes.io") && !within("k8s.io") ||
		within("node.kubernetes.io") || within("kubelet.kubernetes.io") || slices.Contains(kubeletLabels, label)
}
