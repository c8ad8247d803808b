package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/internal/dev/csrtest"
)

// requestAsEnrolment asks for a kubelet certificate with a machine's enrolment credential, and stores nothing.
func requestAsEnrolment(m *lab.Machine, request []byte) error {
	return requestWith(m, "/etc/bootsmith/enrol.conf", request)
}

func requestWith(m *lab.Machine, kubeconfig string, request []byte) error {
	_, err := m.Try(fmt.Sprintf(`echo '{"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": "claim"},
"spec": {"signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["digital signature", "client auth"], "request": %q}}' |
kubectl --kubeconfig %s create --dry-run=server --validate=false -f -`, base64.StdEncoding.EncodeToString(request), kubeconfig))
	return err
}

// The control plane's config is squeezed, so that kubeadm issues its leaf certificates.
func TestSurvivesAPoolThatClaimsMoreThanItsOwn(t *testing.T) {
	const pools = "pools: [{name: general, os: flatcar}, {name: vault, os: flatcar, labels: {node-role.kubernetes.io/vault: ''}}]\n"
	site := lab.NewSite(t).Favoured()
	c := site.NewCluster(t, lab.Spec{OS: "debian", Platform: "openstack", Nodes: byDNSName(t, site, controlPlanes(1)), More: pools})
	squeeze(c)
	provisionAgain(c, "cp1")
	waitReady(t, c)
	step := inOrder(t)
	step("the squeezed config follows a new address", func(t *testing.T) {
		bootAtNewAddress(t, c, "cp1", 31)
		waitReady(t, c)
	})
	c.Platform = "metal" // so that the pool's machines need no metadata service
	c.WriteSpec()
	c.Bootsmith("render")
	general, vault := c.NewMachine(t, "general", "flatcar", 41, c.Config("general")), c.NewMachine(t, "vault", "flatcar", 42, c.Config("vault"))
	names := map[*lab.Machine]string{}
	for _, m := range []*lab.Machine{general, vault} {
		m.PowerOn()
	}
	for _, m := range []*lab.Machine{general, vault} {
		m.WaitForLog(t, "is in the cluster")
		names[m] = on(t, m, "cat /var/lib/bootsmith/name")
		waitForNode(t, c, names[m])
	}
	step("a pool cannot claim a listed node's name", func(t *testing.T) {
		require.NoError(t, requestAsEnrolment(general, csrtest.Kubelet(t, "cp11")))
		// Two policies refuse this, and the API server names only one.
		assert.Regexp(t, "the name cp1 is reserved|the Node cp1 is Ready", requestAsEnrolment(general, csrtest.Kubelet(t, "cp1")))
		for what, request := range csrtest.Malformed(t, "cp1", "decoy") {
			assert.ErrorContains(t, requestAsEnrolment(general, request), "only the certificate request that a kubelet makes", what)
		}
	})
	step("a Node cannot earn another pool's labels", func(t *testing.T) {
		on(t, general, "kubectl --kubeconfig /etc/kubernetes/kubelet.conf label --overwrite node "+names[general]+" bootsmith/pool=vault")
		kubectl(t, c, "delete", "certificatesigningrequests", "--all") // as happens after an hour
		assert.Contains(t, c.BootsmithWarnings("wait"), "claim to be in the pool vault")
		assert.Equal(t, "node/"+names[vault], kubectl(t, c, "get", "nodes", "--selector", "node-role.kubernetes.io/vault", "--output", "name"))
	})
}
