package manifests

import (
	"net/netip"
	"slices"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

// ReservationsConfigMap holds the Reservations.
const ReservationsConfigMap = "reserved-names"

// Reservations say which names and addresses belong to whom. Each list is a key of the ConfigMap, with an item on each line.
type Reservations struct {
	// Names has the nodes' names. While it is nil, no machine of a pool may join.
	Names []string
	// Addresses has an address and its node's name on each line.
	Addresses []string
	// API has the names and addresses of the API server, and Services the CIDRs of Services.
	API, Services []string
	ControlPlanes []string
}

// Reserve returns the Reservations of a cluster's control plane, and of these nodes.
func Reserve(t *topology.Topology, nodes []cluster.Node) Reservations {
	r := Reservations{Services: t.Network.Services}
	for _, host := range t.SharedAPINames() {
		r.API = append(r.API, asKubeletWrites(host))
	}
	for _, node := range t.ControlPlanes {
		r.ControlPlanes = append(r.ControlPlanes, node.Name)
	}
	for _, node := range slices.Concat(t.ControlPlanes, t.EtcdMembers, nodes) {
		for _, address := range topology.Names(node)[1:] {
			r.Addresses = append(r.Addresses, asKubeletWrites(address)+" "+node.Name)
		}
	}
	for _, node := range nodes {
		r.Names = append(r.Names, node.Name)
	}
	slices.Sort(r.Names)
	slices.Sort(r.Addresses)
	r.Addresses = slices.Compact(r.Addresses)
	return r
}

func asKubeletWrites(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String()
	}
	return strings.ToLower(host)
}

func (r *Reservations) lists() map[string]*[]string {
	return map[string]*[]string{
		"names": &r.Names, "addresses": &r.Addresses, "api": &r.API, "services": &r.Services, "controlPlanes": &r.ControlPlanes,
	}
}

func (r Reservations) ConfigMap() *core.ConfigMap {
	data := map[string]string{}
	for key, list := range r.lists() {
		data[key] = strings.Join(*list, "\n")
	}
	return configMap(kube.RevocationNamespace, ReservationsConfigMap, data)
}

func ReadReservations(stored *core.ConfigMap) (r Reservations) {
	for key, list := range r.lists() {
		if text := stored.Data[key]; text != "" {
			*list = strings.Split(text, "\n")
		}
	}
	return r
}

// reservedNamesPolicy keeps a pool from the names of the nodes that cluster.yaml lists.
func reservedNamesPolicy() []Placed {
	taken := admission.Variable{Name: "taken", Expression: "request.operation == 'DELETE' ? request.name : variables.name"}
	return policy{
		name: "bootsmith-reserved-names", rules: enrolments(),
		paramKind: "ConfigMap", params: admission.ParamRef{Namespace: kube.RevocationNamespace, Name: ReservationsConfigMap},
		when:      isPool,
		variables: append(slices.Concat(decodingTables(), wholeRequest(), requestedName()), taken),
		checks: []admission.Validation{
			{Expression: "params.data.names != ''", Message: "the cluster does not know its pools yet; run bootsmith apply"},
			{Expression: "variables.taken != ''", Message: "a pool may send only the certificate request that a kubelet makes"},
			{
				Expression:        `variables.taken == '' || !(variables.taken in params.data.names.split('\n'))`,
				MessageExpression: "'the name ' + variables.taken + ' is reserved for a node in cluster.yaml, so a machine of a pool may not use it'",
			},
		},
	}.objects()
}
