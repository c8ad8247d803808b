package manifests

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/topology"
)

// ReservationsPolicy names the admission policy that holds the Reservations, and enforces them.
const ReservationsPolicy = "bootsmith-reservations"

// Reservations say which names and addresses belong to whom.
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

// CEL refuses an expression of over 100,000 characters, and an item has at most two DNS names.
const itemsPerLiteral = 190

// variables hold each list as text, with an item on each line. That is joined from literals named like names_0.
func (r Reservations) variables() (variables []admission.Variable) {
	lists := r.lists()
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		var literals []string
		for items := range slices.Chunk(*lists[key], itemsPerLiteral) {
			name := fmt.Sprint(key, "_", len(literals))
			variables = append(variables, admission.Variable{Name: name, Expression: strconv.Quote(strings.Join(items, "\n"))})
			literals = append(literals, "string(variables."+name+")")
		}
		variables = append(variables, admission.Variable{Name: key, Expression: "[''," + strings.Join(literals, ",") + `].join('\n')`})
	}
	return variables
}

// ReadReservations is the inverse of Reservations.Policy.
func ReadReservations(stored *admission.ValidatingAdmissionPolicy) (r Reservations) {
	lists := r.lists()
	for _, variable := range stored.Spec.Variables {
		key, _, _ := strings.Cut(variable.Name, "_")
		if text, err := strconv.Unquote(variable.Expression); err == nil && lists[key] != nil {
			*lists[key] = append(*lists[key], strings.Split(text, "\n")...)
		}
	}
	return r
}

// Policy keeps a pool from the reserved names, and a kubelet's serving certificate from what is reserved for another.
func (r Reservations) Policy() *admission.ValidatingAdmissionPolicy {
	taken := admission.Variable{Name: "taken", Expression: "request.operation == 'DELETE' ? request.name : variables.name"}
	poolChecks := []admission.Validation{
		{Expression: "variables.names != ''", Message: "the cluster does not know its pools yet; run bootsmith apply"},
		{Expression: "variables.taken != ''", Message: "a pool may send only the certificate request that a kubelet makes"},
		{
			Expression:        `variables.taken == '' || !(variables.taken in variables.names.split('\n'))`,
			MessageExpression: "'the name ' + variables.taken + ' is reserved for a node in cluster.yaml, so a machine of a pool may not use it'",
		},
	}
	return policy{
		name: ReservationsPolicy, rules: append(enrolments(), approvals()),
		when: isPool + " || request.operation == 'UPDATE' && " + isServingApproval,
		variables: slices.Concat(
			r.variables(), decodingTables(), wholeRequest(), requestedName(), requestedHosts(), refusedHosts(), []admission.Variable{taken},
		),
		checks: append(onlyIf(isPool, poolChecks...), onlyIf("request.operation == 'UPDATE'", servingChecks()...)...),
	}.object()
}
