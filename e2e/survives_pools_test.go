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
	_, err := sendRequest(m, `"name": "claim"`, request, "--dry-run=server --kubeconfig "+kubeconfig)
	return err
}

// sendRequest returns the name of the CertificateSigningRequest.
func sendRequest(m *lab.Machine, metadata string, request []byte, flags string) (string, error) {
	return m.Try(fmt.Sprintf(`echo '{"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {%s},
"spec": {"signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["digital signature", "client auth"], "request": %q}}' |
kubectl create --validate=false --output 'jsonpath={.metadata.name}' %s -f -`, metadata, base64.StdEncoding.EncodeToString(request), flags))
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
		assert.ErrorContains(t, requestAsEnrolment(general, csrtest.Kubelet(t, "cp1")), "the name cp1 is reserved")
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
