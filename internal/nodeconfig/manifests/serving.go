package manifests

import admission "k8s.io/api/admissionregistration/v1"

// ApprovalReason marks an approval of a kubelet's serving certificate that Reservations.Policy must check. approve.sh
// approves every request in this way. The message lists the addresses in the Node's status, with spaces between them.
// One that another Ready Node has too is written as ADDRESS=NODE. A Node that is not Ready may have lost it, as with DHCP.
const ApprovalReason = "BootsmithNodeAddresses"

const isServingApproval = conditions + ".exists(c, c.?reason.orValue('') == '" + ApprovalReason + "')"

// refusedHosts follows hosts and the Reservations, and ends in refused: the hosts that are reserved for another.
func refusedHosts() []admission.Variable {
	return []admission.Variable{
		{Name: "node", Expression: "object.spec.username.replace('system:node:', '', 1)"},
		{Name: "claimed", Expression: "object.status.conditions[0].message.lowerAscii().split(' ')"},
		{Name: "shared", Expression: "variables.claimed.filter(h, h.contains('='))"},
		{Name: "owned", Expression: `variables.addresses.split('\n')`},
		{Name: "reserved", Expression: `variables.addresses.findAll(r'(?m)^\S+') + variables.api.split('\n')`},
		{Name: "nodes", Expression: `(variables.names + variables.controlPlanes).split('\n')`},
		// A control plane holds the CA's key anyway, and its public address may be the API's too.
		{Name: "refused", Expression: `variables.node in variables.controlPlanes.split('\n') ? [] : variables.hosts` +
			`.filter(h, !(h + ' ' + variables.node in variables.owned))` +
			`.filter(h, h in variables.reserved || h != variables.node && h in variables.nodes || h.matches(r'^localhost$|\.svc(\.|$)')` +
			` || isIP(h) && (ip(h).isLoopback() || variables.services.findAll(r'\S+').exists(range, cidr(range).containsIP(h))))`},
	}
}

// servingChecks let an approval through only if the certificate would be valid for nothing that is another's.
// A kubelet reports its own addresses, so that a Node has one does not prove that it is the Node's.
func servingChecks() []admission.Validation {
	return []admission.Validation{
		{
			Expression: "object.spec.signerName == 'kubernetes.io/kubelet-serving' && 'system:nodes' in object.spec.groups" +
				" && object.spec.username == 'system:node:' + variables.name && size(variables.hosts) > 0",
			Message: "this is not the request that a kubelet makes for its own serving certificate",
		},
		{
			Expression:        "size(variables.shared) == 0",
			MessageExpression: "variables.shared[0].replace('=', ' belongs to the Node ')",
		},
		{
			Expression: "variables.hosts.all(h, h in variables.claimed)",
			Message:    "the request has a name or an address that its Node does not have",
		},
		{
			Expression:        "size(variables.refused) == 0",
			MessageExpression: "variables.refused.join(', ') + ' is reserved for another node, the API server or Services'",
		},
	}
}
