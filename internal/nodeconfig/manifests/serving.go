package manifests

import (
	"slices"

	admission "k8s.io/api/admissionregistration/v1"

	"example.com/bootsmith/internal/base/kube"
)

// ApprovalReason marks an approval of a kubelet's serving certificate that the policies must check. Its message
// lists the addresses in the Node's status, with spaces between them. approve.sh approves every request in this way.
const ApprovalReason = "BootsmithNodeAddresses"

// servingPolicies let such an approval through only if the certificate would be valid for nothing that is another's.
// A kubelet reports its own addresses, so they prove nothing: the message only spares decoding the request for each Node.
func servingPolicies() []Placed {
	approvals := []admission.NamedRuleWithOperations{rule(admission.Update, "certificates.k8s.io", "certificatesigningrequests/approval")}
	const isApproval = "object.?status.?conditions.orValue([]).exists(c, c.?reason.orValue('') == '" + ApprovalReason + "')"
	approval := []admission.Variable{
		{Name: "node", Expression: "object.spec.username.replace('system:node:', '', 1)"},
		{Name: "claimed", Expression: "object.status.conditions[0].message.lowerAscii().split(' ')"},
	}
	reserved := []admission.Variable{
		{Name: "addresses", Expression: `'\n' + params.data.addresses + '\n'`},
		{Name: "names", Expression: `'\n' + params.data.names + '\n' + params.data.controlPlanes + '\n'`},
		// A control plane holds the CA's key anyway, and its public address may be the API's too.
		{Name: "refused", Expression: `variables.node in params.data.controlPlanes.split('\n') ? [] : variables.hosts` +
			`.filter(h, !variables.addresses.contains('\n' + h + ' ' + variables.node + '\n'))` +
			`.filter(h, variables.addresses.contains('\n' + h + ' ') || h in params.data.api.split('\n')` +
			` || h != variables.node && variables.names.contains('\n' + h + '\n') || h.matches(r'^localhost$|\.svc(\.|$)')` +
			` || isIP(h) && (ip(h).isLoopback() || params.data.services.split('\n').exists(range, cidr(range).containsIP(h))))`},
	}
	ownHosts := policy{
		name: "bootsmith-serving-reserved", rules: approvals,
		paramKind: "ConfigMap", params: admission.ParamRef{Namespace: kube.RevocationNamespace, Name: ReservationsConfigMap},
		when:      isApproval,
		variables: slices.Concat(decodingTables(), wholeRequest(), requestedName(), requestedHosts(), approval, reserved),
		checks: []admission.Validation{
			{
				Expression: "object.spec.signerName == 'kubernetes.io/kubelet-serving' && 'system:nodes' in object.spec.groups" +
					" && object.spec.username == 'system:node:' + variables.name && size(variables.hosts) > 0",
				Message: "this is not the request that a kubelet makes for its own serving certificate",
			},
			{
				Expression: "variables.hosts.all(h, h in variables.claimed)",
				Message:    "the request has a name or an address that its Node does not have",
			},
			{
				Expression:        "size(variables.refused) == 0",
				MessageExpression: "variables.refused.join(', ') + ' is reserved for another node, the API server or Services'",
			},
		},
	}
	shared := admission.Variable{
		Name: "shared",
		Expression: "([params.metadata.name] + params.?status.?addresses.orValue([]).map(a, a.address.lowerAscii()))" +
			".filter(h, h in variables.claimed)",
	}
	// A Node that is not Ready may have lost its address, as with DHCP.
	otherNodes := policy{
		name: "bootsmith-serving-nodes", rules: approvals,
		paramKind: "Node", params: everyNode(),
		when:      isApproval + " && object.spec.username != 'system:node:' + params.metadata.name && " + paramIsReady,
		variables: append(approval, shared),
		checks: []admission.Validation{{
			Expression:        "size(variables.shared) == 0",
			MessageExpression: "variables.shared[0] + ' belongs to the Node ' + params.metadata.name",
		}},
	}
	return append(ownHosts.objects(), otherNodes.objects()...)
}
